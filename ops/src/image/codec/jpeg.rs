//! JPEG files.

use jpeg_encoder::{ChromaSubsamplingMethod, ColorType, Encoder, PixelDensity, PixelDensityUnit, SamplingFactor};
use tensorweir_core::Error;
use tensorweir_cpu::BaselineJpeg;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::pixels::{check_declared_size, with_channels};
use crate::support::prelude::*;

/// Each block of 64 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 64 * 8;
const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
const ADOBE_SEGMENT: &[u8] = b"\xff\xee\0\x0eAdobe";
const XMP_NAMESPACE: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

type Decoder<'f> = JpegDecoder<ZCursor<&'f [u8]>>;

fn damaged(cause: DecodeErrors) -> Error {
    error!(InvalidArgument, "the JPEG file is damaged: {}", cause.to_string().trim())
}

/// A decoder that has read the headers, and the height, width and channels in them.
fn open(file: &[u8]) -> Result<(Decoder<'_>, [usize; 3])> {
    let options = DecoderOptions::default().set_max_width(u16::MAX.into()).set_max_height(u16::MAX.into());
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(damaged)?;
    let info = decoder.info().unwrap_or_default();
    Ok((decoder, [info.height.into(), info.width.into(), info.components.into()]))
}

pub(super) fn declared_shape(file: &[u8]) -> Result<[usize; 3]> {
    open(file).map(|(_, shape)| shape)
}

#[derive(Clone, Copy)]
pub(super) struct JpegReading {
    scale: Option<JpegScale>,
    recovers: bool,
}

impl JpegReading {
    /// Ops for other formats have none of the attributes.
    pub fn of(attrs: &Attrs) -> Result<JpegReading> {
        let recovers = attrs.get("try_recover_truncated").unwrap_or(false);
        ensure!(attrs.get("fancy_upscaling").unwrap_or(true), Unimplemented, "fancy_upscaling cannot be false");
        // Recovery makes up every missing row, so any fraction is met.
        let needs_all = recovers || attrs.get("acceptable_fraction").unwrap_or(1.0) >= 1f32;
        ensure!(needs_all, Unimplemented, "an acceptable_fraction below 1 needs try_recover_truncated");
        let scale = match attrs.get::<i64>("ratio").unwrap_or(1) {
            1 => None,
            2 => Some(JpegScale::Half),
            4 => Some(JpegScale::Quarter),
            8 => Some(JpegScale::Eighth),
            other => bail!(InvalidArgument, "ratio must be 1, 2, 4 or 8, not {other}"),
        };
        Ok(JpegReading { scale, recovers })
    }

    pub fn decode(self, file: &[u8], channels: Option<usize>) -> Result<Tensor> {
        ensure!(channels != Some(4), InvalidArgument, "a JPEG file cannot be decoded to 4 channels");
        if let Some(image) = self.decode_quickly(file, channels) {
            return Ok(image);
        }
        let (decoder, [height, width, stored]) = open(file)?;
        check_declared_size([height, width], file.len(), MOST_PIXELS_PER_BYTE)?;
        let channels = channels.unwrap_or(if stored == 1 { 1 } else { 3 });
        let is_gray = stored == 1 || (channels == 1 && decoder.input_colorspace() == Some(ColorSpace::YCbCr));
        // The decoder takes all inks to be inverted, but only Adobe's files have them so.
        let has_plain_inks = stored == 4 && !file.windows(ADOBE_SEGMENT.len()).any(|bytes| bytes == ADOBE_SEGMENT);
        let colors = match (is_gray, has_plain_inks) {
            (true, _) => ColorSpace::Luma,
            (_, true) => ColorSpace::CMYK,
            _ => ColorSpace::RGB,
        };
        // Small flaws are forgiven, as libjpeg does, but only strictness tells a file that is cut short.
        let is_strict = !self.recovers && !file.ends_with(&END_OF_IMAGE);
        let options = decoder.options().jpeg_set_out_colorspace(colors).jpeg_set_scale(self.scale);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options.set_strict_mode(is_strict));
        decoder.decode_headers().map_err(damaged)?;
        let (width, height) = decoder.output_dimensions().unwrap_or_default();
        let mut image = Tensor::try_zeros(DType::U8, [height, width, colors.num_components()])?;
        decoder.decode_into(image.as_mut_slice()?).map_err(damaged)?;
        with_channels(if has_plain_inks { inks_as_rgb(&image)? } else { image }, channels, u8::MAX)
    }

    /// Decodes the commonest kind of file. What is wrong with one that fails is left for the general decoder to say.
    fn decode_quickly(self, file: &[u8], channels: Option<usize>) -> Option<Tensor> {
        let jpeg = self.scale.is_none().then(|| BaselineJpeg::open(file))??;
        let [height, width, stored] = jpeg.shape();
        check_declared_size([height, width], file.len(), MOST_PIXELS_PER_BYTE).ok()?;
        let channels = channels.unwrap_or(stored);
        let mut image = Tensor::for_overwrite(DType::U8, [height, width, channels.min(stored)]).ok()?;
        jpeg.decode(image.as_mut_slice().ok()?)?;
        with_channels(image, channels, u8::MAX).ok()
    }
}

