//! Uncompressed BMP files of 8, 24 or 32 bits to a pixel.

use super::pixels::with_channels;
use crate::support::prelude::*;

/// As in TensorFlow, a file of 8 bits is gray, whatever its palette.
pub(super) fn decode(file: &[u8], channels: Option<usize>) -> Result<Tensor> {
    ensure!(channels != Some(1), InvalidArgument, "a BMP file cannot be decoded to 1 channel");
    let Some(header) = file.first_chunk::<34>() else { bail!(InvalidArgument, "the BMP file is cut short") };
    let number = |at: usize| i32::from_le_bytes([0, 1, 2, 3].map(|byte| header[at + byte]));
    let (start, width, height, bits, method) = (number(10), number(18), number(22), number(28) & 0xffff, number(30));
    // Method 3 only names the channels' bits.
    let is_plain = matches!((bits, method), (8 | 24 | 32, 0) | (32, 3));
    ensure!(is_plain, InvalidArgument, "a BMP file must be uncompressed, with 8, 24 or 32 bits to a pixel");
    ensure!(width > 0 && height != 0, InvalidArgument, "the BMP file is {height} by {width} pixels");
    let (stored, width, rows) = (bits as usize / 8, width as usize, height.unsigned_abs() as usize);
    let stride = (width * stored).next_multiple_of(4);
    let samples = file.get(start as usize..).filter(|samples| samples.len() / stride >= rows);
    let samples =
        samples.ok_or_else(|| error!(InvalidArgument, "the BMP file lacks some of its {rows} by {width} pixels"))?;
    let image = Tensor::build([rows, width, stored], |cells: &mut [u8]| {
        for (y, row) in cells.chunks_exact_mut(width * stored).enumerate() {
            // A positive height means that the bottom row comes first.
            row.copy_from_slice(&samples[if height > 0 { rows - 1 - y } else { y } * stride..][..width * stored]);
            row.chunks_exact_mut(stored).for_each(|pixel| pixel[..stored.min(3)].reverse());
        }
    })?;
    with_channels(image, channels.unwrap_or(stored), u8::MAX)
}
