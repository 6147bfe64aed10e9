//! Naming event files and appending to them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::formats::Compression;
use crate::formats::record::RecordWriter;
use crate::proto::{Event, EventPayload, Message};
use crate::storage::{self, WriteMode, Writer};
use crate::{Code, Result, ensure};

/// An object store uploads all of a file at each flush, so there a new file is begun after this much.
const LARGEST_UPLOAD: usize = 1 << 20;

/// Appends events to a file of its own in a log folder. Off the local disk, it goes on to a new file every MiB.
/// On it, it does so after a failed write, so that logging outlives a full disk.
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
    suffix: String,
    written: usize,
    /// Nothing can follow a record that is cut short.
    has_failed: bool,
}

impl EventWriter {
    /// Creates `folder` if need be, and in it a new file `events.out.tfevents.<time>.<host>.<process>.<count>`.
    pub fn create(folder: impl AsRef<Path>) -> Result<EventWriter> {
        EventWriter::with_suffix(folder.as_ref(), "")
    }

    /// Like [`create`](EventWriter::create), with a name that ends in `suffix`.
    pub fn with_suffix(folder: &Path, suffix: &str) -> Result<EventWriter> {
        let is_plain = !suffix.contains(std::path::is_separator);
        ensure!(is_plain, InvalidArgument, "the suffix {suffix:?} cannot be part of a file's name");
        let suffix =
            if suffix.is_empty() || suffix.starts_with('.') { suffix.to_owned() } else { format!(".{suffix}") };
        storage::create_folder(folder)?;
        let version = Event::now(0, EventPayload::FileVersion("brain.Event:2".to_owned()));
        let host = gethostname::gethostname().to_string_lossy().replace(std::path::is_separator, "_");
        let stem = format!("events.out.tfevents.{:010}.{host}", version.wall_time as u64);
        let file = Writer::create(claim_name(folder, &stem, &suffix)?, WriteMode::Append)?;
        let (path, mut records) = (file.path().to_owned(), RecordWriter::new(file, Compression::None));
        let started = records.write(&version.encode_to_vec()).and_then(|()| records.flush());
        if started.is_err() && storage::is_on_disk(&path) {
            _ = storage::remove(path);
        }
        started.map(|()| EventWriter { records, suffix, written: 0, has_failed: false })
    }

    /// The file being written.
    pub fn path(&self) -> &Path {
        self.records.path()
    }

    /// Appends an event, which may stay in a buffer until the writer is flushed or dropped.
    pub fn write(&mut self, event: &Event) -> Result<()> {
        let is_full = self.written >= LARGEST_UPLOAD && !storage::is_on_disk(self.path());
        if is_full {
            self.records.flush()?;
        }
        if is_full || (self.has_failed && storage::is_on_disk(self.path())) {
            *self = EventWriter::with_suffix(storage::folder_of(self.path()), &self.suffix)?;
        }
        let bytes = event.encode_to_vec();
        self.written = self.written.saturating_add(bytes.len());
        self.records.write(&bytes).inspect_err(|_| self.has_failed = true)
    }

    /// Makes every event so far visible to TensorBoard. It is `NotFound` if a local file has been deleted meanwhile.
    pub fn flush(&mut self) -> Result<()> {
        self.records.flush().inspect_err(|_| self.has_failed = true)?;
        let path = self.path();
        let is_gone = storage::is_on_disk(path) && storage::is_file(path) == Ok(false);
        ensure!(!is_gone, NotFound, "{} was removed while being written", path.display());
        Ok(())
    }
}

/// Creates an empty file that did not exist. TensorBoard reads files in the order of their names.
fn claim_name(folder: &Path, stem: &str, suffix: &str) -> Result<PathBuf> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    loop {
        let path =
            folder.join(format!("{stem}.{}.{:06}{suffix}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)));
        match Writer::create(&path, WriteMode::New).and_then(Writer::finish) {
            Err(error) if error.code() == Code::AlreadyExists => {}
            created => return created.map(|()| path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::event::read_events;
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
