//! GIF files.

use gif::{DecodeOptions, DecodingError};
use tensorweir_core::Error;

use super::pixels::check_declared_size;
use crate::support::prelude::*;

/// No code stands for more.
const MOST_PIXELS_PER_BYTE: usize = 4096;

fn damaged(cause: DecodingError) -> Error {
    error!(InvalidArgument, "the GIF file is damaged: {cause}")
}

/// Up to `most` frames, as `[frame, height, width, 3]`. As in TensorFlow, they have the size of the largest one, and
/// each is painted over the one before, starting from black.
pub(super) fn decode(file: &[u8], channels: Option<usize>, most: usize) -> Result<Tensor> {
    ensure!(channels.is_none_or(|count| count == 3), InvalidArgument, "a GIF file can only be decoded to 3 channels");
    let open = || DecodeOptions::new().read_info(file).map_err(damaged);
    let (mut decoder, mut count, mut height, mut width) = (open()?, 0, 0, 0);
    while let Some(frame) = decoder.next_frame_info().map_err(damaged)? {
        (count, height, width) = (most.min(count + 1), height.max(frame.height.into()), width.max(frame.width.into()));
    }
    ensure!(height * width > 0, InvalidArgument, "the GIF file has no pixels");
    check_declared_size([height, width], file.len(), MOST_PIXELS_PER_BYTE)?;
    // A frame that changes little takes few bytes, so only the limit on all pixels applies.
    check_declared_size([count * height, width], file.len(), usize::MAX)?;

    let (mut decoder, mut frames) = (open()?, Tensor::try_zeros(DType::U8, [count, height, width, 3])?);
    let (pixels, area) = (frames.as_mut_slice::<u8>()?.as_chunks_mut::<3>().0, height * width);
    let shared_palette = decoder.global_palette().unwrap_or_default().to_vec();
    for start in (0..count).map(|index| index * area) {
        let Some(frame) = decoder.read_next_frame().map_err(damaged)? else { break };
        pixels.copy_within(start.saturating_sub(area)..start, start);
        let palette = frame.palette.as_ref().unwrap_or(&shared_palette).as_chunks().0;
        let rows = pixels[start..][..area].chunks_exact_mut(width).skip(frame.top.into());
        for (row, indices) in rows.zip(frame.buffer.chunks(frame.width.max(1).into())) {
            let painted = row.iter_mut().skip(frame.left.into()).zip(indices);
            for (pixel, &index) in painted.filter(|&(_, &index)| Some(index) != frame.transparent) {
                let color = palette.get(usize::from(index));
                *pixel =
                    *color.ok_or_else(|| error!(InvalidArgument, "the GIF file's palette has no colour {index}"))?;
            }
        }
    }
    Ok(frames)
}
