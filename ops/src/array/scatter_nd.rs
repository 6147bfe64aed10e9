//! Merging slices into a tensor at given coordinates.

use tensorweir_cpu::Workers;

use super::combine::Combine;
use super::fill::zeroed;
use super::gather_nd::{BAD_INDICES_POLICY, BadIndices, GATHER_ND, slices_shape};
use super::ints::{ANY_T, shape_from};
use super::rows::{product, wide_indices};
use super::{math, shape_as, zeros_like};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SCATTER_ND, &UPDATE, &ADD, &SUB, &MIN, &MAX];

const ATTRS: &[Attr] =
    &[ANY_T, Attr::dtype("Tindices", DTypes::INDEX.with(DType::I16).with(DType::U16)), BAD_INDICES_POLICY];

/// Merges `updates` into `target`, which is unchanged after an error.
pub(crate) fn scatter_into(
    workers: &dyn Workers,
    target: &mut Tensor,
    [indices, updates]: [&Tensor; 2],
    combine: Combine,
    policy: BadIndices,
) -> Result<()> {
    if indices.is_empty() && updates.is_empty() {
        return Ok(());
    }
    let [count, depth] = count_and_depth(target.shape(), indices.shape(), updates.shape())?;
    let rows = policy.rows(indices, count, &target.shape()[..depth])?;
    combine.apply(workers, target, &rows, updates)
}

/// The number of slices, and of the coordinates of each.
fn count_and_depth(target: &Shape, indices: &Shape, updates: &Shape) -> Result<[usize; 2]> {
    let mut points = indices.clone();
    // As in TensorFlow, a vector is a list of rows here, though it is one point for a gather.
    if points.rank() == 1 {
        points.push(1);
    }
    let expected = slices_shape(&target.into(), &(&points).into())?;
    ensure!(expected.admits(updates), InvalidArgument, "updates must have shape {expected}, not {updates}");
    let depth = points.remove(points.rank() - 1);
    Ok([product(&points), depth])
}

/// In XLA, the checked operands of a scatter into `target`: a matrix of coordinates, and a slice for each of its rows.
pub(crate) fn lower_operands<'b>(
    cx: &Lowering<'_, 'b>,
    target: &Shape,
    [indices, updates]: [hlo::Value<'b>; 2],
    combine: Combine,
) -> Result<[hlo::Value<'b>; 2]> {
    if indices.is_empty() && updates.is_empty() {
        return Ok([cx.builder().zeros(DType::I32, [0, 0]), updates.reshape([&[0], &target[..]].concat())]);
    }
    let [count, depth] = count_and_depth(target, &indices.shape(), &updates.shape())?;
    let points = wide_indices(indices).reshape([count, depth]);
    let is_inside = BadIndices::of(cx.attrs()).screen(cx, points, &target[..depth])?;
    let points = is_inside.map_or(points, |is_inside| is_inside.expand_dims(1).select(points, -1));
    let updates = updates.reshape([&[count], &target[depth..]].concat());
    Ok(match combine {
        Combine::Replace if depth == 0 => [points, updates].map(|all| all.narrow(0, count - 1..count)),
        Combine::Replace => [last_of_equals(points, target), updates],
        Combine::Div if !updates.dtype().is_float() => {
            cx.require(updates.ne(0), "integer division by zero");
            [points, updates]
        }
        _ => [points, updates],
    })
}

/// A matrix of coordinates within `sizes`, with -1 in each row that comes again, since XLA may write in any order.
pub(crate) fn last_of_equals<'b>(points: hlo::Value<'b>, sizes: &[usize]) -> hlo::Value<'b> {
    let (builder, [count, depth]) = (points.builder(), [0, 1].map(|axis| points.shape()[axis]));
    if count < 2 || depth == 0 {
        return points;
    }
    let coordinate = |axis| points.at(1, axis).convert(DType::I64);
    let keys = (1..depth).fold(coordinate(0), |key, axis| key * sizes[axis] + coordinate(axis));
    let sorted = builder.sort(&[keys, builder.iota(DType::I32, [count], 0)], 0, |a, b| a[0].lt(b[0]));
    let comes_again = sorted[0].narrow(0, 1..count).eq(sorted[0].narrow(0, 0..count - 1));
    let outdated = comes_again.select(sorted[1].narrow(0, 0..count - 1), -1).expand_dims(1);
    points.scatter_nd(outdated, points.like(-1).broadcast_to([count - 1, depth]), |_, new| new)
}

fn lower_into<'b>(
    cx: &Lowering<'_, 'b>,
    target: hlo::Value<'b>,
    first: usize,
    combine: Combine,
) -> Result<hlo::Value<'b>> {
    let [points, updates] = lower_operands(cx, &target.shape(), [cx.input(first), cx.input(first + 1)], combine)?;
    Ok(target.scatter_nd(points, updates, |old, new| combine.lower(old, new)))
}

pub(super) static SCATTER_ND: Op = Op::new("ScatterNd")
    .inputs(&["indices: Tindices", "updates: T", "shape: Tindices"])
    .outputs(&["output: T"])
    .attrs(ATTRS)
    .shape(|cx| Ok(vec![cx.as_shape(2)?]))
    .kernel(|setup| {
        let policy = BadIndices::of(setup.attrs());
        Ok(Kernel::single(move |cx| {
            let mut result = zeroed(&workers(cx), cx.input(1).dtype(), shape_from(cx.input(2))?)?;
            scatter_into(&workers(cx), &mut result, [cx.input(0), cx.input(1)], Combine::Add, policy)?;
            Ok(result)
        }))
    })
    .lowering(|cx| {
        lower_into(cx, cx.builder().zeros(cx.output_dtype(0), shape_from(cx.constant(2)?)?), 0, Combine::Add)
    })
    .gradient(|cx| Ok(vec![Grad::Absent, slices_of(cx, cx.upstream(0), 0).into()]));