fn inks_as_rgb(image: &Tensor) -> Result<Tensor> {
    let inks = image.as_slice::<u8>()?.as_chunks().0;
    Tensor::build([image.shape()[0], image.shape()[1], 3], |cells: &mut [u8]| {
        for (pixel, &[cyan, magenta, yellow, black]) in cells.as_chunks_mut().0.iter_mut().zip(inks) {
            *pixel = [cyan, magenta, yellow].map(|ink| (u16::from(!ink) * u16::from(!black) / 255) as u8);
        }
    })
}

pub(super) struct JpegWriting {
    channels: Option<usize>,
    is_progressive: bool,
    optimizes: bool,
    sampling: SamplingFactor,
    density: PixelDensity,
    xmp: Bytes,
}

impl JpegWriting {
    /// The op that takes its quality as an input has none of the attributes.
    pub fn of(attrs: &Attrs) -> Result<JpegWriting> {
        let text = |name| attrs.get::<Bytes>(name).unwrap_or_default();
        let dots = |name| {
            let dots = attrs.get::<i64>(name).unwrap_or(300);
            u16::try_from(dots).map_err(|_| error!(InvalidArgument, "{name} cannot be {dots}"))
        };
        let unit = if text("density_unit") == "cm" { PixelDensityUnit::Centimeters } else { PixelDensityUnit::Inches };
        let halves_chroma = attrs.get("chroma_downsampling").unwrap_or(true);
        Ok(JpegWriting {
            channels: [("grayscale", 1), ("rgb", 3)]
                .into_iter()
                .find(|(name, _)| text("format") == *name)
                .map(|(_, n)| n),
            is_progressive: attrs.get("progressive").unwrap_or(false),
            optimizes: attrs.get("optimize_size").unwrap_or(false),
            sampling: if halves_chroma { SamplingFactor::R_4_2_0 } else { SamplingFactor::R_4_4_4 },
            density: PixelDensity { density: (dots("x_density")?, dots("y_density")?), unit },
            xmp: text("xmp_metadata"),
        })
    }

    pub fn encode(&self, image: &Tensor, quality: i64) -> Result<Bytes> {
        ensure!((0..=100).contains(&quality), InvalidArgument, "quality must be between 0 and 100, not {quality}");
        let shape = image.shape();
        let [height @ (1..=0xffff), width @ (1..=0xffff), channels @ (1 | 3)] = shape[..] else {
            bail!(InvalidArgument, "an image of shape {shape} needs sides from 1 to 65535, and one or three channels");
        };
        let expected = self.channels.unwrap_or(channels);
        ensure!(channels == expected, InvalidArgument, "the format needs {expected} channels, not {channels}");
        let refused = |cause| error!(InvalidArgument, "the image cannot be written as JPEG: {cause}");
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, quality as u8);
        encoder.set_sampling_factor(self.sampling);
        encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
        encoder.set_progressive(self.is_progressive);
        encoder.set_optimized_huffman_tables(self.optimizes);
        encoder.set_density(self.density);
        if !self.xmp.is_empty() {
            encoder.add_app_segment(1, [XMP_NAMESPACE, &self.xmp].concat()).map_err(refused)?;
        }
        let color = if channels == 1 { ColorType::Luma } else { ColorType::Rgb };
        encoder.encode(image.as_slice()?, width as u16, height as u16, color).map_err(refused)?;
        Ok(file.into())
    }
}
