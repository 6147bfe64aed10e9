//! A quick decoder for the JPEG files that cameras and most programs write: one sequential scan of gray or YCbCr.
//!
//! Decoding is most of the work of an image pipeline, and no crate is quicker at it than libjpeg-turbo. The arithmetic
//! here is that of libjpeg's accurate method, so the pixels are the same. Any other kind of file, and any flaw, gives
//! `None`, and is left to a general decoder.

mod color;
mod entropy;
mod header;
mod idct;

use color::Upsampler;
use entropy::{Bits, Segments};
use header::{Component, Frame};
use idct::{BlockGroup, LANES};

/// A JPEG file whose headers have been read.
pub struct BaselineJpeg<'f>(Frame<'f>);

impl<'f> BaselineJpeg<'f> {
    /// Reads the headers, if the file is of the supported kind.
    pub fn open(file: &'f [u8]) -> Option<BaselineJpeg<'f>> {
        Frame::read(file).map(BaselineJpeg)
    }

    /// The height, the width, and the channels that are stored: 1 or 3.
    pub fn shape(&self) -> [usize; 3] {
        [self.0.height, self.0.width, self.0.components.len()]
    }

    /// Fills `pixels`, which have the stored channels or else just one, for the brightness.
    pub fn decode(&self, pixels: &mut [u8]) -> Option<()> {
        let frame = &self.0;
        let (row_len, [across, down]) = (pixels.len() / frame.height, frame.components[0].blocks);
        let (units_across, bands) = (frame.width.div_ceil(8 * across), frame.height.div_ceil(8 * down));
        let mut planes: Vec<_> = frame.components.iter().map(|component| Plane::new(component, units_across)).collect();
        let (mut scan, mut upsampler) = (Scan::new(frame), Upsampler::new(frame));
        let (mut rows, wanted) = (pixels.chunks_exact_mut(row_len).enumerate(), row_len / frame.width);
        for band in 0..bands {
            scan.read_band(&mut planes, units_across)?;
            planes[..wanted].iter_mut().for_each(|plane| plane.transform(band));
            // Smoothing the colours of a band's last row takes the first of the next band.
            let count = 8 * down - usize::from(band == 0) + usize::from(band + 1 == bands);
            for (y, row) in rows.by_ref().take(count) {
                match &planes[..wanted] {
                    [luma, blue, red] => upsampler.write_rgb([luma, blue, red], y, row),
                    _ => row.copy_from_slice(&planes[0].row(y)[..row_len]),
                }
            }
        }
        scan.finish()
    }
}

/// One component of the image, a band at a time. A band is a row of coded units.
struct Plane<'f> {
    component: &'f Component,
    /// The coefficients of the band being read, and how many groups make a row of blocks.
    groups: Vec<BlockGroup>,
    groups_across: usize,
    /// The samples of the last two bands.
    samples: Vec<u8>,
    last_dc: i16,
}

impl<'f> Plane<'f> {
    fn new(component: &'f Component, units_across: usize) -> Plane<'f> {
        let groups_across = (units_across * component.blocks[0]).div_ceil(LANES);
        let count = groups_across * component.blocks[1];
        let (groups, samples) = (vec![BlockGroup::ZERO; count], vec![0; 2 * count * LANES * 64]);
        Plane { component, groups, groups_across, samples, last_dc: 0 }
    }

    fn stride(&self) -> usize {
        self.groups_across * LANES * 8
    }

    fn row(&self, y: usize) -> &[u8] {
        &self.samples[y % (16 * self.component.blocks[1]) * self.stride()..][..self.stride()]
    }

    fn transform(&mut self, band: usize) {
        let (stride, half) = (self.stride(), self.samples.len() / 2);
        let mut columns = [[[0; LANES]; 8]; 8];
        let block_rows = self.samples[band % 2 * half..].chunks_exact_mut(8 * stride);
        for (groups, samples) in self.groups.chunks_exact_mut(self.groups_across).zip(block_rows) {
            for (index, group) in groups.iter_mut().enumerate() {
                group.drain_into(&self.component.quantizers, &mut columns, &mut samples[index * LANES * 8..], stride);
            }
        }
    }
}

/// The position in the coded data.
struct Scan<'f> {
    segments: Segments<'f>,
    bits: Bits,
    restart_interval: usize,
    /// How many more units the current segment has.
    units_left: usize,
}

impl<'f> Scan<'f> {
    fn new(frame: &Frame<'f>) -> Scan<'f> {
        let restart_interval = if frame.restart_interval == 0 { usize::MAX } else { frame.restart_interval };
        Scan { segments: Segments::new(frame.scan), bits: Bits::default(), restart_interval, units_left: 0 }
    }

    fn read_band(&mut self, planes: &mut [Plane<'_>], units_across: usize) -> Option<()> {
        crate::vectorized(
            #[inline(always)]
            || {
                for unit in 0..units_across {
                    self.read_unit(planes, unit)?;
                }
                self.bits.is_within(self.segments.current()).then_some(())
            },
        )
    }

    #[inline(always)]
    fn read_unit(&mut self, planes: &mut [Plane<'_>], unit: usize) -> Option<()> {
        if self.units_left == 0 {
            self.bits.is_at_end(self.segments.current()).then_some(())?;
            self.segments.advance()?;
            (self.bits, self.units_left) = (Bits::default(), self.restart_interval);
            planes.iter_mut().for_each(|plane| plane.last_dc = 0);
        }
        // A local copy stays in registers.
        let (mut bits, data) = (self.bits, self.segments.current());
        for plane in planes {
            let Component { blocks: [across, down], dc, ac, .. } = plane.component;
            for row in 0..*down {
                for column in unit * across..(unit + 1) * across {
                    let group = &mut plane.groups[row * plane.groups_across + column / LANES];
                    bits.read_block(data, [dc, ac], &mut plane.last_dc, group, column % LANES)?;
                }
            }
        }
        (self.bits, self.units_left) = (bits, self.units_left - 1);
        Some(())
    }

    fn finish(self) -> Option<()> {
        (self.bits.is_at_end(self.segments.current()) && self.segments.is_last()).then_some(())
    }
}
