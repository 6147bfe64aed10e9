//! Blocks a product for the caches and shares it among threads.
//!
//! A block of the right operand is packed to stay in the second-level cache, and strips of the left operand, each
//! small enough for the first, sweep across it. Only the cuts in depth affect rounding, and they follow from the shape.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::LazyLock;

use super::kernels::Kernels;
use super::pack::pack_left;
use super::strip::{Panels, STRIP_ROWS, Strip};
use super::{Axis, Matrix, PackedMatrix, Prepared, multiply_add_cost};
use crate::parallel::{SharedMut, blocks, for_each_task, is_small, piece, task_count};
use crate::scratch::CACHE_LINE;
use crate::simd::{Lane, second_level_cache_bytes};
use crate::{Scratch, Serial, Workers, for_each_chunk};

const MAX_DEPTH: usize = 512;
/// The most of a packed block that one tile of columns takes, so that a block has room for several.
const PANEL_BYTES: usize = 80 << 10;
/// With few rows the right operand is streamed in place, and this many of its rows are as many as prefetchers follow.
const STREAMED_DEPTH: usize = 16;
/// Rows whose offsets are listed, and whose elements may be packed, together.
const ROW_GROUP: usize = 8 * STRIP_ROWS;
/// The most rows that sweep one packed block, so that their outputs are still cached for the next block in depth.
const MAX_ROWS: usize = 22 * ROW_GROUP;
/// Packed operands of up to this many elements live on the stack.
const STACK_ELEMENTS: usize = 1024;
/// A right operand of up to this size stays in the first-level cache as it is.
const RESIDENT_BYTES: usize = 16 << 10;

/// The size of a packed block. The larger it is, the fewer times the left operand is read, but that and the output pass
/// through the same cache.
static BLOCK_BYTES: LazyLock<usize> =
    LazyLock::new(|| (second_level_cache_bytes().unwrap_or(0) / 2).clamp(256 << 10, 1 << 20) - (64 << 10));

/// With more rows than this, packing the right operand anew costs too little to be worth the memory for keeping it.
const MOST_ROWS_TO_KEEP: usize = 1024;

/// The product of a matrix whose element `(i, k)` is `a[a_rows(i) + a_depth(k)]` and of `b`.
///
/// Row `i` of the result is contiguous, and starts at `c_rows(i)` in the output.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a, T> {
    pub a: &'a [T],
    pub a_rows: Axis,
    pub a_depth: Axis,
    pub b: Matrix<'a, T>,
    /// `b`, if it has been packed ahead of time.
    pub packed: Option<&'a PackedMatrix>,
    pub c_rows: Axis,
    /// Whether to add to the output instead of overwriting it.
    pub accumulate: bool,
}

impl<'a, T: Lane> Product<'a, T> {
    /// `a` times `b`, into a row-major output.
    #[inline]
    pub fn of_matrices(a: Matrix<'a, T>, b: Matrix<'a, T>) -> Self {
        Self {
            a: a.values,
            a_rows: Axis::new(a.rows, a.row_stride),
            a_depth: Axis::new(a.columns, a.column_stride),
            b,
            packed: None,
            c_rows: Axis::new(a.rows, b.columns),
            accumulate: false,
        }
    }

    /// Takes the packed right operand from `prepared`, where it is put first, if that pays.
    pub fn using(self, workers: &dyn Workers, prepared: Option<&'a Prepared>) -> Self {
        let pays = |_: &&Prepared| self.a_rows.len() <= MOST_ROWS_TO_KEEP && self.in_place() == [false; 2];
        Self {
            packed: prepared.filter(pays).map(|own| own.whole.get_or_init(|| PackedMatrix::of(workers, self.b))),
            ..self
        }
    }

    /// Whether the right operand is read where it is: streamed, or from the first-level cache.
    #[inline]
    fn in_place(&self) -> [bool; 2] {
        let (tile, b) = (Kernels::<T>::current().tile_columns, self.b);
        let is_streamed = self.a_rows.len() <= STRIP_ROWS && b.columns > 2 * tile;
        [is_streamed, b.rows * b.row_stride * size_of::<T>() <= RESIDENT_BYTES]
            .map(|holds| holds && b.column_stride == 1)
    }

