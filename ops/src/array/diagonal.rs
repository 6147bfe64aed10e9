//! Ops that build, read and replace the diagonals of matrices.

use tensorweir_core::NodeBuilder;

use super::band::{Alignment, Band};
use super::fill::{filled, filler, zeroed};
use super::ints::{ANY_T, settled};
use super::view::View;
use super::{expand_dims, ones, zeros_like};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &MATRIX_DIAG,
    &MATRIX_DIAG_V2,
    &MATRIX_DIAG_V3,
    &MATRIX_DIAG_PART,
    &MATRIX_DIAG_PART_V2,
    &MATRIX_DIAG_PART_V3,
    &MATRIX_SET_DIAG,
    &MATRIX_SET_DIAG_V2,
    &MATRIX_SET_DIAG_V3,
    &DIAG,
    &DIAG_PART,
];

const ALIGNED: &[Attr] =
    &[ANY_T, Attr::choice_or("align", &["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"], "RIGHT_LEFT")];

/// The band that input `k` names. The first version of each op has no such input.
fn band(cx: &KernelContext<'_>, k: usize) -> Result<Band> {
    cx.inputs().nth(k).map_or(Ok(Band::MAIN), Band::of)
}

fn known_band(cx: &ShapeContext<'_>, k: usize) -> Result<Option<Band>> {
    if k < cx.input_count() { cx.constant(k).map(Band::of).transpose() } else { Ok(Some(Band::MAIN)) }
}

fn lowered_band(cx: &Lowering<'_, '_>, k: usize) -> Result<Band> {
    if k < cx.input_count() { Band::of(cx.constant(k)?) } else { Ok(Band::MAIN) }
}

fn lowered_padding<'b>(cx: &Lowering<'_, 'b>, padding: usize) -> Result<hlo::Value<'b>> {
    if padding < cx.input_count() { filler(cx.input(padding)) } else { Ok(cx.input(0).like(0)) }
}

/// A tensor of the value in input `padding`, or of zeros if there is no such input.
fn background(cx: &KernelContext<'_>, padding: usize, shape: &PartialShape) -> Result<Tensor> {
    match cx.inputs().nth(padding) {
        Some(value) => filled(&workers(cx), settled(shape)?, value),
        None => zeroed(&workers(cx), cx.input(0).dtype(), settled(shape)?),
    }
}

fn aligned_kernel(setup: &KernelSetup<'_>, run: fn(&mut KernelContext<'_>, Alignment) -> Result<Tensor>) -> Kernel {
    let align = Alignment::of(setup.attrs());
    Kernel::single(move |cx| run(cx, align))
}

/// Gives a node the band and the alignment of the one being differentiated, whose input `k` it is.
fn same_band<'g>(cx: &GradientContext<'g>, k: usize, node: NodeBuilder<'g>) -> NodeBuilder<'g> {
    let node = node.attr("align", cx.attr::<String>("align").unwrap_or_else(|_| "LEFT_LEFT".into()));
    if k < cx.input_count() { node.input(cx.input(k)) } else { node.input(0) }
}

fn band_of<'g>(cx: &GradientContext<'g>, k: usize, matrices: Output<'g>) -> Output<'g> {
    same_band(cx, k, matrices.apply(&MATRIX_DIAG_PART_V3)).input(0).output()
}

fn with_band<'g>(cx: &GradientContext<'g>, k: usize, matrices: Output<'g>, band: Output<'g>) -> Output<'g> {
    same_band(cx, k, matrices.apply(&MATRIX_SET_DIAG_V3).input(band)).output()
}

