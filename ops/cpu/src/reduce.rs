//! Reductions along the middle of three dimensions.
//!
//! A long dimension is cut into blocks whose results are reduced in turn. That keeps sums accurate, and gives threads
//! work whose boundaries depend only on the shape.

use crate::number::Number;
use crate::parallel::blocks;
use crate::simd::vectorized_if_hot;
use crate::{Scratch, Workers, for_each_chunk};

/// The most values that one accumulator takes in sequence.
const CHAIN: usize = 128;
/// Independent accumulators along a contiguous row.
const LANES: usize = 32;
/// Rows shorter than this are laid side by side, up to `JOINED_ROW` elements, to fill the vectors.
const SHORT_ROW: usize = 64;
const JOINED_ROW: usize = 256;
/// How many columns' accumulators stay in the first-level cache.
const COLUMN_BLOCK: usize = 2048;

/// How values are combined. Integers wrap, and NaN propagates through all four.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum, or zero for no values.
    Sum,
    /// The product, or one for no values.
    Product,
    /// The maximum. For no values, -∞ or the lowest integer.
    Max,
    /// The minimum. For no values, +∞ or the highest integer.
    Min,
}

/// Reduces `input`, of shape `[outer, n, inner]`, to `output`, of shape `[outer, inner]`.
#[inline]
pub fn reduce<T: ReduceElement>(
    workers: &dyn Workers,
    reduction: Reduction,
    input: &[T],
    shape: [usize; 3],
    output: &mut [T],
) {
    T::reduce(workers, reduction, input, shape, output);
}

/// What [`reduce`] takes: `f32`, `f64` and the integers of 8 to 64 bits.
pub trait ReduceElement: Copy {
    #[doc(hidden)]
    fn reduce(workers: &dyn Workers, reduction: Reduction, input: &[Self], shape: [usize; 3], output: &mut [Self]);
}

// Going through methods that are not generic compiles the loops here, where they are always optimised.
macro_rules! reduce_elements {
    ($($type:ty),*) => {$(
        impl ReduceElement for $type {
            #[inline(never)]
            fn reduce(workers: &dyn Workers, how: Reduction, input: &[Self], shape: [usize; 3], output: &mut [Self]) {
                let loops = match how {
                    Reduction::Sum => Loops::of::<Sum>(),
                    Reduction::Product => Loops::of::<Product>(),
                    Reduction::Max => Loops::of::<Max>(),
                    Reduction::Min => Loops::of::<Min>(),
                };
                loops.reduce(workers, input, shape, output);
            }
        }
    )*};
}

reduce_elements!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);

/// A [`Reduction`] as a type.
pub(crate) trait Fold<T> {
    const IDENTITY: T;
    fn combine(a: T, b: T) -> T;
}

macro_rules! folds {
    ($($name:ident: $identity:ident, $combine:ident;)*) => {$(
        pub(crate) struct $name;

        impl<T: Number> Fold<T> for $name {
            const IDENTITY: T = T::$identity;

            #[inline(always)]
            fn combine(a: T, b: T) -> T {
                a.$combine(b)
            }
        }
    )*};
}

folds! {
    Sum: ZERO, plus;
    Product: ONE, times;
    Max: LOWEST, larger;
    Min: HIGHEST, smaller;
}

/// The inner loops of one reduction.
struct Loops<T> {
    identity: T,
    /// Folds each consecutive row of the given length, of which the last may be short, to one output.
    rows: fn(&[T], usize, &mut [T]),
    /// Combines rows that lie the given stride apart, of which the last may be short, into the accumulators.
    columns: fn(&[T], usize, &mut [T]),
}

impl<T: Number> Loops<T> {
    fn of<F: Fold<T>>() -> Self {
        Self {
            identity: F::IDENTITY,
            rows: |input, len, output| {
                vectorized_if_hot::<T, _>(
                    #[inline(always)]
                    || {
                        for (row, output) in input.chunks(len).zip(output) {
                            *output = fold_row::<T, F>(row);
                        }
                    },
                )
            },
            columns: |input, stride, totals| {
                vectorized_if_hot::<T, _>(
                    #[inline(always)]
                    || input.chunks(stride).for_each(|row| combine_into::<T, F>(totals, row)),
                )
            },
        }
    }

