//! Bringing decoded pixels, `[height, width, channels]` of `u8` or `u16`, into the form that was asked for.

use tensorweir_core::Limit;

use num_traits::AsPrimitive;

use crate::support::prelude::*;

/// Refuses an image that is too large, or that a file of `bytes` cannot hold at `densest` pixels to a byte.
pub(super) fn check_declared_size([height, width]: [usize; 2], bytes: usize, densest: usize) -> Result<()> {
    let pixels = height.saturating_mul(width);
    Limit::ImagePixels.check(pixels).map_err(|error| error.context(format!("an image of {height} by {width}")))?;
    let fits = pixels <= bytes.saturating_mul(densest);
    ensure!(fits, InvalidArgument, "a file of {bytes} bytes cannot hold {height} by {width} pixels");
    Ok(())
}

/// Converts among gray and RGB, each with or without opacity. An image that has none gets `opaque`.
pub(super) fn with_channels<T>(image: Tensor, channels: usize, opaque: T) -> Result<Tensor>
where
    T: Element + AsPrimitive<u32>,
    u32: AsPrimitive<T>,
{
    let (stored, samples) = (image.shape()[2], image.as_slice::<T>()?);
    if stored == channels {
        return Ok(image);
    }
    // The weights and the rounding are libpng's, which rounds only 16-bit samples.
    let half = if size_of::<T>() == 2 { 1 << 14 } else { 0 };
    let gray = |rgb: &[T]| ((9797 * rgb[0].as_() + 19234 * rgb[1].as_() + 3737 * rgb[2].as_() + half) >> 15).as_();
    Tensor::build([image.shape()[0], image.shape()[1], channels], |output: &mut [T]| {
        for (to, from) in output.chunks_exact_mut(channels).zip(samples.chunks_exact(stored)) {
            match (stored >= 3, channels >= 3) {
                (true, true) => to[..3].copy_from_slice(&from[..3]),
                (true, false) => to[0] = gray(from),
                (false, _) => to.fill(from[0]),
            }
            if channels.is_multiple_of(2) {
                to[channels - 1] = if stored.is_multiple_of(2) { from[stored - 1] } else { opaque };
            }
        }
    })
}

/// The image as `dtype`. Bytes become `uint16` by the factor `widening`, which TensorFlow picks by the file's format.
pub(super) fn image_of(image: Tensor, dtype: DType, widening: u16) -> Result<Tensor> {
    match (image.dtype(), dtype) {
        (DType::U8, DType::U16) => each_sample(&image, |sample: u8| u16::from(sample) * widening),
        (DType::U8, DType::F32) => each_sample(&image, |sample: u8| f32::from(sample) * (1.0 / 255.0)),
        (DType::U16, DType::U8) => each_sample(&image, |sample: u16| (sample >> 8) as u8),
        (DType::U16, DType::F32) => each_sample(&image, |sample: u16| f32::from(sample) * (1.0 / 65535.0)),
        _ => Ok(image),
    }
}

fn each_sample<A: Element + Copy, B: Element>(image: &Tensor, convert: impl Fn(A) -> B) -> Result<Tensor> {
    let samples = image.as_slice::<A>()?;
    Tensor::build(image.shape(), |output| output.iter_mut().zip(samples).for_each(|(to, &from)| *to = convert(from)))
}

/// The part of an image of bytes within `[top, left, height, width]`.
pub(super) fn crop(image: &Tensor, window: &Tensor) -> Result<Tensor> {
    ensure!(*window.shape() == [4], InvalidArgument, "crop_window must have shape [4], not {}", window.shape());
    let (window, shape) = (Shape::from_signed(&window.to_i64s()?)?, image.shape());
    let fits = (0..2).all(|axis| window[axis + 2] > 0 && window[axis] + window[axis + 2] <= shape[axis]);
    ensure!(fits, InvalidArgument, "crop_window {window} does not fit an image of shape {shape}");
    let rows = image.as_slice::<u8>()?.chunks_exact(shape[1] * shape[2]).skip(window[0]);
    Tensor::build([window[2], window[3], shape[2]], |output: &mut [u8]| {
        for (to, from) in output.chunks_exact_mut(window[3] * shape[2]).zip(rows) {
            to.copy_from_slice(&from[window[1] * shape[2]..][..to.len()]);
        }
    })
}
