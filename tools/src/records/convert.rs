//! Turning a photo into an upright, square RGB JPEG.

use tensorweir::image::{self, Channels};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Callable, Result};

use super::orientation::Orientation;

/// The factors by which a JPEG file can be shrunk while it is decoded.
const RATIOS: [i32; 4] = [1, 2, 4, 8];

/// How a photo becomes square.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Fit {
    /// Keep the middle
    Crop,
    /// Keep everything, distorted
    Stretch,
}

/// Several threads can use it at once, and each works alone.
pub struct Converter {
    side: usize,
    fit: Fit,
    measure: Callable<Tensor>,
    /// One for each of the ratios.
    decode: Vec<Callable<Tensor>>,
    scale: Callable<Tensor>,
    encode: Callable<Tensor>,
}

impl Converter {
    pub fn new(side: u16, fit: Fit, quality: u8) -> Result<Converter> {
        let g = tensorweir::graph();
        let session = Session::with_options(&g, &SessionOptions::new().threads(1))?;
        let (file, pixels) = (g.placeholder::<Bytes>("file", []), g.placeholder::<u8>("pixels", [-1, -1, -1]));
        let (factors, shift) = (g.placeholder::<f32>("factors", [2]), g.placeholder::<f32>("shift", [2]));
        let decoded = |ratio| match ratio {
            1 => image::decode_image(file, Channels::AsStored, DType::U8),
            _ => g.node_of("DecodeJpeg").input(file).attr("ratio", ratio).output(),
        };
        // By default this filters with Lanczos, and widens the filter when it shrinks.
        let scaled = g.node_of("ScaleAndTranslate").input(ops::expand_dims(pixels, 0)).input([i32::from(side); 2]);
        Ok(Converter {
            side: side.into(),
            fit,
            measure: session.prepare(&[file], g.node_of("ExtractJpegShape").input(file).output())?,
            decode: RATIOS.into_iter().map(|ratio| session.prepare(&[file], decoded(ratio))).collect::<Result<_>>()?,
            scale: session.prepare(&[pixels, factors, shift], scaled.input(factors).input(shift).output())?,
            encode: session.prepare(&[pixels], image::encode_jpeg(pixels, quality))?,
        })
    }

    pub fn convert(&self, file: Bytes) -> Result<Bytes> {
        let orientation = Orientation::of(&file);
        let pixels = on_white(self.decoded(file)?)?;
        let (sides, channels, side) = ([0, 1].map(|axis| pixels.shape()[axis] as f32), pixels.shape()[2], self.side);
        let factors = match self.fit {
            Fit::Crop => [side as f32 / sides[0].min(sides[1]); 2],
            Fit::Stretch => sides.map(|original| side as f32 / original),
        };
        let shift = [0, 1].map(|axis| (side as f32 - sides[axis] * factors[axis]) / 2.0);
        let scaled = self.scale.call(&[pixels, factors.into(), shift.into()])?;
        let samples = scaled.as_slice::<f32>()?;
        let upright = Tensor::build([side, side, 3], |cells: &mut [u8]| {
            for (index, pixel) in cells.chunks_exact_mut(3).enumerate() {
                let (row, column) = orientation.source(index / side, index % side, side);
                let source = samples[(row * side + column) * channels..][..channels].iter().cycle();
                pixel.iter_mut().zip(source).for_each(|(to, from)| *to = (from + 0.5) as u8);
            }
        })?;
        self.encode.call(&[upright])?.scalar()
    }

    /// A large JPEG file is shrunk while it is decoded, but to no less than twice the final size.
    fn decoded(&self, file: Bytes) -> Result<Tensor> {
        let file = [Tensor::from(file)];
        let shape = self.measure.call(&file).and_then(|shape| shape.to_vec::<i32>());
        let shortest = shape.map_or(0, |shape| shape[0].min(shape[1]));
        let choice = RATIOS.iter().rposition(|ratio| (shortest / ratio) as usize >= 2 * self.side);
        self.decode[choice.unwrap_or(0)].call(&file)
    }
}

/// Removes opacity, if there is any. The colours under transparent pixels are arbitrary, and must not show.
fn on_white(pixels: Tensor) -> Result<Tensor> {
    let [height, width, channels @ (2 | 4)] = pixels.shape()[..] else { return Ok(pixels) };
    let (samples, colors) = (pixels.as_slice::<u8>()?, channels - 1);
    Tensor::build([height, width, colors], |cells: &mut [u8]| {
        for (pixel, source) in cells.chunks_exact_mut(colors).zip(samples.chunks_exact(channels)) {
            let blend = |color: u8| 255 - ((u16::from(255 - color) * u16::from(source[colors]) + 127) / 255) as u8;
            pixel.iter_mut().zip(source).for_each(|(to, &from)| *to = blend(from));
        }
    })
}
