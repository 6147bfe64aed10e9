//! Turns a broadcast of two operands into contiguous runs.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::{Workers, for_each_chunk, parallel};

/// Rows shorter than this are joined, since a loop over each would be mostly overhead.
const SHORT_ROW: usize = 48;

/// How many elements of short rows make one run.
const JOINED_RUN: usize = 512;

/// The elements of a row-major tensor, with its shape.
#[derive(Clone, Copy, Debug)]
pub struct Shaped<'a, T> {
    values: &'a [T],
    shape: &'a [usize],
}

impl<'a, T> Shaped<'a, T> {
    /// Pairs `values` with a shape of as many elements.
    #[inline]
    pub fn new(values: &'a [T], shape: &'a [usize]) -> Self {
        assert_eq!(values.len(), element_count(shape), "the values do not fill the shape");
        Self { values, shape }
    }
}

/// Saturates, so that an empty tensor may have other dimensions whose product overflows.
#[inline]
fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// A dimension of the output, with each operand's stride along it: zero where that operand repeats.
#[derive(Clone, Copy)]
struct Dimension {
    size: usize,
    strides: [usize; 2],
}

/// The output's dimensions, innermost first, with neighbours merged where possible. There are at least two.
struct Layout(SmallVec<[Dimension; 6]>);

impl Layout {
    fn new(shapes: [&[usize]; 2]) -> Self {
        let mut dimensions = SmallVec::<[Dimension; 6]>::new();
        let mut spans = [1usize; 2];
        for depth in 1..=shapes[0].len().max(shapes[1].len()) {
            let sizes = shapes.map(|shape| shape.len().checked_sub(depth).map_or(1, |axis| shape[axis]));
            assert!(sizes[0] == sizes[1] || sizes.contains(&1), "the shapes {shapes:?} do not broadcast");
            let size = if sizes[0] == 1 { sizes[1] } else { sizes[0] };
            let strides = [0, 1].map(|side| if sizes[side] == 1 { 0 } else { spans[side] });
            spans = [0, 1].map(|side| spans[side].saturating_mul(sizes[side]));
            match dimensions.last_mut() {
                _ if size == 1 => {}
                Some(inner) if inner.strides.map(|stride| stride.saturating_mul(inner.size)) == strides => {
                    inner.size = inner.size.saturating_mul(size);
                }
                _ => dimensions.push(Dimension { size, strides }),
            }
        }
        while dimensions.len() < 2 {
            dimensions.push(Dimension { size: 1, strides: [0; 2] });
        }
        Self(dimensions)
    }

    fn len(&self) -> usize {
        self.0.iter().fold(1, |count, dimension| count.saturating_mul(dimension.size))
    }

    /// Covers a range of the output with blocks of up to `max_rows` whole rows, or parts of one row.
    fn for_each_block(&self, range: Range<usize>, max_rows: usize, visit: &mut dyn FnMut(Block)) {
        let mut index: SmallVec<[usize; 6]> = smallvec![0; self.0.len()];
        let mut rest = range.start;
        for (index, dimension) in index.iter_mut().zip(&self.0) {
            if rest > 0 {
                (rest, *index) = (rest / dimension.size, rest % dimension.size);
            }
        }
        let (dimensions, index) = (&self.0[..], &mut index[..]);
        let mut remaining = range.len();
        while remaining > 0 {
            let columns = remaining.min(dimensions[0].size - index[0]);
            let mut rows = 1;
            if max_rows > 1 && columns == dimensions[0].size {
                rows = max_rows.min(dimensions[1].size - index[1]).min(remaining / columns);
            }
            let offset = |side: usize| index.iter().zip(dimensions).map(|(at, along)| at * along.strides[side]).sum();
            visit(Block { offsets: [offset(0), offset(1)], rows, columns });
            remaining -= rows * columns;
            index[0] = 0;
            index[1] += rows;
            for axis in 1..index.len() - 1 {
                if index[axis] == dimensions[axis].size {
                    index[axis] = 0;
                    index[axis + 1] += 1;
                }
            }
        }
    }
}

/// Consecutive elements of the output, and where each operand's share of them starts.
#[derive(Clone, Copy)]
struct Block {
    offsets: [usize; 2],
    rows: usize,
    columns: usize,
}

/// Presents one operand's share of a block as a run: one element for each of the output's, or one for all.
struct Reader<'a, T> {
    values: &'a [T],
    column_stride: usize,
    row_stride: usize,
    expanded: SmallVec<[T; JOINED_RUN]>,
    expanded_from: usize,
}

