//! Arithmetic, comparisons, reductions and linear algebra.

pub(crate) static FAMILY: crate::Family = &[];
