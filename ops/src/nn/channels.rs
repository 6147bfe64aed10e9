//! Loops over the pixels of `f32` images with channels last, for ops that have a few numbers for each channel.

use tensorweir_cpu::{Reduction, Workers, for_each_chunk, reduce, vectorized};

use crate::support::prelude::*;

/// About this many elements are taken at a time, so that two passes over them stay in the cache.
const BLOCK: usize = 4096;
/// This many pixels make one partial sum, whatever the number of threads.
const PIXELS_PER_SUM: usize = 128;

/// The sum of each channel.
pub(super) fn channel_sums(workers: &dyn Workers, values: &[f32], channels: usize) -> Result<Tensor> {
    let pixels = values.len().checked_div(channels).unwrap_or(0);
    Tensor::build([channels], |sums| reduce(workers, Reduction::Sum, values, [1, pixels, channels], sums))
}

/// The sum of `term(a, b, center)` for each channel, with `centers` holding a number for each.
pub(super) fn channel_sums_of(
    workers: &dyn Workers,
    [a, b, centers]: [&[f32]; 3],
    term: impl Fn(f32, f32, f32) -> f32 + Sync,
) -> Result<Tensor> {
    let (channels, part_len) = (centers.len(), centers.len().max(1) * PIXELS_PER_SUM);
    let parts = a.len().div_ceil(part_len);
    let mut partial = Tensor::try_zeros(DType::F32, [parts, channels])?;
    for_each_chunk(workers, parts, 2 * part_len, partial.as_mut_slice::<f32>()?, |parts, sums| {
        vectorized(
            #[inline(always)]
            || {
                for (part, sums) in parts.zip(sums.chunks_exact_mut(channels)) {
                    let pixels =
                        a[part * part_len..].chunks_exact(channels).zip(b[part * part_len..].chunks_exact(channels));
                    for (a, b) in pixels.take(PIXELS_PER_SUM) {
                        for (((sum, &a), &b), &center) in sums.iter_mut().zip(a).zip(b).zip(centers) {
                            *sum += term(a, b, center);
                        }
                    }
                }
            },
        );
    });
    channel_sums(workers, partial.as_slice()?, channels)
}

/// Calls `update` with the offset and the cells of each pixel of `output`, which first takes the values of `source`.
pub(super) fn update_pixels(
    workers: &dyn Workers,
    channels: usize,
    source: Option<&[f32]>,
    output: &mut [f32],
    update: impl Fn(usize, &mut [f32]) + Sync,
) {
    for_each_block(workers, channels, 2, output, &|start, block| {
        if let Some(source) = source {
            block.copy_from_slice(&source[start..][..block.len()]);
        }
        vectorized(
            #[inline(always)]
            || {
                for (index, pixel) in block.chunks_exact_mut(channels).enumerate() {
                    update(start + index * channels, pixel);
                }
            },
        );
    });
}

/// Calls `run` with the offset and the cells of each block of whole pixels. `cost` is that of one element.
pub(super) fn for_each_block(
    workers: &dyn Workers,
    channels: usize,
    cost: usize,
    output: &mut [f32],
    run: &(dyn Fn(usize, &mut [f32]) + Sync),
) {
    let Some(pixels) = output.len().checked_div(channels) else { return };
    let block_len = BLOCK.next_multiple_of(channels);
    for_each_chunk(workers, pixels, channels.saturating_mul(cost), output, |pixels, output| {
        for (index, block) in output.chunks_mut(block_len).enumerate() {
            run(pixels.start * channels + index * block_len, block);
        }
    });
}
