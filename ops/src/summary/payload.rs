//! Summaries of tensors, shared by the summary ops, the writer ops and `FileWriter`.

use tensorweir_core::f16;
use tensorweir_core::formats::{self, wav};
use tensorweir_core::proto::{
    Message, Summary, SummaryAudio, SummaryImage, SummaryMetadata, SummaryPayload, TensorProto,
};

use crate::support::prelude::*;

/// The colour of a pixel that is NaN or infinite, unless another is asked for.
pub const RED: &[u8] = &[255, 0, 0, 255];
/// An image whose values are all smaller is flat.
const FAINTEST: f32 = 1e-6;

/// Parses a message that a user has fed. `what` has an article.
pub fn decode<M: Message + Default>(bytes: &Bytes, what: &str) -> Result<M> {
    M::decode(bytes.clone()).map_err(|cause| error!(InvalidArgument, "not {what}: {cause}"))
}

/// The distribution of numbers or booleans.
pub fn histogram(tag: &str, values: &Tensor) -> Result<Summary> {
    let counts = match values.dtype() {
        DType::Bool => formats::histogram::from_values(values.as_slice::<bool>()?.iter().map(|&flag| flag.into())),
        _ => formats::histogram::from_tensor(values),
    };
    Ok(Summary::of(tag, SummaryPayload::Histo(counts.map_err(|error| error.context(format!("histogram {tag:?}")))?)))
}

/// A whole tensor, for the plugin that `metadata` names.
pub fn tensor(tag: &str, tensor: &Tensor, metadata: Option<SummaryMetadata>) -> Result<Summary> {
    let mut summary = Summary::of(tag, SummaryPayload::Tensor(Box::new(TensorProto::from_tensor(tensor)?)));
    summary.value[0].metadata = metadata;
    Ok(summary)
}

/// What sends a string tensor to the Text tab.
pub fn text_metadata() -> SummaryMetadata {
    SummaryMetadata::for_plugin("text", "")
}

/// The first `most` of a batch of images.
pub fn images(tag: &str, images: &Tensor, most: usize, bad_color: &[u8]) -> Result<Summary> {
    let shape = images.shape();
    let [count, height, width, channels @ (1 | 3 | 4)] = shape[..] else {
        bail!(InvalidArgument, "images {tag:?} must be [batch, height, width, 1, 3 or 4 channels], not {shape}");
    };
    numbered(tag, "image", count, most, |index| {
        image(&images.rows(index..index + 1)?.reshape([height, width, channels])?, bad_color)
    })
}

/// The first `most` of a batch of clips.
pub fn clips(tag: &str, clips: &Tensor, most: usize, sample_rate: f32) -> Result<Summary> {
    let shape = clips.shape();
    let fits = matches!(shape.rank(), 2 | 3);
    ensure!(fits, InvalidArgument, "audio {tag:?} must be [batch, frames] or [batch, frames, channels], not {shape}");
    numbered(tag, "audio", shape[0], most, |index| {
        clip(&clips.rows(index..index + 1)?.reshape(&shape[1..])?, sample_rate)
    })
}

/// Tags are numbered if more than one was asked for, however many there are.
fn numbered(
    tag: &str,
    kind: &str,
    count: usize,
    most: usize,
    payload: impl Fn(usize) -> Result<SummaryPayload>,
) -> Result<Summary> {
    let mut summary = Summary::default();
    for index in 0..count.min(most) {
        let payload = payload(index).map_err(|error| error.context(format!("{kind} {tag:?}")))?;
        let tag = if most > 1 { format!("{tag}/{kind}/{index}") } else { format!("{tag}/{kind}") };
        summary.value.extend(Summary::of(tag, payload).value);
    }
    Ok(summary)
}

/// One image, `[height, width]` or `[height, width, channels]`.
pub fn image(image: &Tensor, bad_color: &[u8]) -> Result<SummaryPayload> {
    let pixels = pixels(image, bad_color)?;
    let [height, width, colorspace] = [0, 1, 2].map(|axis| pixels.shape()[axis] as i32);
    Ok(SummaryPayload::Image(SummaryImage { height, width, colorspace, encoded_image_string: png(&pixels)? }))
}

