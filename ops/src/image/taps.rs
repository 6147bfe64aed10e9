//! Resampling as a weighted sum of rows, and then of columns. Its gradient is the same with transposed weights.

use tensorweir_cpu::{Workers, for_each_chunk, vectorized};

use super::grid::image_sizes;
use crate::support::prelude::*;
use crate::support::reals::{Real, widened};

/// For each pixel along one side of the output, the input pixels that it is made of.
/// Each entry is an output pixel, an input pixel and a weight, in the order of the output.
pub(super) struct Taps(Vec<(u32, u32, f32)>);

impl Taps {
    pub fn new<I: IntoIterator<Item = (usize, f32)>>(outputs: usize, taps_of: impl Fn(usize) -> I) -> Taps {
        let entries_of =
            |output| taps_of(output).into_iter().map(move |(input, weight)| (output as u32, input as u32, weight));
        Taps((0..outputs).flat_map(entries_of).filter(|&(.., weight)| weight != 0.0).collect())
    }

    /// The taps that send a gradient back.
    pub fn transposed(mut self) -> Taps {
        self.0.iter_mut().for_each(|(output, input, _)| std::mem::swap(output, input));
        self.0.sort_by_key(|&(output, ..)| output);
        self
    }

    pub fn of(&self, output: usize) -> &[(u32, u32, f32)] {
        let first = |output| self.0.partition_point(|entry| (entry.0 as usize) < output);
        &self.0[first(output)..first(output + 1)]
    }
}

/// Resamples images of any numbers to a height and width, in `F`. `taps` gives those of axis 0, the height, or 1.
pub(super) fn resample<F: Real>(
    workers: &dyn Workers,
    images: &Tensor,
    size: [usize; 2],
    taps: &dyn Fn(usize) -> Result<Taps>,
) -> Result<Tensor> {
    let [batch, height, width, channels] = image_sizes(images.shape())?;
    let mut output = Tensor::try_zeros(F::DTYPE, [batch, size[0], size[1], channels])?;
    if output.is_empty() {
        return Ok(output);
    }
    let (down, across) = (taps(0)?, taps(1)?);
    let (images, row_len) = (widened::<F>(workers, images)?, width * channels);
    let images = images.as_slice::<F>()?;
    let cost = row_len * down.0.len().div_ceil(size[0]) + across.0.len() * (channels + 8);
    for_each_chunk(workers, batch * size[0], cost, output.as_mut_slice::<F>()?, |rows, output| {
        let mut blend = vec![F::zero(); row_len];
        for (row, output) in rows.zip(output.chunks_exact_mut(size[1] * channels)) {
            let image = &images[row / size[0] * height * row_len..];
            blend.fill(F::zero());
            for &(_, y, weight) in down.of(row % size[0]) {
                vectorized(
                    #[inline(always)]
                    || add_weighted(&mut blend, &image[y as usize * row_len..], weight),
                );
            }
            for &(to, from, weight) in &across.0 {
                add_weighted(
                    &mut output[to as usize * channels..][..channels],
                    &blend[from as usize * channels..],
                    weight,
                );
            }
        }
    });
    Ok(output)
}

#[inline(always)]
pub(super) fn add_weighted<F: Real>(sums: &mut [F], values: &[F], weight: f32) {
    let weight = F::of(weight.into());
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += weight * value);
}

/// Scales weights to a sum of one, unless they cancel out.
pub(super) fn normalize(taps: &mut [(usize, f32)]) {
    let total: f32 = taps.iter().map(|&(_, weight)| weight).sum();
    let factor = if total.abs() >= 1000.0 * f32::MIN_POSITIVE { 1.0 / total } else { 0.0 };
    taps.iter_mut().for_each(|(_, weight)| *weight *= factor);
}

/// Keys' cubic convolution kernel, whose slope at distance one is `slope`.
pub(super) fn cubic(slope: f32, distance: f32) -> f32 {
    match distance {
        ..1.0 => ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0,
        1.0..2.0 => slope * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
        _ => 0.0,
    }
}
