//! From YCbCr, whose colours may have half the resolution, to RGB.

use super::Plane;
use super::header::Frame;

/// Rows are worked on in whole pieces of this many pixels. Those of a plane are long enough for that.
const PIECE: usize = 32;

pub(super) struct Upsampler {
    /// How many pixels share a colour sample, across and down.
    factors: [usize; 2],
    /// How many colour samples there are, across and down.
    stored: [usize; 2],
    /// A row of colour samples times four, with each end repeated.
    blended: Vec<u16>,
    /// The row's blue and red differences at full resolution.
    colors: [Vec<u8>; 2],
}

impl Upsampler {
    pub fn new(frame: &Frame<'_>) -> Upsampler {
        let factors = frame.components[0].blocks;
        let stored = [frame.width.div_ceil(factors[0]), frame.height.div_ceil(factors[1])];
        let padded = stored[0].next_multiple_of(PIECE);
        Upsampler { factors, stored, blended: vec![0; padded + 2], colors: [vec![0; 2 * padded], vec![0; 2 * padded]] }
    }

    pub fn write_rgb(&mut self, [luma, blue, red]: [&Plane<'_>; 3], y: usize, pixels: &mut [u8]) {
        if self.factors == [1, 1] {
            return convert([luma.row(y), blue.row(y), red.row(y)], pixels);
        }
        let near = y / self.factors[1];
        // The rounding differs between neighbours, so that it does not shift the colours.
        let (far, rounding) = match (self.factors[1], y % 2) {
            (1, _) => (near, [4, 8]),
            (_, 0) => (near.saturating_sub(1), [8, 7]),
            _ => ((near + 1).min(self.stored[1] - 1), [8, 7]),
        };
        for (plane, doubled) in [blue, red].into_iter().zip(&mut self.colors) {
            double([plane.row(near), plane.row(far)], self.stored[0], rounding, &mut self.blended, doubled);
        }
        convert([luma.row(y), &self.colors[0], &self.colors[1]], pixels);
    }
}

/// Along each axis, a result is three parts of the nearest sample and one of the next nearest.
fn double([near, far]: [&[u8]; 2], count: usize, rounding: [u16; 2], blended: &mut [u16], doubled: &mut [u8]) {
    crate::vectorized(
        #[inline(always)]
        || {
            let padded = blended.len() - 2;
            for ((to, &near), &far) in blended[1..=padded].iter_mut().zip(near).zip(far) {
                *to = 3 * u16::from(near) + u16::from(far);
            }
            (blended[0], blended[count + 1]) = (blended[1], blended[count]);
            let triples = blended.iter().zip(&blended[1..]).zip(&blended[2..]);
            for (pair, ((left, middle), right)) in doubled.as_chunks_mut().0.iter_mut().zip(triples) {
                let (first, second) = ((3 * middle + left + rounding[0]) >> 4, (3 * middle + right + rounding[1]) >> 4);
                *pair = (first | second << 8).to_le_bytes();
            }
        },
    );
}

fn convert(planes: [&[u8]; 3], pixels: &mut [u8]) {
    crate::vectorized(
        #[inline(always)]
        || {
            let [luma, blue, red] = planes.map(|row| row.as_chunks::<PIECE>().0);
            let (pieces, tail) = pixels.as_chunks_mut::<{ 3 * PIECE }>();
            for (index, piece) in pieces.iter_mut().enumerate() {
                convert_piece(&luma[index], &blue[index], &red[index], piece);
            }
            if !tail.is_empty() {
                let (last, mut piece) = (pieces.len(), [0; 3 * PIECE]);
                convert_piece(&luma[last], &blue[last], &red[last], &mut piece);
                tail.copy_from_slice(&piece[..tail.len()]);
            }
        },
    );
}

/// The factors have 16 fractional bits. Their whole parts are taken out, so that the rest fits 16-bit lanes.
#[inline(always)]
fn convert_piece(luma: &[u8; PIECE], blue: &[u8; PIECE], red: &[u8; PIECE], pixels: &mut [u8; 3 * PIECE]) {
    let high = |value: i16, factor: i32| ((i32::from(value) * factor) >> 16) as i16;
    let times = |value: i16, factor: i32| (high(2 * value, factor) + 1) >> 1;
    let mut planar = [[0; PIECE]; 3];
    for x in 0..PIECE {
        let (luma, blue, red) = (i16::from(luma[x]), i16::from(blue[x]) - 128, i16::from(red[x]) - 128);
        // The factors are even, so halving the low words loses nothing and their sum fits.
        let lows = (red.wrapping_mul(18_734 / 2) as u16 & 0x7fff) + (blue.wrapping_mul(-22_554 / 2) as u16 & 0x7fff);
        let green = high(red, 18_734) + high(blue, -22_554) + (((lows >> 14) + 1) >> 1) as i16;
        planar[0][x] = (luma + red + times(red, 26_345)).clamp(0, 255) as u8;
        planar[1][x] = (luma - red + green).clamp(0, 255) as u8;
        planar[2][x] = (luma + 2 * blue + times(blue, -14_942)).clamp(0, 255) as u8;
    }
    for (x, pixel) in pixels.as_chunks_mut().0.iter_mut().enumerate() {
        *pixel = [planar[0][x], planar[1][x], planar[2][x]];
    }
}
