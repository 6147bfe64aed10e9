//! Moving equal runs of elements by lists of positions.

use smallvec::SmallVec;
use tensorweir_cpu::{Workers, for_each_chunk, prefetch_slice};

use crate::support::prelude::*;

/// Positions that have been checked against their limit.
pub(crate) type Rows = SmallVec<[usize; 16]>;

/// Stands for a row that is to be passed over, in the functions that write to an existing tensor.
pub(crate) const NO_ROW: usize = usize::MAX;

/// The elements of `indices`, which must all be below `limit`.
pub(crate) fn checked_rows(indices: &Tensor, limit: usize) -> Result<Rows> {
    dispatch!([i32, i64, i16], indices.dtype(), I => {
        let indices = indices.as_slice::<I>()?;
        if let Some(at) = indices.iter().position(|&index| index as usize >= limit) {
            bail!(InvalidArgument, "indices[{at}] = {} is not in [0, {limit})", indices[at]);
        }
        Ok(indices.iter().map(|&index| index as usize).collect())
    })
}

pub(crate) fn product(sizes: &[usize]) -> usize {
    sizes.iter().product()
}

/// Picks `rows` along an axis of `source`.
pub(crate) fn take_along(workers: &dyn Workers, source: &Tensor, axis: usize, rows: &[usize]) -> Result<Tensor> {
    let mut shape = source.shape().clone();
    let size = std::mem::replace(&mut shape[axis], rows.len());
    Picks { rows, batches: 1, size, width: product(&shape[axis + 1..]) }.take(workers, source, shape)
}

/// Indices in a type that can hold the size of any dimension.
pub(crate) fn wide_indices(indices: hlo::Value<'_>) -> hlo::Value<'_> {
    if indices.dtype() == DType::I64 { indices } else { indices.convert(DType::I32) }
}

/// [`take_along`] in XLA. A few runs of consecutive rows are sliced out.
pub(crate) fn lower_take_along<'b>(source: hlo::Value<'b>, axis: usize, rows: &[usize]) -> Result<hlo::Value<'b>> {
    const MOST_RUNS: usize = 8;
    let (builder, runs) = (source.builder(), rows.chunk_by(|row, next| row + 1 == *next));
    Ok(if (1..=MOST_RUNS).contains(&runs.clone().count()) {
        builder.concatenate(&Vec::from_iter(runs.map(|run| source.narrow(axis, run[0]..run[0] + run.len()))), axis)
    } else {
        source.take(builder.constant(super::ints::index_tensor(DType::I32, [rows.len()], rows)?), axis)
    })
}

/// Rows to pick from each block of a tensor that is laid out as `[batches, blocks, size, width]`.
pub(super) struct Picks<'a> {
    /// An equal number for each batch.
    pub rows: &'a [usize],
    pub batches: usize,
    pub size: usize,
    pub width: usize,
}

impl Picks<'_> {
    pub fn take(&self, workers: &dyn Workers, source: &Tensor, shape: Shape) -> Result<Tensor> {
        let mut result = Tensor::for_overwrite(source.dtype(), shape)?;
        if !result.is_empty() {
            dispatch_cells!(source.dtype(), T => self.copy::<T>(workers, source.cells()?, result.cells_mut()?));
        }
        Ok(result)
    }

    fn copy<T: Element>(&self, workers: &dyn Workers, source: &[T], target: &mut [T]) {
        let Picks { rows, batches, size, width } = *self;
        let (count, per_block) = (target.len() / width, rows.len() / batches);
        let blocks_per_batch = count / rows.len();
        for_each_chunk(workers, count, width + 8, target, |range, mut target| {
            let (mut block, mut first) = (range.start / per_block, range.start % per_block);
            while !target.is_empty() {
                let rows = &rows[block / blocks_per_batch * per_block..][first..per_block];
                let (head, rest) = target.split_at_mut(target.len().min(rows.len() * width));
                let source = &source[block * size * width..][..size * width];
                if width == 1 {
                    head.iter_mut().zip(rows).for_each(|(cell, &row)| cell.clone_from(&source[row]));
                } else {
                    for (position, (run, &row)) in head.chunks_exact_mut(width).zip(rows).enumerate() {
                        // Picks are scattered, so the processor finds only the rest of a row by itself.
                        if let Some(&later) = rows.get(position + 8) {
                            prefetch_slice(&source[later * width..][..width.min(32)]);
                        }
                        run.clone_from_slice(&source[row * width..][..width]);
                    }
                }
                (block, first, target) = (block + 1, 0, rest);
            }
        });
    }
}

/// Overwrites `rows` of `target`, each of `width` elements, with those of `source` in order.
pub(crate) fn put_rows(target: &mut Tensor, rows: &[usize], width: usize, source: &Tensor) -> Result<()> {
    copy_rows(target, source, width, &mut rows.iter().copied().zip(0..))
}

/// Overwrites the rows of `target` in order with `rows` of `source`.
pub(crate) fn fetch_rows(target: &mut Tensor, rows: &[usize], width: usize, source: &Tensor) -> Result<()> {
    copy_rows(target, source, width, &mut (0..).zip(rows.iter().copied()))
}

fn copy_rows(
    target: &mut Tensor,
    source: &Tensor,
    width: usize,
    moves: &mut dyn Iterator<Item = (usize, usize)>,
) -> Result<()> {
    dispatch_cells!(source.dtype(), T => {
        let (target, source) = (target.cells_mut::<T>()?, source.cells::<T>()?);
        for (to, from) in moves.filter(|&(to, from)| to != NO_ROW && from != NO_ROW) {
            match &mut target[to * width..][..width] {
                [cell] => cell.clone_from(&source[from]),
                run => run.clone_from_slice(&source[from * width..][..width]),
            }
        }
    });
    Ok(())
}
