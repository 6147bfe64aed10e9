//! Ops that reverse or rotate dimensions.

use super::ints::{ANY_T, distinct_axes, index_type, ints, per_axis, vector};
use super::view::View;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&REVERSE_V2, &REVERSE, &REVERSE_SEQUENCE, &ROLL];

static REVERSE_V2: Op = Op::new("ReverseV2")
    .inputs(&["tensor: T", "axis: Tidx"])
    .outputs(&["output: T"])
    .attrs(&[index_type("Tidx"), ANY_T])
    .shape(shapes::unchanged)
    .kernel(|_| {
        Ok(Kernel::single(|cx| reversed(cx, &distinct_axes(&vector(cx.input(1), "axis")?, cx.input(0).rank())?)))
    })
    .lowering(|cx| Ok(cx.input(0).reverse(&distinct_axes(&vector(cx.constant(1)?, "axis")?, cx.shape(0).rank())?)))
    .gradient(self_adjoint);

static REVERSE: Op = REVERSE_V2
    .renamed("Reverse")
    .inputs(&["tensor: T", "dims: bool"])
    .attrs(&[ANY_T])
    .kernel(|_| Ok(Kernel::single(|cx| reversed(cx, &flagged_axes(cx.input(1), cx.input(0).rank())?))))
    .lowering(|cx| Ok(cx.input(0).reverse(&flagged_axes(cx.constant(1)?, cx.shape(0).rank())?)));

fn flagged_axes(dims: &Tensor, rank: usize) -> Result<Shape> {
    ensure!(*dims.shape() == [rank], InvalidArgument, "dims must have shape [{rank}], not {}", dims.shape());
    let is_reversed = dims.as_slice::<bool>()?;
    Ok((0..rank).filter(|&axis| is_reversed[axis]).collect())
}

fn reversed(cx: &KernelContext<'_>, axes: &Shape) -> Result<Tensor> {
    let (x, shape) = (cx.input(0), cx.input(0).shape());
    let mut view = View::dense(shape);
    axes.iter().for_each(|&axis| view.narrow(axis, shape[axis].saturating_sub(1), shape[axis], -1));
    view.read(&workers(cx), x, shape.clone())
}

fn self_adjoint<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let again = cx.graph().node_of(&cx.node().op_type()).attrs_like(cx.node());
    Ok(vec![again.input(cx.upstream(0)).input(cx.input(1)).output().into()])
}

static REVERSE_SEQUENCE: Op = REVERSE_V2
    .renamed("ReverseSequence")
    .inputs(&["input: T", "seq_lengths: Tlen"])
    .attrs(&[
        Attr::int("seq_dim").at_least(0),
        Attr::int_or("batch_dim", 0).at_least(0),
        ANY_T,
        Attr::dtype_or("Tlen", DTypes::INDEX, DType::I64),
    ])
    .kernel(|setup| {
        let (time, batch): (i64, i64) = (setup.attr("seq_dim")?, setup.attr("batch_dim")?);
        ensure!(time != batch, InvalidArgument, "seq_dim and batch_dim are both {time}");
        Ok(Kernel::single(move |cx| {
            let x = cx.input(0);
            let (time, batch) = (axis_index(time, x.rank())?, axis_index(batch, x.rank())?);
            let (whole, most, mut result) = (View::dense(x.shape()), x.shape()[time], x.clone());
            for (index, length) in per_axis(cx.input(1), x.shape()[batch], "seq_lengths")?.into_iter().enumerate() {
                let count = length as usize;
                ensure!(count <= most, InvalidArgument, "seq_lengths[{index}] = {length} is not in [0, {most}]");
                let forward = whole.narrowed(batch, index, 1).narrowed(time, 0, count);
                let mut backward = forward.clone();
                backward.narrow(time, count.saturating_sub(1), count, -1);
                forward.copy(&workers(cx), &mut result, x, &backward)?;
            }
            Ok(result)
        }))
    })
    .lowering(lower_reverse_sequence);

