//! The marked segments that come before the coded data.

use super::entropy::{Code, Definition};

/// libjpeg treats the colours of narrower images in another way.
const NARROWEST: usize = 5;

pub(super) struct Frame<'f> {
    pub height: usize,
    pub width: usize,
    pub components: Vec<Component>,
    /// The number of units between restart markers, or 0 without any.
    pub restart_interval: usize,
    /// The rest of the file.
    pub scan: &'f [u8],
}

pub(super) struct Component {
    /// How many blocks of 8 by 8 samples a unit has, across and down.
    pub blocks: [usize; 2],
    /// In zigzag order.
    pub quantizers: [u8; 64],
    pub dc: Code,
    pub ac: Code,
}

#[derive(Default)]
struct Definitions<'f> {
    frame: Option<&'f [u8]>,
    quantizers: [Option<&'f [u8; 64]>; 4],
    /// For DC and then for AC.
    codes: [[Option<Definition<'f>>; 4]; 2],
    restart_interval: usize,
}

fn take<'f, const N: usize>(rest: &mut &'f [u8]) -> Option<&'f [u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn number(rest: &mut &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(*take(rest)?).into())
}

impl<'f> Frame<'f> {
    pub fn read(file: &'f [u8]) -> Option<Frame<'f>> {
        let (mut rest, mut known) = (file.strip_prefix(b"\xff\xd8")?, Definitions::default());
        loop {
            let [0xff, marker] = *take(&mut rest)? else { return None };
            let length = number(&mut rest)?.checked_sub(2)?;
            let segment = rest.split_off(..length)?;
            if marker == 0xda {
                return known.start_scan(segment, rest);
            }
            known.define(marker, segment)?;
        }
    }
}

impl<'f> Definitions<'f> {
    fn define(&mut self, marker: u8, mut segment: &'f [u8]) -> Option<()> {
        match marker {
            0xc0 | 0xc1 if self.frame.is_none() => self.frame = Some(segment),
            0xc4 => {
                while let Some(&id) = segment.split_off_first() {
                    let counts = take::<16>(&mut segment)?;
                    let symbols = segment.split_off(..counts.iter().map(|&count| usize::from(count)).sum())?;
                    *self.codes.get_mut(usize::from(id >> 4))?.get_mut(usize::from(id & 15))? = Some((counts, symbols));
                }
            }
            0xdb => {
                while let Some(&id) = segment.split_off_first() {
                    *self.quantizers.get_mut(usize::from(id))? = Some(take(&mut segment)?);
                }
            }
            0xdd => self.restart_interval = number(&mut segment)?,
            // Adobe's segment can say that the colours are not YCbCr.
            0xee if segment.starts_with(b"Adobe") && segment.get(11) != Some(&1) => return None,
            0xe0..=0xef | 0xfe => {}
            _ => return None,
        }
        Some(())
    }

    fn start_scan(&self, header: &[u8], scan: &'f [u8]) -> Option<Frame<'f>> {
        let mut frame = self.frame?.strip_prefix(&[8])?;
        let (height, width, &[count]) = (number(&mut frame)?, number(&mut frame)?, take(&mut frame)?);
        let mut header = header.strip_prefix(&[count])?;
        let is_rgb = frame.iter().step_by(3).eq(b"RGB");
        (matches!(count, 1 | 3) && !is_rgb && height > 0 && width >= NARROWEST).then_some(())?;
        let component = |index| {
            let (&[id, sampling, quantizers], &[scanned, codes]) = (take(&mut frame)?, take(&mut header)?);
            let blocks = match (count, index, sampling) {
                _ if id != scanned => return None,
                (1, _, 0x21 | 0x22) | (_, _, 0x11) => [1, 1],
                (3, 0, 0x21) => [2, 1],
                (3, 0, 0x22) => [2, 2],
                _ => return None,
            };
            let definition = |class: usize, id: u8| *self.codes[class].get(usize::from(id))?;
            let (dc, ac) = (Code::for_dc(definition(0, codes >> 4)?)?, Code::for_ac(definition(1, codes & 15)?)?);
            Some(Component { blocks, quantizers: *(*self.quantizers.get(usize::from(quantizers))?)?, dc, ac })
        };
        let components = (0..count).map(component).collect::<Option<_>>()?;
        // The scan must have all 64 coefficients, at full precision.
        let is_whole = frame.is_empty() && header == [0, 63, 0];
        is_whole.then_some(Frame { height, width, components, restart_interval: self.restart_interval, scan })
    }
}
