//! Ops that cut a tensor into pieces along an axis.

use super::ints::{ANY_T, Ints, divided, known_picks, vector, with_dim};
use super::view::View;
use super::{concat, stack};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&UNPACK, &SPLIT, &SPLIT_V];

const NUM_SPLIT: Attr = Attr::int("num_split").at_least(1);

pub(super) static UNPACK: Op = Op::new("Unpack")
    .inputs(&["value: T"])
    .outputs(&["output: num * T"])
    .attrs(&[Attr::int("num").at_least(0), ANY_T, Attr::int_or("axis", 0)])
    .shape(|cx| {
        let Some(dims) = cx.input(0).dims() else { return Ok(Vec::new()) };
        let mut dims = dims.to_vec();
        let axis = axis_index(cx.attr("axis")?, dims.len())?;
        check_count(dims.remove(axis), cx.output_count())?;
        Ok(vec![PartialShape::new(dims); cx.output_count()])
    })
    .known(|cx, index| known_picks(cx, |values| Some(vec![*values.get(index)?])))
    .kernel(|setup| {
        let axis = setup.attr("axis")?;
        Ok(Kernel::new(move |cx| {
            let x = cx.take_input(0);
            let (axis, whole, mut shape) = (axis_index(axis, x.rank())?, View::dense(x.shape()), x.shape().clone());
            check_count(shape.remove(axis).into(), cx.output_count())?;
            for index in 0..cx.output_count() {
                cx.output(index, whole.narrowed(axis, index, 1).read(&workers(cx), &x, shape.clone())?);
            }
            Ok(())
        }))
    })
    .lowering_all(|cx| {
        let (x, axis) = (cx.input(0), axis_index(cx.attr("axis")?, cx.shape(0).rank())?);
        Ok((0..cx.output_count()).map(|index| x.at(axis, index).into()).collect())
    })
    .gradient(|cx| Ok(vec![stack(&all_upstream(cx), cx.attr("axis")?).into()]));

fn check_count(size: Dim, count: usize) -> Result<()> {
    ensure!(size.may_equal(count), InvalidArgument, "cannot unstack a dimension of size {size} into {count} tensors");
    Ok(())
}

pub(super) fn all_upstream<'g>(cx: &GradientContext<'g>) -> Vec<Output<'g>> {
    (0..cx.node().outputs().len()).map(|index| cx.upstream(index)).collect()
}

static SPLIT: Op = Op::new("Split")
    .inputs(&["split_dim: int32", "value: T"])
    .outputs(&["output: num_split * T"])
    .attrs(&[NUM_SPLIT, ANY_T])
    .shape(|cx| piece_shapes(cx, 1, 0, |size| Ok(vec![divided(size, cx.output_count())?; cx.output_count()])))
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let axis = axis_index(int_of(cx.input(0), "split_dim")?, cx.input(1).rank())?;
            let x = cx.take_input(1);
            let each = divided(x.shape()[axis].into(), cx.output_count())?.to_signed();
            cut(cx, &x, axis, &Ints::from_elem(each, cx.output_count()))
        }))
    })
    .lowering_all(|cx| lower_cut(cx, cx.input(1), cx.int(0)?))
    .gradient(|cx| Ok(vec![Grad::Absent, concat(&all_upstream(cx), cx.input(0)).into()]));

static SPLIT_V: Op = SPLIT
    .renamed("SplitV")
    .inputs(&["value: T", "size_splits: Tlen", "split_dim: int32"])
    .attrs(&[NUM_SPLIT, ANY_T, Attr::dtype_or("Tlen", DTypes::INDEX.with(DType::I8), DType::I64)])
    .shape(|cx| {
        piece_shapes(cx, 0, 2, |size| {
            let sizes = match (cx.ints(1), size.get()) {
                (Some(sizes), Some(size)) => piece_sizes(sizes.into(), size, cx.output_count())?.into_vec(),
                (Some(sizes), None) => sizes,
                (None, _) => cx.partial_ints(1).into_iter().flatten().map(|size| size.unwrap_or(-1)).collect(),
            };
            Ok(sizes.into_iter().map(Dim::from_signed).collect())
        })
    })
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let axis = axis_index(int_of(cx.input(2), "split_dim")?, cx.input(0).rank())?;
            let sizes = piece_sizes(vector(cx.input(1), "size_splits")?, cx.input(0).shape()[axis], cx.output_count())?;
            let x = cx.take_input(0);
            cut(cx, &x, axis, &sizes)
        }))
    })
    .lowering_all(|cx| {
        vector(cx.constant(1)?, "size_splits")?;
        lower_cut(cx, cx.input(0), cx.int(2)?)
    })
    .gradient(|cx| Ok(vec![concat(&all_upstream(cx), cx.input(2)).into()]));