fn lower_reverse_sequence<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (builder, shape) = (cx.builder(), cx.shape(0));
    let (time, batch) =
        (axis_index(cx.attr("seq_dim")?, shape.rank())?, axis_index(cx.attr("batch_dim")?, shape.rank())?);
    ensure!(time != batch, InvalidArgument, "seq_dim and batch_dim are both {time}");
    ensure!(cx.shape(1) == [shape[batch]], InvalidArgument, "seq_lengths must have shape [{}]", shape[batch]);
    cx.require_indices(1, shape[time] + 1, "sequence length")?;
    let (indexed, along_time) = (vec![time.min(batch), time.max(batch)], usize::from(time > batch));
    let grid = [shape[indexed[0]], shape[indexed[1]]];
    let mut coordinates = [0, 1].map(|axis| builder.iota(DType::I32, grid, axis));
    let (steps, lengths) =
        (coordinates[along_time], cx.input(1).convert(DType::I32).broadcast_along(grid, &[1 - along_time]));
    coordinates[along_time] = steps.lt(lengths).select(lengths - 1 - steps, steps);
    let slice = (0..shape.rank()).map(|axis| if indexed.contains(&axis) { 1 } else { shape[axis] }).collect();
    let offsets = (0..shape.rank()).filter(|axis| !indexed.contains(axis)).collect();
    Ok(cx
        .input(0)
        .gather(builder.stack(&coordinates, 2), &hlo::Gather { collapsed: indexed.clone(), indexed, slice, offsets }))
}

static ROLL: Op = REVERSE_V2
    .renamed("Roll")
    .inputs(&["input: T", "shift: Tshift", "axis: Taxis"])
    .attrs(&[ANY_T, Attr::dtype("Tshift", DTypes::INDEX), Attr::dtype("Taxis", DTypes::INDEX)])
    .kernel(|_| Ok(Kernel::single(rolled)))
    .lowering(lower_roll)
    .lowered_when_empty()
    .gradient(|cx| Ok(vec![roll(cx.upstream(0), -cx.input(1), cx.input(2)).into()]));

fn check_shifts(shifts: &Shape, axes: &Shape) -> Result<()> {
    ensure!(
        shifts.rank() <= 1 && shifts == axes,
        InvalidArgument,
        "shift {shifts} and axis {axes} must be equal scalars or vectors"
    );
    Ok(())
}

fn lower_roll<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    check_shifts(&cx.shape(1), &cx.shape(2))?;
    let (shape, axes) = (cx.shape(0), cx.ints(2)?);
    axes.iter().enumerate().try_fold(cx.input(0), |x, (index, &axis)| {
        let axis = axis_index(axis, shape.rank())?;
        let shift = cx.input(1).reshape([axes.len()]).at(0, index) % shape[axis];
        let mut corner = vec![shift.like(0); shape.rank()];
        corner[axis] = shift.gt(0).select(-shift + shape[axis], -shift);
        Ok(cx.builder().concatenate(&[x, x], axis).dynamic_slice(&corner, &shape))
    })
}

fn rolled(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    let (mut x, shifts, axes) = (cx.take_input(0), cx.input(1), cx.input(2));
    check_shifts(shifts.shape(), axes.shape())?;
    let mut totals: Shape = x.shape().iter().map(|_| 0).collect();
    for (shift, axis) in ints(shifts)?.into_iter().zip(ints(axes)?) {
        let axis = axis_index(axis, x.rank())?;
        let size = x.shape()[axis].max(1);
        totals[axis] = (totals[axis] + shift.rem_euclid(size as i64) as usize) % size;
    }
    let whole = View::dense(x.shape());
    for (axis, &shift) in totals.iter().enumerate().filter(|(_, shift)| **shift > 0) {
        let (rest, mut result) = (x.shape()[axis] - shift, Tensor::for_overwrite(x.dtype(), x.shape())?);
        for (to, from, count) in [(shift, 0, rest), (0, rest, shift)] {
            whole.narrowed(axis, to, count).copy(&workers(cx), &mut result, &x, &whole.narrowed(axis, from, count))?;
        }
        x = result;
    }
    Ok(x)
}

/// `x` with the order along each of `axes` reversed.
#[track_caller]
pub fn reverse<'g>(x: Output<'g>, axes: impl Operand<'g>) -> Output<'g> {
    x.apply(&REVERSE_V2).input(axes).output()
}

/// `x` with the first `lengths[i]` steps along `seq_axis` reversed, for each position `i` of `batch_axis`.
#[track_caller]
pub fn reverse_sequence<'g>(
    x: Output<'g>,
    lengths: impl Operand<'g>,
    seq_axis: usize,
    batch_axis: usize,
) -> Output<'g> {
    x.apply(&REVERSE_SEQUENCE).input(lengths).attr("seq_dim", seq_axis).attr("batch_dim", batch_axis).output()
}

/// `x` moved `shift` places along `axis`, with what falls off the end put first. Both may be vectors.
#[track_caller]
pub fn roll<'g>(x: Output<'g>, shift: impl Operand<'g>, axis: impl Operand<'g>) -> Output<'g> {
    x.apply(&ROLL).input(shift).input(axis).output()
}
