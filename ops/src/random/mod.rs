//! Random numbers, on TensorFlow's Philox streams.

pub(crate) static FAMILY: crate::Family = &[];
