//! Resizing with a choice of filters and with antialiasing, as TensorFlow 2's `image.resize` can ask for.

use std::f32::consts::PI;

use super::grid::{image_sizes, original_shape, sides};
use super::lower_resize;
use super::resize::RESIZE;
use super::taps::{Taps, cubic, normalize, resample};
use crate::math::cast;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SCALE, &SCALE_GRAD];

const KERNEL_TYPE: Attr = Attr::string_or("kernel_type", "lanczos3");
const ANTIALIAS: Attr = Attr::flag("antialias", true);

static SCALE: Op = RESIZE
    .renamed("ScaleAndTranslate")
    .inputs(&["images: T", "size: int32", "scale: float32", "translation: float32"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), KERNEL_TYPE, ANTIALIAS])
    .kernel(|setup| {
        let filter = Filter::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let ([_, height, width, _], size) = (image_sizes(cx.input(0).shape())?, sides(cx.input(1))?);
            resample::<f32>(&workers(cx), cx.input(0), size, &|axis| {
                filter.taps([cx.input(2), cx.input(3)], axis, [height, width][axis], size[axis])
            })
        }))
    })
    .lowering(|cx| {
        let (filter, movement) = (Filter::of(cx.attrs())?, [cx.constant(2)?, cx.constant(3)?]);
        let (original, size) = (image_sizes(&cx.shape(0))?, sides(cx.constant(1)?)?);
        let along = |axis: usize| filter.taps(movement, axis, original[axis + 1], size[axis]);
        lower_resize::resample(cx.input(0).convert(DType::F32), size, &along)
    })
    .gradient(|cx| {
        let node = cx.upstream(0).apply(&SCALE_GRAD).input(cast(cx.input(0), DType::F32));
        let gradient = node.input(cx.input(2)).input(cx.input(3)).attrs_like(cx.node()).output();
        Ok(vec![cast(gradient, cx.input(0).dtype()).into()])
    });

static SCALE_GRAD: Op = Op::new("ScaleAndTranslateGrad")
    .inputs(&["grads: T", "original_image: T", "scale: float32", "translation: float32"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::of(&[DType::F32])), KERNEL_TYPE, ANTIALIAS])
    .shape(original_shape)
    .kernel(|setup| {
        let filter = Filter::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let (resized, original) = (image_sizes(cx.input(0).shape())?, image_sizes(cx.input(1).shape())?);
            let along = |axis: usize| {
                filter
                    .taps([cx.input(2), cx.input(3)], axis, original[axis + 1], resized[axis + 1])
                    .map(Taps::transposed)
            };
            resample::<f32>(&workers(cx), cx.input(0), [original[1], original[2]], &along)
        }))
    })
    .lowering(|cx| {
        let (filter, movement) = (Filter::of(cx.attrs())?, [cx.constant(2)?, cx.constant(3)?]);
        let (resized, original) = (image_sizes(&cx.shape(0))?, lower_resize::original_size(cx)?);
        let along = |axis: usize| filter.taps(movement, axis, original[axis], resized[axis + 1]).map(Taps::transposed);
        lower_resize::resample(cx.input(0), original, &along)
    });

#[derive(Clone, Copy)]
struct Filter {
    radius: f32,
    /// The weight at a distance within the radius.
    weight: fn(f32) -> f32,
    antialias: bool,
}

impl Filter {
    fn of(attrs: &Attrs) -> Result<Filter> {
        let (radius, weight): (f32, fn(f32) -> f32) = match &*attrs.get::<String>("kernel_type")?.to_lowercase() {
            "lanczos1" => (1.0, |x| lanczos(1.0, x)),
            "lanczos3" => (3.0, |x| lanczos(3.0, x)),
            "lanczos5" => (5.0, |x| lanczos(5.0, x)),
            "gaussian" => (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }),
            "box" => (1.0, |x| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) }),
            "triangle" => (1.0, |x| 1.0 - x),
            "keyscubic" => (2.0, |x| cubic(-0.5, x)),
            "mitchellcubic" => (2.0, mitchell),
            other => bail!(InvalidArgument, "kernel_type {other:?} is no known filter"),
        };
        Ok(Filter { radius, weight, antialias: attrs.get("antialias")? })
    }

    /// The taps along the height (axis 0) or the width.
    fn taps(self, [scales, shifts]: [&Tensor; 2], axis: usize, original: usize, resized: usize) -> Result<Taps> {
        let are_pairs = *scales.shape() == [2] && *shifts.shape() == [2];
        ensure!(are_pairs, InvalidArgument, "scale and translation must have shape [2]");
        let (scale, shift) = (scales.as_slice::<f32>()?[axis], shifts.as_slice::<f32>()?[axis]);
        ensure!(scale > 0.0, InvalidArgument, "scale must be positive, not {scale}");
        let step = 1.0 / scale;
        let stretch = if self.antialias { step.max(1.0) } else { 1.0 };
        Ok(Taps::new(resized, |index| {
            let center = (index as f32 + 0.5) * step - step * shift;
            if !(0.0..=original as f32).contains(&center) {
                return Vec::new();
            }
            let (first, last) = (center - self.radius * stretch - 0.5, center + self.radius * stretch - 0.5);
            let weighted = |pixel: usize| {
                let distance = ((pixel as f32 + 0.5 - center) * (1.0 / stretch)).abs();
                (pixel, if distance > self.radius { 0.0 } else { (self.weight)(distance) })
            };
            let mut taps: Vec<_> = (first.ceil() as usize..=(last as usize).min(original - 1)).map(weighted).collect();
            normalize(&mut taps);
            taps
        }))
    }
}

fn lanczos(radius: f32, x: f32) -> f32 {
    if x <= 1e-3 { 1.0 } else { radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x) }
}

/// The cubic of Mitchell and Netravali, with both of its parameters a third.
fn mitchell(x: f32) -> f32 {
    (if x < 1.0 { (21.0 * x - 36.0) * x * x + 16.0 } else { (2.0 - x) * (2.0 - x) * (8.0 - 7.0 * x) }) / 18.0
}
