//! Adding multiples of rows of one matrix to rows of another.

use tensorweir_cpu::{Workers, for_each_chunk, vectorized};

use crate::math::Working;
use crate::support::prelude::*;

/// Row `to` of the result gains `weight` times row `from` of the source.
pub(super) struct Contribution<T> {
    pub from: usize,
    pub to: usize,
    pub weight: T,
}

/// A tensor of `rows` rows like those of `source`. All positions must be in range.
///
/// Each thread owns some rows of the result and looks at every contribution, so sums keep their order.
pub(super) fn weighted_rows<T: Working>(
    workers: &dyn Workers,
    source: &Tensor,
    rows: usize,
    count: usize,
    contribution: impl Fn(usize) -> Contribution<T> + Sync,
) -> Result<Tensor> {
    let mut shape = source.shape().clone();
    shape[0] = rows;
    let mut result = Tensor::try_zeros(T::DTYPE, shape)?;
    if result.is_empty() {
        return Ok(result);
    }
    let (source, width) = (source.as_slice::<T>()?, result.len() / rows);
    let cost = if width < 16 { 0 } else { count.saturating_mul(2 * width) / rows };
    for_each_chunk(workers, rows, cost, result.as_mut_slice::<T>()?, |own, totals| {
        vectorized(
            #[inline(always)]
            || {
                for Contribution { from, to, weight } in (0..count).map(&contribution) {
                    if own.contains(&to) {
                        let pairs = totals[(to - own.start) * width..].iter_mut().zip(&source[from * width..][..width]);
                        pairs.for_each(|(total, &x)| *total = total.plus(x.times(weight)));
                    }
                }
            },
        );
    });
    Ok(result)
}
