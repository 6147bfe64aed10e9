//! Ops between images and their files. As in TensorFlow, each decoding op takes a file of any supported format.

mod bmp;
mod foreign;
mod gif;
mod jpeg;
mod pixels;
pub(crate) mod png;

use jpeg::{JpegReading, JpegWriting};
use pixels::{crop, image_of};

use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &DECODE_PNG,
    &DECODE_JPEG,
    &DECODE_BMP,
    &DECODE_GIF,
    &DECODE_IMAGE,
    &DECODE_AND_CROP_JPEG,
    &EXTRACT_JPEG_SHAPE,
    &ENCODE_PNG,
    &ENCODE_JPEG,
    &ENCODE_JPEG_VARIABLE_QUALITY,
];

const SAMPLES: DTypes = DTypes::of(&[DType::U8, DType::U16]);
const CHANNELS: Attr = Attr::int_or("channels", 0).at_least(0);

static DECODE_PNG: Op = Op::new("DecodePng")
    .inputs(&["contents: string"])
    .outputs(&["image: dtype"])
    .attrs(&[CHANNELS, Attr::dtype_or("dtype", SAMPLES, DType::U8)])
    .shape(still_shape)
    .kernel(|setup| decode_kernel(setup, Frames::Only))
    .no_gradient();

static DECODE_JPEG: Op = DECODE_PNG.renamed("DecodeJpeg").outputs(&["image: uint8"]).attrs(&[
    CHANNELS,
    Attr::int_or("ratio", 1),
    Attr::flag("fancy_upscaling", true),
    Attr::flag("try_recover_truncated", false),
    Attr::float_or("acceptable_fraction", 1.0),
    // Only a hint, by TensorFlow's own account.
    Attr::choice_or("dct_method", &["", "INTEGER_FAST", "INTEGER_ACCURATE"], ""),
]);

static DECODE_AND_CROP_JPEG: Op =
    DECODE_JPEG.renamed("DecodeAndCropJpeg").inputs(&["contents: string", "crop_window: int32"]);

static DECODE_BMP: Op = DECODE_JPEG.renamed("DecodeBmp").attrs(&[CHANNELS]);

static DECODE_GIF: Op = DECODE_JPEG
    .renamed("DecodeGif")
    .attrs(&[])
    .shape(|cx| cx.input(0).with_rank().map(|[]| vec![[-1, -1, -1, 3].into()]))
    .kernel(|setup| decode_kernel(setup, Frames::Always));

static DECODE_IMAGE: Op = DECODE_PNG
    .renamed("DecodeImage")
    .attrs(&[
        CHANNELS,
        Attr::dtype_or("dtype", SAMPLES.with(DType::F32), DType::U8),
        Attr::flag("expand_animations", true),
    ])
    .shape(|cx| {
        let still = still_shape(cx)?;
        Ok(if cx.attr("expand_animations")? { Vec::new() } else { still })
    })
    .kernel(|setup| decode_kernel(setup, if setup.attr("expand_animations")? { Frames::OfGif } else { Frames::First }));

static EXTRACT_JPEG_SHAPE: Op = Op::new("ExtractJpegShape")
    .inputs(&["contents: string"])
    .outputs(&["image_shape: output_type"])
    .attrs(&[Attr::dtype_or("output_type", DTypes::INDEX, DType::I32)])
    .shape(|_| Ok(vec![[3].into()]))
    .kernel(|setup| {
        let dtype = setup.attr("output_type")?;
        Ok(Kernel::single(move |cx| Tensor::from(jpeg::declared_shape(&contents(cx)?)?).convert(dtype)))
    })
    .no_gradient();

static ENCODE_PNG: Op = Op::new("EncodePng")
    .inputs(&["image: T"])
    .outputs(&["contents: string"])
    .attrs(&[Attr::int_or("compression", -1).at_least(-1), Attr::dtype_or("T", SAMPLES, DType::U8)])
    .shape(|cx| {
        let batch = cx.input(0).dims().map(|dims| dims.iter().copied().take(dims.len().saturating_sub(3)).collect());
        Ok(batch.into_iter().collect())
    })
    .kernel(|setup| {
        let level: i64 = setup.attr("compression")?;
        ensure!(level <= 9, InvalidArgument, "compression must be between -1 and 9, not {level}");
        Ok(Kernel::single(move |cx| png::encode_all(cx.input(0), u8::try_from(level).ok())))
    })
    .no_gradient();

const ENCODE: Op =
    Op::new("").outputs(&["contents: string"]).shape(shapes::scalars).kernel(encode_jpeg_kernel).no_gradient();

static ENCODE_JPEG: Op = ENCODE.renamed("EncodeJpeg").inputs(&["image: uint8"]).attrs(&[
    Attr::choice_or("format", &["", "grayscale", "rgb"], ""),
    Attr::int_or("quality", 95),
    Attr::flag("progressive", false),
    Attr::flag("optimize_size", false),
    Attr::flag("chroma_downsampling", true),
    Attr::choice_or("density_unit", &["in", "cm"], "in"),
    Attr::int_or("x_density", 300),
    Attr::int_or("y_density", 300),
    Attr::string_or("xmp_metadata", ""),
]);

static ENCODE_JPEG_VARIABLE_QUALITY: Op =
    ENCODE.renamed("EncodeJpegVariableQuality").inputs(&["images: uint8", "quality: int32"]);

/// How many channels the image is to have, unless that is left to the file.
fn channels_of(attrs: &Attrs) -> Result<Option<usize>> {
    match attrs.get("channels")? {
        0 => Ok(None),
        channels @ (1 | 3 | 4) => Ok(Some(channels)),
        other => bail!(InvalidArgument, "channels must be 0, 1, 3 or 4, not {other}"),
    }
}

