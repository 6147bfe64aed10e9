//! Arithmetic that means the same for floats and integers.

use std::ops::{Add, Mul};

use bytemuck::Pod;

/// A primitive number. Integer arithmetic wraps.
pub trait Number: Pod + PartialOrd + Send + Sync {
    /// The identity of `plus`.
    const ZERO: Self;
    /// The identity of `times`.
    const ONE: Self;
    /// The identity of `larger`.
    const LOWEST: Self;
    /// The identity of `smaller`.
    const HIGHEST: Self;

    /// The sum.
    fn plus(self, other: Self) -> Self;

    /// The product.
    fn times(self, other: Self) -> Self;

    /// Whether this is a NaN, which no integer is.
    #[inline(always)]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// The maximum, or NaN if either is NaN.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (other > self) | other.is_unordered() { other } else { self }
    }

    /// The minimum, or NaN if either is NaN.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (other < self) | other.is_unordered() { other } else { self }
    }
}

macro_rules! numbers {
    ($($type:ty),*: $lowest:ident, $highest:ident, $plus:ident, $times:ident) => {$(
        impl Number for $type {
            const ZERO: Self = 0 as $type;
            const ONE: Self = 1 as $type;
            const LOWEST: Self = <$type>::$lowest;
            const HIGHEST: Self = <$type>::$highest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    )*};
}

numbers!(f32, f64: NEG_INFINITY, INFINITY, add, mul);
numbers!(i8, i16, i32, i64, u8, u16, u32, u64: MIN, MAX, wrapping_add, wrapping_mul);
