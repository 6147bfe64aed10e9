//! Batch normalization as one op, and its gradient op.

use std::borrow::Cow;

use tensorweir_cpu::Serial;

use super::channels::{channel_sums, channel_sums_of, update_pixels};
use super::layout::{FORMAT_2D, Layout};
use super::lower_norm;
use super::sliding::require_gradient_shape;
use crate::array::reshape;
use crate::math::{ReduceOptions, cast, reduce_mean_with, reduce_sum, rsqrt, square};
use crate::support::prelude::*;
use crate::support::reals::{narrowed, widened};
use crate::support::restated::restated_gradient;

pub(super) static OPS: &[&Op] = &[&NORM, &NORM_V2, &NORM_V3, &GRAD, &GRAD_V2, &GRAD_V3];

const SINGLE: Attr = Attr::dtype("T", DTypes::of(&[DType::F32]));
pub(super) const UP_TO_SINGLE: DTypes = DTypes::of(&[DType::F32, DType::F16, DType::BF16]);
const DATA: Attr = Attr::dtype("T", UP_TO_SINGLE);
const STATISTICS: Attr = Attr::dtype("U", DTypes::of(&[DType::F32, DType::BF16]));
const EPSILON: Attr = Attr::float_or("epsilon", 1e-4);
const FACTOR: Attr = Attr::float_or("exponential_avg_factor", 1.0);
const IS_TRAINING: Attr = Attr::flag("is_training", true);
const ANY_FORMAT: Attr = Attr::choice_or("data_format", &["NHWC", "NCHW", "NDHWC", "NCDHW"], "NHWC");

static NORM: Op = Op::new("FusedBatchNorm")
    .inputs(&["x: T", "scale: T", "offset: T", "mean: T", "variance: T"])
    .outputs(&["y: T", "batch_mean: T", "batch_variance: T", "reserve_space_1: T", "reserve_space_2: T"])
    .attrs(&[SINGLE, EPSILON, FACTOR, FORMAT_2D, IS_TRAINING])
    .shape(|cx| {
        let (x, channels) = Norm::of(cx.attrs())?.static_shapes(cx, 0, 1)?;
        Ok([x].into_iter().chain(std::iter::repeat_n(channels, 4)).collect())
    })
    .kernel(|setup| Norm::of(setup.attrs()).map(|norm| Kernel::new(move |cx| norm.forward(cx))))
    .lowering_all(lower_norm::forward)
    .gradient(|cx| first_order(cx, &GRAD));

static NORM_V2: Op = NORM
    .renamed("FusedBatchNormV2")
    .inputs(&["x: T", "scale: U", "offset: U", "mean: U", "variance: U"])
    .outputs(&["y: T", "batch_mean: U", "batch_variance: U", "reserve_space_1: U", "reserve_space_2: U"])
    .attrs(&[DATA, STATISTICS, EPSILON, FACTOR, FORMAT_2D, IS_TRAINING])
    .gradient(|cx| first_order(cx, &GRAD_V2));

pub(crate) static NORM_V3: Op = NORM_V2
    .renamed("FusedBatchNormV3")
    .outputs(&[
        "y: T",
        "batch_mean: U",
        "batch_variance: U",
        "reserve_space_1: U",
        "reserve_space_2: U",
        "reserve_space_3: U",
    ])
    .attrs(&[DATA, STATISTICS, EPSILON, FACTOR, ANY_FORMAT, IS_TRAINING])
    .gradient(|cx| first_order(cx, &GRAD_V3));

static GRAD: Op = Op::new("FusedBatchNormGrad")
    .inputs(&["y_backprop: T", "x: T", "scale: T", "reserve_space_1: T", "reserve_space_2: T"])
    .outputs(&["x_backprop: T", "scale_backprop: T", "offset_backprop: T", "reserve_space_3: T", "reserve_space_4: T"])
    .attrs(&[SINGLE, EPSILON, FORMAT_2D, IS_TRAINING])
    .shape(|cx| {
        let (x, channels) = Norm::of(cx.attrs())?.static_shapes(cx, 1, 2)?;
        Ok(vec![x.merge(cx.input(0))?, channels.clone(), channels, [0].into(), [0].into()])
    })
    .kernel(|setup| Norm::of(setup.attrs()).map(|norm| Kernel::new(move |cx| norm.backward(cx))))
    .lowering_all(lower_norm::backward)
    .gradient(second_order);

static GRAD_V2: Op = GRAD
    .renamed("FusedBatchNormGradV2")
    .inputs(&["y_backprop: T", "x: T", "scale: float32", "reserve_space_1: U", "reserve_space_2: U"])
    .outputs(&["x_backprop: T", "scale_backprop: U", "offset_backprop: U", "reserve_space_3: U", "reserve_space_4: U"])
    .attrs(&[DATA, STATISTICS, EPSILON, FORMAT_2D, IS_TRAINING]);

