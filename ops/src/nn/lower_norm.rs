//! Batch normalization in XLA.

use hlo::Value;

use super::batch_norm::{Norm, require_per_channel};
use crate::support::prelude::*;

/// The channels of a batch of images.
struct Channels {
    images: Shape,
    axis: usize,
    other_axes: Vec<usize>,
    /// The number of elements in each.
    pixels: f32,
}

impl Channels {
    fn new(norm: Norm, images: Shape) -> Result<Channels> {
        let mut other_axes = norm.layout.channels_last(&Vec::from_iter(0..images.rank()), "x")?.into_vec();
        let axis = other_axes.pop().unwrap_or_default();
        let pixels = other_axes.iter().map(|&axis| images[axis] as f32).product();
        Ok(Channels { images, axis, other_axes, pixels })
    }

    fn vector<'b>(&self, cx: &Lowering<'_, 'b>, index: usize, name: &str) -> Result<Value<'b>> {
        require_per_channel(&cx.shape(index), self.images[self.axis], name).map(|()| cx.wide(index))
    }

    fn spread<'b>(&self, vector: Value<'b>) -> Value<'b> {
        vector.broadcast_along(&self.images, &[self.axis])
    }

    fn sums<'b>(&self, images: Value<'b>) -> Value<'b> {
        images.reduce(&self.other_axes, Reducer::Sum)
    }
}

pub(super) fn forward<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (norm, x) = (Norm::of(cx.attrs())?, cx.wide(0));
    let channels = Channels::new(norm, x.shape())?;
    let (scale, offset, count) = (channels.vector(cx, 1, "scale")?, channels.vector(cx, 2, "offset")?, channels.pixels);
    let [mean, variance, next_mean, next_variance] = if norm.is_training {
        let moving_average = |index, name, new: Value<'b>| match norm.factor {
            1.0 => Ok(new),
            factor => channels.vector(cx, index, name).map(|old| old * (1.0 - factor) + new * factor),
        };
        let mean = channels.sums(x) * (1.0 / count);
        let centered = x - channels.spread(mean);
        let squares = channels.sums(centered * centered);
        let unbiased = squares * (1.0 / if count > 1.0 { count - 1.0 } else { count });
        [mean, squares * (1.0 / count), moving_average(3, "mean", mean)?, moving_average(4, "variance", unbiased)?]
    } else {
        let (mean, variance) = (channels.vector(cx, 3, "mean")?, channels.vector(cx, 4, "variance")?);
        [mean, variance, mean, variance]
    };
    let slopes = (variance + norm.epsilon).rsqrt() * scale;
    let y = (x - channels.spread(mean)) * channels.spread(slopes) + channels.spread(offset);
    let outputs = [y, next_mean, next_variance, mean, variance, x.like(0)];
    Ok(outputs.into_iter().take(cx.output_count()).map(Item::from).collect())
}

pub(super) fn backward<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (norm, dy, x) = (Norm::of(cx.attrs())?, cx.wide(0), cx.wide(1));
    let channels = Channels::new(norm, x.shape())?;
    let (scale, mean) = (channels.vector(cx, 2, "scale")?, channels.vector(cx, 3, "the mean")?);
    let inverse = (channels.vector(cx, 4, "the variance")? + norm.epsilon).rsqrt();
    let (centered, share) = (x - channels.spread(mean), 1.0 / channels.pixels);
    let (of_scale, of_offset) = (channels.sums(dy * centered) * inverse, channels.sums(dy));
    let through = match norm.is_training {
        true => dy - channels.spread(of_offset * share) - centered * channels.spread(of_scale * inverse * share),
        false => dy,
    };
    let unused = cx.builder().zeros(DType::F32, [0]);
    Ok([through * channels.spread(scale * inverse), of_scale, of_offset, unused, unused].map(Item::from).into())
}