    /// Computes a product none of whose dimensions is zero.
    pub fn compute(&self, workers: &dyn Workers, c: &mut [T]) {
        let (rows, depth, columns) = (self.a_rows.len(), self.b.rows, self.b.columns);
        assert!(rows > 0 && depth > 0 && columns > 0 && self.a_depth.len() == depth && self.c_rows.len() == rows);
        assert!(self.a_rows.last_offset() + self.a_depth.last_offset() < self.a.len());
        assert!(self.c_rows.last_offset() + columns <= c.len() && self.c_rows.keeps_apart(columns));
        assert!(self.packed.is_none_or(|packed| packed.fits(self.b)), "the weights were prepared in another form");
        match self.depth_splits() {
            1 => self.compute_depth(workers, 0..depth, c),
            splits => self.compute_split(workers, splits, c),
        }
    }

    /// A deep product with a small result is shared by depth, since each thread would otherwise read all of one operand.
    #[inline]
    fn depth_splits(&self) -> usize {
        let (outputs, depth) = (self.a_rows.len() * self.b.columns, self.b.rows);
        if depth < 1024 {
            return 1;
        }
        let splits = (depth / 1024).max(2).min((1 << 18) / outputs).clamp(1, 32);
        1 << splits.ilog2()
    }

    fn compute_split(&self, workers: &dyn Workers, splits: usize, c: &mut [T]) {
        let (rows, depth, columns) = (self.a_rows.len(), self.b.rows, self.b.columns);
        let part = Self { c_rows: Axis::new(rows, columns), accumulate: false, ..*self };
        let mut partial = Scratch::<T>::new(splits * rows * columns);
        let inner_workers = if splits >= workers.threads() { &Serial } else { workers };
        let cost = multiply_add_cost(rows, depth / splits, columns);
        for_each_chunk(workers, splits, cost, &mut partial[..], |range, partial| {
            for (split, partial) in range.zip(partial.chunks_exact_mut(rows * columns)) {
                part.compute_depth(inner_workers, piece(depth, splits, split), partial);
            }
        });
        let (total, others) = partial.split_at_mut(rows * columns);
        let add = |total: &mut [T], part: &[T]| total.iter_mut().zip(part).for_each(|(sum, &x)| *sum = sum.plus(x));
        for_each_chunk(workers, rows * columns, splits, &mut *total, |range, total| {
            others.chunks_exact(rows * columns).for_each(|other| add(total, &other[range.clone()]));
        });
        for (row, total) in total.chunks_exact(columns).enumerate() {
            let c = &mut c[self.c_rows.offset(row)..][..columns];
            if self.accumulate { add(c, total) } else { c.copy_from_slice(total) }
        }
    }

    /// Computes the terms in a range of the depth. `c` holds every row of `c_rows`.
    #[inline]
    fn compute_depth(&self, workers: &dyn Workers, depth: Range<usize>, c: &mut [T]) {
        let (rows, columns) = (self.a_rows.len(), self.b.columns);
        let (kernels, c) = (Kernels::<T>::current(), SharedMut::new(c));
        let cost = multiply_add_cost(rows, depth.len(), columns);
        if is_small(cost) {
            // SAFETY: `compute` checked the operands, and the output is borrowed exclusively.
            return unsafe { self.compute_region(kernels, 0..rows, depth, 0..columns, &c) };
        }
        let (strips, tiles) = (rows.div_ceil(STRIP_ROWS), columns.div_ceil(kernels.tile_columns));
        let (down, across) = grid(workers, cost, [rows, columns], [strips, tiles]);
        for_each_task(workers, down * across, &|task| {
            let scaled = |range: Range<usize>, unit: usize, end: usize| range.start * unit..end.min(range.end * unit);
            let rows = scaled(piece(strips, down, task / across), STRIP_ROWS, rows);
            let columns = scaled(piece(tiles, across, task % across), kernels.tile_columns, columns);
            // SAFETY: `compute` checked the operands, and the tasks' regions are disjoint.
            unsafe { self.compute_region(kernels, rows, depth.clone(), columns, &c) };
        });
    }

