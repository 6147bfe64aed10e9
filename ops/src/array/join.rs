//! Ops that join tensors along an axis, old or new.

use std::ops::Range;

use smallvec::SmallVec;
use tensorweir_cpu::{Workers, for_each_chunk};

use super::ints::{ANY_T, index_type, known_ints, with_dim};
use super::reshape::inserted;
use super::rows::product;
use super::split::UNPACK;
use super::{Subscript, math, shape_as, split_sizes, strided_slice};
use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&PACK, &CONCAT_V2, &CONCAT];

static PACK: Op = Op::new("Pack")
    .inputs(&["values: N * T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::int("N").at_least(1), ANY_T, Attr::int_or("axis", 0)])
    .shape(|cx| {
        let each = (0..cx.input_count()).try_fold(PartialShape::UNKNOWN, |each, index| each.merge(cx.input(index)))?;
        let Some(dims) = each.dims() else { return Ok(Vec::new()) };
        Ok(vec![inserted(dims, cx.attr("axis")?, cx.input_count().into())?])
    })
    .known(|cx, _| known_in_a_row(cx, 0..cx.input_count(), 0))
    .kernel(|setup| {
        let axis = setup.attr("axis")?;
        Ok(Kernel::single(move |cx| {
            let mut shape = cx.input(0).shape().clone();
            if let Some(odd) = cx.inputs().find(|x| *x.shape() != shape) {
                bail!(InvalidArgument, "cannot stack shapes {shape} and {}", odd.shape());
            }
            let axis = axis_index(axis, shape.rank() + 1)?;
            shape.insert(axis, cx.input_count());
            interleave(&workers(cx), &cx.inputs().collect::<Parts<'_>>(), axis, shape)
        }))
    })
    .lowering(|cx| {
        let parts = Vec::from_iter((0..cx.input_count()).map(|index| cx.input(index)));
        Ok(cx.builder().stack(&parts, axis_index(cx.attr("axis")?, cx.shape(0).rank() + 1)?))
    })
    .gradient(|cx| {
        let parts = cx.upstream(0).apply(&UNPACK).attr("num", cx.input_count()).attrs_like(cx.node()).all_outputs();
        Ok(parts.into_iter().map(Grad::from).collect())
    });

type Parts<'a> = SmallVec<[&'a Tensor; 8]>;

fn known_in_a_row(cx: &ShapeContext<'_>, parts: Range<usize>, rank: usize) -> Known {
    let part = |index| known_ints(cx, index).filter(|_| cx.input(index).rank() == Some(rank));
    parts.map(part).collect::<Option<Vec<_>>>().map_or(Known::Nothing, |parts| Known::Ints(parts.concat()))
}

/// For each position of the dimensions before `axis`, lays the parts' runs end to end.
pub(super) fn interleave(workers: &dyn Workers, parts: &[&Tensor], axis: usize, shape: Shape) -> Result<Tensor> {
    if let [only] = parts {
        return Tensor::clone(only).reshape(shape);
    }
    let rows = product(&shape[..axis]);
    let mut result = Tensor::for_overwrite(parts[0].dtype(), shape)?;
    if !result.is_empty() {
        dispatch_cells!(result.dtype(), T => interleave_cells::<T>(workers, parts, rows, result.cells_mut()?))?;
    }
    Ok(result)
}

fn interleave_cells<T: Element>(workers: &dyn Workers, parts: &[&Tensor], rows: usize, target: &mut [T]) -> Result<()> {
    let mut runs = SmallVec::<[(&[T], usize); 8]>::new();
    for part in parts.iter().filter(|part| !part.is_empty()) {
        runs.push((part.cells()?, part.len() / rows));
    }
    let row_length = target.len() / rows;
    // Threads divide the elements and not the rows, of which there may be only one.
    for_each_chunk(workers, target.len(), 1, target, |range, mut target| {
        let (mut row, mut skip) = (range.start / row_length, range.start % row_length);
        while !target.is_empty() {
            for &(cells, width) in &runs {
                if skip >= width {
                    skip -= width;
                    continue;
                }
                let (head, rest) = target.split_at_mut(target.len().min(width - skip));
                match (head, &cells[row * width + skip..]) {
                    ([cell], run) => cell.clone_from(&run[0]),
                    (head, run) => head.clone_from_slice(&run[..head.len()]),
                }
                (target, skip) = (rest, 0);
            }
            row += 1;
        }
    });
    Ok(())
}

static CONCAT_V2: Op = Op::new("ConcatV2")
    .inputs(&["values: N * T", "axis: Tidx"])
    .outputs(&["output: T"])
    .attrs(&[Attr::int("N").at_least(2), ANY_T, index_type("Tidx")])
    .shape(|cx| concat_shape(cx, 0..cx.input_count() - 1, cx.input_count() - 1))
    .known(|cx, _| known_in_a_row(cx, 0..cx.input_count() - 1, 1))
    .kernel(|_| Ok(Kernel::single(|cx| concatenate(cx, 0..cx.input_count() - 1, cx.input_count() - 1))))
    .lowering(|cx| lower_concat(cx, 0..cx.input_count() - 1, cx.input_count() - 1))
    .gradient(|cx| Ok(concat_gradient(cx, 0..cx.input_count() - 1, cx.input_count() - 1)));

static CONCAT: Op = CONCAT_V2
    .renamed("Concat")
    .inputs(&["concat_dim: int32", "values: N * T"])
    .attrs(&[Attr::int("N").at_least(2), ANY_T])
    .shape(|cx| concat_shape(cx, 1..cx.input_count(), 0))
    .known(|cx, _| known_in_a_row(cx, 1..cx.input_count(), 1))
    .kernel(|_| Ok(Kernel::single(|cx| concatenate(cx, 1..cx.input_count(), 0))))
    .lowering(|cx| lower_concat(cx, 1..cx.input_count(), 0))
    .gradient(|cx| Ok(concat_gradient(cx, 1..cx.input_count(), 0)));

fn concat_shape(cx: &ShapeContext<'_>, parts: Range<usize>, axis_input: usize) -> Result<Vec<PartialShape>> {
    let parts = parts.map(|index| cx.input(index));
    let Some(rank) = parts.clone().find_map(PartialShape::rank) else { return Ok(Vec::new()) };
    let Some(axis) = cx.int(axis_input) else { return Ok(vec![PartialShape::of_rank(rank)]) };
    let axis = axis_index(axis, rank)?;
    let (mut common, mut total) = (PartialShape::of_rank(rank), Dim::from(0));
    for part in parts {
        let others = part.dims().map_or(PartialShape::UNKNOWN, |dims| with_dim(dims, axis, Dim::UNKNOWN));
        let unfit = |_| error!(InvalidArgument, "cannot join shapes {common} and {part} along axis {axis}");
        common = common.merge(&others).map_err(unfit)?;
        total = total + part.dim(axis as i64);
    }
    Ok(vec![with_dim(common.dims().unwrap_or_default(), axis, total)])
}

pub(super) fn check_joinable(a: &Shape, b: &Shape, axis: usize) -> Result<()> {
    let fits = a.rank() == b.rank() && (0..a.rank()).all(|index| index == axis || a[index] == b[index]);
    ensure!(fits, InvalidArgument, "cannot join shapes {a} and {b} along axis {axis}");
    Ok(())
}

fn concatenate(cx: &KernelContext<'_>, parts: Range<usize>, axis_input: usize) -> Result<Tensor> {
    let parts: Parts<'_> = parts.map(|index| cx.input(index)).collect();
    let mut shape = parts[0].shape().clone();
    let axis = axis_index(int_of(cx.input(axis_input), "axis")?, shape.rank())?;
    for part in &parts[1..] {
        check_joinable(parts[0].shape(), part.shape(), axis)?;
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
    }
    interleave(&workers(cx), &parts, axis, shape)
}

fn lower_concat<'b>(cx: &Lowering<'_, 'b>, parts: Range<usize>, axis_input: usize) -> Result<hlo::Value<'b>> {
    let axis = axis_index(cx.int(axis_input)?, cx.shape(parts.start).rank())?;
    Ok(cx.builder().concatenate(&Vec::from_iter(parts.map(|index| cx.input(index))), axis))
}

fn concat_gradient<'g>(cx: &GradientContext<'g>, parts: Range<usize>, axis_input: usize) -> Vec<Grad<'g>> {
    let axis = cx.input(axis_input);
    let known_axis = axis.static_value().and_then(|axis| int_of(&axis, "axis").ok());
    let known_size = |index| cx.input(index).shape().dim(known_axis?).get();
    let sizes = match parts.clone().map(known_size).collect::<Option<Vec<_>>>() {
        Some(sizes) => cx.graph().constant(sizes),
        None => {
            let shapes: Vec<_> = parts.clone().map(|index| shape_as(cx.input(index), DType::I64)).collect();
            strided_slice(stack(&shapes, 1), Subscript::from(axis))
        }
    };
    let pieces = split_sizes(cx.upstream(0), sizes, math::cast(axis, DType::I32));
    std::iter::repeat_n(Grad::Absent, parts.start).chain(pieces.into_iter().map(Grad::from)).collect()
}

/// The tensors joined along `axis`. They agree in all other dimensions.
#[track_caller]
pub fn concat<'g>(values: &[Output<'g>], axis: impl Operand<'g>) -> Output<'g> {
    match values {
        [only] => *only,
        _ => list_node(&CONCAT_V2, values.first()).inputs(values.iter().copied()).input(axis).output(),
    }
}

/// Tensors of one shape, joined along a new dimension at `axis` of the result.
#[track_caller]
pub fn stack<'g>(values: &[Output<'g>], axis: i64) -> Output<'g> {
    list_node(&PACK, values.first()).inputs(values.iter().copied()).attr("axis", axis).output()
}
