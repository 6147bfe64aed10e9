//! Picking slices along one axis.

use tensorweir_cpu::Workers;

use super::ints::{known_picks, settled};
use super::rows::{Picks, checked_rows, lower_take_along, product, wide_indices};
use super::{concat, math, reshape, shape_as, stack, strided_slice};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&GATHER, &GATHER_V2];

const PARAMS: Attr = Attr::dtype("Tparams", DTypes::ANY);

static GATHER: Op = Op::new("Gather")
    .inputs(&["params: Tparams", "indices: Tindices"])
    .outputs(&["output: Tparams"])
    .attrs(&[Attr::flag("validate_indices", true), PARAMS, Attr::dtype("Tindices", DTypes::INDEX)])
    .shape(|cx| Ok(vec![gathered_shape(cx.input(0), cx.input(1), Some(0), 0)?]))
    .known(|cx, _| {
        let at = |values: &[Option<i64>], index: i64| values.get(usize::try_from(index).ok()?).copied();
        known_picks(cx, |values| cx.partial_ints(1)?.into_iter().map(|index| at(values, index?)).collect())
    })
    .kernel(|_| Ok(Kernel::single(|cx| gathered(&workers(cx), cx.input(0), cx.input(1), 0, 0))))
    .lowering(|cx| lower_gather(cx, cx.input(0), 0, 0))
    .gradient(|cx| Ok(vec![row_gradient(cx, shape_as(cx.input(0), DType::I32))]));

static GATHER_V2: Op = GATHER
    .renamed("GatherV2")
    .inputs(&["params: Tparams", "indices: Tindices", "axis: Taxis"])
    .attrs(&[
        Attr::int_or("batch_dims", 0),
        PARAMS,
        Attr::dtype("Tindices", DTypes::INDEX.with(DType::I16)),
        Attr::dtype("Taxis", DTypes::INDEX),
    ])
    .shape(|cx| Ok(vec![gathered_shape(cx.input(0), cx.input(1), cx.int(2), cx.attr("batch_dims")?)?]))
    .kernel(|setup| {
        let batch_dims = setup.attr("batch_dims")?;
        Ok(Kernel::single(move |cx| {
            gathered(&workers(cx), cx.input(0), cx.input(1), int_of(cx.input(2), "axis")?, batch_dims)
        }))
    })
    .lowering(|cx| lower_gather(cx, cx.input(0), cx.int(2)?, cx.attr("batch_dims")?))
    .gradient(|cx| {
        let (params, batch_dims) = (cx.input(0), cx.attr("batch_dims")?);
        let axis = cx.input(2).static_value().and_then(|axis| int_of(&axis, "axis").ok());
        let is_first = axis.is_some_and(|axis| axis == 0 || params.shape().rank().is_some_and(|n| axis == -(n as i64)));
        Ok(vec![if is_first && batch_dims == 0 {
            row_gradient(cx, shape_as(params, DType::I32))
        } else {
            dense_gradient(cx, shape_as(params, DType::I64), cx.input(2), batch_dims).into()
        }])
    });

/// The position of the axis and the number of batch dimensions, either of which may count from the end.
fn layout(params_rank: usize, indices_rank: usize, axis: i64, batch_dims: i64) -> Result<(usize, usize)> {
    let axis = axis_index(axis, params_rank)?;
    let batch = if batch_dims < 0 { batch_dims + indices_rank as i64 } else { batch_dims };
    let fits = (0..=axis.min(indices_rank) as i64).contains(&batch);
    ensure!(
        fits,
        InvalidArgument,
        "batch_dims {batch_dims} does not fit axis {axis} and indices of rank {indices_rank}"
    );
    Ok((axis, batch as usize))
}

pub(crate) fn gathered_shape(
    params: &PartialShape,
    indices: &PartialShape,
    axis: Option<i64>,
    batch_dims: i64,
) -> Result<PartialShape> {
    let (Some(params), Some(indices)) = (params.dims(), indices.dims()) else { return Ok(PartialShape::UNKNOWN) };
    let (known_axis, batch) = layout(params.len(), indices.len(), axis.unwrap_or(-1), batch_dims)?;
    if axis.is_none() {
        return Ok(PartialShape::of_rank(params.len() - 1 + indices.len() - batch));
    }
    let shared = params.iter().zip(&indices[..batch]).map(|(a, &b)| a.merge(b));
    let rest = params[batch..known_axis].iter().chain(&indices[batch..]).chain(&params[known_axis + 1..]);
    shared.chain(rest.copied().map(Ok)).collect()
}

pub(crate) fn gathered(
    workers: &dyn Workers,
    params: &Tensor,
    indices: &Tensor,
    axis: i64,
    batch_dims: i64,
) -> Result<Tensor> {
    let (sizes, picks) = (params.shape(), indices.shape());
    let (axis, batch) = layout(sizes.rank(), picks.rank(), axis, batch_dims)?;
    let agree = sizes[..batch] == picks[..batch];
    ensure!(agree, InvalidArgument, "params {sizes} and indices {picks} differ in their first {batch} dimensions");
    let shape: Shape = sizes[..axis].iter().chain(&picks[batch..]).chain(&sizes[axis + 1..]).copied().collect();
    if shape.contains(&0) {
        return Tensor::for_overwrite(params.dtype(), shape);
    }
    let rows = &checked_rows(indices, sizes[axis])?;
    let picks =
        Picks { rows, batches: product(&sizes[..batch]), size: sizes[axis], width: product(&sizes[axis + 1..]) };
    picks.take(workers, params, shape)
}

