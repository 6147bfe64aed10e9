//! Where the pixels of a resized image lie in the original.

use tensorweir_cpu::vectorized;

use crate::support::prelude::*;

/// Positions are `f32`, which counts exactly only this far.
const LONGEST_SIDE: usize = 1 << 24;

/// The sizes of a batch of images that each have at least one pixel.
pub(super) fn image_sizes(shape: &Shape) -> Result<[usize; 4]> {
    let [batch, height, width, channels] = shape[..] else {
        bail!(InvalidArgument, "images must have rank 4, but have shape {shape}");
    };
    checked_sides([height, width].map(|side| side as i64))?;
    Ok([batch, height, width, channels])
}

/// The height and width in a size input.
pub(super) fn sides(size: &Tensor) -> Result<[usize; 2]> {
    ensure!(*size.shape() == [2], InvalidArgument, "a size must have shape [2], not {}", size.shape());
    let size = size.as_slice::<i32>()?;
    checked_sides([size[0].into(), size[1].into()])
}

fn checked_sides(sides: [i64; 2]) -> Result<[usize; 2]> {
    let fits = sides.iter().all(|side| (1..=LONGEST_SIDE as i64).contains(side));
    ensure!(fits, InvalidArgument, "height and width must be between 1 and {LONGEST_SIDE}, not {sides:?}");
    Ok(sides.map(|side| side as usize))
}

/// The static shape of `batch` images with the channels of input 0 and the size in input `size`.
pub(super) fn sized_shape(cx: &ShapeContext<'_>, batch: Dim, size: usize) -> Result<Vec<PartialShape>> {
    cx.input(size).merge(&[2].into()).map_err(|error| error.context("the size"))?;
    let ([.., channels], [height, width]) = (cx.input(0).with_rank::<4>()?, cx.as_shape(size)?.with_rank()?);
    Ok(vec![PartialShape::new([batch, height, width, channels])])
}

/// The images of input 0 with the size in input 1.
pub(super) fn resized_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    sized_shape(cx, cx.input(0).dim(0), 1)
}

/// The images of input 0 with the size of those in input 1.
pub(super) fn original_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([batch, _, _, channels], [_, height, width, _]) = (cx.input(0).with_rank()?, cx.input(1).with_rank()?);
    Ok(vec![PartialShape::new([batch, height, width, channels])])
}

/// How the pixels of a resized image line up with those of the original.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelGrid {
    /// Pixels are squares, and the outer edges of both images meet, as in TensorFlow 2 and most other libraries.
    #[default]
    HalfPixel,
    /// The centres of the corner pixels meet.
    AlignCorners,
    /// The centres of only the top left pixels meet, as by default in TensorFlow 1.
    TopLeft,
}

impl PixelGrid {
    pub(super) fn of(attrs: &Attrs) -> Result<PixelGrid> {
        Ok(match (attrs.get("align_corners")?, attrs.get("half_pixel_centers").unwrap_or(false)) {
            (true, true) => bail!(InvalidArgument, "align_corners and half_pixel_centers cannot both be true"),
            (true, false) => PixelGrid::AlignCorners,
            (false, true) => PixelGrid::HalfPixel,
            (false, false) => PixelGrid::TopLeft,
        })
    }
}

/// The height or the width, before and after resizing.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub grid: PixelGrid,
    pub original: usize,
    pub resized: usize,
}

impl Side {
    /// The distance between resized pixels, in original ones.
    pub fn step(self) -> f32 {
        let ends = usize::from(self.grid == PixelGrid::AlignCorners && self.resized > 1);
        (self.original - ends) as f32 / (self.resized - ends) as f32
    }

    /// Where the centre of a resized pixel lies.
    pub fn position(self, index: usize) -> f32 {
        let half = if self.grid == PixelGrid::HalfPixel { 0.5 } else { 0.0 };
        (index as f32 + half) * self.step() - half
    }

    pub fn clamp(self, position: f32) -> usize {
        (position as usize).min(self.original - 1)
    }

    /// The original pixel that a resized one copies.
    pub fn nearest(self, index: usize) -> usize {
        self.clamp(match self.grid {
            PixelGrid::HalfPixel => (index as f32 + 0.5) * self.step(),
            PixelGrid::AlignCorners => self.position(index).round(),
            PixelGrid::TopLeft => self.position(index),
        })
    }

    pub fn between(self, index: usize) -> Between {
        Between::at(self.position(index), self.original)
    }
}

/// A position, as the pixels on either side of it.
#[derive(Clone, Copy)]
pub(super) struct Between {
    pub low: usize,
    pub high: usize,
    /// The weight of `high`.
    pub fraction: f32,
}

impl Between {
    pub fn at(position: f32, size: usize) -> Between {
        let [low, high] = [position.floor(), position.ceil()].map(|pixel| (pixel as usize).min(size - 1));
        Between { low, high, fraction: position - position.floor() }
    }

    /// This form gives exactly `low` where both are equal, so flat areas survive a cast back to integers.
    #[inline(always)]
    pub fn mix(self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.fraction
    }

    pub fn weights(self) -> [(usize, f32); 2] {
        [(self.low, 1.0 - self.fraction), (self.high, self.fraction)]
    }
}

/// Interpolates one pixel between two rows of an image.
#[inline(always)]
pub(super) fn interpolate<T: Copy + Into<f32>>([top, bottom]: [&[T]; 2], y: Between, x: Between, pixel: &mut [f32]) {
    let channels = pixel.len();
    let (left, right) = (x.low * channels..(x.low + 1) * channels, x.high * channels..(x.high + 1) * channels);
    let (top, bottom) = ([&top[left.clone()], &top[right.clone()]], [&bottom[left], &bottom[right]]);
    for (channel, value) in pixel.iter_mut().enumerate() {
        let along = |[left, right]: [&[T]; 2]| x.mix(left[channel].into(), right[channel].into());
        *value = y.mix(along(top), along(bottom));
    }
}

/// Interpolates a row of three channels. A pixel is one vector of four, and the next pixel overwrites the spare lane.
pub(super) fn interpolate_rgb_row<T: Copy + Into<f32>>(
    rows: [&[T]; 2],
    y: Between,
    columns: &[Between],
    output: &mut [f32],
) {
    let (done, output) = vectorized(
        #[inline(always)]
        move || {
            // With one limit for both rows, the compiler drops the other checks of bounds.
            let (top, bottom) = (rows[0], &rows[1][..rows[0].len()]);
            let Some(last) = top.len().checked_sub(4) else { return (0, output) };
            let mut done = 0;
            for x in columns {
                let (left, right, at) = (3 * x.low, 3 * x.high, 3 * done);
                if left > last || right > last || at + 4 > output.len() {
                    break;
                }
                let corners =
                    [&top[left..left + 4], &top[right..right + 4], &bottom[left..left + 4], &bottom[right..right + 4]];
                let mut pixel = [0.0; 4];
                for (lane, value) in pixel.iter_mut().enumerate() {
                    let above = x.mix(corners[0][lane].into(), corners[1][lane].into());
                    *value = y.mix(above, x.mix(corners[2][lane].into(), corners[3][lane].into()));
                }
                output[at..at + 4].copy_from_slice(&pixel);
                done += 1;
            }
            (done, output)
        },
    );
    // At the right edge there is no fourth value to read or write.
    output.chunks_exact_mut(3).zip(columns).skip(done).for_each(|(pixel, &x)| interpolate(rows, y, x, pixel));
}
