//! TFRecord files: byte strings one after another, each framed by its length and two checksums.

mod reader;
mod writer;

pub use reader::RecordReader;
pub use writer::RecordWriter;