    /// # Safety
    /// The operands passed the checks in `compute`, the ranges lie within them, and the region of `c` is ours alone.
    unsafe fn compute_region(
        &self,
        kernels: &Kernels<T>,
        rows: Range<usize>,
        depth: Range<usize>,
        columns: Range<usize>,
        c: &SharedMut<T>,
    ) {
        let (tile, b) = (kernels.tile_columns, self.b);
        let [is_streamed, is_resident] = self.in_place();
        let max_depth = MAX_DEPTH.min(PANEL_BYTES >> (tile * size_of::<T>()).ilog2());
        let block_depth = even_block(depth.len(), if is_streamed && !is_resident { STREAMED_DEPTH } else { max_depth });
        // Tiles and vectors are powers of two wide.
        let round_to_tiles = |columns: usize| (columns + tile - 1) & !(tile - 1);
        let mut block_columns = round_to_tiles(columns.len());
        if block_columns * block_depth * size_of::<T>() > *BLOCK_BYTES {
            let max_tiles = *BLOCK_BYTES / (size_of::<T>() * block_depth * tile);
            block_columns = even_block(block_columns / tile, max_tiles) * tile;
        }
        let packs_left = self.a_depth.inner_stride() * size_of::<T>() >= 256 && columns.len() > 2 * tile;
        let left_len = if packs_left { ROW_GROUP * block_depth } else { 0 };
        let (mut on_stack, mut on_heap) = ([MaybeUninit::<T>::uninit(); STACK_ELEMENTS], None);
        let packed_right: *mut T = match block_depth * block_columns + left_len {
            ..=STACK_ELEMENTS => on_stack.as_mut_ptr().cast(),
            len => on_heap.insert(Scratch::<T>::new(len)).as_mut_ptr(),
        };
        let packed_left = packs_left.then(|| packed_right.wrapping_add(block_depth * block_columns));
        for rows in blocks(rows.clone(), even_block(rows.len(), MAX_ROWS).next_multiple_of(STRIP_ROWS)) {
            for columns in blocks(columns.clone(), block_columns) {
                for part in blocks(depth.clone(), block_depth) {
                    let accumulate = self.accumulate || part.start > depth.start;
                    let b = b.block(part.clone(), columns.clone());
                    let in_place = match (is_streamed || is_resident, b.columns & (kernels.lanes - 1)) {
                        (true, 0) => b.columns,
                        (true, _) if is_streamed => b.columns & !(tile - 1),
                        _ => 0,
                    };
                    // SAFETY: whole vectors of `b` can be read in place, the rest is packed into a buffer sized for a
                    // whole block, and the caller vouches for the ranges.
                    unsafe {
                        let sweep = |b: Panels<T>, columns: Range<usize>| {
                            // Weights that were packed long ago come from memory, and the next block lies just beyond.
                            let ahead = if self.packed.is_some() { part.len() * tile } else { 0 };
                            let block = Block { b, c: c.at(columns.start), columns: columns.len(), accumulate, ahead };
                            self.sweep(kernels, rows.clone(), part.clone(), block, packed_left);
                        };
                        if let Some(packed) = self.packed {
                            sweep(packed.panels(part.start, columns.start), columns.clone());
                            continue;
                        }
                        if in_place > 0 {
                            let panels =
                                Panels { start: b.values.as_ptr(), row_stride: b.row_stride, panel_stride: tile };
                            sweep(panels, columns.start..columns.start + in_place);
                        }
                        if in_place < b.columns {
                            let panels = (kernels.pack_right)(b.block(0..b.rows, in_place..b.columns), packed_right);
                            sweep(panels, columns.start + in_place..columns.end);
                        }
                    }
                }
            }
        }
    }

    /// The distance between strips of a left operand that is too large to be cached and has separate, contiguous rows.
    fn distance_to_uncached_strip(&self) -> Option<usize> {
        let stride = self.a_rows.inner_stride();
        (self.a_depth.inner_stride() == 1 && stride >= self.b.rows && size_of_val(self.a) > *BLOCK_BYTES)
            .then(|| STRIP_ROWS.wrapping_mul(stride))
    }

