//! Folding rows into segments.

use std::ops::Div;

use num_traits::AsPrimitive;
use tensorweir_cpu::{Serial, Workers, for_each_chunk, vectorized};

use crate::math::{Working, converted, kernel_for};
use crate::support::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ids {
    Sorted,
    Unsorted,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fold {
    Sum,
    Mean,
    Product,
    Max,
    Min,
}

pub(crate) fn segment_count(given: i64) -> Result<usize> {
    usize::try_from(given).map_err(|_| error!(InvalidArgument, "there cannot be {given} segments"))
}

/// One more than the last of `ids`, which must be sorted and not negative.
pub(crate) fn sorted_segment_count(ids: &[i64]) -> Result<usize> {
    if let Some(pair) = ids.windows(2).find(|pair| pair[0] > pair[1]) {
        bail!(InvalidArgument, "segment ids must be sorted, but {} comes before {}", pair[0], pair[1]);
    }
    ensure!(ids.first().is_none_or(|&id| id >= 0), InvalidArgument, "segment id {} is negative", ids[0]);
    Ok(ids.last().map_or(0, |&id| id as usize + 1))
}

pub(super) fn segment_kernel(setup: &KernelSetup<'_>, order: Ids, fold: Fold) -> Result<Kernel> {
    let finite = dispatch!(number, setup.attr("T")?, T => Tensor::from([T::MIN, T::MAX]));
    kernel_for!(setup, T: number => {
        let finite = converted(&Serial, &finite, T::DTYPE)?.to_vec::<T>()?;
        let empty = match fold {
            Fold::Sum | Fold::Mean => T::ZERO,
            Fold::Product => T::ONE,
            Fold::Max => finite[0],
            Fold::Min => finite[1],
        };
        Kernel::single(move |cx| fold_segments::<T>(cx, order, fold, empty))
    })
}

pub(super) fn check_ids(sizes: &Shape, id_sizes: &Shape, order: Ids) -> Result<()> {
    let fits = sizes.starts_with(id_sizes) && (order == Ids::Unsorted || id_sizes.rank() == 1);
    ensure!(fits, InvalidArgument, "segment ids of shape {id_sizes} do not fit data of shape {sizes}");
    Ok(())
}

fn result_shape(cx: &KernelContext<'_>, order: Ids, ids: &[i64]) -> Result<Shape> {
    let (sizes, id_sizes) = (cx.input(0).shape(), cx.input(1).shape());
    check_ids(sizes, id_sizes, order)?;
    let mut count = if order == Ids::Sorted { sorted_segment_count(ids)? } else { 0 };
    if cx.input_count() == 3 {
        count = segment_count(int_of(cx.input(2), "num_segments")?)?;
        if let Some(id) = ids.iter().find(|&&id| id >= count as i64) {
            bail!(InvalidArgument, "segment id {id} is out of range for {count} segments");
        }
    }
    Ok(std::iter::once(count).chain(sizes[id_sizes.rank()..].iter().copied()).collect())
}

fn fold_segments<T: Working + Div<Output = T>>(
    cx: &KernelContext<'_>,
    order: Ids,
    fold: Fold,
    empty: T,
) -> Result<Tensor>
where
    usize: AsPrimitive<T>,
{
    let workers = workers(cx);
    let ids = converted(&workers, cx.input(1), DType::I64)?;
    let (data, ids) = (cx.input(0).as_slice::<T>()?, ids.as_slice::<i64>()?);
    let mut result = Tensor::for_overwrite(T::DTYPE, result_shape(cx, order, ids)?)?;
    if result.is_empty() {
        return Ok(result);
    }
    let width = result.len() / result.shape()[0];
    let totals = result.as_mut_slice::<T>()?;
    let runs = || ids.chunk_by(|a, b| a == b).map(|run| (run[0] as usize * width, run.len()));
    let is_extreme = matches!(fold, Fold::Max | Fold::Min);
    // The ops that are not told the number of segments leave zero in the empty ones.
    totals.fill(if is_extreme && cx.input_count() == 2 { T::ZERO } else { empty });
    if is_extreme && order == Ids::Sorted {
        let identity = if fold == Fold::Max { T::LOWEST } else { T::HIGHEST };
        runs().for_each(|(start, _)| totals[start..][..width].fill(identity));
    }
    match fold {
        Fold::Sum | Fold::Mean => combine_rows(&workers, data, ids, width, totals, T::plus),
        Fold::Product => combine_rows(&workers, data, ids, width, totals, T::times),
        Fold::Max => combine_rows(&workers, data, ids, width, totals, T::larger),
        Fold::Min => combine_rows(&workers, data, ids, width, totals, T::smaller),
    }
    if fold == Fold::Mean {
        runs().for_each(|(start, rows)| totals[start..][..width].iter_mut().for_each(|x| *x = *x / rows.as_()));
    }
    Ok(result)
}

/// Each thread owns some segments and reads all ids, so rows are combined in their own order.
fn combine_rows<T: Working>(
    workers: &dyn Workers,
    data: &[T],
    ids: &[i64],
    width: usize,
    totals: &mut [T],
    combine: impl Fn(T, T) -> T + Sync,
) {
    let segments = totals.len() / width;
    let cost = if width < 16 { 0 } else { data.len() / segments };
    for_each_chunk(workers, segments, cost, totals, |own, totals| {
        vectorized(
            #[inline(always)]
            || {
                for (row, &id) in data.chunks_exact(width).zip(ids).filter(|&(_, &id)| own.contains(&(id as usize))) {
                    let totals = &mut totals[(id as usize - own.start) * width..];
                    totals.iter_mut().zip(row).for_each(|(total, &x)| *total = combine(*total, x));
                }
            },
        );
    });
}
