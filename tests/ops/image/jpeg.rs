//! The quick decoder of baseline files, against the general one, which takes the progressive ones.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use rand::Rng;
use tensorweir::image::{self, Channels};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, Result};

use crate::harness::{assert_close, numbers, seeded, try_eval};

const SAMPLINGS: [SamplingFactor; 3] = [SamplingFactor::R_4_4_4, SamplingFactor::R_4_2_2, SamplingFactor::R_4_2_0];

/// Noise in the brightness, over colours that change slowly.
fn file(seed: u64, is_progressive: bool) -> Vec<u8> {
    let (mut rng, mut file) = (seeded(seed), Vec::new());
    let (height, width) = (rng.random_range(1..50u16), rng.random_range(5..150u16));
    let mut encoder = Encoder::new(&mut file, rng.random_range(60..=100));
    encoder.set_sampling_factor(SAMPLINGS[rng.random_range(0..3)]);
    encoder.set_restart_interval([0, 0, 1, 3][rng.random_range(0..4)] * u16::from(!is_progressive));
    encoder.set_progressive(is_progressive);
    let (color, channels) = if rng.random_ratio(1, 4) { (ColorType::Luma, 1) } else { (ColorType::Ycbcr, 3) };
    let pixel = |index: u16| [rng.random(), (60 + index / width) as u8, (40 + index % width) as u8];
    let pixels: Vec<u8> = (0..height * width).map(pixel).flat_map(|pixel| pixel.into_iter().take(channels)).collect();
    encoder.encode(&pixels, width, height, color).unwrap();
    file
}

fn decoded(file: Vec<u8>, channels: Channels) -> Result<Tensor> {
    try_eval(|g| image::decode_jpeg(g.constant(Bytes::from(file)), channels))
}

#[test]
fn both_decoders_give_nearly_the_same_pixels() -> Result<()> {
    for seed in 0..45 {
        let channels = [Channels::AsStored, Channels::Rgb, Channels::AsStored, Channels::Gray][seed as usize % 4];
        let (quick, general) = (decoded(file(seed, false), channels)?, decoded(file(seed, true), channels)?);
        assert_eq!(quick.shape(), general.shape());
        let worst = numbers(&quick).iter().zip(numbers(&general)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(worst <= 6.0, "seed {seed} differs by {worst}");
    }
    Ok(())
}

#[test]
fn inks_are_inverted_only_in_files_that_are_marked_as_adobe() -> Result<()> {
    let mut file = Vec::new();
    Encoder::new(&mut file, 100).encode(&[0, 255, 255, 51], 1, 1, ColorType::Cmyk).unwrap();
    assert_close(&decoded(file.clone(), Channels::Rgb)?, [[[204, 0, 0]]], 0.01);
    let mark = file.windows(5).position(|bytes| bytes == b"Adobe").unwrap();
    file[mark - 3] = 0xed;
    assert_close(&decoded(file, Channels::Rgb)?, [[[0, 51, 51]]], 0.02);
    Ok(())
}

#[test]
fn any_byte_may_be_wrong() {
    let mut rng = seeded(0);
    for mut file in (0..10).flat_map(|seed| vec![file(seed, false); 40]) {
        let reach = if rng.random() { file.len() } else { file.len().min(620) };
        file[rng.random_range(0..reach)] = rng.random();
        let error = decoded(file, Channels::AsStored).err();
        assert!(error.as_ref().is_none_or(|error| error.code() == Code::InvalidArgument), "{error:?}");
    }
}

#[test]
fn three_channels_are_resized_as_each_would_be_alone() -> Result<()> {
    for seed in 0..12 {
        let (pixels, size) = (decoded(file(seed, false), Channels::Rgb)?, [7, 1 + 20 * seed as i32]);
        let together = try_eval(|g| ops::transpose(image::resize(g.constant(&pixels), size), [2, 0, 1]))?;
        let apart =
            try_eval(|g| image::resize(ops::expand_dims(ops::transpose(g.constant(&pixels), [2, 0, 1]), 3), size))?;
        assert_eq!(together.as_slice::<f32>()?, apart.as_slice::<f32>()?);
    }
    Ok(())
}