fn contents(cx: &KernelContext<'_>) -> Result<Bytes> {
    ensure!(cx.input(0).rank() == 0, InvalidArgument, "contents must be a scalar, not {}", cx.input(0).shape());
    cx.input(0).scalar()
}

fn still_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([], channels) = (cx.input(0).with_rank()?, channels_of(cx.attrs())?);
    let window = (cx.input_count() > 1).then(|| cx.partial_ints(1)).flatten().unwrap_or_default();
    let side = |index: usize| window.get(index).copied().flatten().map_or(Dim::UNKNOWN, Dim::from_signed);
    Ok(vec![PartialShape::new([side(2), side(3), channels.into()])])
}

/// What an op makes of a file's frames.
#[derive(Clone, Copy, PartialEq)]
enum Frames {
    /// There must be just one.
    Only,
    First,
    /// They are the first dimension for a GIF file.
    OfGif,
    /// They are the first dimension for any file.
    Always,
}

fn decode_kernel(setup: &KernelSetup<'_>, frames: Frames) -> Result<Kernel> {
    let channels = if frames == Frames::Always { Some(3) } else { channels_of(setup.attrs())? };
    let (reading, dtype) = (JpegReading::of(setup.attrs())?, setup.attr("dtype").unwrap_or(DType::U8));
    Ok(Kernel::single(move |cx| {
        let file = contents(cx)?;
        let (image, widening) = match file[..] {
            [0xff, 0xd8, 0xff, ..] => (reading.decode(&file, channels)?, 256),
            [0x89, b'P', b'N', b'G', ..] => (png::decode(&file, channels)?, 257),
            [b'G', b'I', b'F', b'8', ..] => {
                (gif::decode(&file, channels, if frames == Frames::First { 1 } else { usize::MAX })?, 256)
            }
            [b'B', b'M', ..] => (bmp::decode(&file, channels)?, 256),
            _ => return Err(foreign::refusal(&file)),
        };
        let shape = match (frames, &image.shape()[..]) {
            (Frames::Always, &[height, width, channels]) => [1, height, width, channels].into(),
            (Frames::Only | Frames::First, [1, still @ ..]) if still.len() == 3 => still.into(),
            (Frames::Only, [count, _, _, _]) => {
                bail!(InvalidArgument, "the GIF file has {count} frames, so it needs DecodeGif or DecodeImage")
            }
            (_, sizes) => Shape::from(sizes),
        };
        let image = image_of(image.reshape(shape)?, dtype, widening)?;
        if cx.input_count() > 1 { crop(&image, cx.input(1)) } else { Ok(image) }
    }))
}

fn encode_jpeg_kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    let (writing, quality) = (JpegWriting::of(setup.attrs())?, setup.attr::<i64>("quality").ok());
    Ok(Kernel::single(move |cx| {
        let quality = quality.map_or_else(|| int_of(cx.input(1), "quality"), Ok)?;
        writing.encode(cx.input(0), quality).map(Tensor::from)
    }))
}

/// The channels of a decoded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// As many as the file has.
    AsStored,
    /// One.
    Gray,
    /// Red, green and blue.
    Rgb,
    /// Red, green, blue and opacity. JPEG files cannot be decoded so.
    Rgba,
}

#[track_caller]
fn decode<'g>(op: &'static Op, contents: Output<'g>, channels: Channels) -> tensorweir_core::NodeBuilder<'g> {
    let count = match channels {
        Channels::AsStored => 0,
        Channels::Gray => 1,
        Channels::Rgb => 3,
        Channels::Rgba => 4,
    };
    contents.apply(op).attr("channels", count)
}

/// The `uint8` pixels, `[height, width, channels]`, of the PNG file in a scalar string.
#[track_caller]
pub fn decode_png(contents: Output<'_>, channels: Channels) -> Output<'_> {
    decode(&DECODE_PNG, contents, channels).output()
}

/// The `uint8` pixels, `[height, width, channels]`, of the JPEG file in a scalar string.
#[track_caller]
pub fn decode_jpeg(contents: Output<'_>, channels: Channels) -> Output<'_> {
    decode(&DECODE_JPEG, contents, channels).output()
}

/// The `uint8` frames, `[frame, height, width, 3]`, of the GIF file in a scalar string.
#[track_caller]
pub fn decode_gif(contents: Output<'_>) -> Output<'_> {
    contents.apply(&DECODE_GIF).output()
}

/// The pixels of a PNG, JPEG or BMP file, or of a GIF file's first frame, as `uint8`, `uint16`, or `float32` between 0
/// and 1.
#[track_caller]
pub fn decode_image(contents: Output<'_>, channels: Channels, dtype: DType) -> Output<'_> {
    decode(&DECODE_IMAGE, contents, channels).attr("dtype", dtype).attr("expand_animations", false).output()
}

/// A PNG file for each `uint8` or `uint16` image of `[..., height, width, channels]`, with one to four channels.
#[track_caller]
pub fn encode_png(images: Output<'_>) -> Output<'_> {
    images.apply(&ENCODE_PNG).output()
}

/// The JPEG file of a `uint8` image, `[height, width, channels]`, with one or three channels. `quality` is up to 100.
#[track_caller]
pub fn encode_jpeg(image: Output<'_>, quality: u8) -> Output<'_> {
    image.apply(&ENCODE_JPEG).attr("quality", i32::from(quality)).output()
}
