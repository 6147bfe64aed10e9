//! Colour spaces, and changes of hue, saturation and contrast.

use tensorweir_cpu::{Reduction, Serial, Shaped, map_in_place, reduce, zip_in_place};

use super::lower_color;
use crate::array::{Subscript, stack, strided_slice};
use crate::math::{ReduceOptions, builders, cast, equal, greater, maximum, minimum, reduce_mean_with, select, sum};
use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, real_kernel, widened};
use crate::support::restated::restated_gradient;

pub(super) static OPS: &[&Op] = &[&RGB_TO_HSV, &HSV_TO_RGB, &ADJUST_HUE, &ADJUST_SATURATION, &ADJUST_CONTRAST];

const RECOLOR: Op = Op::new("")
    .inputs(&["images: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype_or("T", DTypes::FLOAT, DType::F32)])
    .shape(|cx| {
        ensure!(cx.input(0).dim(-1).may_equal(3), InvalidArgument, "images {} must have 3 channels", cx.input(0));
        shapes::unchanged(cx)
    });

static RGB_TO_HSV: Op = RECOLOR
    .renamed("RGBToHSV")
    .kernel(|setup| real_kernel!(setup, F => |cx| recolor::<F>(cx, |rgb, _| Color::of(rgb).hsv())))
    .lowering(lower_color::rgb_to_hsv)
    .gradient(|cx| restated_gradient(cx, |[rgb]| vec![hsv_up_to_a_constant(rgb)]));

static HSV_TO_RGB: Op = RECOLOR
    .renamed("HSVToRGB")
    .kernel(|setup| real_kernel!(setup, F => |cx| recolor::<F>(cx, |hsv, _| Color::from_hsv(hsv).rgb())))
    .lowering(lower_color::hsv_to_rgb)
    .no_gradient();

static ADJUST_HUE: Op = RECOLOR
    .renamed("AdjustHue")
    .inputs(&["images: T", "delta: float32"])
    .kernel(|setup| {
        real_kernel!(setup, F => |cx| recolor::<F>(cx, |rgb, delta| {
            let color = Color::of(rgb);
            Color { hue: (color.hue + delta).rem_euclid(1.0), ..color }.rgb()
        }))
    })
    .lowering(lower_color::adjust_hue);

static ADJUST_SATURATION: Op = RECOLOR
    .renamed("AdjustSaturation")
    .inputs(&["images: T", "scale: float32"])
    .kernel(|setup| {
        real_kernel!(setup, F => |cx| recolor::<F>(cx, |rgb, scale| {
            let [hue, saturation, value] = Color::of(rgb).hsv();
            Color::from_hsv([hue, (saturation * scale).clamp(0.0, 1.0), value]).rgb()
        }))
    })
    .lowering(lower_color::adjust_saturation);

static ADJUST_CONTRAST: Op = RECOLOR
    .renamed("AdjustContrastv2")
    .inputs(&["images: T", "contrast_factor: float32"])
    .shape(shapes::unchanged)
    .kernel(|setup| real_kernel!(setup, F => stretch_contrast::<F>))
    .lowering(lower_color::adjust_contrast)
    .gradient(|cx| {
        let (upstream, images) = (cx.upstream(0), cx.input(0));
        let mean = |x| reduce_mean_with(x, [-3, -2], ReduceOptions::KEEP);
        Ok(vec![
            cx.if_wanted(0, || adjust_contrast(upstream, cx.input(1))),
            cx.if_wanted(1, || sum(cast(upstream * (images - mean(images)), DType::F32))),
        ])
    });

/// A colour as its hue in turns, its largest channel, and how far below that its smallest lies.
#[derive(Clone, Copy)]
struct Color<F> {
    hue: F,
    value: F,
    range: F,
}

impl<F: Real> Color<F> {
    #[inline(always)]
    fn of([red, green, blue]: [F; 3]) -> Self {
        let value = red.max(green).max(blue);
        let range = value - red.min(green).min(blue);
        let (lead, sixths) = match value {
            _ if red == value => (green - blue, if green < blue { 6.0 } else { 0.0 }),
            _ if green == value => (blue - red, 2.0),
            _ => (red - green, 4.0),
        };
        let hue = if range > F::zero() { (lead / range + F::of(sixths)) / F::of(6.0) } else { F::zero() };
        Color { hue, value, range }
    }

    #[inline(always)]
    fn from_hsv([hue, saturation, value]: [F; 3]) -> Self {
        Color { hue, value, range: saturation * value }
    }

    #[inline(always)]
    fn hsv(self) -> [F; 3] {
        [self.hue, if self.value > F::zero() { self.range / self.value } else { F::zero() }, self.value]
    }

    #[inline(always)]
    fn rgb(self) -> [F; 3] {
        let distance = |sixths: f64| (self.hue * F::of(6.0) - F::of(sixths)).abs();
        let shortfalls = [F::of(2.0) - distance(3.0), distance(2.0) - F::one(), distance(4.0) - F::one()];
        shortfalls.map(|shortfall| self.value - self.range * shortfall.max(F::zero()).min(F::one()))
    }
}

/// Has the derivatives of `RGBToHSV`. The order of the comparisons settles ties as TensorFlow does.
fn hsv_up_to_a_constant(rgb: Output<'_>) -> Output<'_> {
    let [red, green, blue] = [0, 1, 2].map(|channel| strided_slice(rgb, (Subscript::ELLIPSIS, channel)));
    let value = maximum(maximum(red, green), blue);
    let range = value - minimum(minimum(blue, green), red);
    let lead = select(equal(red, value), green - blue, select(equal(green, value), blue - red, red - green));
    let ratio = |part, whole| select(greater(whole, 0), part, 0) / select(greater(whole, 0), whole, 1);
    stack(&[ratio(lead, range) / 6.0, ratio(range, value), value], -1)
}

/// The first input to overwrite, and the second if there is one.
fn operands<F: Real>(cx: &mut KernelContext<'_>) -> Result<(Tensor, F)> {
    let (images, amount) = (cx.take_input(0), (cx.input_count() > 1).then(|| cx.input(1).scalar::<f32>()));
    let images = widened::<F>(&workers(cx), &images)?.into_owned();
    Ok((images, F::of(amount.transpose()?.unwrap_or_default().into())))
}

fn recolor<F: Real>(cx: &mut KernelContext<'_>, change: impl Fn([F; 3], F) -> [F; 3] + Sync) -> Result<Tensor> {
    let (dtype, shape) = (cx.input(0).dtype(), cx.input(0).shape());
    ensure!(shape.last() == Some(&3), InvalidArgument, "images {shape} must have 3 channels");
    let (mut images, amount) = operands::<F>(cx)?;
    map_in_place(&workers(cx), 50, images.as_mut_slice::<F>()?.as_chunks_mut().0, |pixel| change(pixel, amount));
    narrowed(&workers(cx), images, dtype)
}

fn stretch_contrast<F: Real>(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    let (workers, dtype, shape) = (workers(cx), cx.input(0).dtype(), cx.input(0).shape());
    let [ref outer @ .., height, width, channels] = shape[..] else {
        bail!(InvalidArgument, "images must have at least rank 3, but have shape {shape}");
    };
    let sizes = [outer.iter().product(), height * width, channels];
    if cx.input(0).is_empty() {
        return Ok(cx.take_input(0));
    }
    let (mut images, factor) = operands::<F>(cx)?;
    let (cells, count) = (images.as_mut_slice::<F>()?, F::of(sizes[1] as f64));
    let means = Tensor::build([sizes[0], 1, channels], |means: &mut [F]| {
        reduce(&workers, Reduction::Sum, cells, sizes, means);
        map_in_place(&Serial, 4, means, |sum| sum / count);
    })?;
    let means = Shaped::new(means.as_slice::<F>()?, means.shape());
    zip_in_place(&workers, 2, cells, &sizes, means, |x, mean| (x - mean) * factor + mean);
    narrowed(&workers, images, dtype)
}

builders! {
    /// Hue, saturation and value from red, green and blue. All six lie between 0 and 1.
    rgb_to_hsv(images) = RGB_TO_HSV;
    /// The inverse of [`rgb_to_hsv`].
    hsv_to_rgb(images) = HSV_TO_RGB;
    /// Turns the hue of float RGB images by a fraction of the colour circle.
    adjust_hue(images, turns) = ADJUST_HUE;
    /// Multiplies the saturation of float RGB images by `factor`, up to full saturation.
    adjust_saturation(images, factor) = ADJUST_SATURATION;
    /// Multiplies each float pixel's distance from the mean of its channel in its image by `factor`.
    adjust_contrast(images, factor) = ADJUST_CONTRAST;
}