static GRAD_V3: Op = GRAD_V2
    .renamed("FusedBatchNormGradV3")
    .inputs(&[
        "y_backprop: T",
        "x: T",
        "scale: float32",
        "reserve_space_1: U",
        "reserve_space_2: U",
        "reserve_space_3: U",
    ])
    .outputs(&["x_backprop: T", "scale_backprop: U", "offset_backprop: U", "reserve_space_4: U", "reserve_space_5: U"])
    .attrs(&[DATA, STATISTICS, EPSILON, ANY_FORMAT, IS_TRAINING]);

fn first_order<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    let node = cx.upstream(0).apply(op).input(cx.input(0)).input(cast(cx.input(1), DType::F32));
    let node = cx.node().outputs().into_iter().skip(3).fold(node, |node, saved| node.input(saved));
    Ok(node.attrs_like(cx.node()).outputs::<3>().map(Grad::from).into())
}

fn second_order<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let Norm { layout, epsilon, is_training, .. } = Norm::of(&cx.node().attrs())?;
    let mut axes = layout.channels_last(&[0, 1, 2, 3, 4][..layout.rank], "x")?.into_vec();
    let mut sizes = vec![1; layout.rank];
    sizes[axes.pop().unwrap_or_default()] = -1;
    let spread = |vector| reshape(cast(vector, DType::F32), &sizes[..]);
    let mean = |x| reduce_mean_with(x, &axes[..], ReduceOptions::KEEP);
    restated_gradient(cx, |[dy, x, scale]| {
        let (dy, x) = (cast(dy, DType::F32), cast(x, DType::F32));
        let centered = x - if is_training { mean(x) } else { spread(cx.input(3)) };
        let inverse = rsqrt(if is_training { mean(square(centered)) } else { spread(cx.input(4)) } + epsilon);
        let normalized = centered * inverse;
        let through = if is_training { dy - mean(dy) - normalized * mean(dy * normalized) } else { dy };
        vec![through * (spread(scale) * inverse), reduce_sum(dy * normalized, &axes[..]), reduce_sum(dy, &axes[..])]
    })
}

#[derive(Clone, Copy)]
pub(super) struct Norm {
    pub layout: Layout,
    pub epsilon: f32,
    /// The weight of the batch in the moving averages.
    pub factor: f32,
    pub is_training: bool,
}

impl Norm {
    pub fn of(attrs: &Attrs) -> Result<Norm> {
        let (epsilon, is_training) = (attrs.get("epsilon")?, attrs.get("is_training")?);
        let factor = attrs.get("exponential_avg_factor").unwrap_or(1.0);
        Ok(Norm { layout: Layout::of(attrs)?, epsilon, factor, is_training })
    }

    /// The shapes of the images, and of a vector with a number for each channel.
    fn static_shapes(self, cx: &ShapeContext<'_>, x: usize, scale: usize) -> Result<(PartialShape, PartialShape)> {
        let (mut dims, [scales]) = (self.layout.dims(cx.input(x), "x")?, cx.input(scale).with_rank()?);
        let channels = dims[self.layout.rank - 1].merge(scales).map_err(|error| error.context("scale"))?;
        dims[self.layout.rank - 1] = channels;
        Ok((PartialShape::new(self.layout.arranged(dims)), PartialShape::new([channels])))
    }

    fn inverse_deviations(self, variance: &[f32]) -> impl Iterator<Item = f32> {
        variance.iter().map(move |variance| 1.0 / (variance + self.epsilon).sqrt())
    }

    fn forward(self, cx: &mut KernelContext<'_>) -> Result<()> {
        let (workers, dtype, statistics_dtype) = (workers(cx), cx.input(0).dtype(), cx.input(1).dtype());
        let x = self.take_images(cx, 0)?;
        let channels = x.shape()[self.layout.rank - 1];
        let vector = |index, name| per_channel(cx.input(index), channels, name);
        let (scale, offset) = (vector(1, "scale")?, vector(2, "offset")?);
        let [mean, variance, next_mean, next_variance] = if self.is_training {
            let (x, count) = (x.as_slice::<f32>()?, x.len().checked_div(channels).unwrap_or(0) as f32);
            let mean = scaled(&channel_sums(&workers, x, channels)?, 1.0 / count)?;
            let squares = channel_sums_of(&workers, [x, x, mean.as_slice()?], |x, _, mean| (x - mean) * (x - mean))?;
            let unbiased = scaled(&squares, if count > 1.0 { 1.0 / (count - 1.0) } else { 1.0 / count })?;
            let next_mean = self.moving_average(|| vector(3, "mean"), mean.clone())?;
            [mean, scaled(&squares, 1.0 / count)?, next_mean, self.moving_average(|| vector(4, "variance"), unbiased)?]
        } else {
            let (mean, variance) = (vector(3, "mean")?, vector(4, "variance")?);
            [mean.clone(), variance.clone(), mean, variance]
        };
        let slopes = self.inverse_deviations(variance.as_slice()?).zip(scale.as_slice::<f32>()?);
        let slopes: Vec<f32> = slopes.map(|(inverse, scale)| inverse * scale).collect();
        let (centers, offsets) = (mean.as_slice::<f32>()?, offset.as_slice::<f32>()?);
        let y = updated(cx, x, |_, pixel| {
            for (((value, center), slope), offset) in pixel.iter_mut().zip(centers).zip(&slopes).zip(offsets) {
                *value = (*value - center) * slope + offset;
            }
        })?;
        cx.output(0, self.layout.write(&workers, y, dtype)?);
        let statistics = [next_mean, next_variance, mean, variance, 0f32.into()];
        for (index, statistic) in (1..cx.output_count()).zip(statistics) {
            cx.output(index, narrowed(&workers, statistic, statistics_dtype)?);
        }
        Ok(())
    }

