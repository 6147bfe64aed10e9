//! Parsing serialised `Example` and `SequenceExample` messages into tensors.
//!
//! A first pass finds, checks and counts each wanted list where it lies in its record. A second one copies the lists
//! into tensors of the right size. Strings share the record's memory.

mod builders;
mod columns;
mod features;
mod keys;
mod lists;
pub(crate) mod ops;
mod sequences;

pub use builders::*;

pub(crate) static FAMILY: crate::Family = &[ops::OPS];
