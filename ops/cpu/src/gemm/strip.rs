//! The main microkernel: a few rows of the product, one register tile after another.
//!
//! The right operand is read a vector at a time. The left is read an element at a time through a table of offsets, so
//! the same code serves any strides, packed panels and a convolution's windows.
// Indexing by constants is what lets the compiler keep the accumulators in registers.
#![allow(clippy::needless_range_loop)]

use crate::number::Number;
use crate::scratch::CACHE_LINE;
use crate::simd::{Lane, Level, Vector, prefetch, prefetch_far};

/// The most rows in a strip.
pub(super) const STRIP_ROWS: usize = 6;

/// The operands of one strip. Only as many rows count as the kernel was compiled for.
pub(super) struct Strip<'a, T> {
    /// Element `(i, k)` of the left operand is at `a_rows[i] + a_offsets[k]`.
    pub a_rows: [*const T; STRIP_ROWS],
    pub a_offsets: &'a [usize],
    /// How far beyond each row of the left operand lies one to fetch for the next strip.
    pub a_ahead: Option<usize>,
    pub b: Panels<T>,
    pub c_rows: [*mut T; STRIP_ROWS],
    pub columns: usize,
    /// Whether to add to the output instead of overwriting it.
    pub accumulate: bool,
    /// How far beyond each row of a panel lies something to fetch for later.
    pub ahead: usize,
}

/// The right operand, as panels one tile wide. Each row can be read up to a whole number of vectors.
#[derive(Clone, Copy)]
pub(super) struct Panels<T> {
    pub start: *const T,
    pub row_stride: usize,
    pub panel_stride: usize,
}

/// # Safety
/// The machine supports `L`, and `strip` describes valid memory for `ROWS` rows, with exclusive use of the output.
pub(super) unsafe fn multiply_strip<T: Lane, L: Level, const ROWS: usize>(strip: &Strip<'_, T>) {
    // SAFETY: the tiles cover the strip's columns and no more.
    unsafe {
        L::enter(
            #[inline(always)]
            || {
                // A captured value would not be a constant in here.
                let lanes = T::Vector::<L>::LANES;
                let (mut column, mut panel) = (0, strip.b.start);
                let mut rows_to_fetch = strip.a_rows[..ROWS].chunks(2);
                while column < strip.columns {
                    // Two rows a tile, since a longer burst would stall the multipliers.
                    if let Some((ahead, rows)) = strip.a_ahead.zip(rows_to_fetch.next()) {
                        for &offset in strip.a_offsets.iter().step_by(CACHE_LINE / size_of::<T>()) {
                            rows.iter().for_each(|row| prefetch_far(row.wrapping_add(offset).wrapping_add(ahead)));
                        }
                    }
                    let width = (strip.columns - column).min(L::TILE_VECTORS * lanes);
                    match width.div_ceil(lanes) {
                        4 if L::TILE_VECTORS >= 4 => tile::<T::Vector<L>, ROWS, 4>(strip, panel, column, width),
                        3 if L::TILE_VECTORS >= 3 => tile::<T::Vector<L>, ROWS, 3>(strip, panel, column, width),
                        2 => tile::<T::Vector<L>, ROWS, 2>(strip, panel, column, width),
                        _ => tile::<T::Vector<L>, ROWS, 1>(strip, panel, column, width),
                    }
                    column += width;
                    panel = panel.wrapping_add(strip.b.panel_stride);
                }
            },
        );
    }
}

/// Computes `width` columns, which need exactly `VECTORS` vectors.
#[inline(always)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip<'_, V::Element>,
    mut b: *const V::Element,
    column: usize,
    width: usize,
) {
    // SAFETY: every access is to the strip's operands, and a ragged last vector of the output is masked.
    unsafe {
        for row in 0..ROWS {
            prefetch(strip.c_rows[row].add(column + width - 1));
        }
        let mut sums = [[V::splat(V::Element::ZERO); VECTORS]; ROWS];
        let (pairs, rest) = strip.a_offsets.as_chunks::<2>();
        for pair in pairs {
            for &offset in pair {
                prefetch_far(b.wrapping_add(strip.ahead));
                add_outer_product(&mut sums, &strip.a_rows, offset, b);
                b = b.wrapping_add(strip.b.row_stride);
            }
        }
        if let &[offset] = rest {
            add_outer_product(&mut sums, &strip.a_rows, offset, b);
        }
        let last_lanes = width - (VECTORS - 1) * V::LANES;
        for row in 0..ROWS {
            let c = strip.c_rows[row].add(column);
            for vector in 0..VECTORS {
                let (c, sum) = (c.add(vector * V::LANES), sums[row][vector]);
                let lanes = if vector + 1 < VECTORS { V::LANES } else { last_lanes };
                (if strip.accumulate { sum.add(V::load_up_to(c, lanes)) } else { sum }).store_up_to(c, lanes);
            }
        }
    }
}

#[inline(always)]
unsafe fn add_outer_product<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a_rows: &[*const V::Element; STRIP_ROWS],
    offset: usize,
    b: *const V::Element,
) {
    // SAFETY: the caller passes one valid column of the left operand and one valid row of a panel.
    unsafe {
        let mut b_row = [V::load(b); VECTORS];
        for vector in 1..VECTORS {
            b_row[vector] = V::load(b.add(vector * V::LANES));
        }
        for row in 0..ROWS {
            let a = V::splat(*a_rows[row].add(offset));
            for vector in 0..VECTORS {
                sums[row][vector] = a.mul_add(b_row[vector], sums[row][vector]);
            }
        }
    }
}
