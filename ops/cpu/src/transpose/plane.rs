//! Transposes one strided matrix on the calling thread.
#![allow(unsafe_code)]

use bytemuck::Pod;

use crate::parallel::blocks;

/// A band of this many rows writes whole cache lines, while the lines it reads stay in the first-level cache.
const BAND: usize = 16;

/// Sets `target[column * target_stride + row] = source[row * source_stride + column]`.
///
/// # Safety
/// Those elements are valid, and nothing else touches the ones in `target`.
pub(crate) unsafe fn transpose_plane<T: Pod>(
    source: *const T,
    source_stride: usize,
    target: *mut T,
    target_stride: usize,
    [rows, columns]: [usize; 2],
) {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() == 4 && rows >= 8 && columns >= 8 {
        use crate::Isa;
        if matches!(Isa::current(), Isa::Avx2 | Isa::Avx512) {
            // SAFETY: both levels have AVX2, and shuffles move any four bytes unchanged.
            return unsafe {
                avx2::transpose(source.cast(), source_stride, target.cast(), target_stride, [rows, columns])
            };
        }
    }
    for band in blocks(0..rows, BAND) {
        for column in 0..columns {
            for row in band.clone() {
                // SAFETY: the indices are within the plane.
                unsafe { *target.add(column * target_stride + row) = *source.add(row * source_stride + column) };
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{BAND, blocks};

    /// `transpose_plane` for at least eight rows and columns. Blocks at a ragged edge overlap their neighbours.
    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn transpose(
        source: *const f32,
        source_stride: usize,
        target: *mut f32,
        target_stride: usize,
        [rows, columns]: [usize; 2],
    ) {
        for band in blocks(0..rows, 2 * BAND) {
            for column in (0..columns).step_by(8).map(|column| column.min(columns - 8)) {
                for row in band.clone().step_by(8).map(|row| row.min(rows - 8)) {
                    // SAFETY: the block of eight by eight is within the plane.
                    unsafe {
                        let (source, target) =
                            (source.add(row * source_stride + column), target.add(column * target_stride + row));
                        four_columns(source, source_stride, target, target_stride);
                        four_columns(source.add(4), source_stride, target.add(4 * target_stride), target_stride);
                    }
                }
            }
        }
    }

    /// Transposes eight rows of four. Loading rows four apart into one register saves the shuffles across halves.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn four_columns(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
        // SAFETY: the caller lets us read eight rows of four and write four rows of eight.
        unsafe {
            let load =
                |row: usize| _mm256_loadu2_m128(source.add((row + 4) * source_stride), source.add(row * source_stride));
            let (a, b, c, d) = (load(0), load(1), load(2), load(3));
            let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            _mm256_storeu_ps(target, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
            _mm256_storeu_ps(target.add(target_stride), _mm256_shuffle_ps::<0xee>(ab_low, cd_low));
            _mm256_storeu_ps(target.add(2 * target_stride), _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
            _mm256_storeu_ps(target.add(3 * target_stride), _mm256_shuffle_ps::<0xee>(ab_high, cd_high));
        }
    }
}