    fn reduce(&self, workers: &dyn Workers, input: &[T], [outer, n, inner]: [usize; 3], output: &mut [T]) {
        assert_eq!(Some(output.len()), outer.checked_mul(inner), "the output does not fit the shape");
        assert_eq!(Some(input.len()), output.len().checked_mul(n), "the input does not fit the shape");
        if input.is_empty() {
            return output.fill(self.identity);
        }
        let block = CHAIN * side_by_side(inner);
        if n <= block {
            return self.reduce_blocks(workers, input, [n, inner], n, output);
        }
        let count = n.div_ceil(block);
        let mut partial = Scratch::new(output.len() * count);
        self.reduce_blocks(workers, input, [n, inner], block, &mut partial);
        self.reduce(workers, &partial, [outer, count, inner], output);
    }

    /// Reduces each `block` of the `n` rows to one row of `output`.
    fn reduce_blocks(&self, workers: &dyn Workers, input: &[T], shape: [usize; 2], block: usize, output: &mut [T]) {
        let [n, inner] = shape;
        let per_outer = n.div_ceil(block);
        let source = |output_row: usize| {
            let (outer, first) = (output_row / per_outer, output_row % per_outer * block);
            &input[(outer * n + first) * inner..][..block.min(n - first) * inner]
        };
        if inner == 1 && per_outer == 1 {
            for_each_chunk(workers, output.len(), n + 8, output, |rows, output| {
                (self.rows)(&input[rows.start * n..rows.end * n], n, output);
            });
        } else if inner < SHORT_ROW {
            for_each_chunk(workers, output.len() / inner, block * inner + 64, output, |rows, output| {
                for (row, totals) in rows.zip(output.chunks_exact_mut(inner)) {
                    self.reduce_short_rows(source(row), totals);
                }
            });
        } else {
            for_each_chunk(workers, output.len(), block, output, |range, output| {
                output.fill(self.identity);
                for row in range.start / inner..range.end.div_ceil(inner) {
                    let start = row * inner;
                    for part in blocks(range.start.max(start)..range.end.min(start + inner), COLUMN_BLOCK) {
                        let totals = &mut output[part.start - range.start..][..part.len()];
                        (self.columns)(&source(row)[part.start - start..], inner, totals);
                    }
                }
            });
        }
    }

    fn reduce_short_rows(&self, input: &[T], totals: &mut [T]) {
        let inner = totals.len();
        if inner == 1 {
            return (self.rows)(input, input.len(), totals);
        }
        totals.fill(self.identity);
        if input.len() <= 2 * JOINED_ROW {
            return (self.columns)(input, inner, totals);
        }
        let joined = &mut [self.identity; JOINED_ROW][..side_by_side(inner) * inner];
        (self.columns)(input, joined.len(), joined);
        (self.columns)(joined, inner, totals);
    }
}

/// How many rows of this length have accumulators of their own.
fn side_by_side(inner: usize) -> usize {
    match inner {
        1 => LANES,
        ..SHORT_ROW => 1 << (JOINED_ROW / inner).ilog2(),
        _ => 1,
    }
}

#[inline(always)]
fn combine_into<T: Copy, F: Fold<T>>(totals: &mut [T], row: &[T]) {
    for (total, &value) in totals.iter_mut().zip(row) {
        *total = F::combine(*total, value);
    }
}

#[inline(always)]
fn fold_row<T: Copy, F: Fold<T>>(row: &[T]) -> T {
    let (groups, rest) = row.as_chunks::<LANES>();
    let (eights, rest) = rest.as_chunks::<8>();
    let mut total = F::IDENTITY;
    if row.len() >= 8 {
        let mut narrow = [F::IDENTITY; 8];
        if !groups.is_empty() {
            let mut wide = [F::IDENTITY; LANES];
            groups.iter().for_each(|group| combine_into::<T, F>(&mut wide, group));
            // Hiding the accumulators stops the compiler from fitting the loop above to the narrow steps below.
            let wide = std::hint::black_box(wide);
            wide.as_chunks::<8>().0.iter().for_each(|eight| combine_into::<T, F>(&mut narrow, eight));
        }
        eights.iter().for_each(|eight| combine_into::<T, F>(&mut narrow, eight));
        let [a, b, c, d] = [0, 1, 2, 3].map(|lane| F::combine(narrow[lane], narrow[lane + 4]));
        total = F::combine(F::combine(a, c), F::combine(b, d));
    }
    rest.iter().fold(total, |total, &value| F::combine(total, value))
}

/// Folds a row of any length on this thread, inlined into the caller's level.
#[inline(always)]
pub(crate) fn fold_accurately<T: Copy, F: Fold<T>>(row: &[T]) -> T {
    let mut total = F::IDENTITY;
    for block in row.chunks(CHAIN * LANES) {
        total = F::combine(total, fold_row::<T, F>(block));
    }
    total
}
