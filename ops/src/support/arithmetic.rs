//! Arithmetic that is the same for every numeric element type.

use tensorweir_core::{Element, bf16, f16};

/// A number whose operations never panic: integers wrap around, as TensorFlow's do.
pub(crate) trait Arithmetic: Element + Copy + PartialOrd {
    const ZERO: Self;
    const ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($zero:expr, $one:expr, $plus:path, $minus:path, $times:path; $($type:ty),*) => {$(
        impl Arithmetic for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

use std::ops::{Add, Mul, Sub};

arithmetic!(0.0, 1.0, Add::add, Sub::sub, Mul::mul; f32, f64);
arithmetic!(Self::ZERO, Self::ONE, Add::add, Sub::sub, Mul::mul; f16, bf16);
arithmetic!(0, 1, Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul; i8, i16, i32, i64, u8, u16, u32, u64);
