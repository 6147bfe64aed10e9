//! Comparisons and logic.

use super::elementwise::{binary_on_strings, predicate, relation};
use super::working::body_of;
use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &LESS,
    &LESS_EQUAL,
    &GREATER,
    &GREATER_EQUAL,
    &EQUAL,
    &NOT_EQUAL,
    &APPROXIMATE_EQUAL,
    &IS_NAN,
    &IS_INF,
    &IS_FINITE,
    &LOGICAL_AND,
    &LOGICAL_OR,
    &LOGICAL_NOT,
];

const RELATION: Op = BINARY.outputs(&["z: bool"]).no_gradient();

static LESS: Op = RELATION
    .renamed("Less")
    .kernel(|setup| kernel_for!(setup, T: number => relation::<T>(|x, y| x < y)))
    .lowering(|cx| Ok(cx.input(0).lt(cx.input(1))));

static LESS_EQUAL: Op = RELATION
    .renamed("LessEqual")
    .kernel(|setup| kernel_for!(setup, T: number => relation::<T>(|x, y| x <= y)))
    .lowering(|cx| Ok(cx.input(0).le(cx.input(1))));

static GREATER: Op = RELATION
    .renamed("Greater")
    .kernel(|setup| kernel_for!(setup, T: number => relation::<T>(|x, y| x > y)))
    .lowering(|cx| Ok(cx.input(0).gt(cx.input(1))));

static GREATER_EQUAL: Op = RELATION
    .renamed("GreaterEqual")
    .kernel(|setup| kernel_for!(setup, T: number => relation::<T>(|x, y| x >= y)))
    .lowering(|cx| Ok(cx.input(0).ge(cx.input(1))));

static EQUAL: Op = RELATION
    .renamed("Equal")
    .attrs(&[
        Attr::dtype("T", DTypes::NUMBER.with(DType::Bool).with(DType::String)),
        Attr::flag("incompatible_shape_error", true),
    ])
    .shape(|cx| {
        let (x, y) = (cx.input(0), cx.input(1));
        if cx.attr("incompatible_shape_error")? {
            return Ok(vec![x.broadcast(y)?]);
        }
        let is_settled = (x.to_shape().is_some() && y.to_shape().is_some()) || [x, y].contains(&&PartialShape::SCALAR);
        Ok(vec![x.broadcast(y).map_or(PartialShape::SCALAR, |z| if is_settled { z } else { PartialShape::UNKNOWN })])
    })
    .kernel(equality_kernel::<true>)
    .lowering(lower_equality);

static NOT_EQUAL: Op =
    EQUAL.renamed("NotEqual").kernel(equality_kernel::<false>).lowering(|cx| Ok(!lower_equality(cx)?));

fn equality_kernel<const EQUAL: bool>(setup: &KernelSetup<'_>) -> Result<Kernel> {
    let kernel: Result<Kernel> = match setup.attr("T")? {
        DType::String => Ok(binary_on_strings(|x, y| (x == y) == EQUAL)),
        DType::Bool => Ok(relation::<u8>(|x, y| (x == y) == EQUAL)),
        _ => kernel_for!(setup, T: number => relation::<T>(|x, y| (x == y) == EQUAL)),
    };
    if setup.attr("incompatible_shape_error")? {
        return kernel;
    }
    let compare = body_of(kernel?);
    Ok(Kernel::new(move |cx| {
        if cx.input(0).shape().broadcast(cx.input(1).shape()).is_ok() {
            return compare(cx);
        }
        cx.output(0, Tensor::from(!EQUAL));
        Ok(())
    }))
}

/// The shape function has refused shapes that do not broadcast, unless they are to count as unequal.
fn lower_equality<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let broadcasts = cx.shape(0).broadcast(&cx.shape(1)).is_ok();
    Ok(if broadcasts { cx.input(0).eq(cx.input(1)) } else { cx.builder().constant(false) })
}

static APPROXIMATE_EQUAL: Op = RELATION
    .renamed("ApproximateEqual")
    .attrs(&[Attr::dtype("T", DTypes::FLOAT), Attr::float_or("tolerance", 1e-5)])
    .shape(common_shape)
    .kernel(|setup| {
        let tolerance: f32 = setup.attr("tolerance")?;
        kernel_for!(setup, T: float => {
            guarded(check_same_shapes, relation::<T>(move |x, y| (x - y).abs() <= tolerance as T))
        })
    })
    .lowering(|cx| Ok((cx.wide(0) - cx.wide(1)).abs().le(cx.attr::<f32>("tolerance")?)));

const PREDICATE: Op = UNARY.outputs(&["y: bool"]).no_gradient();

static IS_NAN: Op = PREDICATE
    .renamed("IsNan")
    .kernel(|setup| kernel_for!(setup, T: float => predicate(T::is_nan)))
    .lowering(|cx| Ok(cx.input(0).ne(cx.input(0))));

static IS_INF: Op = PREDICATE
    .renamed("IsInf")
    .kernel(|setup| kernel_for!(setup, T: float => predicate(T::is_infinite)))
    .lowering(|cx| Ok(cx.input(0).abs().eq(f64::INFINITY)));

static IS_FINITE: Op = PREDICATE
    .renamed("IsFinite")
    .kernel(|setup| kernel_for!(setup, T: float => predicate(T::is_finite)))
    .lowering(|cx| Ok(cx.input(0).is_finite()));

static LOGICAL_AND: Op = RELATION
    .renamed("LogicalAnd")
    .inputs(&["x: bool", "y: bool"])
    .attrs(&[])
    .kernel(|_| Ok(relation::<u8>(|x, y| x & y != 0)))
    .lowering(|cx| Ok(cx.input(0) & cx.input(1)));

static LOGICAL_OR: Op = LOGICAL_AND
    .renamed("LogicalOr")
    .kernel(|_| Ok(relation::<u8>(|x, y| x | y != 0)))
    .lowering(|cx| Ok(cx.input(0) | cx.input(1)));

static LOGICAL_NOT: Op = PREDICATE
    .renamed("LogicalNot")
    .inputs(&["x: bool"])
    .attrs(&[])
    .kernel(|_| Ok(unary::<bool>(1, |x| !x)))
    .lowering(|cx| Ok(!cx.input(0)));

builders! {
    /// `x < y`, with broadcasting.
    less(x, y) = LESS;
    /// `x <= y`, with broadcasting.
    less_equal(x, y) = LESS_EQUAL;
    /// `x > y`, with broadcasting.
    greater(x, y) = GREATER;
    /// `x >= y`, with broadcasting.
    greater_equal(x, y) = GREATER_EQUAL;
    /// `x == y` for numbers, booleans or strings, with broadcasting.
    equal(x, y) = EQUAL;
    /// `x != y` for numbers, booleans or strings, with broadcasting.
    not_equal(x, y) = NOT_EQUAL;
    /// Whether each element is NaN.
    is_nan(x) = IS_NAN;
    /// Whether each element is infinite.
    is_inf(x) = IS_INF;
    /// Whether each element is neither NaN nor infinite.
    is_finite(x) = IS_FINITE;
    /// Whether both are true, with broadcasting. The `!` operator negates.
    logical_and(x, y) = LOGICAL_AND;
    /// Whether either is true, with broadcasting.
    logical_or(x, y) = LOGICAL_OR;
    /// Whether exactly one is true, with broadcasting.
    logical_xor(x, y) = NOT_EQUAL;
}
