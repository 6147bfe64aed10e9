//! Writing records.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use flate2::write::{GzEncoder, ZlibEncoder};

use crate::Result;
use crate::formats::Compression;
use crate::formats::checksum::masked_crc;
use crate::storage::paths::AtPath;
use crate::storage::{WriteMode, Writer};

const BUFFER_BYTES: usize = 1 << 16;

/// Writes records to a TFRecord file.
///
/// Dropping it completes the file, unless that was opened as [`WriteMode::Atomic`], but only
/// [`finish`](RecordWriter::finish) reports a failure.
#[derive(Debug)]
pub struct RecordWriter {
    path: PathBuf,
    /// `None` once it is finished.
    file: Option<Writer>,
    /// Takes whole records only, so that the framing stays intact if a full disk later has room again.
    pending: Pending,
}

#[derive(Debug)]
enum Pending {
    Plain(Vec<u8>),
    Gzip(GzEncoder<Vec<u8>>),
    Zlib(ZlibEncoder<Vec<u8>>),
}

impl Pending {
    fn input(&mut self) -> &mut dyn Write {
        match self {
            Pending::Plain(bytes) => bytes,
            Pending::Gzip(encoder) => encoder,
            Pending::Zlib(encoder) => encoder,
        }
    }

    fn output(&mut self) -> &mut Vec<u8> {
        match self {
            Pending::Plain(bytes) => bytes,
            Pending::Gzip(encoder) => encoder.get_mut(),
            Pending::Zlib(encoder) => encoder.get_mut(),
        }
    }

    fn end(&mut self) -> io::Result<()> {
        match self {
            Pending::Plain(_) => Ok(()),
            Pending::Gzip(encoder) => encoder.try_finish(),
            Pending::Zlib(encoder) => encoder.try_finish(),
        }
    }
}

impl RecordWriter {
    /// Creates an uncompressed file, or empties it if it exists.
    pub fn create(path: impl AsRef<Path>) -> Result<RecordWriter> {
        RecordWriter::create_with(path, Compression::None)
    }

    /// Creates the file, or empties it if it exists.
    pub fn create_with(path: impl AsRef<Path>, compression: Compression) -> Result<RecordWriter> {
        Ok(RecordWriter::new(Writer::create(path, WriteMode::Overwrite)?, compression))
    }

    /// Writes to a file that is open already, in any mode.
    pub fn new(file: Writer, compression: Compression) -> RecordWriter {
        let level = flate2::Compression::default();
        let pending = match compression {
            Compression::None => Pending::Plain(Vec::new()),
            Compression::Gzip => Pending::Gzip(GzEncoder::new(Vec::new(), level)),
            Compression::Zlib => Pending::Zlib(ZlibEncoder::new(Vec::new(), level)),
        };
        RecordWriter { path: file.path().to_owned(), file: Some(file), pending }
    }

    /// The file being written.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Appends a record. After an error, no part of it has been taken.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        if self.pending.output().len() >= BUFFER_BYTES {
            self.hand_over().at(&self.path)?;
        }
        let input = self.pending.input();
        let append = |part| input.write_all(part).and_then(|()| input.write_all(&masked_crc(part).to_le_bytes()));
        [&(record.len() as u64).to_le_bytes(), record].into_iter().try_for_each(append).at(&self.path)
    }

    /// Makes every record so far visible to readers of the file, as far as its [`WriteMode`] allows.
    pub fn flush(&mut self) -> Result<()> {
        self.pending.input().flush().and_then(|()| self.hand_over()).at(&self.path)?;
        self.file.as_mut().map_or(Ok(()), Writer::flush).at(&self.path)
    }

    /// Completes the file.
    pub fn finish(mut self) -> Result<()> {
        self.close(Writer::finish)
    }

    pub(super) fn finish_durably(mut self) -> Result<()> {
        self.close(Writer::finish_durably)
    }

    fn close(&mut self, finish: fn(Writer) -> Result<()>) -> Result<()> {
        let written = self.pending.end().and_then(|()| self.hand_over()).at(&self.path);
        self.file.take().map_or(Ok(()), |file| written.and_then(|()| finish(file)))
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let (Some(file), bytes) = (&mut self.file, self.pending.output()) else { return Ok(()) };
        while !bytes.is_empty() {
            match file.write(bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                written => drop(bytes.drain(..written?)),
            }
        }
        Ok(())
    }
}

impl Drop for RecordWriter {
    fn drop(&mut self) {
        if self.file.as_ref().is_some_and(|file| file.mode() != WriteMode::Atomic) {
            let _ = self.close(Writer::finish);
        }
    }
}