static MATRIX_DIAG: Op = Op::new("MatrixDiag")
    .inputs(&["diagonal: T"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T])
    .shape(|cx| {
        let sizes = if cx.input_count() > 1 { cx.int(2).zip(cx.int(3)).map(Into::into) } else { Some([-1, -1]) };
        known_band(cx, 1)?.iter().map(|band| band.matrix_shape(cx.input(0), sizes)).collect()
    })
    .kernel(|setup| {
        Ok(aligned_kernel(setup, |cx, align| {
            let size = |index, what| cx.inputs().nth(index).map_or(Ok(-1), |size| int_of(size, what));
            let (band, sizes) = (band(cx, 1)?, [size(2, "num_rows")?, size(3, "num_cols")?]);
            let mut result = background(cx, 4, &band.matrix_shape(&cx.input(0).shape().into(), Some(sizes))?)?;
            band.unpack(&workers(cx), align, cx.input(0), &mut result)?;
            Ok(result)
        }))
    })
    .lowering(|cx| {
        let size = |index| if index < cx.input_count() { cx.int(index) } else { Ok(-1) };
        let (band, sizes) = (lowered_band(cx, 1)?, [size(2)?, size(3)?]);
        let shape = settled(&band.matrix_shape(&cx.shape(0).into(), Some(sizes))?)?;
        Ok(band.lower_unpack(Alignment::of(cx.attrs()), cx.input(0), lowered_padding(cx, 4)?.broadcast_to(shape)))
    })
    .gradient(|cx| Ok(vec![band_of(cx, 1, cx.upstream(0)).into()]));

static MATRIX_DIAG_V2: Op = MATRIX_DIAG.renamed("MatrixDiagV2").inputs(&[
    "diagonal: T",
    "k: int32",
    "num_rows: int32",
    "num_cols: int32",
    "padding_value: T",
]);

static MATRIX_DIAG_V3: Op = MATRIX_DIAG_V2.renamed("MatrixDiagV3").attrs(ALIGNED);

static MATRIX_DIAG_PART: Op = Op::new("MatrixDiagPart")
    .inputs(&["input: T"])
    .outputs(&["diagonal: T"])
    .attrs(&[ANY_T])
    .shape(|cx| known_band(cx, 1)?.iter().map(|band| band.packed_shape(cx.input(0))).collect())
    .kernel(|setup| {
        Ok(aligned_kernel(setup, |cx, align| {
            let band = band(cx, 1)?;
            let mut result = background(cx, 2, &band.packed_shape(&cx.input(0).shape().into())?)?;
            band.pack(&workers(cx), align, cx.input(0), &mut result)?;
            Ok(result)
        }))
    })
    .lowering(|cx| {
        Ok(lowered_band(cx, 1)?.lower_pack(
            Alignment::of(cx.attrs()),
            cx.input(0),
            cx.output_shape(0)?,
            lowered_padding(cx, 2)?,
        ))
    })
    .gradient(|cx| Ok(vec![with_band(cx, 1, zeros_like(cx.input(0)), cx.upstream(0)).into()]));

static MATRIX_DIAG_PART_V2: Op =
    MATRIX_DIAG_PART.renamed("MatrixDiagPartV2").inputs(&["input: T", "k: int32", "padding_value: T"]);

static MATRIX_DIAG_PART_V3: Op = MATRIX_DIAG_PART_V2.renamed("MatrixDiagPartV3").attrs(ALIGNED);

static MATRIX_SET_DIAG: Op = MATRIX_DIAG
    .renamed("MatrixSetDiag")
    .inputs(&["input: T", "diagonal: T"])
    .shape(shapes::unchanged)
    .kernel(|setup| {
        Ok(aligned_kernel(setup, |cx, align| {
            let band = band(cx, 2)?;
            check_packed(band, cx.input(0).shape(), cx.input(1).shape())?;
            let mut result = cx.take_input(0);
            band.unpack(&workers(cx), align, cx.input(1), &mut result)?;
            Ok(result)
        }))
    })
    .lowering(|cx| {
        let band = lowered_band(cx, 2)?;
        check_packed(band, &cx.shape(0), &cx.shape(1))?;
        Ok(band.lower_unpack(Alignment::of(cx.attrs()), cx.input(1), cx.input(0)))
    })
    .gradient(|cx| {
        let grad = cx.upstream(0);
        let outside = cx.if_wanted(0, || with_band(cx, 2, grad, zeros_like(cx.input(1))));
        Ok(vec![outside, cx.if_wanted(1, || band_of(cx, 2, grad))])
    });

