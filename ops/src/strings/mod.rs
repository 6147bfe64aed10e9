//! Ops on byte strings.

pub(crate) static FAMILY: crate::Family = &[];
