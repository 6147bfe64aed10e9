//! Rounding to whole numbers.

use super::*;
use crate::array::zeros_like;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&FLOOR, &CEIL, &RINT, &ROUND, &NEXT_AFTER];

static FLOOR: Op = UNARY
    .renamed("Floor")
    .kernel(|setup| kernel_for!(setup, T: float => unary(1, T::floor)))
    .lowering(|cx| Ok(cx.wide(0).floor()))
    .no_gradient();

static CEIL: Op = FLOOR
    .renamed("Ceil")
    .kernel(|setup| kernel_for!(setup, T: float => unary(1, T::ceil)))
    .lowering(|cx| Ok(cx.wide(0).ceil()));

static RINT: Op = FLOOR
    .renamed("Rint")
    .kernel(|setup| kernel_for!(setup, T: float => unary(1, T::round_ties_even), signed => unary_call::<T>(|x| x)))
    .lowering(|cx| Ok(if cx.output_dtype(0).is_float() { cx.wide(0).round_even() } else { cx.input(0) }));

static ROUND: Op = RINT.renamed("Round").attrs(SIGNED_NUMBERS);

static NEXT_AFTER: Op = BINARY
    .renamed("NextAfter")
    .inputs(&["x1: T", "x2: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype_or("T", DTypes::REAL, DType::F32)])
    .kernel(|setup| match setup.attr("T")? {
        DType::F64 => Ok(binary_call(libm::nextafter)),
        _ => Ok(binary_call(libm::nextafterf)),
    })
    .lowering(|cx| lower_special(cx, "next_after"))
    .gradient(|cx| binary_gradient(cx, |grad, _, _| grad, |grad, _, _| zeros_like(grad)));

builders! {
    /// The next float after `x` in the direction of `target`, with broadcasting.
    nextafter(x, target) = NEXT_AFTER;
    /// Each element rounded down.
    floor(x) = FLOOR;
    /// Each element rounded up.
    ceil(x) = CEIL;
    /// Each element rounded to the nearest whole number, and to the even one if halfway.
    round(x) = ROUND;
}
