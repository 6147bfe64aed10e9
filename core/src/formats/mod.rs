//! The files that TensorFlow programs read and write.
//!
//! Damaged input gives a `DataLoss` error that names the file, and no size that a file declares is allocated before
//! the bytes are known to be there.

pub mod checkpoint;
mod checksum;
mod compression;
pub mod event;
pub mod example;
pub mod histogram;
pub mod idx;
mod kind;
pub mod npy;
pub mod record;
#[cfg(test)]
pub(crate) mod samples;
pub mod wav;

pub use compression::{Compression, StreamReader};
pub use kind::FileKind;