impl<'a, T: Copy> Reader<'a, T> {
    #[inline(always)]
    fn new(values: &'a [T], layout: &Layout, side: usize) -> Self {
        let (column_stride, row_stride) = (layout.0[0].strides[side], layout.0[1].strides[side]);
        Self { values, column_stride, row_stride, expanded: SmallVec::new(), expanded_from: usize::MAX }
    }

    #[inline]
    fn run(&mut self, offset: usize, Block { rows, columns, .. }: Block) -> &[T] {
        let (values, len) = (&self.values[offset..], rows * columns);
        if rows == 1 || self.row_stride == self.column_stride * columns {
            return &values[..if self.column_stride == 0 { 1 } else { len }];
        }
        if self.expanded_from != offset || self.expanded.len() < len {
            self.expanded_from = offset;
            if self.expanded.len() < len {
                self.expanded.extend(std::iter::repeat_n(values[0], len - self.expanded.len()));
            }
            self.expanded.truncate(len);
            for (row, expanded) in self.expanded.chunks_exact_mut(columns).enumerate() {
                match self.column_stride {
                    0 => expanded.fill(values[row * self.row_stride]),
                    _ => expanded.copy_from_slice(&values[row * self.row_stride..][..columns]),
                }
            }
        }
        &self.expanded[..len]
    }
}

/// An inner loop. Each operand is as long as the output, except that one of them may be a single element.
type Run<'a, A, B, O> = dyn Fn(&[A], &[B], &mut [O]) + Sync + 'a;

pub(super) fn for_each_run<A: Copy + Sync, B: Copy + Sync, O: Send>(
    workers: &dyn Workers,
    cost: usize,
    a: Shaped<'_, A>,
    b: Shaped<'_, B>,
    output: &mut [O],
    run: &Run<'_, A, B, O>,
) {
    let len = output.len();
    let is_one_run = match (a.values.len(), b.values.len()) {
        (1, other) | (other, 1) => other == len,
        (first, _) => first == len && a.shape.iter().eq(b.shape),
    };
    if is_one_run && parallel::is_small(len.saturating_mul(cost)) {
        return run(a.values, b.values, output);
    }
    for_each_run_in_layout(workers, cost, a, b, output, run);
}

#[inline(never)]
fn for_each_run_in_layout<A: Copy + Sync, B: Copy + Sync, O: Send>(
    workers: &dyn Workers,
    cost: usize,
    a: Shaped<'_, A>,
    b: Shaped<'_, B>,
    output: &mut [O],
    run: &Run<'_, A, B, O>,
) {
    let layout = Layout::new([a.shape, b.shape]);
    assert_eq!(layout.len(), output.len(), "the output does not fit the broadcast shape");
    let columns = layout.0[0].size.max(1);
    let max_rows = if columns < SHORT_ROW { JOINED_RUN / columns } else { 1 };
    for_each_chunk(workers, output.len(), cost, output, |range, mut output| {
        let (mut a, mut b) = (Reader::new(a.values, &layout, 0), Reader::new(b.values, &layout, 1));
        layout.for_each_block(range, max_rows, &mut |block| {
            let output = output.split_off_mut(..block.rows * block.columns).expect("blocks cover the range exactly");
            run(a.run(block.offsets[0], block), b.run(block.offsets[1], block), output);
        });
    });
}

/// The output doubles as the left operand, whose place in the loop is taken by units.
pub(super) fn for_each_run_in_place<A: Send, B: Copy + Sync>(
    workers: &dyn Workers,
    cost: usize,
    a: &mut [A],
    a_shape: &[usize],
    b: Shaped<'_, B>,
    run: &Run<'_, (), B, A>,
) {
    for_each_run(workers, cost, Shaped::new(&[(); usize::MAX][..a.len()], a_shape), b, a, run);
}

/// Calls `visit` with the index into each operand for every element of their broadcast, in order, on this thread.
///
/// This serves elements that are not `Copy`, such as strings.
pub fn for_each_broadcast_index(a_shape: &[usize], b_shape: &[usize], visit: &mut dyn FnMut(usize, usize)) {
    let layout = Layout::new([a_shape, b_shape]);
    let [a_stride, b_stride] = layout.0[0].strides;
    layout.for_each_block(0..layout.len(), 1, &mut |Block { offsets: [a, b], columns, .. }| {
        (0..columns).for_each(|column| visit(a + column * a_stride, b + column * b_stride));
    });
}
