//! Event files, which TensorBoard reads.

mod reader;
mod timed;
mod writer;

pub use reader::{EventKind, EventReader, LoggedEvent, read_events};
pub use timed::TimedWriter;
pub use writer::EventWriter;
