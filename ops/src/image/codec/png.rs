//! PNG files.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, DeflateCompression, Encoder, Transformations};

use super::pixels::{check_declared_size, with_channels};
use crate::support::prelude::*;

/// Deflate makes at most this many bits of one byte.
const MOST_BITS_PER_BYTE: usize = 1032 * 8;

/// The pixels as `u8`, or as `u16` if the file has that many bits.
pub(super) fn decode(file: &[u8], channels: Option<usize>) -> Result<Tensor> {
    let invalid = |cause| error!(InvalidArgument, "the PNG file is damaged: {cause}");
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(invalid)?;
    let (height, width, stored) = (header.height as usize, header.width as usize, header.color_type);
    check_declared_size([height, width], file.len(), MOST_BITS_PER_BYTE / header.bits_per_pixel())?;
    // As in TensorFlow, this is not scaled up to a byte for a file with fewer bits.
    let opaque = u16::MAX >> (16 - header.bit_depth as u8);
    let mut reader = decoder.read_info().map_err(invalid)?;
    let (expanded, depth) = reader.output_color_type();
    // A colour that is marked as transparent adds a channel only to a palette.
    let channels = channels.unwrap_or(if stored == ColorType::Indexed { expanded } else { stored }.samples());
    let dtype = if depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    let mut image = Tensor::try_zeros(dtype, [height, width, expanded.samples()])?;
    reader.next_frame(image.as_bytes_mut()?).map_err(invalid)?;
    if dtype == DType::U8 {
        return with_channels(image, channels, opaque as u8);
    }
    swap_byte_order(&mut image)?;
    with_channels(image, channels, opaque)
}

/// Files are big-endian.
fn swap_byte_order(image: &mut Tensor) -> Result<()> {
    image.as_mut_slice::<u16>()?.iter_mut().for_each(|sample| *sample = sample.swap_bytes());
    Ok(())
}

/// A file for each image, at a level of compression from 0 to 9.
pub(crate) fn encode_all(images: &Tensor, level: Option<u8>) -> Result<Tensor> {
    let shape = images.shape();
    let [ref batch @ .., height @ (1..=0x7fff_ffff), width @ (1..=0x7fff_ffff), channels @ (1..=4)] = shape[..] else {
        bail!(InvalidArgument, "images of shape {shape} need a height, a width, and one to four channels");
    };
    let color = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][channels - 1];
    let (mut images, mut depth) = (images.clone(), BitDepth::Eight);
    if images.dtype() == DType::U16 {
        depth = BitDepth::Sixteen;
        swap_byte_order(&mut images)?;
    }
    let (mut files, samples) = (Tensor::for_overwrite(DType::String, batch)?, images.as_bytes()?);
    let image_len = samples.len().checked_div(files.len()).unwrap_or(1);
    for (file, samples) in files.as_mut_slice::<Bytes>()?.iter_mut().zip(samples.chunks_exact(image_len)) {
        let mut bytes = Vec::new();
        let mut encoder = Encoder::new(&mut bytes, width as u32, height as u32);
        encoder.set_color(color);
        encoder.set_depth(depth);
        encoder.set_deflate_compression(match level {
            Some(0) => DeflateCompression::NoCompression,
            level => DeflateCompression::Level(level.unwrap_or(6)),
        });
        let written =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(samples).and(writer.finish()));
        written.map_err(|cause| error!(InvalidArgument, "the image cannot be written as PNG: {cause}"))?;
        *file = bytes.into();
    }
    Ok(files)
}
