//! TFRecord files: byte strings one after another, each framed by its length and two checksums.

mod reader;
mod sharded;
mod writer;

pub use reader::RecordReader;
pub use sharded::ShardedWriter;
pub use writer::RecordWriter;
