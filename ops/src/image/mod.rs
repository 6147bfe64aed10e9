//! Decoding, encoding, resizing and recolouring images, which are `[batch, height, width, channels]`.

#[cfg(feature = "image-codecs")]
pub(crate) mod codec;
mod color;
mod crop;
mod detections;
mod grid;
mod lower_color;
mod lower_crop;
mod lower_resize;
mod lower_suppression;
mod resize;
mod scale;
mod suppression;
mod taps;

#[cfg(feature = "image-codecs")]
pub use codec::*;
pub use color::*;
pub use crop::*;
pub use detections::*;
pub use resize::*;
pub use suppression::*;

pub(crate) static FAMILY: crate::Family = &[
    #[cfg(feature = "image-codecs")]
    codec::OPS,
    color::OPS,
    crop::OPS,
    detections::OPS,
    resize::OPS,
    scale::OPS,
    suppression::OPS,
];
