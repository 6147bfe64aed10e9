//! Products computed as dot products, with vectors along the depth.
//!
//! This suits a long operand that is contiguous in depth and a short one that would leave a tile's lanes empty, or
//! would not repay transposing the long one.
// Indexing by constants is what lets the compiler keep the accumulators in registers.
#![allow(clippy::needless_range_loop)]

use super::kernels::Kernels;
use super::pack::copy_row_major;
use super::{Matrix, multiply_add_cost};
use crate::number::Number;
use crate::parallel::{SharedMut, blocks};
use crate::simd::{Lane, Level, Vector};
use crate::{Scratch, Workers, for_each_range};

const LONG_ROWS: usize = 4;
const MAX_DEPTH: usize = 2048;

/// Sets `c[i * c_strides[0] + j * c_strides[1]]` to the dot product of row `i` of `long` and row `j` of `short`.
///
/// The rows of `long` are contiguous, nothing is empty, and the strides are those of `c` or of its transpose.
pub(super) fn multiply<T: Lane>(
    workers: &dyn Workers,
    long: Matrix<'_, T>,
    short: Matrix<'_, T>,
    c: &mut [T],
    c_strides: [usize; 2],
) {
    assert!(long.column_stride == 1 && long.columns == short.columns && c.len() == long.rows * short.rows);
    assert!(c_strides == [short.rows, 1] || c_strides == [1, long.rows]);
    let (kernels, c, depth) = (Kernels::<T>::current(), SharedMut::new(c), long.columns);
    let group_cost = multiply_add_cost(LONG_ROWS, depth, short.rows);
    for_each_range(workers, long.rows.div_ceil(LONG_ROWS), group_cost, &|groups| {
        let rows = groups.start * LONG_ROWS..long.rows.min(groups.end * LONG_ROWS);
        let stride = depth.min(MAX_DEPTH).next_multiple_of(kernels.lanes);
        let mut packed = (short.column_stride != 1).then(|| Scratch::<T>::new(short.rows * stride));
        for part in blocks(0..depth, MAX_DEPTH) {
            let mut short = short.block(0..short.rows, part.clone());
            if let Some(packed) = &mut packed {
                // SAFETY: the scratch holds that many rows of `stride` elements.
                unsafe { copy_row_major(short, packed.as_mut_ptr(), stride) };
                short = Matrix::strided(packed, short.rows, part.len(), stride, 1);
            }
            let (accumulate, long) = (part.start > 0, long.block(rows.clone(), part));
            // SAFETY: both operands have contiguous rows, and only this task writes the outputs of these rows.
            unsafe { (kernels.dots)(&Dots { long, short, c: c.at(rows.start * c_strides[0]), c_strides, accumulate }) };
        }
    });
}

pub(super) struct Dots<'a, T> {
    long: Matrix<'a, T>,
    short: Matrix<'a, T>,
    c: *mut T,
    c_strides: [usize; 2],
    accumulate: bool,
}

/// # Safety
/// The machine supports `L`, both operands have contiguous rows of one length, and the outputs are ours to write.
pub(super) unsafe fn multiply_dots<T: Lane, L: Level>(dots: &Dots<'_, T>) {
    // SAFETY: each tile starts within the operands and takes no more short rows than remain.
    unsafe {
        L::enter(
            #[inline(always)]
            || {
                for row in (0..dots.long.rows).step_by(LONG_ROWS) {
                    let mut column = 0;
                    while column < dots.short.rows {
                        column += match dots.short.rows - column {
                            1 => tile::<T::Vector<L>, 1>(dots, row, column),
                            2 | 4 => tile::<T::Vector<L>, 2>(dots, row, column),
                            _ => tile::<T::Vector<L>, 3>(dots, row, column),
                        };
                    }
                }
            },
        );
    }
}

/// Returns the number of short rows it took. Past the last long row, it repeats that row and drops the results.
#[inline(always)]
unsafe fn tile<V: Vector, const SHORT_ROWS: usize>(dots: &Dots<'_, V::Element>, row: usize, column: usize) -> usize {
    let Dots { long, short, .. } = dots;
    // SAFETY: rows are clamped to the operands, and the ragged end of the depth is masked.
    unsafe {
        let long_rows =
            std::array::from_fn(|i| long.values.as_ptr().add((row + i).min(long.rows - 1) * long.row_stride));
        let short_rows = std::array::from_fn(|j| short.values.as_ptr().add((column + j) * short.row_stride));
        let mut sums = [[V::splat(V::Element::ZERO); SHORT_ROWS]; LONG_ROWS];
        let (whole, ragged) = (long.columns / V::LANES, long.columns % V::LANES);
        for vector in 0..whole {
            add_products(&mut sums, long_rows, short_rows, vector * V::LANES, V::LANES);
        }
        if ragged > 0 {
            add_products(&mut sums, long_rows, short_rows, whole * V::LANES, ragged);
        }
        for i in 0..LONG_ROWS {
            if row + i < long.rows {
                for j in 0..SHORT_ROWS {
                    let c = dots.c.add((row + i) * dots.c_strides[0] + (column + j) * dots.c_strides[1]);
                    *c = if dots.accumulate { sums[i][j].sum().plus(*c) } else { sums[i][j].sum() };
                }
            }
        }
    }
    SHORT_ROWS
}

#[inline(always)]
unsafe fn add_products<V: Vector, const SHORT_ROWS: usize>(
    sums: &mut [[V; SHORT_ROWS]; LONG_ROWS],
    long_rows: [*const V::Element; LONG_ROWS],
    short_rows: [*const V::Element; SHORT_ROWS],
    start: usize,
    count: usize,
) {
    // SAFETY: the caller keeps `count` elements from `start` within every row.
    unsafe {
        let mut short = [V::splat(V::Element::ZERO); SHORT_ROWS];
        for j in 0..SHORT_ROWS {
            short[j] = V::load_up_to(short_rows[j].add(start), count);
        }
        for i in 0..LONG_ROWS {
            let long = V::load_up_to(long_rows[i].add(start), count);
            for j in 0..SHORT_ROWS {
                sums[i][j] = long.mul_add(short[j], sums[i][j]);
            }
        }
    }
}
