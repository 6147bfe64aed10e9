//! Event files for TensorBoard.

use std::fmt;
use std::path::Path;

use tensorweir_core::formats::event::EventWriter;
use tensorweir_core::proto::{Event, EventPayload, Message, SessionLog, SessionStatus, Summary, SummaryPayload};
use tensorweir_core::{Bytes, Graph, Result, Tensor, error};

/// Writes summaries and the graph to a new event file. View them with `tensorboard --logdir FOLDER`.
///
/// Each event reaches the file before its call returns, so TensorBoard shows it at once and a crash loses nothing.
pub struct FileWriter(EventWriter);

impl FileWriter {
    /// Starts an event file in `folder`, which is made if it is missing.
    pub fn new(folder: impl AsRef<Path>) -> Result<FileWriter> {
        EventWriter::create(folder).map(FileWriter)
    }

    /// The event file. In an object store, a new one is begun every MiB.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Records the graph as it is now, for the Graphs tab.
    pub fn add_graph(&mut self, graph: &Graph) -> Result<()> {
        self.write(0, EventPayload::GraphDef(graph.to_graph_def()?.to_bytes().into()))
    }

    /// Records the fetched value of a summary op.
    pub fn add_summary(&mut self, summary: &Tensor, step: i64) -> Result<()> {
        let bytes = summary.scalar::<Bytes>().map_err(|error| error.context("not a summary"))?;
        let summary = Summary::decode(bytes).map_err(|cause| error!(InvalidArgument, "not a summary: {cause}"))?;
        self.write(step, EventPayload::Summary(summary))
    }

    /// Records a number that was computed outside the graph.
    pub fn add_scalar(&mut self, tag: &str, value: f32, step: i64) -> Result<()> {
        self.write(step, EventPayload::Summary(Summary::of(tag, SummaryPayload::SimpleValue(value))))
    }

    /// Has TensorBoard forget what earlier files of this folder recorded from `step` on. Call it on resuming from a
    /// checkpoint, so that the steps that were lost and are now repeated do not show twice.
    pub fn resume_at(&mut self, step: i64) -> Result<()> {
        self.write(
            step,
            EventPayload::SessionLog(SessionLog { status: SessionStatus::Start.into(), ..SessionLog::default() }),
        )
    }

    fn write(&mut self, step: i64, payload: EventPayload) -> Result<()> {
        self.0.write(&Event::now(step, payload))?;
        self.0.flush()
    }
}

impl fmt::Debug for FileWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileWriter").field(&self.path()).finish()
    }
}
