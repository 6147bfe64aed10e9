//! Reading event files, also while they grow.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};

use crate::formats::Compression;
use crate::formats::record::RecordReader;
use crate::proto::{Event, EventPayload, Message, SummaryPayload, SummaryValue};
use crate::{Bytes, Result, Tensor, error};

/// The messages of a complete file, in order.
pub fn read_events(path: impl AsRef<Path>) -> Result<impl Iterator<Item = Result<Event>>> {
    let path = path.as_ref().to_owned();
    Ok(RecordReader::open(&path)?.map(move |record| decode(&path, record?)))
}

fn decode(path: &Path, record: Bytes) -> Result<Event> {
    Event::decode(record).map_err(|cause| error!(DataLoss, "{}: a record is not an event: {cause}", path.display()))
}

/// What a [`LoggedEvent`] holds. Summaries of TensorFlow 1 and 2 have the same kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A number.
    Scalar,
    /// A distribution.
    Histogram,
    /// Pictures.
    Image,
    /// Sound.
    Audio,
    /// Markdown.
    Text,
    /// An experiment's description, or the start or end of a trial.
    HParams,
    /// A tensor for any other plugin of TensorBoard, or for none.
    Tensor,
    /// A GraphDef or a MetaGraph.
    Graph,
    /// The trace of a run.
    RunMetadata,
    /// The start or end of a session, or a checkpoint.
    SessionLog,
    /// The version with which a file begins.
    FileVersion,
    /// Anything else.
    Other,
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            EventKind::Scalar => "scalar",
            EventKind::Histogram => "histogram",
            EventKind::Image => "image",
            EventKind::Audio => "audio",
            EventKind::Text => "text",
            EventKind::HParams => "hparams",
            EventKind::Tensor => "tensor",
            EventKind::Graph => "graph",
            EventKind::RunMetadata => "run_metadata",
            EventKind::SessionLog => "session_log",
            EventKind::FileVersion => "file_version",
            EventKind::Other => "other",
        })
    }
}

/// One entry of an event file. A merged summary gives one for each of its tags.
#[derive(Clone, Debug)]
pub struct LoggedEvent {
    step: i64,
    wall_time: f64,
    tag: Option<String>,
    kind: EventKind,
    payload: Option<SummaryPayload>,
}

impl LoggedEvent {
    /// The training step.
    pub fn step(&self) -> i64 {
        self.step
    }

    /// When it was logged, in seconds since the Unix epoch.
    pub fn wall_time(&self) -> f64 {
        self.wall_time
    }

    /// The name under which TensorBoard shows it. Only summaries and run metadata have one.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// What it holds.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The number of a [`Scalar`](EventKind::Scalar).
    pub fn scalar(&self) -> Option<f64> {
        let value = (self.kind == EventKind::Scalar).then(|| self.value().ok()).flatten()??;
        value.convert(crate::DType::F64).and_then(|value| value.scalar()).ok()
    }

    /// The value of a summary. One that was logged as a tensor, as all of TensorFlow 2's are, is that tensor. Otherwise
    /// an image is a PNG file, audio a WAV file, and a histogram has a row of upper limit and count for each bucket.
    pub fn value(&self) -> Result<Option<Tensor>> {
        let Some(payload) = &self.payload else { return Ok(None) };
        Ok(Some(match payload {
            SummaryPayload::SimpleValue(value) => (*value).into(),
            SummaryPayload::Image(image) => image.encoded_image_string.clone().into(),
            SummaryPayload::Audio(audio) => audio.encoded_audio_string.clone().into(),
            SummaryPayload::Histo(counts) => {
                let rows = counts.bucket_limit.iter().zip(&counts.bucket).map(|(&limit, &count)| [limit, count]);
                rows.collect::<Vec<_>>().into()
            }
            SummaryPayload::Tensor(tensor) => tensor.to_tensor()?,
        }))
    }
}

