//! TensorFlow's V2 checkpoints.
//!
//! A checkpoint is named by a prefix such as `logs/model.ckpt-100`. `<prefix>.index` says where in the files
//! `<prefix>.data-00000-of-0000N` each tensor lies, and a file called `checkpoint` lists the prefixes in a folder.
//!
//! ```
//! use tensorweir_core::Tensor;
//! use tensorweir_core::formats::checkpoint::{CheckpointReader, CheckpointWriter};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let prefix = folder.path().join("model.ckpt");
//! let mut writer = CheckpointWriter::create(&prefix)?;
//! writer.add("bias", &Tensor::from([0.5f32, 1.5]))?;
//! writer.finish()?;
//!
//! assert_eq!(CheckpointReader::open(&prefix)?.tensor("bias")?, Tensor::from([0.5f32, 1.5]));
//! # Ok::<(), tensorweir_core::Error>(())
//! ```

mod commit;
mod data;
#[cfg(all(test, unix))]
mod full_disk_tests;
mod index;
mod merge;
mod reader;
mod region;
mod slice;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod writer;

pub use commit::{exists, remove};
pub(super) use index::is_data_file;
pub use merge::merge;
pub use reader::{CheckpointReader, load_checkpoint};
pub use slice::SliceSpec;
pub use state::{CheckpointState, latest_checkpoint};
pub use writer::CheckpointWriter;
