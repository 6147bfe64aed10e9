//! Copies blocks of the operands into the order in which the strip kernel reads them.

use super::Matrix;
use super::strip::{Panels, STRIP_ROWS};
use crate::parallel::blocks;
use crate::simd::{Lane, Level, Vector};
use crate::transpose::transpose_plane;

/// Packs `b` into panels one tile wide, padding rows with zeros to whole vectors.
///
/// # Safety
/// The machine supports `L`, and `packed` has room for `b` with its columns rounded up to whole tiles.
pub(super) unsafe fn pack_right<T: Lane, L: Level>(b: Matrix<'_, T>, packed: *mut T) -> Panels<T> {
    let lanes = T::Vector::<L>::LANES;
    let tile = L::TILE_VECTORS * lanes;
    let row_stride = tile.min(b.columns.next_multiple_of(lanes));
    let panel_stride = row_stride * b.rows;
    // SAFETY: reads stay within the matrix, and writes within `panel_stride` elements for each panel.
    unsafe {
        if b.column_stride == 1 {
            L::enter(
                #[inline(always)]
                move || {
                    // Captured values would not be constants in here, and would be read again after each store.
                    let (lanes, b, packed, row_stride, panel_stride) =
                        (T::Vector::<L>::LANES, b, packed, row_stride, panel_stride);
                    let tile = L::TILE_VECTORS * lanes;
                    let (whole_panels, ragged) = (b.columns / tile, b.columns % tile);
                    // A few rows at a time, so that reads are sequential and writes fill neighbouring lines.
                    for rows in blocks(0..b.rows, 8) {
                        for panel in 0..b.columns.div_ceil(tile) {
                            for row in rows.clone() {
                                let source = b.values.as_ptr().add(row * b.row_stride + panel * tile);
                                let target = packed.add(panel * panel_stride + row * row_stride);
                                for start in (0..L::TILE_VECTORS).map(|vector| vector * lanes) {
                                    if panel < whole_panels || start + lanes <= ragged {
                                        T::Vector::<L>::load(source.add(start)).store(target.add(start));
                                    } else if start < ragged {
                                        T::Vector::<L>::load_first(source.add(start), ragged - start)
                                            .store(target.add(start));
                                    }
                                }
                            }
                        }
                    }
                },
            );
        } else {
            for (panel, columns) in blocks(0..b.columns, tile).enumerate() {
                let target = packed.add(panel * panel_stride);
                if !columns.len().is_multiple_of(lanes) {
                    target.write_bytes(0, panel_stride);
                }
                copy_row_major(b.block(0..b.rows, columns), target, row_stride);
            }
        }
    }
    Panels { start: packed, row_stride, panel_stride }
}

/// Copies a matrix of any layout into contiguous rows that are `stride` apart.
///
/// # Safety
/// Those rows of `target` are valid and not otherwise in use.
pub(super) unsafe fn copy_row_major<T: Lane>(source: Matrix<'_, T>, target: *mut T, stride: usize) {
    let Matrix { values, rows, columns, row_stride, column_stride } = source;
    // SAFETY: a `Matrix` lies within its values, and the caller vouches for the target.
    unsafe {
        if row_stride == 1 {
            return transpose_plane(values.as_ptr(), column_stride, target, stride, [columns, rows]);
        }
        for row in 0..rows {
            if column_stride == 1 {
                target.add(row * stride).copy_from_nonoverlapping(values.as_ptr().add(row * row_stride), columns);
                continue;
            }
            for column in 0..columns {
                *target.add(row * stride + column) = values[row * row_stride + column * column_stride];
            }
        }
    }
}

/// Packs the elements `a[row + offset]` as `[strip][offset][row within the strip]`.
///
/// # Safety
/// Every such element is valid, and `packed` has room for them with the rows rounded up to whole strips.
pub(super) unsafe fn pack_left<T: Copy>(a: *const T, rows: &[usize], offsets: &[usize], packed: *mut T) {
    let is_run = |rows: &[usize]| rows.iter().zip(rows[0]..).all(|(&row, next)| row == next);
    let is_one_run = is_run(rows);
    // A few offsets at a time, so that neighbouring strips find the lines they share still cached.
    for depth in blocks(0..offsets.len(), 8) {
        for (strip, rows) in rows.chunks(STRIP_ROWS).enumerate() {
            let is_contiguous = rows.len() == STRIP_ROWS && (is_one_run || is_run(rows));
            for (k, &offset) in depth.clone().zip(&offsets[depth.clone()]) {
                // SAFETY: the caller vouches for each element read and for the room.
                unsafe {
                    let target = packed.add((strip * offsets.len() + k) * STRIP_ROWS);
                    if is_contiguous {
                        target.copy_from_nonoverlapping(a.add(rows[0] + offset), STRIP_ROWS);
                    } else {
                        rows.iter().enumerate().for_each(|(row, start)| *target.add(row) = *a.add(start + offset));
                    }
                }
            }
        }
    }
}
