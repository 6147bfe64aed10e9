//! Sparse tensors.

pub(crate) static FAMILY: crate::Family = &[];