fn piece_shapes(
    cx: &ShapeContext<'_>,
    value_input: usize,
    axis_input: usize,
    sizes: impl FnOnce(Dim) -> Result<Vec<Dim>>,
) -> Result<Vec<PartialShape>> {
    let Some(dims) = cx.input(value_input).dims() else { return Ok(Vec::new()) };
    let Some(axis) = cx.int(axis_input) else { return Ok(vec![PartialShape::of_rank(dims.len()); cx.output_count()]) };
    let axis = axis_index(axis, dims.len())?;
    let mut sizes = sizes(dims[axis])?;
    sizes.resize(cx.output_count(), Dim::UNKNOWN);
    Ok(sizes.into_iter().map(|size| with_dim(dims, axis, size)).collect())
}

/// Gives the piece of size -1, if there is one, what the others leave.
fn piece_sizes(mut sizes: Ints, total: usize, count: usize) -> Result<Ints> {
    let open = sizes.iter().position(|&size| size == -1);
    let mut fixed = sizes.iter().enumerate().filter(|&(index, _)| Some(index) != open);
    let rest = fixed.try_fold(total, |rest, (_, &size)| rest.checked_sub(usize::try_from(size).ok()?));
    match (rest.filter(|_| sizes.len() == count), open) {
        (Some(rest), Some(open)) => sizes[open] = rest as i64,
        (Some(0), None) => {}
        _ => bail!(InvalidArgument, "cannot split a dimension of size {total} into {count} pieces of sizes {sizes:?}"),
    }
    Ok(sizes)
}

fn cut(cx: &mut KernelContext<'_>, x: &Tensor, axis: usize, sizes: &[i64]) -> Result<()> {
    let (whole, mut start) = (View::dense(x.shape()), 0);
    for (index, &size) in sizes.iter().enumerate() {
        let piece = whole.narrowed(axis, start, size as usize);
        cx.output(index, piece.read(&workers(cx), x, piece.shape())?);
        start += size as usize;
    }
    Ok(())
}

fn lower_cut<'b>(cx: &Lowering<'_, 'b>, x: hlo::Value<'b>, axis: i64) -> Result<Vec<Item<'b>>> {
    let (axis, mut end) = (axis_index(axis, x.rank())?, 0);
    let piece = |index| {
        let start = end;
        end += cx.output_shape(index)?[axis];
        Ok(x.narrow(axis, start..end).into())
    };
    (0..cx.output_count()).map(piece).collect()
}

/// The tensors along `axis` of `x`, each without that dimension. Its size must be known while building.
#[track_caller]
pub fn unstack(x: Output<'_>, axis: i64) -> Vec<Output<'_>> {
    match x.shape().dim(axis).get() {
        Some(count) => x.apply(&UNPACK).attr("num", count).attr("axis", axis).all_outputs(),
        None => vec![uncounted(x, format_args!("axis {axis} of {x:?}"))],
    }
}

/// `x` cut into `count` equal pieces along `axis`.
#[track_caller]
pub fn split<'g>(x: Output<'g>, count: usize, axis: impl Operand<'g>) -> Vec<Output<'g>> {
    x.graph().node(&SPLIT).input(axis).input(x).attr("num_split", count).all_outputs()
}

/// `x` cut into pieces of the given sizes along `axis`. One size may be -1, for the rest.
#[track_caller]
pub fn split_sizes<'g>(x: Output<'g>, sizes: impl Operand<'g>, axis: impl Operand<'g>) -> Vec<Output<'g>> {
    let sizes = x.graph().operand(sizes);
    match sizes.shape().dim(0).get() {
        Some(count) => x.apply(&SPLIT_V).input(sizes).input(axis).attr("num_split", count).all_outputs(),
        None => vec![uncounted(sizes, format_args!("the length of {sizes:?}"))],
    }
}

#[track_caller]
fn uncounted<'g>(culprit: Output<'g>, what: std::fmt::Arguments<'_>) -> Output<'g> {
    if culprit.is_poisoned() {
        return culprit;
    }
    culprit.graph().mistake(error!(InvalidArgument, "{what} gives the number of results, so it must be known"))
}
