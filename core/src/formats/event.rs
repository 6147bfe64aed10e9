//! Event files, which TensorBoard reads.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::Compression;
use super::record::{RecordReader, RecordWriter};
use crate::proto::{Event, EventPayload, Message};
use crate::storage::{self, WriteMode, Writer};
use crate::{Code, Result, ensure, error};

/// An object store uploads all of a file at each flush, so there a new file is begun after this much.
const LARGEST_UPLOAD: usize = 1 << 20;

/// Appends events to a file of its own in a log folder. Off the local disk, it goes on to a new file every MiB.
///
/// ```
/// use tensorweir_core::formats::event::EventWriter;
/// use tensorweir_core::proto::{Event, EventPayload, Summary, SummaryPayload};
///
/// # let logs = tempfile::tempdir().unwrap();
/// let mut writer = EventWriter::create(&logs)?;
/// let loss = Summary::of("loss", SummaryPayload::SimpleValue(0.25));
/// writer.write(&Event::now(100, EventPayload::Summary(loss)))?;
/// writer.flush()?;
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Debug)]
pub struct EventWriter {
    records: RecordWriter,
    written: usize,
}

impl EventWriter {
    /// Creates `folder` if need be, and in it a new file `events.out.tfevents.<time>.<host>.<process>.<count>`.
    pub fn create(folder: impl AsRef<Path>) -> Result<EventWriter> {
        let folder = folder.as_ref();
        storage::create_folder(folder)?;
        let version = Event::now(0, EventPayload::FileVersion("brain.Event:2".to_owned()));
        let host = gethostname::gethostname().to_string_lossy().replace(std::path::is_separator, "_");
        let stem = format!("events.out.tfevents.{:010}.{host}", version.wall_time as u64);
        let file = Writer::create(claim_name(folder, &stem)?, WriteMode::Append)?;
        let mut writer = EventWriter { records: RecordWriter::new(file, Compression::None), written: 0 };
        writer.write(&version)?;
        writer.flush()?;
        Ok(writer)
    }

    /// The file being written.
    pub fn path(&self) -> &Path {
        self.records.path()
    }

    /// Appends an event, which may stay in a buffer until the writer is flushed or dropped.
    pub fn write(&mut self, event: &Event) -> Result<()> {
        if self.written >= LARGEST_UPLOAD && !storage::is_on_disk(self.path()) {
            self.records.flush()?;
            *self = EventWriter::create(storage::folder_of(self.path()))?;
        }
        let bytes = event.encode_to_vec();
        self.written = self.written.saturating_add(bytes.len());
        self.records.write(&bytes)
    }

    /// Makes every event so far visible to TensorBoard. It is `NotFound` if a local file has been deleted meanwhile.
    pub fn flush(&mut self) -> Result<()> {
        self.records.flush()?;
        let path = self.path();
        let is_gone = storage::is_on_disk(path) && storage::is_file(path) == Ok(false);
        ensure!(!is_gone, NotFound, "{} was removed while being written", path.display());
        Ok(())
    }
}

/// Creates an empty file that did not exist. TensorBoard reads files in the order of their names.
fn claim_name(folder: &Path, stem: &str) -> Result<PathBuf> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    loop {
        let path = folder.join(format!("{stem}.{}.{:06}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)));
        match Writer::create(&path, WriteMode::New).and_then(Writer::finish) {
            Err(error) if error.code() == Code::AlreadyExists => {}
            created => return created.map(|()| path),
        }
    }
}

/// The events of a file, in order.
pub fn read_events(path: impl AsRef<Path>) -> Result<impl Iterator<Item = Result<Event>>> {
    let path = path.as_ref().to_owned();
    Ok(RecordReader::open(&path)?.enumerate().map(move |(position, record)| {
        Event::decode(&record?[..])
            .map_err(|cause| error!(DataLoss, "{}: record {position} is not an event: {cause}", path.display()))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{Summary, SummaryPayload};

    #[test]
    fn writers_get_their_own_files_that_start_with_the_version() {
        let logs = tempfile::tempdir().unwrap();
        let folder = logs.path().join("run/train");
        let (mut first, second) = (EventWriter::create(&folder).unwrap(), EventWriter::create(&folder).unwrap());
        assert_ne!(first.path(), second.path());
        let event = Event::now(7, EventPayload::Summary(Summary::of("loss", SummaryPayload::SimpleValue(0.0))));
        first.write(&event).unwrap();
        first.flush().unwrap();
        let events = read_events(first.path()).unwrap().collect::<Result<Vec<_>>>().unwrap();
        assert_eq!(events[0].what, Some(EventPayload::FileVersion("brain.Event:2".to_owned())));
        assert_eq!(events[1..], [event]);
    }

    #[test]
    fn unusable_and_vanished_files_are_reported() {
        let logs = tempfile::tempdir().unwrap();
        let mut writer = EventWriter::create(&logs).unwrap();
        assert_eq!(EventWriter::create(writer.path()).unwrap_err().code(), Code::FailedPrecondition);
        std::fs::remove_file(writer.path()).unwrap();
        assert_eq!(writer.flush().unwrap_err().code(), Code::NotFound);
    }
}
