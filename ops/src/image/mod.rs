//! Decoding, encoding and resizing images.

pub(crate) static FAMILY: crate::Family = &[];
