//! AVX2 and AVX-512 vectors.

use std::arch::x86_64::*;

use super::vector::intrinsic_vector;
use super::{Level, Vector};

/// 16 registers of 256 bits.
pub struct Avx2;

impl Level for Avx2 {
    const HAS_FMA: bool = true;
    const TILE_VECTORS: usize = 2;
    type F32 = __m256;
    type F64 = __m256d;
    type I32 = __m256i;
    type I64 = [i64; 4];

    #[inline]
    #[target_feature(enable = "avx2,fma,bmi2")]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}

/// Selects the first `count` of eight 32-bit lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

intrinsic_vector!(__m256 = [f32; 8] {
    fn splat(value: f32) -> Self = _mm256_set1_ps(value);
    fn add(self, other: Self) -> Self = _mm256_add_ps(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = _mm256_fmadd_ps(self, factor, addend);
    fn load_first(source: *const f32, count: usize) -> Self = _mm256_maskload_ps(source, first_lanes(count));
    fn store_first(self, target: *mut f32, count: usize) = _mm256_maskstore_ps(target, first_lanes(count), self);
    fn sum(self) -> f32 = {
        let four = _mm_add_ps(_mm256_castps256_ps128(self), _mm256_extractf128_ps::<1>(self));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    };
});

intrinsic_vector!(__m256d = [f64; 4] {
    fn splat(value: f64) -> Self = _mm256_set1_pd(value);
    fn add(self, other: Self) -> Self = _mm256_add_pd(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = _mm256_fmadd_pd(self, factor, addend);
    fn load_first(source: *const f64, count: usize) -> Self = _mm256_maskload_pd(source, first_lanes(2 * count));
    fn store_first(self, target: *mut f64, count: usize) = _mm256_maskstore_pd(target, first_lanes(2 * count), self);
});

intrinsic_vector!(__m256i = [i32; 8] {
    fn splat(value: i32) -> Self = _mm256_set1_epi32(value);
    fn add(self, other: Self) -> Self = _mm256_add_epi32(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = _mm256_add_epi32(_mm256_mullo_epi32(self, factor), addend);
    fn load_first(source: *const i32, count: usize) -> Self = _mm256_maskload_epi32(source, first_lanes(count));
    fn store_first(self, target: *mut i32, count: usize) = _mm256_maskstore_epi32(target, first_lanes(count), self);
});

/// 32 registers of 512 bits.
pub struct Avx512;

impl Level for Avx512 {
    const HAS_FMA: bool = true;
    const TILE_VECTORS: usize = 4;
    type F32 = __m512;
    type F64 = __m512d;
    type I32 = __m512i;
    type I64 = [i64; 8];

    #[inline]
    #[target_feature(enable = "avx2,fma,bmi2,avx512f,avx512bw,avx512dq,avx512vl")]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}

/// A mask of the lowest `count` bits, at most 16.
#[inline(always)]
fn first_bits(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

intrinsic_vector!(__m512 = [f32; 16] {
    fn splat(value: f32) -> Self = _mm512_set1_ps(value);
    fn add(self, other: Self) -> Self = _mm512_add_ps(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = _mm512_fmadd_ps(self, factor, addend);
    fn load_first(source: *const f32, count: usize) -> Self = _mm512_maskz_loadu_ps(first_bits(count), source);
    fn store_first(self, target: *mut f32, count: usize) = _mm512_mask_storeu_ps(target, first_bits(count), self);
    fn sum(self) -> f32 = _mm512_reduce_add_ps(self);
});

intrinsic_vector!(__m512d = [f64; 8] {
    fn splat(value: f64) -> Self = _mm512_set1_pd(value);
    fn add(self, other: Self) -> Self = _mm512_add_pd(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = _mm512_fmadd_pd(self, factor, addend);
    fn load_first(source: *const f64, count: usize) -> Self = _mm512_maskz_loadu_pd(first_bits(count) as u8, source);
    fn store_first(self, target: *mut f64, count: usize) = _mm512_mask_storeu_pd(target, first_bits(count) as u8, self);
});

intrinsic_vector!(__m512i = [i32; 16] {
    fn splat(value: i32) -> Self = _mm512_set1_epi32(value);
    fn add(self, other: Self) -> Self = _mm512_add_epi32(self, other);
    fn mul_add(self, factor: Self, addend: Self) -> Self = _mm512_add_epi32(_mm512_mullo_epi32(self, factor), addend);
    fn load_first(source: *const i32, count: usize) -> Self = _mm512_maskz_loadu_epi32(first_bits(count), source);
    fn store_first(self, target: *mut i32, count: usize) = _mm512_mask_storeu_epi32(target, first_bits(count), self);
});
