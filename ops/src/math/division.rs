//! Quotients and remainders. Dividing an integer by zero is an error.

use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&REAL_DIV, &DIV, &TRUNCATE_DIV, &FLOOR_DIV, &TRUNCATE_MOD, &MOD, &FLOOR_MOD];

fn dividing<T: Working>(f: fn(T, T) -> T) -> Kernel {
    let check = |cx: &KernelContext<'_>| {
        let is_defined = cx.input(0).is_empty() || !cx.input(1).as_slice::<T>()?.contains(&T::ZERO);
        ensure!(is_defined, InvalidArgument, "integer division by zero");
        Ok(())
    };
    guarded(check, binary_call(f))
}

/// Whether a division that rounded toward zero and left `remainder` went up rather than down.
#[inline(always)]
fn rounded_up<T: Working>(remainder: T, divisor: T) -> bool {
    remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO)
}

#[inline(always)]
fn floored<T: Working>(remainder: T, divisor: T) -> T {
    if rounded_up(remainder, divisor) { remainder.plus(divisor) } else { remainder }
}

static REAL_DIV: Op = BINARY
    .renamed("RealDiv")
    .kernel(|setup| kernel_for!(setup, T: float => binary::<T>(4, |x, y| x / y), integer => dividing(T::wrapping_div)))
    .gradient(|cx| binary_gradient(cx, |grad, _, y| grad / y, |grad, _, y| grad * (cx.output(0) / -y)));

static DIV: Op = REAL_DIV.renamed("Div");

static TRUNCATE_DIV: Op = BINARY
    .renamed("TruncateDiv")
    .kernel(|setup| {
        kernel_for!(setup, T: float => binary_call::<T>(|x, y| (x / y).trunc()), integer => dividing(T::wrapping_div))
    })
    .no_gradient();

static FLOOR_DIV: Op = TRUNCATE_DIV.renamed("FloorDiv").kernel(|setup| {
    kernel_for!(setup, T:
        float => binary::<T>(4, |x, y| (x / y).floor()),
        integer => dividing::<T>(|x, y| x.wrapping_div(y) - T::from(rounded_up(x.wrapping_rem(y), y))))
});

static TRUNCATE_MOD: Op = BINARY
    .renamed("TruncateMod")
    .kernel(
        |setup| kernel_for!(setup, T: float => binary_call::<T>(|x, y| x % y), integer => dividing(T::wrapping_rem)),
    )
    .gradient(|cx| binary_gradient(cx, |grad, _, _| grad, |grad, x, y| grad * -truncate_div(x, y)));

static MOD: Op = TRUNCATE_MOD.renamed("Mod");

static FLOOR_MOD: Op = BINARY
    .renamed("FloorMod")
    .kernel(|setup| {
        kernel_for!(setup, T:
            float => binary_call::<T>(|x, y| floored(x % y, y)),
            integer => dividing::<T>(|x, y| floored(x.wrapping_rem(y), y)))
    })
    .gradient(|cx| binary_gradient(cx, |grad, _, _| grad, |grad, x, y| grad * -floor_div(x, y)));

builders! {
    /// `x / y` rounded down, with broadcasting.
    floor_div(x, y) = FLOOR_DIV;
    /// What [`floor_div`] leaves over, which has the sign of `y`. The `%` operator gives it the sign of `x`.
    floor_mod(x, y) = FLOOR_MOD;
    /// `x / y` rounded toward zero, with broadcasting.
    truncate_div(x, y) = TRUNCATE_DIV;
}
