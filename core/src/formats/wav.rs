//! Writing sound as 16-bit PCM WAV files.

use crate::{Result, bail, ensure};

/// What follows the file's size field, up to the samples.
const HEADER_REST: u32 = 36;

/// The file of interleaved `samples`, which are clipped to between -1 and 1.
pub fn encode(samples: &[f32], channels: usize, sample_rate: u32) -> Result<Vec<u8>> {
    ensure!(sample_rate > 0, InvalidArgument, "the sample rate must be positive");
    let Ok(channels @ 1..) = u16::try_from(channels) else {
        bail!(InvalidArgument, "audio needs 1 to 65535 channels, not {channels}");
    };
    let Some(size) = u32::try_from(samples.len() * 2).ok().and_then(|size| size.checked_add(HEADER_REST)) else {
        bail!(InvalidArgument, "{} samples are too many for a WAV file", samples.len());
    };
    let frame_bytes = u32::from(channels) * 2;
    let header: [&[u8]; 12] = [
        b"RIFF",
        &size.to_le_bytes(),
        b"WAVEfmt ",
        &16_u32.to_le_bytes(),
        &1_u16.to_le_bytes(),
        &channels.to_le_bytes(),
        &sample_rate.to_le_bytes(),
        &sample_rate.wrapping_mul(frame_bytes).to_le_bytes(),
        &(frame_bytes as u16).to_le_bytes(),
        &16_u16.to_le_bytes(),
        b"data",
        &(size - HEADER_REST).to_le_bytes(),
    ];
    let mut file = header.concat();
    file.extend(samples.iter().flat_map(|sample| ((sample * 32768.0).round() as i16).to_le_bytes()));
    Ok(file)
}
