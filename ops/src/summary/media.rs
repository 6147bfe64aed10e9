//! Summaries of images and sound.

use tensorweir_core::formats::wav;

use super::{collect, encoded, payload, tag_of, tagged};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&IMAGE_SUMMARY, &AUDIO_SUMMARY, &AUDIO_SUMMARY_V2, &ENCODE_WAV];

pub(super) const PIXELS: Attr = Attr::dtype_or("T", DTypes::REAL.with(DType::F16).with(DType::U8), DType::F32);
pub(super) const MAX_IMAGES: Attr = Attr::int_or("max_images", 3).at_least(1);
pub(super) const MAX_OUTPUTS: Attr = Attr::int_or("max_outputs", 3).at_least(1);

static IMAGE_SUMMARY: Op = Op::new("ImageSummary")
    .inputs(&["tag: string", "tensor: T"])
    .outputs(&["summary: string"])
    .attrs(&[MAX_IMAGES, PIXELS, Attr::tensor_or_bytes("bad_color", payload::RED)])
    .shape(shapes::scalars)
    .kernel(|setup| {
        let (most, bad_color) = (setup.attr("max_images")?, color_of(&setup.attr("bad_color")?)?.to_vec());
        Ok(Kernel::single(move |cx| {
            Ok(encoded(&payload::images(&tag_of(cx.input(0))?, cx.input(1), most, &bad_color)?))
        }))
    })
    .no_gradient();

static AUDIO_SUMMARY_V2: Op = Op::new("AudioSummaryV2")
    .inputs(&["tag: string", "tensor: float32", "sample_rate: float32"])
    .outputs(&["summary: string"])
    .attrs(&[MAX_OUTPUTS])
    .shape(shapes::scalars)
    .kernel(|setup| {
        let (most, fixed_rate) = (setup.attr("max_outputs")?, setup.attr::<f32>("sample_rate").ok());
        Ok(Kernel::single(move |cx| {
            let rate = if cx.input_count() > 2 { rate_of(cx.input(2))? } else { fixed_rate.unwrap_or_default() };
            Ok(encoded(&payload::clips(&tag_of(cx.input(0))?, cx.input(1), most, rate)?))
        }))
    })
    .no_gradient();

static AUDIO_SUMMARY: Op = AUDIO_SUMMARY_V2
    .renamed("AudioSummary")
    .inputs(&["tag: string", "tensor: float32"])
    .attrs(&[Attr::float("sample_rate"), MAX_OUTPUTS]);

// TensorFlow 2's `tf.summary.audio` encodes in the graph.
static ENCODE_WAV: Op = Op::new("EncodeWav")
    .inputs(&["audio: float32", "sample_rate: int32"])
    .outputs(&["contents: string"])
    .shape(shapes::scalars)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let [_, channels] = cx.input(0).shape()[..] else {
                bail!(InvalidArgument, "audio must be [frames, channels], not {}", cx.input(0).shape());
            };
            let rate = u32::try_from(int_of(cx.input(1), "sample_rate")?).unwrap_or(0);
            Ok(Bytes::from(wav::encode(cx.input(0).as_slice()?, channels, rate)?).into())
        }))
    })
    .no_gradient();

pub(super) fn color_of(color: &Tensor) -> Result<&[u8]> {
    let (dtype, shape) = (color.dtype(), color.shape());
    ensure!(
        dtype == DType::U8 && shape.rank() == 1,
        InvalidArgument,
        "bad_color is {dtype}{shape}, not a uint8 vector"
    );
    color.as_slice()
}

pub(super) fn rate_of(rate: &Tensor) -> Result<f32> {
    rate.scalar().map_err(|error| error.context("sample_rate"))
}

/// Records the first `max_outputs` of `[batch, height, width, channels]`, with 1, 3 or 4 channels, for the Images tab.
/// Running it needs the `image-codecs` feature.
///
/// `uint8` pixels are kept. Each float image is scaled so that its largest value is 255 or, if it has negative ones, so
/// that zero is 128. A pixel that is NaN or infinite turns red.
#[track_caller]
pub fn image<'g>(tag: &str, images: Output<'g>, max_outputs: usize) -> Output<'g> {
    collect(tagged(&IMAGE_SUMMARY, tag, images).attr("max_images", max_outputs))
}

/// Records the first `max_outputs` of `[batch, frames]` or `[batch, frames, channels]`, for the Audio tab. Samples are
/// `float32`, and are clipped to between -1 and 1.
#[track_caller]
pub fn audio<'g>(tag: &str, clips: Output<'g>, sample_rate: f32, max_outputs: usize) -> Output<'g> {
    collect(tagged(&AUDIO_SUMMARY_V2, tag, clips).input(sample_rate).attr("max_outputs", max_outputs))
}
