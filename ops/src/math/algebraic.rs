//! Signs, squares, roots and reciprocals.

use super::unbroadcast::second_gradient;
use super::*;
use crate::array::zeros_like;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &NEG,
    &ABS,
    &SIGN,
    &SQUARE,
    &SQRT,
    &SQRT_GRAD,
    &RSQRT,
    &RSQRT_GRAD,
    &RECIPROCAL,
    &RECIPROCAL_GRAD,
    &INV,
    &INV_GRAD,
];

static NEG: Op = UNARY
    .renamed("Neg")
    .attrs(SIGNED_NUMBERS)
    .kernel(|setup| kernel_for!(setup, T: float => unary::<T>(1, |x| -x), signed => unary(1, T::wrapping_neg)))
    .lowering(|cx| Ok(-cx.input(0)))
    .gradient(|cx| unary_gradient(cx, |grad, _, _| -grad));

static ABS: Op = NEG
    .renamed("Abs")
    .kernel(|setup| kernel_for!(setup, T: float => unary(1, T::abs), signed => unary(1, T::wrapping_abs)))
    .lowering(|cx| Ok(cx.input(0).abs()))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * sign(x)));

static SIGN: Op = NEG
    .renamed("Sign")
    .kernel(|setup| {
        kernel_for!(setup, T:
            float => unary::<T>(1, |x| if x == 0.0 { 0.0 } else { x.signum() }),
            signed => unary(1, T::signum))
    })
    .lowering(|cx| Ok(zero_with(cx.input(0), cx.input(0).sign())))
    .gradient(|cx| unary_gradient(cx, |_, x, _| zeros_like(x)));

static SQUARE: Op = UNARY
    .renamed("Square")
    .attrs(NUMBERS)
    .kernel(|setup| kernel_for!(setup, T: number => unary::<T>(1, |x| x.times(x))))
    .lowering(|cx| Ok(cx.input(0) * cx.input(0)))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * (x * 2)));

/// No gradient stays no gradient even where the slope is infinite, as it is at zero.
#[inline(always)]
fn unless_zero<T: Working>(upstream: T, result: T) -> T {
    if upstream == T::ZERO { T::ZERO } else { result }
}

static SQRT: Op = UNARY
    .renamed("Sqrt")
    .kernel(|setup| kernel_for!(setup, T: float => unary(4, T::sqrt)))
    .lowering(|cx| Ok(cx.wide(0).sqrt()))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| y.apply(&SQRT_GRAD).input(grad).output()));

static SQRT_GRAD: Op = UNARY_GRAD
    .renamed("SqrtGrad")
    .kernel(|setup| kernel_for!(setup, T: float => pairwise::<T>(4, |y, dy| unless_zero(dy, 0.5 * dy / y))))
    .lowering(|cx| lower_pair(cx, |y, dy| zero_with(dy, 0.5 * dy / y)))
    .gradient(|cx| second_gradient(cx, |grad, y, _| -(grad / y) * cx.output(0)));

static RSQRT: Op = UNARY
    .renamed("Rsqrt")
    .kernel(|setup| kernel_for!(setup, T: float => unary::<T>(8, |x| x.sqrt().recip())))
    .lowering(|cx| Ok(cx.wide(0).rsqrt()))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| y.apply(&RSQRT_GRAD).input(grad).output()));

static RSQRT_GRAD: Op = UNARY_GRAD
    .renamed("RsqrtGrad")
    .kernel(
        |setup| kernel_for!(setup, T: float => pairwise::<T>(1, |y, dy| unless_zero(dy, -0.5 * (dy * y) * (y * y)))),
    )
    .lowering(|cx| lower_pair(cx, |y, dy| zero_with(dy, -0.5 * (dy * y) * (y * y))))
    .gradient(|cx| second_gradient(cx, |grad, y, dy| grad * dy * square(y) * -1.5));

static RECIPROCAL: Op = UNARY
    .renamed("Reciprocal")
    .kernel(|setup| kernel_for!(setup, T: float => unary(4, T::recip)))
    .lowering(|cx| Ok(1.0 / cx.wide(0)))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| y.apply(&RECIPROCAL_GRAD).input(grad).output()));

static RECIPROCAL_GRAD: Op = UNARY_GRAD
    .renamed("ReciprocalGrad")
    .kernel(|setup| kernel_for!(setup, T: float => pairwise::<T>(1, |y, dy| unless_zero(dy, -dy * y * y))))
    .lowering(|cx| lower_pair(cx, |y, dy| zero_with(dy, -dy * y * y)))
    .gradient(|cx| second_gradient(cx, |grad, y, dy| grad * dy * y * -2));

static INV: Op = RECIPROCAL.renamed("Inv");

static INV_GRAD: Op = RECIPROCAL_GRAD.renamed("InvGrad");

builders! {
    /// The magnitude of each element.
    abs(x) = ABS;
    /// -1, 0 or 1 for each element. NaN stays NaN.
    sign(x) = SIGN;
    /// Each element times itself.
    square(x) = SQUARE;
    /// The square root of each element.
    sqrt(x) = SQRT;
    /// One over the square root of each element.
    rsqrt(x) = RSQRT;
    /// One over each element.
    reciprocal(x) = RECIPROCAL;
}
