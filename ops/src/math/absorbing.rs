//! Products and quotients in which a zero absorbs even NaN and infinity.

use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&DIV_NO_NAN, &MUL_NO_NAN, &XDIVY, &XLOGY, &XLOG1PY];

const OF_FLOATS: Op = BINARY.attrs(FLOATS);

static DIV_NO_NAN: Op = OF_FLOATS
    .renamed("DivNoNan")
    .kernel(|setup| kernel_for!(setup, T: float => binary::<T>(4, |x, y| if y == 0.0 { 0.0 } else { x / y })))
    .lowering(|cx| lower_pair(cx, |x, y| zero_with(y, x / y)))
    .gradient(|cx| {
        binary_gradient(cx, |grad, _, y| div_no_nan(grad, y), |grad, _, y| grad * div_no_nan(-cx.output(0), y))
    });

static MUL_NO_NAN: Op = OF_FLOATS
    .renamed("MulNoNan")
    .kernel(|setup| kernel_for!(setup, T: float => binary::<T>(1, |x, y| if y == 0.0 { 0.0 } else { x * y })))
    .lowering(|cx| lower_pair(cx, |x, y| zero_with(y, x * y)))
    .gradient(|cx| binary_gradient(cx, |grad, _, y| multiply_no_nan(grad, y), |grad, x, _| multiply_no_nan(x, grad)));

static XDIVY: Op = OF_FLOATS
    .renamed("Xdivy")
    .kernel(|setup| kernel_for!(setup, T: float => binary::<T>(4, |x, y| if x == 0.0 { 0.0 } else { x / y })))
    .lowering(|cx| lower_pair(cx, |x, y| zero_with(x, x / y)))
    .gradient(|cx| {
        let is_nonzero = |x: Output<'_>| cast(not_equal(cx.input(0), 0), x.dtype());
        binary_gradient(cx, |grad, x, y| grad * xdivy(is_nonzero(x), y), |grad, x, y| grad * xdivy(-x, square(y)))
    });

static XLOGY: Op = OF_FLOATS
    .renamed("Xlogy")
    .kernel(|setup| kernel_for!(setup, T: float => binary_call::<T>(|x, y| if x == 0.0 { 0.0 } else { x * y.ln() })))
    .lowering(|cx| lower_pair(cx, |x, y| zero_with(x, x * y.log())))
    .gradient(|cx| binary_gradient(cx, |grad, _, y| grad * log(y), |grad, x, y| grad * xdivy(x, y)));

static XLOG1PY: Op = OF_FLOATS
    .renamed("Xlog1py")
    .kernel(|setup| kernel_for!(setup, T: float => binary_call::<T>(|x, y| if x == 0.0 { 0.0 } else { x * y.ln_1p() })))
    .lowering(|cx| lower_pair(cx, |x, y| zero_with(x, x * y.log1p())))
    .gradient(|cx| binary_gradient(cx, |grad, _, y| grad * log1p(y), |grad, x, y| grad * xdivy(x, y + 1)));

builders! {
    /// `x / y`, or zero where `y` is zero.
    div_no_nan(x, y) = DIV_NO_NAN;
    /// `x * y`, or zero where `y` is zero.
    multiply_no_nan(x, y) = MUL_NO_NAN;
    /// `x / y`, or zero where `x` is zero.
    xdivy(x, y) = XDIVY;
    /// `x * log(y)`, or zero where `x` is zero.
    xlogy(x, y) = XLOGY;
    /// `x * log1p(y)`, or zero where `x` is zero.
    xlog1py(x, y) = XLOG1PY;
}
