//! Ops that shape, slice, join and pick from tensors.

pub(crate) static FAMILY: crate::Family = &[];