/// The entries of an event file, in order.
///
/// The file may still be growing. A last record that is incomplete is no error: the iterator ends before it, and if
/// asked again, goes on with what has been written since. Damage is `DataLoss`, and ends it for good.
#[derive(Debug)]
pub struct EventReader {
    path: PathBuf,
    /// `None` at the end of the file, which is opened anew to see what has been added.
    records: Option<RecordReader>,
    offset: u64,
    is_cut_short: bool,
    has_failed: bool,
    ready: VecDeque<LoggedEvent>,
    /// TensorFlow 1 names a tag's plugin only the first time.
    kinds: HashMap<String, EventKind>,
}

impl EventReader {
    /// Opens a file at its first entry.
    pub fn open(path: impl AsRef<Path>) -> Result<EventReader> {
        Ok(EventReader {
            records: Some(RecordReader::open(&path)?),
            path: path.as_ref().to_owned(),
            offset: 0,
            is_cut_short: false,
            has_failed: false,
            ready: VecDeque::new(),
            kinds: HashMap::new(),
        })
    }

    /// Whether reading last stopped before an incomplete record: the writer is at work, or has crashed.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    fn next_event(&mut self) -> Result<Option<Event>> {
        let reopen = || RecordReader::open_at(&self.path, Compression::None, self.offset);
        let mut records = self.records.take().map_or_else(reopen, Ok)?;
        let record = records.next();
        self.is_cut_short = records.is_cut_short();
        let Some(record) = record.filter(|_| !self.is_cut_short).transpose()? else { return Ok(None) };
        (self.offset, self.records) = (records.offset(), Some(records));
        decode(&self.path, record).map(Some)
    }

    fn unpack(&mut self, Event { wall_time, step, what }: Event) {
        let entry = |kind, tag, payload| LoggedEvent { step, wall_time, tag, kind, payload };
        let (kind, tag) = match what {
            Some(EventPayload::Summary(summary)) => {
                for value in summary.value {
                    let kind = self.kind_of(&value);
                    let tag = if value.tag.is_empty() { value.node_name } else { value.tag };
                    self.ready.push_back(entry(kind, Some(tag), value.value));
                }
                return;
            }
            Some(EventPayload::FileVersion(_)) => (EventKind::FileVersion, None),
            Some(EventPayload::GraphDef(_) | EventPayload::MetaGraphDef(_)) => (EventKind::Graph, None),
            Some(EventPayload::SessionLog(_)) => (EventKind::SessionLog, None),
            Some(EventPayload::TaggedRunMetadata(run)) => (EventKind::RunMetadata, Some(run.tag)),
            Some(EventPayload::LogMessage(_)) | None => (EventKind::Other, None),
        };
        self.ready.push_back(entry(kind, tag, None));
    }

    fn kind_of(&mut self, value: &SummaryValue) -> EventKind {
        let untyped = match value.value {
            Some(SummaryPayload::SimpleValue(_)) => return EventKind::Scalar,
            Some(SummaryPayload::Histo(_)) => return EventKind::Histogram,
            Some(SummaryPayload::Image(_)) => return EventKind::Image,
            Some(SummaryPayload::Audio(_)) => return EventKind::Audio,
            Some(SummaryPayload::Tensor(_)) => EventKind::Tensor,
            None => EventKind::Other,
        };
        let Some(plugin) = value.metadata.as_ref().and_then(|metadata| metadata.plugin_data.as_ref()) else {
            return self.kinds.get(&value.tag).copied().unwrap_or(untyped);
        };
        let kind = match plugin.plugin_name.as_str() {
            "scalars" => EventKind::Scalar,
            "histograms" => EventKind::Histogram,
            "images" => EventKind::Image,
            "audio" => EventKind::Audio,
            "text" => EventKind::Text,
            "hparams" => EventKind::HParams,
            "graph_keras_model" => EventKind::Graph,
            "graph_run_metadata" | "graph_run_metadata_graph" => EventKind::RunMetadata,
            _ => untyped,
        };
        self.kinds.insert(value.tag.clone(), kind);
        kind
    }
}

impl Iterator for EventReader {
    type Item = Result<LoggedEvent>;

    fn next(&mut self) -> Option<Result<LoggedEvent>> {
        while self.ready.is_empty() && !self.has_failed {
            match self.next_event() {
                Ok(event) => self.unpack(event?),
                Err(error) => {
                    self.has_failed = true;
                    return Some(Err(error));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
