//! The builders of normalizations.

use tensorweir_core::NodeBuilder;

use super::batch_norm::NORM_V3;
use super::layout::{DataFormat, Layout};
use crate::basic::stop_gradient;
use crate::math::{ReduceOptions, cast, maximum, reduce_mean_with, reduce_sum_with, rsqrt, square, squared_difference};
use crate::support::prelude::*;
use crate::support::reals::real_dtype;

/// The mean and the variance of some values.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Moments<'g> {
    /// The mean.
    pub mean: Output<'g>,
    /// The variance.
    pub variance: Output<'g>,
}

impl<'g> Moments<'g> {
    /// Moments from elsewhere, such as moving averages.
    pub fn new(mean: Output<'g>, variance: Output<'g>) -> Moments<'g> {
        Moments { mean, variance }
    }
}

/// The mean of `x` along `axes`, and the mean squared distance from it.
#[track_caller]
pub fn moments<'g>(x: Output<'g>, axes: impl Operand<'g>) -> Moments<'g> {
    moments_with(x, axes, ReduceOptions::default())
}

/// [`moments`] that can keep the reduced axes.
#[track_caller]
pub fn moments_with<'g>(x: Output<'g>, axes: impl Operand<'g>, options: ReduceOptions) -> Moments<'g> {
    // Squares of half-precision numbers overflow early.
    let (axes, wide) = (x.graph().operand(axes), cast(x, real_dtype(x.dtype())));
    let mean = reduce_mean_with(wide, axes, ReduceOptions::KEEP);
    // The variance is at its least around the mean, so nothing flows back through that.
    let variance = reduce_mean_with(squared_difference(wide, stop_gradient(mean)), axes, options);
    Moments::new(cast(reduce_sum_with(mean, axes, options), x.dtype()), cast(variance, x.dtype()))
}

/// `(x - mean) / sqrt(variance + epsilon) * scale + offset`, with broadcasting.
#[track_caller]
pub fn batch_normalization<'g>(
    x: Output<'g>,
    moments: Moments<'g>,
    scale: impl Operand<'g>,
    offset: impl Operand<'g>,
    epsilon: f64,
) -> Output<'g> {
    (x - moments.mean) * (rsqrt(moments.variance + epsilon) * scale) + offset
}

/// [`batch_normalization`] of each vector along the last dimension by its own moments.
#[track_caller]
pub fn layer_normalization<'g>(
    x: Output<'g>,
    scale: impl Operand<'g>,
    offset: impl Operand<'g>,
    epsilon: f64,
) -> Output<'g> {
    batch_normalization(x, moments_with(x, -1, ReduceOptions::KEEP), scale, offset, epsilon)
}

/// `x` scaled to a Euclidean norm of one along `axes`. A norm below 1e-6 counts as that.
#[track_caller]
pub fn l2_normalize<'g>(x: Output<'g>, axes: impl Operand<'g>) -> Output<'g> {
    let wide = cast(x, real_dtype(x.dtype()));
    cast(wide * rsqrt(maximum(reduce_sum_with(square(wide), axes, ReduceOptions::KEEP), 1e-12)), x.dtype())
}

/// The rarely needed settings of [`fused_batch_norm_with`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BatchNormOptions<'g> {
    epsilon: f32,
    format: DataFormat,
    moments: Option<Moments<'g>>,
}

impl Default for BatchNormOptions<'_> {
    fn default() -> Self {
        BatchNormOptions { epsilon: 1e-3, format: DataFormat::default(), moments: None }
    }
}

impl<'g> BatchNormOptions<'g> {
    /// What is added to the variance. The default is 0.001.
    pub fn epsilon(self, epsilon: f32) -> Self {
        BatchNormOptions { epsilon, ..self }
    }

    /// Where the input and the output have their channels. The default is last.
    pub fn data_format(self, format: DataFormat) -> Self {
        BatchNormOptions { format, ..self }
    }

    /// Normalizes by these moments in place of the batch's own, as for inference. No gradient reaches them.
    pub fn moments(self, moments: Moments<'g>) -> Self {
        BatchNormOptions { moments: Some(moments), ..self }
    }

    #[track_caller]
    fn finish(self, node: NodeBuilder<'g>) -> NodeBuilder<'g> {
        match self.moments {
            Some(Moments { mean, variance }) => node.input(mean).input(variance).attr("is_training", false),
            None => node.input([0f32; 0]).input([0f32; 0]),
        }
    }
}

/// Normalizes each channel of a batch of images or volumes by its own moments, then scales and shifts it, in one op.
///
/// Also returns the moments, with an unbiased variance, for keeping moving averages. `x` cannot be `float64`.
#[track_caller]
pub fn fused_batch_norm<'g>(
    x: Output<'g>,
    scale: impl Operand<'g>,
    offset: impl Operand<'g>,
) -> (Output<'g>, Moments<'g>) {
    fused_batch_norm_with(x, scale, offset, BatchNormOptions::default())
}

/// [`fused_batch_norm`] with given moments, or other options.
#[track_caller]
pub fn fused_batch_norm_with<'g>(
    x: Output<'g>,
    scale: impl Operand<'g>,
    offset: impl Operand<'g>,
    options: BatchNormOptions<'g>,
) -> (Output<'g>, Moments<'g>) {
    let layout = Layout { format: options.format, rank: x.shape().rank().unwrap_or(4) };
    let node = options.finish(x.apply(&NORM_V3).attr("U", DType::F32).input(scale).input(offset));
    let [y, mean, variance] = node.attr("epsilon", options.epsilon).attr("data_format", layout.name()).outputs();
    (y, Moments { mean, variance })
}
