//! Dealing the slices of a tensor out to several, and merging them again.

use super::fill::zeroed;
use super::ints::{ANY_T, index_tensor, settled};
use super::rows::{Picks, Rows, checked_rows, lower_take_along, product, put_rows};
use super::split::all_upstream;
use super::{gather, math, reshape, shape_as, size};
use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&DYNAMIC_PARTITION, &DYNAMIC_STITCH, &PARALLEL_DYNAMIC_STITCH];

/// The shape of each slice of `data`, which has one for each element of `indices`.
fn slice_shape(data: &PartialShape, indices: &PartialShape) -> Result<PartialShape> {
    let (Some(dims), Some(leading)) = (data.dims(), indices.dims()) else { return Ok(PartialShape::UNKNOWN) };
    let fits = leading.len() <= dims.len() && dims.iter().zip(leading).all(|(a, &b)| a.may_equal(b));
    ensure!(fits, InvalidArgument, "the shape {data} of the data does not start with {indices}, that of the indices");
    Ok(data.skip(leading.len()))
}

fn stacked(count: impl Into<Dim>, each: &PartialShape) -> PartialShape {
    PartialShape::new([count]).concat(each)
}

static DYNAMIC_PARTITION: Op = Op::new("DynamicPartition")
    .inputs(&["data: T", "partitions: int32"])
    .outputs(&["outputs: num_partitions * T"])
    .attrs(&[Attr::int("num_partitions").at_least(1), ANY_T])
    .shape(|cx| Ok(vec![stacked(Dim::UNKNOWN, &slice_shape(cx.input(0), cx.input(1))?); cx.output_count()]))
    .kernel(|_| Ok(Kernel::new(partition)))
    .lowering_all(lower_partition)
    .gradient(|cx| {
        let (partitions, grads) = (cx.input(1), all_upstream(cx));
        let positions = reshape(math::range(cx.graph(), 0, size(partitions), 1), shape_as(partitions, DType::I32));
        let merged = dynamic_stitch(&dynamic_partition(positions, partitions, grads.len()), &grads);
        Ok(vec![reshape(merged, shape_as(cx.input(0), DType::I64)).into()])
    });

/// The rows that go to each of `count` parts.
fn members(partitions: &Tensor, count: usize) -> Result<Vec<Rows>> {
    let mut members = vec![Rows::new(); count];
    for (row, &part) in checked_rows(partitions, count)?.iter().enumerate() {
        members[part].push(row);
    }
    Ok(members)
}

/// The slices of `data` in one row, where there is one for each element of a tensor of shape `indices`.
fn in_a_row<'b>(data: hlo::Value<'b>, indices: &Shape) -> hlo::Value<'b> {
    data.reshape([&[product(indices)], &data.shape()[indices.rank()..]].concat())
}

fn lower_partition<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    // Partitions that are fed differ from step to step, so it would not pay to compile for their value.
    let Some(partitions) = cx.items()[1].known() else {
        bail!(Unimplemented, "the shapes of the results depend on data")
    };
    let data = in_a_row(cx.input(0), partitions.shape());
    members(partitions, cx.output_count())?.iter().map(|rows| lower_take_along(data, 0, rows).map(Item::from)).collect()
}

fn partition(cx: &mut KernelContext<'_>) -> Result<()> {
    let (data, partitions) = (cx.take_input(0), cx.take_input(1));
    let each = slice_shape(&data.shape().into(), &partitions.shape().into())?;
    let members = members(&partitions, cx.output_count())?;
    let width = product(&data.shape()[partitions.rank()..]);
    for (index, rows) in members.iter().enumerate() {
        let picks = Picks { rows, batches: 1, size: partitions.len(), width };
        cx.output(index, picks.take(&workers(cx), &data, settled(&stacked(rows.len(), &each))?)?);
    }
    Ok(())
}

