//! Which way up a photo is. Cameras store pixels as the sensor saw them, and say in EXIF how to turn them.

const ORIENTATION_TAG: usize = 0x0112;

/// EXIF's number, from 1 for upright to 8.
#[derive(Clone, Copy)]
pub struct Orientation(usize);

impl Orientation {
    /// Upright unless a JPEG or PNG file clearly says otherwise.
    pub fn of(file: &[u8]) -> Orientation {
        Orientation(exif_of_jpeg(file).or_else(|| exif_of_png(file)).and_then(orientation_in).unwrap_or(1))
    }

    /// The stored row and column of a pixel of the upright image, which is a square.
    pub fn source(self, row: usize, column: usize, side: usize) -> (usize, usize) {
        let (from_bottom, from_right) = (side - 1 - row, side - 1 - column);
        match self.0 {
            2 => (row, from_right),
            3 => (from_bottom, from_right),
            4 => (from_bottom, column),
            5 => (column, row),
            6 => (from_right, row),
            7 => (from_right, from_bottom),
            8 => (column, from_bottom),
            _ => (row, column),
        }
    }
}

fn exif_of_jpeg(file: &[u8]) -> Option<&[u8]> {
    let mut rest = file.strip_prefix(b"\xff\xd8")?;
    // The pixels start at marker 0xda.
    while let [0xff, marker, high, low, ..] = *rest
        && marker != 0xda
    {
        let segment = rest.split_off(..2 + usize::from(u16::from_be_bytes([high, low])))?;
        if let (0xe1, Some(exif)) = (marker, segment.get(4..)?.strip_prefix(b"Exif\0\0")) {
            return Some(exif);
        }
    }
    None
}

fn exif_of_png(file: &[u8]) -> Option<&[u8]> {
    let mut rest = file.strip_prefix(b"\x89PNG\r\n\x1a\n")?;
    loop {
        let length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
        if let Some(exif) = rest.split_off(..length.checked_add(12)?)?[4..].strip_prefix(b"eXIf") {
            return Some(exif);
        }
    }
}

/// EXIF is a TIFF directory: a count, then entries of twelve bytes.
fn orientation_in(exif: &[u8]) -> Option<usize> {
    let number = |at: usize, width: usize| {
        let (bytes, append) = (exif.get(at..)?.get(..width)?.iter(), |high, &low| high << 8 | usize::from(low));
        Some(if exif.starts_with(b"II") { bytes.rfold(0, append) } else { bytes.fold(0, append) })
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|index| directory + 2 + 12 * index);
    number(entries.find(|&entry| number(entry, 2) == Some(ORIENTATION_TAG))? + 8, 2)
}
