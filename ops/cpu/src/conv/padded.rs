//! Surrounds images with zeros, a few at a time, so that no window needs clipping.

use std::ops::Range;

use crate::parallel::blocks;
use crate::real::Float;
use crate::windows::product;
use crate::{Scratch, Workers, for_each_chunk};

/// The most elements padded at once, unless one image has more.
const MAX_ELEMENTS: usize = 1 << 20;

/// The layout of images before and after padding.
pub(super) struct Padded {
    pub sizes: [usize; 3],
    pub padding: [[usize; 2]; 3],
    pub channels: usize,
}

impl Padded {
    fn padded_sizes(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.sizes[axis] + self.padding[axis][0] + self.padding[axis][1])
    }

    /// The strides of a padded image and of its three spatial dimensions.
    pub fn strides(&self) -> (usize, [usize; 3]) {
        strides(self.padded_sizes(), self.channels)
    }

    /// Calls `visit` with consecutive ranges of the non-empty `images` and their padded form.
    pub fn for_each_group<T: Float>(
        &self,
        workers: &dyn Workers,
        images: &[T],
        mut visit: impl FnMut(Range<usize>, &[T]),
    ) {
        let image_len = strides(self.sizes, self.channels).0;
        let (batch, padded_len) = (images.len() / image_len, self.strides().0);
        if padded_len == image_len {
            return visit(0..batch, images);
        }
        let group_size = batch.div_ceil(batch.div_ceil((MAX_ELEMENTS / padded_len).max(1)));
        let mut padded = Scratch::new(group_size * padded_len);
        for group in blocks(0..batch, group_size) {
            let padded = &mut padded[..group.len() * padded_len];
            self.pad(workers, &images[group.start * image_len..], padded);
            visit(group, padded);
        }
    }

    fn pad<T: Float>(&self, workers: &dyn Workers, images: &[T], padded: &mut [T]) {
        let [depth, height, width] = self.padded_sizes();
        let (row_len, source_len) = (width * self.channels, self.sizes[2] * self.channels);
        let inside = |axis: usize, at: usize| at.checked_sub(self.padding[axis][0]).filter(|&at| at < self.sizes[axis]);
        for_each_chunk(workers, padded.len() / row_len, row_len + 64, padded, |rows, padded| {
            for (row, target) in rows.zip(padded.chunks_exact_mut(row_len)) {
                let (Some(z), Some(y)) = (inside(0, row / height % depth), inside(1, row % height)) else {
                    target.fill(T::ZERO);
                    continue;
                };
                let source_row = (row / height / depth * self.sizes[0] + z) * self.sizes[1] + y;
                let (before, rest) = target.split_at_mut(self.padding[2][0] * self.channels);
                let (middle, after) = rest.split_at_mut(source_len);
                before.fill(T::ZERO);
                middle.copy_from_slice(&images[source_row * source_len..][..source_len]);
                after.fill(T::ZERO);
            }
        });
    }
}

/// The strides of an image of these sizes and of its three spatial dimensions.
pub(super) fn strides([depth, height, width]: [usize; 3], channels: usize) -> (usize, [usize; 3]) {
    (product(&[depth, height, width, channels]), [height * width * channels, width * channels, channels])
}
