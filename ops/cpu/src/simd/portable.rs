//! Vectors as plain arrays.

use super::{Level, Vector};
use crate::number::Number;

impl<T: Number, const N: usize> Vector for [T; N] {
    type Element = T;
    const LANES: usize = N;

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        [value; N]
    }

    #[inline(always)]
    unsafe fn add(mut self, other: Self) -> Self {
        for lane in 0..N {
            self[lane] = self[lane].plus(other[lane]);
        }
        self
    }

    #[inline(always)]
    unsafe fn mul_add(mut self, factor: Self, addend: Self) -> Self {
        for lane in 0..N {
            self[lane] = self[lane].times(factor[lane]).plus(addend[lane]);
        }
        self
    }
}

/// Arrays of `N32` 32-bit or `N64` 64-bit lanes, in tiles `TILE` vectors wide.
pub struct Arrays<const N32: usize, const N64: usize, const TILE: usize>;

/// The shapes of 128-bit SIMD with 16 registers, the least a target is likely to have.
pub type Portable = Arrays<4, 2, 2>;

/// The shapes of AVX-512.
#[cfg(test)]
pub type PortableWide = Arrays<16, 8, 4>;

impl<const N32: usize, const N64: usize, const TILE: usize> Level for Arrays<N32, N64, TILE> {
    const HAS_FMA: bool = false;
    const TILE_VECTORS: usize = TILE;
    type F32 = [f32; N32];
    type F64 = [f64; N64];
    type I32 = [i32; N32];
    type I64 = [i64; N64];

    #[inline]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}
