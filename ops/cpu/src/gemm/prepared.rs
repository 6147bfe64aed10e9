//! Keeping what kernels make of weights that do not change.

use std::sync::OnceLock;

use bytemuck::Pod;

use super::Matrix;
use super::kernels::Kernels;
use super::strip::Panels;
use crate::scratch::CACHE_LINE;
use crate::simd::Lane;
use crate::{Workers, for_each_chunk};

/// The forms into which products and convolutions have put one right operand or filter, to use again.
///
/// Each call that gets it must have the same weights, in the same layout. Results have the same bits as without it.
#[derive(Default)]
pub struct Prepared {
    /// The weights as one matrix.
    pub(crate) whole: OnceLock<PackedMatrix>,
    /// One matrix for each of Winograd's points.
    pub(crate) points: OnceLock<Vec<PackedMatrix>>,
}

/// A right operand as panels one tile wide, each of the whole depth.
pub(crate) struct PackedMatrix {
    bytes: Vec<u8>,
    start: usize,
    /// The size of an element, the width of a panel, and the rows and columns.
    layout: [usize; 4],
}

impl PackedMatrix {
    fn layout_of<T: Lane>(b: Matrix<'_, T>) -> [usize; 4] {
        [size_of::<T>(), Kernels::<T>::current().tile_columns, b.rows, b.columns]
    }

    /// Packs a matrix that is not empty.
    pub fn of<T: Lane>(workers: &dyn Workers, b: Matrix<'_, T>) -> PackedMatrix {
        let layout @ [width, tile, rows, columns] = PackedMatrix::layout_of(b);
        let size = columns.next_multiple_of(tile) * rows * width;
        let mut bytes = vec![0; size + CACHE_LINE];
        let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        let panels: &mut [T] = bytemuck::cast_slice_mut(&mut bytes[start..start + size]);
        for_each_chunk(workers, columns.div_ceil(tile), rows * tile, panels, |range, panels| {
            for (panel, target) in range.zip(panels.chunks_exact_mut(rows * tile)) {
                let source = b.block(0..rows, panel * tile..columns.min((panel + 1) * tile));
                // SAFETY: the target has that many rows of `tile` elements, and is borrowed exclusively.
                unsafe { super::pack::copy_row_major(source, target.as_mut_ptr(), tile) };
            }
        });
        PackedMatrix { bytes, start, layout }
    }

    /// Whether it can stand for `b` with the kernels in use.
    pub(super) fn fits<T: Lane>(&self, b: Matrix<'_, T>) -> bool {
        self.layout == PackedMatrix::layout_of(b)
    }

    /// The panels from a row, and from a column at which one starts.
    pub(super) fn panels<T: Pod>(&self, row: usize, column: usize) -> Panels<T> {
        let [_, tile, rows, _] = self.layout;
        let start = self.bytes[self.start..].as_ptr().cast::<T>().wrapping_add(column * rows + row * tile);
        Panels { start, row_stride: tile, panel_stride: rows * tile }
    }
}
