//! Rounding to whole numbers.

use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&FLOOR, &CEIL, &RINT, &ROUND];

static FLOOR: Op =
    UNARY.renamed("Floor").kernel(|setup| kernel_for!(setup, T: float => unary(1, T::floor))).no_gradient();

static CEIL: Op = FLOOR.renamed("Ceil").kernel(|setup| kernel_for!(setup, T: float => unary(1, T::ceil)));

static RINT: Op = FLOOR
    .renamed("Rint")
    .kernel(|setup| kernel_for!(setup, T: float => unary(1, T::round_ties_even), signed => unary_call::<T>(|x| x)));

static ROUND: Op = RINT.renamed("Round").attrs(SIGNED_NUMBERS);

builders! {
    /// Each element rounded down.
    floor(x) = FLOOR;
    /// Each element rounded up.
    ceil(x) = CEIL;
    /// Each element rounded to the nearest whole number, and to the even one if halfway.
    round(x) = ROUND;
}
