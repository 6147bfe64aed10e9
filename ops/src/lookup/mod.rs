//! Hash tables.

pub(crate) static FAMILY: crate::Family = &[];