/// Picks from `params` by input 1.
pub(crate) fn lower_gather<'b>(
    cx: &Lowering<'_, 'b>,
    params: hlo::Value<'b>,
    axis: i64,
    batch_dims: i64,
) -> Result<hlo::Value<'b>> {
    let (builder, sizes, picks) = (cx.builder(), params.shape(), cx.shape(1));
    let shape = settled(&gathered_shape(&(&sizes).into(), &(&picks).into(), Some(axis), batch_dims)?)?;
    let (axis, batch) = layout(sizes.rank(), picks.rank(), axis, batch_dims)?;
    if shape.contains(&0) {
        return Ok(builder.zeros(params.dtype(), shape));
    } else if let Some(known) = cx.items()[1].known().filter(|_| batch == 0) {
        return Ok(lower_take_along(params, axis, &checked_rows(known, sizes[axis])?)?.reshape(shape));
    }
    cx.require_indices(1, sizes[axis], "index")?;
    let indices = wide_indices(cx.input(1));
    if batch == 0 {
        return Ok(params.take(indices, axis));
    }
    let (batches, blocks, width) =
        (product(&sizes[..batch]), product(&sizes[batch..axis]), product(&sizes[axis + 1..]));
    let indices = indices.reshape([batches, indices.len() / batches]);
    let points = builder.stack(&[builder.iota(indices.dtype(), indices.shape(), 0), indices], 2);
    let how = hlo::Gather {
        indexed: vec![0, 2],
        slice: vec![1, blocks, 1, width],
        collapsed: vec![0, 2],
        offsets: vec![1, 3],
    };
    Ok(params.reshape([batches, blocks, sizes[axis], width]).gather(points, &how).reshape(shape))
}

/// The gradient of picking the rows `cx.input(1)` from a tensor of `shape`.
pub(crate) fn row_gradient<'g>(cx: &GradientContext<'g>, shape: Output<'g>) -> Grad<'g> {
    let (mut values, mut indices) = (cx.upstream(0), cx.input(1));
    if indices.dtype() == DType::I16 {
        indices = math::cast(indices, DType::I32);
    }
    if indices.shape().rank() != Some(1) {
        indices = reshape(indices, [-1]);
        values = reshape(values, concat(&[shape_as(indices, shape.dtype()), strided_slice(shape, 1..)], 0));
    }
    IndexedSlices::new(values, indices, shape).into()
}

/// Sees params, of `int64` `shape`, as `[batches, blocks, size, width]`, and sums the gradient into its rows.
pub(crate) fn dense_gradient<'g>(
    cx: &GradientContext<'g>,
    shape: Output<'g>,
    axis: Output<'g>,
    batch_dims: i64,
) -> Output<'g> {
    let (graph, picks) = (cx.graph(), shape_as(cx.input(1), DType::I64));
    let count = |sizes| math::reduce_prod(sizes, 0);
    let (batch, from_axis) = (strided_slice(picks, ..batch_dims), strided_slice(shape, axis..));
    let blocks = count(strided_slice(strided_slice(shape, ..axis), super::size(batch)..));
    let (batches, per_block) = (count(batch), count(strided_slice(picks, batch_dims..)));
    let (size, width) = (strided_slice(from_axis, 0), count(strided_slice(from_axis, 1..)));
    let (zero, one) = (size.alike(0), size.alike(1));
    let starts = reshape(math::range(graph, zero, batches * blocks, one) * size, stack(&[batches, blocks, one], 0));
    let rows = starts + reshape(math::cast(cx.input(1), DType::I64), stack(&[batches, one, per_block], 0));
    let grad = reshape(cx.upstream(0), stack(&[batches, blocks, per_block, width], 0));
    reshape(math::unsorted_segment_sum(grad, rows, batches * blocks * size), shape)
}

/// The options of [`gather_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct GatherOptions {
    axis: Option<i64>,
    batch_dims: usize,
}

impl GatherOptions {
    /// The axis to pick along. The default is the first one after the batch dimensions.
    #[must_use]
    pub fn axis(self, axis: i64) -> GatherOptions {
        GatherOptions { axis: Some(axis), ..self }
    }

    /// The number of leading dimensions that `params` and `indices` share, so that each batch has its own indices.
    #[must_use]
    pub fn batch_dims(self, batch_dims: usize) -> GatherOptions {
        GatherOptions { batch_dims, ..self }
    }
}

/// The rows of `params` at `indices`, whose shape takes the place of the first dimension. Its gradient is sparse.
#[track_caller]
pub fn gather<'g>(params: Output<'g>, indices: impl Operand<'g>) -> Output<'g> {
    gather_with(params, indices, GatherOptions::default())
}

/// Like [`gather`], along another axis or in batches.
#[track_caller]
pub fn gather_with<'g>(params: Output<'g>, indices: impl Operand<'g>, options: GatherOptions) -> Output<'g> {
    let axis = options.axis.unwrap_or(options.batch_dims as i64);
    params.apply(&GATHER_V2).input(indices).input(axis).attr("batch_dims", options.batch_dims).output()
}