static DYNAMIC_STITCH: Op = Op::new("DynamicStitch")
    .inputs(&["indices: N * int32", "data: N * T"])
    .outputs(&["merged: T"])
    .attrs(&[Attr::int("N").at_least(1), ANY_T])
    .shape(|cx| {
        let count = cx.input_count() / 2;
        let merge = |each: PartialShape, part| each.merge(&slice_shape(cx.input(count + part), cx.input(part))?);
        let each = (0..count).try_fold(PartialShape::UNKNOWN, merge)?;
        let indices = (0..count).map(|part| cx.constant(part)).collect::<Option<Vec<_>>>();
        Ok(vec![stacked(indices.map(row_count).transpose()?, &each)])
    })
    .kernel(|_| Ok(Kernel::single(|cx| stitch(cx))))
    .lowering(lower_stitch)
    .gradient(|cx| {
        let (count, grad) = (cx.input_count() / 2, cx.upstream(0));
        let data = (0..count).map(|part| cx.if_wanted(count + part, || gather(grad, cx.input(part))));
        Ok(std::iter::repeat_n(Grad::Absent, count).chain(data).collect())
    });

static PARALLEL_DYNAMIC_STITCH: Op = DYNAMIC_STITCH.renamed("ParallelDynamicStitch");

fn row_count<'a>(indices: impl IntoIterator<Item = &'a Tensor>) -> Result<usize> {
    let highest = |most: i32, part: &Tensor| Ok(part.as_slice::<i32>()?.iter().fold(most, |a, &b| a.max(b)));
    indices.into_iter().try_fold(-1, highest).map(|highest| (i64::from(highest) + 1) as usize)
}

fn stitch(cx: &KernelContext<'_>) -> Result<Tensor> {
    let count = cx.input_count() / 2;
    let parts = || cx.inputs().zip(cx.inputs().skip(count));
    let each = parts().try_fold(PartialShape::UNKNOWN, |each, (indices, data)| {
        each.merge(&slice_shape(&data.shape().into(), &indices.shape().into())?)
    })?;
    let rows = row_count(cx.inputs().take(count))?;
    let mut result = zeroed(&workers(cx), cx.input(count).dtype(), settled(&stacked(rows, &each))?)?;
    let width = product(&result.shape()[1..]);
    for (indices, data) in parts() {
        put_rows(&mut result, &checked_rows(indices, rows)?, width, data)?;
    }
    Ok(result)
}

fn lower_stitch<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (builder, count) = (cx.builder(), cx.input_count() / 2);
    let indices = (0..count).map(|part| cx.constant(part)).collect::<Result<Vec<_>>>()?;
    let shape = cx.output_shape(0)?;
    let targets = indices.iter().map(|part| checked_rows(part, shape[0])).collect::<Result<Vec<_>>>()?;
    let targets = Vec::from_iter(targets.into_iter().flatten());
    let data = Vec::from_iter((0..count).map(|part| in_a_row(cx.input(count + part), indices[part].shape())));
    let data = builder.concatenate(&data, 0);
    // By target, with the last source of each.
    let moves = std::collections::BTreeMap::from_iter(targets.into_iter().zip(0..));
    let (targets, sources): (Vec<_>, Vec<_>) = moves.into_iter().unzip();
    let rows = lower_take_along(data, 0, &sources)?;
    if targets.len() == shape[0] {
        return Ok(rows);
    }
    let targets = builder.constant(index_tensor(DType::I32, [targets.len(), 1], &targets)?);
    Ok(builder.zeros(rows.dtype(), shape).scatter_nd(targets, rows, |_, new| new))
}

/// Deals the slices of `data` out to `count` tensors: slice `i` goes to tensor `partitions[i]`, keeping the order.
#[track_caller]
pub fn dynamic_partition<'g>(data: Output<'g>, partitions: impl Operand<'g>, count: usize) -> Vec<Output<'g>> {
    data.apply(&DYNAMIC_PARTITION).input(partitions).attr("num_partitions", count).all_outputs()
}

/// One tensor in which row `indices[m][i]` is `data[m][i]`. The last of equal indices wins, and gaps are zero.
#[track_caller]
pub fn dynamic_stitch<'g>(indices: &[Output<'g>], data: &[Output<'g>]) -> Output<'g> {
    let node = list_node(&DYNAMIC_STITCH, data.first().or(indices.first()));
    node.inputs(indices.iter().copied()).inputs(data.iter().copied()).output()
}