fn check_packed(band: Band, matrices: &Shape, given: &Shape) -> Result<()> {
    let expected = band.packed_shape(&matrices.into())?;
    ensure!(expected.admits(given), InvalidArgument, "the diagonals must have shape {expected}, not {given}");
    Ok(())
}

static MATRIX_SET_DIAG_V2: Op =
    MATRIX_SET_DIAG.renamed("MatrixSetDiagV2").inputs(&["input: T", "diagonal: T", "k: int32"]);

static MATRIX_SET_DIAG_V3: Op = MATRIX_SET_DIAG_V2.renamed("MatrixSetDiagV3").attrs(ALIGNED);

const FLOAT_OR_INDEX: &[Attr] = &[Attr::dtype("T", DTypes::FLOAT.union(DTypes::INDEX))];

static DIAG: Op = MATRIX_DIAG
    .renamed("Diag")
    .attrs(FLOAT_OR_INDEX)
    .shape(|cx| Ok(vec![cx.input(0).concat(cx.input(0))]))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let x = cx.input(0);
            ensure!(x.rank() > 0, InvalidArgument, "the diagonal must not be a scalar");
            let mut result = zeroed(&workers(cx), x.dtype(), x.shape().repeat(2).into())?;
            main_diagonal(x.len()).write(&workers(cx), &mut result, x)?;
            Ok(result)
        }))
    })
    .lowering(|cx| {
        let (x, count) = (cx.input(0), cx.input(0).len());
        ensure!(x.rank() > 0, InvalidArgument, "the diagonal must not be a scalar");
        Ok(x.reshape([count]).pad(0, &[[0, 0, count as i64]]).reshape(cx.output_shape(0)?))
    })
    .gradient(|cx| Ok(vec![cx.upstream(0).apply(&DIAG_PART).output().into()]));

static DIAG_PART: Op = MATRIX_DIAG_PART
    .renamed("DiagPart")
    .attrs(FLOAT_OR_INDEX)
    .shape(|cx| Ok(vec![repeated_half(cx.input(0))?]))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let shape = settled(&repeated_half(&cx.input(0).shape().into())?)?;
            main_diagonal(shape.element_count()?).read(&workers(cx), cx.input(0), shape)
        }))
    })
    .lowering(|cx| {
        let (x, shape) = (cx.input(0), cx.output_shape(0)?);
        Ok(x.reshape([x.len()]).slice(&[(0..x.len(), shape.element_count()? + 1)]).reshape(shape))
    })
    .gradient(|cx| Ok(vec![cx.upstream(0).apply(&DIAG).output().into()]));

fn main_diagonal(size: usize) -> View {
    View::new(0, [(size, size as isize + 1)])
}

fn repeated_half(shape: &PartialShape) -> Result<PartialShape> {
    let Some(dims) = shape.dims() else { return Ok(PartialShape::UNKNOWN) };
    let half = dims.len() / 2;
    let merged = PartialShape::new(dims[..half].to_vec()).merge(&shape.skip(half)).ok().filter(|_| half > 0);
    merged.ok_or_else(|| error!(InvalidArgument, "shape {shape} must be some dimensions twice over"))
}

/// Square matrices that have the last dimension of `diagonal` as their diagonal, and zeros elsewhere.
#[track_caller]
pub fn matrix_diag(diagonal: Output<'_>) -> Output<'_> {
    diagonal.apply(&MATRIX_DIAG).output()
}

/// The diagonal of each matrix in the last two dimensions of `x`.
#[track_caller]
pub fn matrix_diag_part(x: Output<'_>) -> Output<'_> {
    x.apply(&MATRIX_DIAG_PART).output()
}

/// `x` with the diagonal of each matrix in its last two dimensions replaced.
#[track_caller]
pub fn matrix_set_diag<'g>(x: Output<'g>, diagonal: impl Operand<'g>) -> Output<'g> {
    x.apply(&MATRIX_SET_DIAG).input(diagonal).output()
}

/// The identity matrix with `size` rows.
#[track_caller]
pub fn eye<'g, T: Element>(graph: &'g Graph, size: impl Operand<'g>) -> Output<'g> {
    matrix_diag(ones::<T>(graph, expand_dims(graph.operand(size), 0)))
}
