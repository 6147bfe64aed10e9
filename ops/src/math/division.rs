//! Quotients and remainders. Dividing an integer by zero is an error.

use hlo::Value;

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

fn lower_division<'b>(
    cx: &Lowering<'_, 'b>,
    of_floats: fn(Value<'b>, Value<'b>) -> Value<'b>,
    of_integers: fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<Value<'b>> {
    if cx.output_dtype(0).is_float() {
        return lower_pair(cx, of_floats);
    } else if known_ints(cx, 1).is_none_or(|divisors| divisors.contains(&0)) {
        cx.require(cx.input(1).ne(0), "integer division by zero");
    }
    lower_pair(cx, of_integers)
}

fn lower_rounded_up<'b>(remainder: Value<'b>, divisor: Value<'b>) -> Value<'b> {
    remainder.ne(0) & (remainder.lt(0) ^ divisor.lt(0))
}

fn lower_floor_mod<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let remainder = x % y;
    lower_rounded_up(remainder, y).select(remainder + y, remainder)
}

static REAL_DIV: Op = BINARY
    .renamed("RealDiv")
    .kernel(|setup| kernel_for!(setup, T: float => binary::<T>(4, |x, y| x / y), integer => dividing(T::wrapping_div)))
    .lowering(|cx| lower_division(cx, |x, y| x / y, |x, y| x / y))
    .gradient(|cx| binary_gradient(cx, |grad, _, y| grad / y, |grad, _, y| grad * (cx.output(0) / -y)));

static DIV: Op = REAL_DIV.renamed("Div");

static TRUNCATE_DIV: Op = BINARY
    .renamed("TruncateDiv")
    .kernel(|setup| {
        kernel_for!(setup, T: float => binary_call::<T>(|x, y| (x / y).trunc()), integer => dividing(T::wrapping_div))
    })
    .lowering(|cx| lower_division(cx, |x, y| (x / y).lt(0).select((x / y).ceil(), (x / y).floor()), |x, y| x / y))
    .no_gradient();

static FLOOR_DIV: Op = TRUNCATE_DIV
    .renamed("FloorDiv")
    .kernel(|setup| {
        kernel_for!(setup, T:
        float => binary::<T>(4, |x, y| (x / y).floor()),
        integer => dividing::<T>(|x, y| x.wrapping_div(y) - T::from(rounded_up(x.wrapping_rem(y), y))))
    })
    .lowering(|cx| {
        lower_division(cx, |x, y| (x / y).floor(), |x, y| x / y - lower_rounded_up(x % y, y).convert(x.dtype()))
    });

static TRUNCATE_MOD: Op = BINARY
    .renamed("TruncateMod")
    .kernel(
        |setup| kernel_for!(setup, T: float => binary_call::<T>(|x, y| x % y), integer => dividing(T::wrapping_rem)),
    )
    .lowering(|cx| lower_division(cx, |x, y| x % y, |x, y| x % y))
    .gradient(|cx| binary_gradient(cx, |grad, _, _| grad, |grad, x, y| grad * -truncate_div(x, y)));

static MOD: Op = TRUNCATE_MOD.renamed("Mod");

static FLOOR_MOD: Op = BINARY
    .renamed("FloorMod")
    .kernel(|setup| {
        kernel_for!(setup, T:
            float => binary_call::<T>(|x, y| floored(x % y, y)),
            integer => dividing::<T>(|x, y| floored(x.wrapping_rem(y), y)))
    })
    .lowering(|cx| lower_division(cx, lower_floor_mod, lower_floor_mod))
    .gradient(|cx| binary_gradient(cx, |grad, _, _| grad, |grad, x, y| grad * -floor_div(x, y)));

builders! {
    /// `x / y` rounded down, with broadcasting.
    floor_div(x, y) = FLOOR_DIV;
    /// What [`floor_div`] leaves over, which has the sign of `y`. The `%` operator gives it the sign of `x`.
    floor_mod(x, y) = FLOOR_MOD;
    /// `x / y` rounded toward zero, with broadcasting.
    truncate_div(x, y) = TRUNCATE_DIV;
}
