//! The bits of integers.

use super::cast::mapped;
use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&AND, &OR, &XOR, &INVERT, &LEFT_SHIFT, &RIGHT_SHIFT, &POPULATION_COUNT];

const OF_INTEGERS: Op = BINARY.attrs(INTEGERS).no_gradient();

static AND: Op = OF_INTEGERS
    .renamed("BitwiseAnd")
    .kernel(|setup| kernel_for!(setup, T: integer => binary::<T>(1, |x, y| x & y)))
    .lowering(|cx| Ok(cx.input(0) & cx.input(1)));

static OR: Op = OF_INTEGERS
    .renamed("BitwiseOr")
    .kernel(|setup| kernel_for!(setup, T: integer => binary::<T>(1, |x, y| x | y)))
    .lowering(|cx| Ok(cx.input(0) | cx.input(1)));

static XOR: Op = OF_INTEGERS
    .renamed("BitwiseXor")
    .kernel(|setup| kernel_for!(setup, T: integer => binary::<T>(1, |x, y| x ^ y)))
    .lowering(|cx| Ok(cx.input(0) ^ cx.input(1)));

static INVERT: Op = UNARY
    .renamed("Invert")
    .attrs(INTEGERS)
    .kernel(|setup| kernel_for!(setup, T: integer => unary::<T>(1, |x| !x)))
    .lowering(|cx| Ok(!cx.input(0)))
    .no_gradient();

static LEFT_SHIFT: Op = OF_INTEGERS
    .renamed("LeftShift")
    .kernel(|setup| {
        let last = bit_count(setup)? - 1;
        kernel_for!(setup, T: integer => binary::<T>(1, move |x, y| x << y.clamp(0, last as T)))
    })
    .lowering(|cx| Ok(cx.input(0) << cx.input(1).clamp(0, bit_count(cx.setup())? - 1)));

static RIGHT_SHIFT: Op = OF_INTEGERS
    .renamed("RightShift")
    .kernel(|setup| {
        let last = bit_count(setup)? - 1;
        kernel_for!(setup, T: integer => binary::<T>(1, move |x, y| x >> y.clamp(0, last as T)))
    })
    .lowering(|cx| Ok(cx.input(0) >> cx.input(1).clamp(0, bit_count(cx.setup())? - 1)));

static POPULATION_COUNT: Op = INVERT
    .renamed("PopulationCount")
    .outputs(&["y: uint8"])
    .kernel(|setup| {
        let own_bits = u64::MAX >> (u64::BITS - bit_count(setup)?);
        Ok(Kernel::single(move |cx| {
            let workers = workers(cx);
            mapped(&workers, &converted(&workers, cx.input(0), DType::U64)?, |x: u64| (x & own_bits).count_ones() as u8)
        }))
    })
    .lowering(|cx| Ok(cx.input(0).count_ones().convert(DType::U8)));

fn bit_count(setup: &KernelSetup<'_>) -> Result<u32> {
    Ok(dispatch!(integer, setup.attr("T")?, T => T::BITS))
}

builders! {
    /// The bits set in both, with broadcasting. The `!` operator inverts bits.
    bitwise_and(x, y) = AND;
    /// The bits set in either, with broadcasting.
    bitwise_or(x, y) = OR;
    /// The bits set in exactly one, with broadcasting.
    bitwise_xor(x, y) = XOR;
    /// `x << y`, with broadcasting. The distance is held between zero and one less than the type's width.
    left_shift(x, y) = LEFT_SHIFT;
    /// `x >> y`, which keeps the sign. See [`left_shift`].
    right_shift(x, y) = RIGHT_SHIFT;
    /// The number of bits set in each element, as `uint8`.
    population_count(x) = POPULATION_COUNT;
}
