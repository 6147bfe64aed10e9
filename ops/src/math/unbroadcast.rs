//! Undoing a broadcast, as gradients must.

use super::{ReduceOptions, converted, reduce_sum, reduce_sum_with};
use crate::array::{reshape, shape};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&BROADCAST_GRADIENT_ARGS];

static BROADCAST_GRADIENT_ARGS: Op = Op::new("BroadcastGradientArgs")
    .inputs(&["s0: T", "s1: T"])
    .outputs(&["r0: T", "r1: T"])
    .attrs(&[Attr::dtype_or("T", DTypes::INDEX, DType::I32)])
    .shape(|cx| {
        let repeated = cx.constant(0).zip(cx.constant(1)).and_then(|(a, b)| repeated_axes(a, b).ok());
        Ok([0, 1].map(|side| PartialShape::new([repeated.as_ref().map(|axes| axes[side].len())])).into())
    })
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            for (side, axes) in repeated_axes(cx.input(0), cx.input(1))?.iter().enumerate() {
                let axes = converted(&workers(cx), &Tensor::from(&axes[..]), cx.input(0).dtype())?;
                cx.output(side, axes);
            }
            Ok(())
        }))
    })
    .lowering_all(on_constants)
    .no_gradient();

/// For each of two shapes, the axes of their broadcast on which it has size one or is absent.
fn repeated_axes(a: &Tensor, b: &Tensor) -> Result<[Shape; 2]> {
    let read = |sizes: &Tensor| {
        ensure!(sizes.rank() == 1, InvalidArgument, "a shape must be a vector, but has shape {}", sizes.shape());
        Shape::from_signed(converted(&tensorweir_cpu::Serial, sizes, DType::I64)?.as_slice()?)
    };
    let (a, b) = (read(a)?, read(b)?);
    if a == b {
        return Ok([Shape::SCALAR, Shape::SCALAR]);
    }
    let rank = a.broadcast(&b)?.rank();
    Ok([a, b].map(|shape| {
        let absent = rank - shape.rank();
        (0..rank).filter(|&axis| axis < absent || shape[axis - absent] == 1).collect()
    }))
}

/// The axes on which `own` may be repeated when it broadcasts against `other`, unless that cannot be told yet.
fn static_repeats(own: &PartialShape, other: &PartialShape) -> Option<Vec<usize>> {
    if other.rank() == Some(0) {
        return Some(Vec::new());
    }
    let (own, other) = (own.dims()?, other.dims()?);
    let rank = own.len().max(other.len());
    let at = |dims: &[Dim], axis: usize| (axis + dims.len()).checked_sub(rank).map(|index| dims[index].get());
    let mut axes = Vec::new();
    for axis in 0..rank {
        match (at(own, axis), at(other, axis)) {
            (Some(_), None | Some(Some(1))) => {}
            (None | Some(Some(1)), _) => axes.push(axis),
            (Some(None), _) => return None,
            (Some(Some(_)), _) => {}
        }
    }
    Some(axes)
}

/// Sums `grad` down to the shape of `x`, which was broadcast against a tensor of shape `other`.
pub(crate) fn unbroadcast<'g>(grad: Output<'g>, x: Output<'g>, other: &PartialShape) -> Output<'g> {
    let own = x.shape();
    let Some(axes) = static_repeats(&own, other) else {
        let sizes = shape(x);
        return reshape(reduce_sum(grad, sizes.apply(&BROADCAST_GRADIENT_ARGS).input(shape(grad)).output()), sizes);
    };
    let absent = other.rank().zip(own.rank()).map_or(0, |(other, own)| other.saturating_sub(own));
    match axes.len() {
        0 => grad,
        count if count == absent => reduce_sum(grad, axes),
        _ if absent == 0 => reduce_sum_with(grad, axes, ReduceOptions::KEEP),
        _ => reshape(reduce_sum(grad, axes), shape(x)),
    }
}

/// The gradients of an op of two operands that broadcast. Each rule maps `(grad, x, y)` to the broadcast shape.
pub(crate) fn binary_gradient<'g>(
    cx: &GradientContext<'g>,
    of_x: impl FnOnce(Output<'g>, Output<'g>, Output<'g>) -> Output<'g>,
    of_y: impl FnOnce(Output<'g>, Output<'g>, Output<'g>) -> Output<'g>,
) -> Result<Vec<Grad<'g>>> {
    let (grad, x, y) = (cx.upstream(0), cx.input(0), cx.input(1));
    let shape_of = |other: Output<'g>| if x == y { PartialShape::SCALAR } else { other.shape() };
    Ok(vec![
        cx.if_wanted(0, || unbroadcast(of_x(grad, x, y), x, &shape_of(y))),
        cx.if_wanted(1, || unbroadcast(of_y(grad, x, y), y, &shape_of(x))),
    ])
}

/// The gradient of an op of one operand. The rule maps `(grad, x, y)`, where `y` is the result.
pub(crate) fn unary_gradient<'g>(
    cx: &GradientContext<'g>,
    rule: impl FnOnce(Output<'g>, Output<'g>, Output<'g>) -> Output<'g>,
) -> Result<Vec<Grad<'g>>> {
    Ok(vec![rule(cx.upstream(0), cx.input(0), cx.output(0)).into()])
}

/// The gradients of an op such as `TanhGrad`, which is linear in its second input. The rule maps `(grad, y, dy)`.
pub(super) fn second_gradient<'g>(
    cx: &GradientContext<'g>,
    of_y: impl FnOnce(Output<'g>, Output<'g>, Output<'g>) -> Output<'g>,
) -> Result<Vec<Grad<'g>>> {
    let (grad, y) = (cx.upstream(0), cx.input(0));
    let again = || cx.graph().node_of(&cx.node().op_type()).input(y).input(grad).output();
    Ok(vec![cx.if_wanted(0, || of_y(grad, y, cx.input(1))), cx.if_wanted(1, again)])
}
