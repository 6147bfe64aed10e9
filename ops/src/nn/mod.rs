//! The ops of neural networks.

pub(crate) static FAMILY: crate::Family = &[];
