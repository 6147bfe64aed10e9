//! An index that stands for several nested, strided dimensions.

use std::mem::MaybeUninit;
use std::ops::Range;

/// A batch or channel dimension and three spatial ones.
const MAX_RANK: usize = 4;

/// Maps an index to an offset, as a row-major walk over up to four dimensions does.
///
/// One axis over a convolution's output positions and another over its window address the im2col matrix in place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    /// Size and stride, innermost first.
    dimensions: [(usize, usize); MAX_RANK],
    rank: usize,
}

impl Axis {
    #[inline]
    pub(crate) fn new(size: usize, stride: usize) -> Self {
        Self { dimensions: [(size, stride), (1, 0), (1, 0), (1, 0)], rank: 1 }
    }

    /// Repeats the whole axis `size` times, `stride` apart.
    pub(crate) fn repeated(mut self, size: usize, stride: usize) -> Self {
        let outermost = &mut self.dimensions[self.rank - 1];
        if outermost.0 == 1 {
            *outermost = (size, stride);
        } else if size == 1 || outermost.0 * outermost.1 == stride {
            outermost.0 *= size;
        } else {
            self.dimensions[self.rank] = (size, stride);
            self.rank += 1;
        }
        self
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.dimensions.iter().map(|&(size, _)| size).product()
    }

    /// The step between most neighbouring indices.
    #[inline]
    pub(crate) fn inner_stride(&self) -> usize {
        self.dimensions[0].1
    }

    /// The largest offset of a non-empty axis.
    #[inline]
    pub(crate) fn last_offset(&self) -> usize {
        self.dimensions[..self.rank].iter().map(|&(size, stride)| (size - 1) * stride).sum()
    }

    /// Whether runs of `width` elements at the offsets of a non-empty axis are sure not to overlap.
    #[inline]
    pub(crate) fn keeps_apart(&self, width: usize) -> bool {
        let mut span = width;
        self.dimensions[..self.rank].iter().all(|&(size, stride)| {
            let is_apart = size == 1 || stride >= span;
            span += (size - 1) * stride;
            is_apart
        })
    }

    pub(crate) fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for &(size, stride) in &self.dimensions[..self.rank - 1] {
            offset += index % size * stride;
            index /= size;
        }
        offset + index * self.dimensions[self.rank - 1].1
    }

    /// Lists the offsets of a range of indices at the start of `table`.
    #[inline]
    pub(crate) fn offsets<'a>(&self, range: Range<usize>, table: &'a mut [MaybeUninit<usize>]) -> &'a [usize] {
        let table = &mut table[..range.len()];
        let (size, stride) = self.dimensions[0];
        let mut skipped = if range.start < size { range.start } else { range.start % size };
        let mut done = 0;
        while done < table.len() {
            let run = (size - skipped).min(table.len() - done);
            let mut offset = self.offset(range.start + done);
            for entry in &mut table[done..done + run] {
                entry.write(offset);
                offset += stride;
            }
            (done, skipped) = (done + run, 0);
        }
        // SAFETY: the loop wrote every entry.
        unsafe { std::slice::from_raw_parts(table.as_ptr().cast(), table.len()) }
    }
}
