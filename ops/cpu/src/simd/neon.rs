//! NEON vectors.

use std::arch::aarch64::*;

use super::vector::intrinsic_vector;
use super::{Level, Vector};

/// 32 registers of 128 bits.
pub struct Neon;

impl Level for Neon {
    const HAS_FMA: bool = true;
    const TILE_VECTORS: usize = 4;
    type F32 = float32x4_t;
    type F64 = float64x2_t;
    type I32 = int32x4_t;
    type I64 = [i64; 2];

    #[inline]
    #[target_feature(enable = "neon")]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}

intrinsic_vector!(float32x4_t = [f32; 4] {
    fn splat(value: f32) -> Self = vdupq_n_f32(value);
    fn add(self, other: Self) -> Self = vaddq_f32(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f32(addend, self, factor);
    fn sum(self) -> f32 = vaddvq_f32(self);
});

intrinsic_vector!(float64x2_t = [f64; 2] {
    fn splat(value: f64) -> Self = vdupq_n_f64(value);
    fn add(self, other: Self) -> Self = vaddq_f64(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f64(addend, self, factor);
});

intrinsic_vector!(int32x4_t = [i32; 4] {
    fn splat(value: i32) -> Self = vdupq_n_s32(value);
    fn add(self, other: Self) -> Self = vaddq_s32(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = vmlaq_s32(addend, self, factor);
});