    fn moving_average(self, old: impl FnOnce() -> Result<Tensor>, mut new: Tensor) -> Result<Tensor> {
        if self.factor != 1.0 {
            for (new, old) in new.as_mut_slice::<f32>()?.iter_mut().zip(old()?.as_slice::<f32>()?) {
                *new = (1.0 - self.factor) * old + self.factor * *new;
            }
        }
        Ok(new)
    }

    fn backward(self, cx: &mut KernelContext<'_>) -> Result<()> {
        let (workers, dtype, statistics_dtype) = (workers(cx), cx.input(0).dtype(), cx.input(3).dtype());
        require_gradient_shape(cx.input(0).shape(), cx.input(1).shape())?;
        let (dy, x) = (self.take_images(cx, 0)?, self.take_images(cx, 1)?);
        let (channels, x) = (x.shape()[self.layout.rank - 1], x.as_slice::<f32>()?);
        let vector = |index, name| per_channel(cx.input(index), channels, name);
        let (scale, mean, variance) = (vector(2, "scale")?, vector(3, "the mean")?, vector(4, "the variance")?);
        let (centers, offset_gradient) = (mean.as_slice::<f32>()?, channel_sums(&workers, dy.as_slice()?, channels)?);
        let mut scale_gradient =
            channel_sums_of(&workers, [dy.as_slice()?, x, centers], |dy, x, mean| dy * (x - mean))?;
        // While training, each pixel also moves the mean and the variance that all pixels are normalized by.
        let share = 1.0 / x.len().checked_div(channels).unwrap_or(0) as f32;
        let (mut slopes, mut tilts) = (scale.to_vec::<f32>()?, Vec::with_capacity(channels));
        let sums = scale_gradient.as_mut_slice::<f32>()?.iter_mut();
        for ((inverse, slope), sum) in self.inverse_deviations(variance.as_slice()?).zip(&mut slopes).zip(sums) {
            (*slope, *sum) = (*slope * inverse, *sum * inverse);
            tilts.push(*sum * inverse * share);
        }
        let shifts = scaled(&offset_gradient, share)?;
        let shifts = shifts.as_slice::<f32>()?;
        let dx = updated(cx, dy, |start, pixel| {
            if self.is_training {
                for ((((dy, x), center), tilt), shift) in
                    pixel.iter_mut().zip(&x[start..]).zip(centers).zip(&tilts).zip(shifts)
                {
                    *dy = *dy - shift - (x - center) * tilt;
                }
            }
            pixel.iter_mut().zip(&slopes).for_each(|(value, slope)| *value *= slope);
        })?;
        cx.output(0, self.layout.write(&workers, dx, dtype)?);
        let unused = || Tensor::zeros::<f32>([0]);
        for (index, gradient) in (1..).zip([scale_gradient, offset_gradient, unused(), unused()]) {
            cx.output(index, narrowed(&workers, gradient, statistics_dtype)?);
        }
        Ok(())
    }

    /// An input as `f32` with channels last, unshared if nothing else needs it.
    fn take_images(self, cx: &mut KernelContext<'_>, index: usize) -> Result<Tensor> {
        let images = cx.take_input(index);
        self.layout.read::<f32>(&workers(cx), &images, "x").map(Cow::into_owned)
    }
}

pub(super) fn require_per_channel(shape: &Shape, channels: usize, name: &str) -> Result<()> {
    ensure!(*shape == [channels], InvalidArgument, "{name} has shape {shape}, but there are {channels} channels");
    Ok(())
}

fn per_channel(vector: &Tensor, channels: usize, name: &str) -> Result<Tensor> {
    require_per_channel(vector.shape(), channels, name)?;
    widened::<f32>(&Serial, vector).map(Cow::into_owned)
}

fn scaled(vector: &Tensor, factor: f32) -> Result<Tensor> {
    let values = vector.as_slice::<f32>()?;
    Tensor::build(vector.shape(), |cells| cells.iter_mut().zip(values).for_each(|(cell, value)| *cell = value * factor))
}

/// The images after `update` of each pixel, in place if they are not shared.
fn updated(cx: &KernelContext<'_>, images: Tensor, update: impl Fn(usize, &mut [f32]) + Sync) -> Result<Tensor> {
    let channels = images.shape()[images.rank() - 1];
    let (mut output, source) = match images.is_shared() {
        true => (Tensor::for_overwrite(DType::F32, images.shape())?, Some(images)),
        false => (images, None),
    };
    let source = source.as_ref().map(Tensor::as_slice).transpose()?;
    update_pixels(&workers(cx), channels, source, output.as_mut_slice()?, update);
    Ok(output)
}
