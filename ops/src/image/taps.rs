//! Resampling as a weighted sum of rows, and then of columns. Its gradient is the same with transposed weights.

use tensorweir_cpu::{Workers, for_each_chunk, vectorized};

use super::grid::image_sizes;
use crate::support::prelude::*;
use crate::support::reals::{Real, widened};

/// For each pixel along one side of the output, the input pixels that it is made of.
pub(super) struct Taps {
    /// Output pixel, input pixel and weight, in the order of the output.
    entries: Vec<(u32, u32, f32)>,
    outputs: usize,
}

impl Taps {
    pub fn new<I: IntoIterator<Item = (usize, f32)>>(outputs: usize, taps_of: impl Fn(usize) -> I) -> Taps {
        let entries_of =
            |output| taps_of(output).into_iter().map(move |(input, weight)| (output as u32, input as u32, weight));
        Taps { entries: (0..outputs).flat_map(entries_of).filter(|&(.., weight)| weight != 0.0).collect(), outputs }
    }

    /// The taps that send a gradient back to `inputs` pixels.
    pub fn transposed(mut self, inputs: usize) -> Taps {
        self.entries.iter_mut().for_each(|(output, input, _)| std::mem::swap(output, input));
        self.entries.sort_by_key(|&(output, ..)| output);
        Taps { outputs: inputs, ..self }
    }

    fn of(&self, output: usize) -> &[(u32, u32, f32)] {
        let first = |output| self.entries.partition_point(|entry| (entry.0 as usize) < output);
        &self.entries[first(output)..first(output + 1)]
    }
}

/// Resamples images of any numbers, in `F`.
pub(super) fn resample<F: Real>(workers: &dyn Workers, images: &Tensor, [down, across]: [Taps; 2]) -> Result<Tensor> {
    let [batch, height, width, channels] = image_sizes(images.shape())?;
    let mut output = Tensor::try_zeros(F::DTYPE, [batch, down.outputs, across.outputs, channels])?;
    if output.is_empty() {
        return Ok(output);
    }
    let (images, row_len) = (widened::<F>(workers, images)?, width * channels);
    let images = images.as_slice::<F>()?;
    let cost = row_len * down.entries.len().div_ceil(down.outputs) + across.entries.len() * (channels + 8);
    for_each_chunk(workers, batch * down.outputs, cost, output.as_mut_slice::<F>()?, |rows, output| {
        let mut blend = vec![F::zero(); row_len];
        for (row, output) in rows.zip(output.chunks_exact_mut(across.outputs * channels)) {
            let image = &images[row / down.outputs * height * row_len..];
            blend.fill(F::zero());
            for &(_, y, weight) in down.of(row % down.outputs) {
                vectorized(
                    #[inline(always)]
                    || add_weighted(&mut blend, &image[y as usize * row_len..], weight),
                );
            }
            for &(to, from, weight) in &across.entries {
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
