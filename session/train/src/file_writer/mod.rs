//! Event files for TensorBoard.

mod hparams;
mod projector;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use hparams::{Experiment, HParamValue, Trial, TrialStatus};
pub use projector::Embedding;
use tensorweir_core::formats::event::{EventWriter, TimedWriter};
use tensorweir_core::proto::{
    Event, EventPayload, SessionLog, SessionStatus, Summary, SummaryPayload, TaggedRunMetadata,
};
use tensorweir_core::{Bytes, Graph, Result, Tensor};
use tensorweir_ops::summary::payload;
use tensorweir_session::Trace;

/// Shorter than the five seconds after which TensorBoard looks again.
const FLUSH_INTERVAL: Duration = Duration::from_secs(2);

/// Writes one run for TensorBoard to a new event file. View it with `tensorboard --logdir FOLDER`.
///
/// Clones share the file, also across threads. An event reaches it within two seconds, on
/// [`flush`](FileWriter::flush), or when the last clone is dropped. If a timed flush fails, the next call returns its
/// error. A drop can only print one, so end with `flush`.
#[derive(Clone)]
pub struct FileWriter {
    events: Arc<TimedWriter>,
}

impl FileWriter {
    /// Starts an event file in `folder`, which is made if it is missing.
    pub fn new(folder: impl AsRef<Path>) -> Result<FileWriter> {
        FileWriter::with_flush_interval(folder, FLUSH_INTERVAL)
    }

    /// Like [`new`](FileWriter::new), with the longest that an event may wait. With zero, every call flushes.
    pub fn with_flush_interval(folder: impl AsRef<Path>, interval: Duration) -> Result<FileWriter> {
        Ok(FileWriter { events: Arc::new(TimedWriter::new(EventWriter::create(folder)?, interval, usize::MAX)?) })
    }

    /// The event file. In an object store, a new one is begun every MiB.
    pub fn path(&self) -> PathBuf {
        self.events.path()
    }

    /// Makes everything that was added visible to TensorBoard.
    pub fn flush(&self) -> Result<()> {
        self.events.flush()
    }

    /// Records the graph as it is now, for the Graphs tab.
    pub fn add_graph(&self, graph: &Graph) -> Result<()> {
        self.write(0, EventPayload::GraphDef(graph.to_graph_def()?.to_bytes().into()))
    }

    /// Records a traced run, by which the Graphs tab colours [the graph](FileWriter::add_graph) with each node's time
    /// and memory. TensorBoard shows one trace for each tag.
    pub fn add_trace(&self, tag: &str, trace: &Trace, step: i64) -> Result<()> {
        let run = TaggedRunMetadata { tag: tag.to_owned(), run_metadata: trace.to_run_metadata().into() };
        self.write(step, EventPayload::TaggedRunMetadata(run))
    }

    /// Records the fetched value of a summary op.
    pub fn add_summary(&self, summary: &Tensor, step: i64) -> Result<()> {
        let bytes = summary.scalar::<Bytes>().map_err(|error| error.context("not a summary"))?;
        self.write_summary(payload::decode(&bytes, "a summary")?, step)
    }

    /// Records a number.
    pub fn add_scalar(&self, tag: &str, value: f32, step: i64) -> Result<()> {
        self.write_summary(Summary::of(tag, SummaryPayload::SimpleValue(value)), step)
    }

    /// Records the distribution of numbers, which must be finite.
    pub fn add_histogram(&self, tag: &str, values: impl Into<Tensor>, step: i64) -> Result<()> {
        self.write_summary(payload::histogram(tag, &values.into())?, step)
    }

    /// Records one image, `[height, width]` or `[height, width, channels]` with 1, 3 or 4 channels. Floats are scaled as
    /// by `summary::image`. It needs the `image-codecs` feature.
    pub fn add_image(&self, tag: &str, image: impl Into<Tensor>, step: i64) -> Result<()> {
        let image =
            payload::image(&image.into(), payload::RED).map_err(|error| error.context(format!("image {tag:?}")));
        self.write_summary(Summary::of(tag, image?), step)
    }

    /// Records one clip, `[frames]` or `[frames, channels]`, of floats between -1 and 1.
    pub fn add_audio(&self, tag: &str, samples: impl Into<Tensor>, sample_rate: f32, step: i64) -> Result<()> {
        let clip = payload::clip(&samples.into(), sample_rate).map_err(|error| error.context(format!("audio {tag:?}")));
        self.write_summary(Summary::of(tag, clip?), step)
    }

    /// Records text, which the Text tab renders as Markdown.
    pub fn add_text(&self, tag: &str, markdown: &str, step: i64) -> Result<()> {
        self.write_summary(payload::tensor(tag, &markdown.into(), Some(payload::text_metadata()))?, step)
    }

    /// Has TensorBoard forget what earlier files of this folder recorded from `step` on. Call it on resuming from a
    /// checkpoint, so that the steps that were lost and are now repeated do not show twice.
    pub fn resume_at(&self, step: i64) -> Result<()> {
        let start = SessionLog { status: SessionStatus::Start.into(), ..SessionLog::default() };
        self.write(step, EventPayload::SessionLog(start))
    }

    fn write_summary(&self, summary: Summary, step: i64) -> Result<()> {
        self.write(step, EventPayload::Summary(summary))
    }

    fn write(&self, step: i64, payload: EventPayload) -> Result<()> {
        self.events.write(&Event::now(step, payload))
    }
}

impl fmt::Debug for FileWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileWriter").field(&self.path()).finish()
    }
}