/// The `uint8` pixels, `[height, width, channels]`, by which an image is shown.
///
/// Floats are scaled so that the largest is 255 or, if any is negative, so that zero is 128.
pub fn pixels(image: &Tensor, bad_color: &[u8]) -> Result<Tensor> {
    let shape @ [_, _, channels] = match image.shape()[..] {
        [height, width] => [height, width, 1],
        [height, width, channels @ (1 | 3 | 4)] => [height, width, channels],
        _ => bail!(InvalidArgument, "shape {} is not [height, width, 1, 3 or 4 channels]", image.shape()),
    };
    ensure!(!image.is_empty(), InvalidArgument, "shape {} has no pixels", image.shape());
    // TensorFlow computes in the image's type, which decides the last level.
    let round: fn(f64) -> f64 = match image.dtype() {
        DType::U8 => return image.clone().reshape(shape),
        DType::F16 => |x| Some(f16::from_f64(x).to_f64()).filter(|x| x.is_finite()).unwrap_or(x),
        DType::F32 | DType::BF16 => |x| f64::from(x as f32),
        DType::F64 => |x| x,
        other => bail!(InvalidArgument, "pixels must be uint8 or floats, not {other}"),
    };
    let Some(bad_color) = bad_color.get(..channels) else {
        bail!(InvalidArgument, "bad_color has {} channels, but the image {channels}", bad_color.len());
    };
    let values = image.convert(DType::F64)?;
    let values = values.as_slice::<f64>()?.chunks(channels);
    let is_finite = |pixel: &&[f64]| pixel.iter().all(|value| value.is_finite());
    let finite = values.clone().filter(is_finite).flatten().map(|&value| value as f32);
    let (least, reach) = finite.fold((0_f32, 0_f32), |(least, reach), x| (least.min(x), reach.max(x.abs())));
    let (levels, offset) = if least < 0.0 { (127.0, 128.0) } else { (255.0, 0.0) };
    let scale = if reach < FAINTEST { 0.0 } else { round(f64::from(levels / reach)) };
    Tensor::build(shape, |cells: &mut [u8]| {
        for (cells, pixel) in cells.chunks_mut(channels).zip(values) {
            if is_finite(&pixel) {
                cells
                    .iter_mut()
                    .zip(pixel)
                    .for_each(|(cell, value)| *cell = round(round(value * scale) + offset) as u8);
            } else {
                cells.copy_from_slice(bad_color);
            }
        }
    })
}

/// The PNG file of `uint8` pixels.
#[cfg(feature = "image-codecs")]
pub fn png(pixels: &Tensor) -> Result<Bytes> {
    crate::image::codec::png::encode_all(pixels, None)?.scalar()
}

/// Fails, for want of an encoder.
#[cfg(not(feature = "image-codecs"))]
pub fn png(_: &Tensor) -> Result<Bytes> {
    bail!(Unimplemented, "images for TensorBoard need tensorweir's feature \"image-codecs\", which this build lacks")
}

/// One clip, `[frames]` or `[frames, channels]`.
pub fn clip(samples: &Tensor, sample_rate: f32) -> Result<SummaryPayload> {
    let is_rate = sample_rate > 0.0 && sample_rate < u32::MAX as f32;
    ensure!(is_rate, InvalidArgument, "the sample rate must be positive and below 2^32, not {sample_rate}");
    ensure!(samples.dtype().is_float(), InvalidArgument, "samples must be floats, not {}", samples.dtype());
    let (frames, channels) = match samples.shape()[..] {
        [frames] => (frames, 1),
        [frames, channels] => (frames, channels),
        _ => bail!(InvalidArgument, "shape {} is not [frames] or [frames, channels]", samples.shape()),
    };
    let whole_rate = (sample_rate.round_ties_even() as u32).max(1);
    Ok(SummaryPayload::Audio(SummaryAudio {
        sample_rate,
        encoded_audio_string: wav::encode(samples.convert(DType::F32)?.as_slice()?, channels, whole_rate)?.into(),
        num_channels: channels as i64,
        length_frames: frames as i64,
        content_type: "audio/wav".to_owned(),
    }))
}
