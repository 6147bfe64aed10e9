use tensorweir::image::Channels;
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, image};

use crate::harness::{assert_close, eval, eval_all, failure, try_eval};

/// A smooth picture.
fn ramp(channels: usize) -> Tensor {
    let sample = |index: usize| (100 + index / channels / 24 * 2 + index / channels % 24 + index % channels * 30) as u8;
    Tensor::from_vec([20, 24, channels], (0..20 * 24 * channels).map(sample).collect()).unwrap()
}

fn png_file() -> Vec<u8> {
    eval(|g| image::encode_png(g.constant(ramp(3)))).scalar::<Bytes>().unwrap().into()
}

fn jpeg_file() -> Vec<u8> {
    eval(|g| image::encode_jpeg(g.constant(ramp(3)), 95)).scalar::<Bytes>().unwrap().into()
}

/// Two rows of one pixel.
fn bmp_file() -> Vec<u8> {
    let header = [62, 0, 54, 40, 1, 2, 24 << 16 | 1, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes);
    [b"BM", header.as_flattened(), &[1, 2, 3, 0, 4, 5, 6, 0]].concat()
}

/// Two frames of two pixels, of which the second repaints only the right one.
fn gif_file() -> Vec<u8> {
    let screen = b"GIF89a\x02\0\x01\0\x80\0\0\x01\x02\x03\x04\x05\x06";
    let (first, second) =
        (b",\0\0\0\0\x02\0\x01\0\0\x02\x02\x44\x0a\0", b",\x01\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0");
    [&screen[..], first, second, b";"].concat()
}

fn decoded(file: &[u8]) -> tensorweir::Result<Tensor> {
    try_eval(|g| image::decode_image(g.constant(Bytes::copy_from_slice(file)), Channels::AsStored, DType::U8))
}

#[test]
fn png_is_lossless() {
    for channels in 1..=4 {
        let pixels = ramp(channels);
        assert_eq!(eval(|g| image::decode_png(image::encode_png(g.constant(&pixels)), Channels::AsStored)), pixels);
    }
}

#[test]
fn png_converts_channels_and_depths() {
    let results = eval_all(|g| {
        let (deep, gray) =
            (image::encode_png(g.constant([[[0xff00u16, 0, 0x1234]]])), image::encode_png(g.constant([[[51u8]]])));
        vec![
            image::decode_image(deep, Channels::Rgba, DType::U16),
            image::decode_png(deep, Channels::Rgb),
            image::decode_png(deep, Channels::Gray),
            image::decode_image(gray, Channels::Rgb, DType::U16),
            image::decode_image(gray, Channels::Gray, DType::F32),
        ]
    });
    let exact = [[[[0xff00u16, 0, 0x1234, 0xffff]]].into(), [[[255u8, 0, 0x12]]].into(), [[[78u8]]].into()];
    assert_eq!(results[..3], exact);
    assert_eq!(results[3], [[[0x3333u16; 3]]].into());
    assert_close(&results[4], [[[0.2]]], 1e-6);
}

#[test]
fn jpeg_is_close_and_can_be_cropped() {
    for channels in [1, 3] {
        let results = eval_all(|g| {
            let file = image::encode_jpeg(g.constant(ramp(channels)), 95);
            let whole = image::decode_jpeg(file, Channels::AsStored);
            let part = g.node_of("DecodeAndCropJpeg").input(file).input([2, 3, 4, 5]).output();
            vec![
                whole,
                part,
                ops::strided_slice(whole, (2..6, 3..8)),
                g.node_of("ExtractJpegShape").input(file).output(),
            ]
        });
        assert_close(&results[0], ramp(channels), 0.04);
        assert_eq!(results[1], results[2]);
        assert_eq!(results[3], [20, 24, channels as i32].into());
    }
}

#[test]
fn bmp_and_gif_files_are_decoded() {
    assert_eq!(decoded(&bmp_file()), Ok([[[6u8, 5, 4]], [[3, 2, 1]]].into()));
    let (file, frames) = (Bytes::from(gif_file()), [[[[1u8, 2, 3], [4, 5, 6]]], [[[1, 2, 3], [1, 2, 3]]]]);
    assert_eq!(eval(|g| image::decode_gif(g.constant(file.clone()))), frames.into());
    assert_eq!(decoded(&file), Ok(frames[0].into()));
    assert!(failure(|g| image::decode_png(g.constant(file), Channels::Rgb)).message().contains("2 frames"));
}

#[test]
fn damaged_files_give_errors_and_no_panic() {
    for file in [png_file(), jpeg_file(), bmp_file(), gif_file()] {
        for length in (0..file.len() - 20).step_by(13) {
            assert_eq!(decoded(&file[..length]).unwrap_err().code(), Code::InvalidArgument);
            let mut altered = file.clone();
            altered[length] ^= 0x55;
            assert!(decoded(&altered).err().is_none_or(|error| error.code() == Code::InvalidArgument));
        }
    }
    assert_eq!(decoded(b"RIFF....WEBP").unwrap_err().code(), Code::Unimplemented);
    assert_eq!(failure(|g| image::encode_jpeg(g.constant(ramp(2)), 95)).code(), Code::InvalidArgument);
    assert_eq!(failure(|g| image::encode_png(g.constant(ramp(5)))).code(), Code::InvalidArgument);
}

#[test]
fn a_small_file_cannot_declare_a_huge_image() {
    for side in [20_000u16, 65_000] {
        let (mut png, mut jpeg) = (png_file(), jpeg_file());
        png[16..24].copy_from_slice(&u32::from(side).to_be_bytes().repeat(2));
        let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
        let checksum = !png[12..29].iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
        png[29..33].copy_from_slice(&checksum.to_be_bytes());
        let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
        jpeg[frame + 5..frame + 9].copy_from_slice(&side.to_be_bytes().repeat(2));
        for error in [png, jpeg].map(|file| decoded(&file).unwrap_err()) {
            assert!(error.message().contains(&format!("{side} by {side}")), "{error}");
        }
    }
}