    /// Multiplies some rows and depth of the left operand by one block of the right.
    ///
    /// # Safety
    /// As for `compute_region`. `block` is valid for this depth, and `packed_left` has room for a group of rows.
    unsafe fn sweep(
        &self,
        kernels: &Kernels<T>,
        rows: Range<usize>,
        depth: Range<usize>,
        Block { b, c, columns, accumulate, ahead }: Block<T>,
        packed_left: Option<*mut T>,
    ) {
        let mut depth_table = [MaybeUninit::uninit(); MAX_DEPTH];
        let (mut a_table, mut c_table) = ([MaybeUninit::uninit(); ROW_GROUP], [MaybeUninit::uninit(); ROW_GROUP]);
        let offsets = self.a_depth.offsets(depth, &mut depth_table);
        let a_offsets = if packed_left.is_some() { &PACKED_OFFSETS[..offsets.len()] } else { offsets };
        let (a_rows, c_rows, a_ahead) = ([b.start; STRIP_ROWS], [c; STRIP_ROWS], self.distance_to_uncached_strip());
        let mut strip = Strip { a_rows, a_offsets, a_ahead, b, c_rows, columns, accumulate, ahead };
        let mut strips_done = 0;
        for group in blocks(rows, ROW_GROUP) {
            let a_rows = self.a_rows.offsets(group.clone(), &mut a_table);
            let c_rows = self.c_rows.offsets(group.clone(), &mut c_table);
            // SAFETY: the offsets come from the checked axes, and the kernel is the one for the strip's height.
            unsafe {
                if let Some(packed) = packed_left {
                    pack_left(self.a.as_ptr(), a_rows, offsets, packed);
                }
                let mut first = 0;
                while first < group.len() {
                    // Two middling strips keep the multipliers busier than a full one and a sliver.
                    let height = match group.len() - first {
                        left @ 7..=9 => left - 4,
                        left => left.min(STRIP_ROWS),
                    };
                    for (within, row) in (first..first + height).enumerate() {
                        strip.c_rows[within] = c.add(c_rows[row]);
                        strip.a_rows[within] = match packed_left {
                            Some(packed) => {
                                packed.add(row / STRIP_ROWS * STRIP_ROWS * offsets.len() + row % STRIP_ROWS)
                            }
                            None => self.a.as_ptr().add(a_rows[row]),
                        };
                    }
                    // Each strip fetches another cache line of each row.
                    strip.ahead = ahead + ((strips_done * CACHE_LINE / size_of::<T>()) & (kernels.tile_columns - 1));
                    kernels.strips[height - 1](&strip);
                    strips_done += 1;
                    first += height;
                }
            }
        }
    }
}

/// A block of the right operand, and the columns of the output that it goes to.
struct Block<T> {
    b: Panels<T>,
    c: *mut T,
    columns: usize,
    accumulate: bool,
    ahead: usize,
}

/// The offsets in depth within a packed strip.
static PACKED_OFFSETS: [usize; MAX_DEPTH] = {
    let (mut offsets, mut k) = ([0; MAX_DEPTH], 0);
    while k < MAX_DEPTH {
        offsets[k] = k * STRIP_ROWS;
        k += 1;
    }
    offsets
};

/// The size that cuts `len` into the fewest, most even blocks of at most `max`.
#[inline]
fn even_block(len: usize, max: usize) -> usize {
    if len <= max { len } else { len.div_ceil(len.div_ceil(max)) }
}

/// How many tasks to cut the rows and the columns into, given their sizes and the most pieces each allows.
fn grid(
    workers: &dyn Workers,
    cost: usize,
    [rows, columns]: [usize; 2],
    [strips, tiles]: [usize; 2],
) -> (usize, usize) {
    // Every cut has one operand read again, so there is one task for each thread unless they can be large.
    let threads = workers.threads().max(1);
    let large_tasks = rows.div_ceil(512) * columns.div_ceil(512);
    let tasks = task_count(workers, cost).min(threads * (large_tasks / threads).max(1));
    // Cutting the rows repeats the packing of the right operand. Cutting the columns costs more: the loops before and
    // after this one share by rows, so both the left operand and the result cross between the threads' caches.
    let time = |&(down, across): &(usize, usize)| {
        let (height, width) = (strips.div_ceil(down) * rows / strips, tiles.div_ceil(across) * columns / tiles);
        (down * across).div_ceil(threads) * (height * width + 8 * width + 40 * height)
    };
    (1..=tasks.min(strips)).map(|down| (down, (tasks / down).min(tiles))).min_by_key(time).unwrap_or((1, 1))
}