/// The slices of `x` at the coordinates that are input `indices` of the node being differentiated.
fn slices_of<'g>(cx: &GradientContext<'g>, x: Output<'g>, indices: usize) -> Output<'g> {
    let indices = cx.input(indices);
    let indices = if indices.dtype() == DType::U16 { math::cast(indices, DType::I32) } else { indices };
    x.apply(&GATHER_ND).input(indices).attrs_like(cx.node()).output()
}

fn merging(setup: &KernelSetup<'_>, combine: Combine) -> Result<Kernel> {
    let policy = BadIndices::of(setup.attrs());
    Ok(Kernel::single(move |cx| {
        let mut result = cx.take_input(0);
        scatter_into(&workers(cx), &mut result, [cx.input(1), cx.input(2)], combine, policy)?;
        Ok(result)
    }))
}

static UPDATE: Op = Op::new("TensorScatterUpdate")
    .inputs(&["tensor: T", "indices: Tindices", "updates: T"])
    .outputs(&["output: T"])
    .attrs(ATTRS)
    .shape(shapes::unchanged)
    .kernel(|setup| merging(setup, Combine::Replace))
    .lowering(|cx| lower_into(cx, cx.input(0), 1, Combine::Replace))
    .gradient(|cx| {
        let grad = cx.upstream(0);
        let kept = || grad.apply(&UPDATE).input(cx.input(1)).input(zeros_like(cx.input(2))).attrs_like(cx.node());
        Ok(vec![cx.if_wanted(0, || kept().output()), Grad::Absent, cx.if_wanted(2, || slices_of(cx, grad, 1))])
    });

static ADD: Op = UPDATE
    .renamed("TensorScatterAdd")
    .kernel(|setup| merging(setup, Combine::Add))
    .lowering(|cx| lower_into(cx, cx.input(0), 1, Combine::Add))
    .gradient(|cx| {
        let grad = cx.upstream(0);
        Ok(vec![grad.into(), Grad::Absent, cx.if_wanted(2, || slices_of(cx, grad, 1))])
    });

static SUB: Op = UPDATE
    .renamed("TensorScatterSub")
    .kernel(|setup| merging(setup, Combine::Sub))
    .lowering(|cx| lower_into(cx, cx.input(0), 1, Combine::Sub))
    .gradient(|cx| {
        let grad = cx.upstream(0);
        Ok(vec![grad.into(), Grad::Absent, cx.if_wanted(2, || -slices_of(cx, grad, 1))])
    });

static MIN: Op = UPDATE
    .renamed("TensorScatterMin")
    .kernel(|setup| merging(setup, Combine::Min))
    .lowering(|cx| lower_into(cx, cx.input(0), 1, Combine::Min))
    .gradient(extremum_gradient);

static MAX: Op = MIN
    .renamed("TensorScatterMax")
    .kernel(|setup| merging(setup, Combine::Max))
    .lowering(|cx| lower_into(cx, cx.input(0), 1, Combine::Max));

/// The values that tie for a cell share its gradient equally.
fn extremum_gradient<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let (indices, result) = (math::cast(cx.input(1), DType::I64), cx.output(0));
    let wins = |candidate, winner| math::cast(math::equal(candidate, winner), result.dtype());
    let (old_wins, update_wins) = (wins(cx.input(0), result), wins(cx.input(2), slices_of(cx, result, 1)));
    let tally = indices.apply(&SCATTER_ND).input(update_wins).input(shape_as(result, DType::I64));
    let share = cx.upstream(0) / (old_wins + tally.attrs_like(cx.node()).output());
    Ok(vec![(share * old_wins).into(), Grad::Absent, (slices_of(cx, share, 1) * update_wins).into()])
}

/// Zeros of the given shape, with `updates` added at `indices`. It is the adjoint of [`gather_nd`](super::gather_nd()).
#[track_caller]
pub fn scatter_nd<'g>(indices: impl Operand<'g>, updates: Output<'g>, shape: impl Operand<'g>) -> Output<'g> {
    updates.graph().node(&SCATTER_ND).input(indices).input(updates).input(shape).output()
}

macro_rules! builders {
    ($($(#[$doc:meta])* $name:ident = $op:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<'g>(x: Output<'g>, indices: impl Operand<'g>, updates: impl Operand<'g>) -> Output<'g> {
            x.apply(&$op).input(indices).input(updates).output()
        }
    )*};
}

builders! {
    /// `x` with the slices at the coordinates in `indices` replaced by `updates`. The last of equal indices wins.
    tensor_scatter_nd_update = UPDATE;
    /// `x` with `updates` added to the slices at the coordinates in `indices`.
    tensor_scatter_nd_add = ADD;
    /// `x` with `updates` subtracted from the slices at the coordinates in `indices`.
    tensor_scatter_nd_sub = SUB;
    /// `x` with the slices at the coordinates in `indices` lowered to `updates` where those are less.
    tensor_scatter_nd_min = MIN;
    /// `x` with the slices at the coordinates in `indices` raised to `updates` where those are greater.
    tensor_scatter_nd_max = MAX;
}
