//! Files that may be compressed as a whole.

mod inflate;

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use inflate::Inflater;

use crate::storage::paths::AtPath;
use crate::storage::{self, Reader};
use crate::{Error, Limit, Result, bail, ensure};

/// The most that DEFLATE can expand its input.
pub(super) const MOST_EXPANSION: usize = 1032;
const BUFFER_BYTES: usize = 1 << 16;

/// How a file is compressed. It parses from TensorFlow's `compression_type`: `""`, `"GZIP"` or `"ZLIB"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// As `gzip` does. Several such files may be joined end to end.
    Gzip,
    /// As a zlib stream.
    Zlib,
}

impl Compression {
    /// TensorFlow's `compression_type`.
    pub fn name(self) -> &'static str {
        match self {
            Compression::None => "",
            Compression::Gzip => "GZIP",
            Compression::Zlib => "ZLIB",
        }
    }

    /// What a file that starts with these bytes seems to be. Uncompressed data can look compressed by chance.
    pub(super) fn suggested_by(start: &[u8]) -> Compression {
        match *start {
            [0x1f, 0x8b, 8, ..] => Compression::Gzip,
            [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 => {
                Compression::Zlib
            }
            _ => Compression::None,
        }
    }

    /// Says that a file read with this compression has `actual` instead.
    pub(super) fn mistaken_for(self, actual: Compression) -> String {
        format!("it was read as {self} but looks {actual}; set the compression to {:?}", actual.name())
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Compression> {
        match name {
            "" => Ok(Compression::None),
            "GZIP" => Ok(Compression::Gzip),
            "ZLIB" => Ok(Compression::Zlib),
            _ => bail!(InvalidArgument, "the compression {name:?} is not \"\", \"GZIP\" or \"ZLIB\""),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Compression::None => f.write_str("uncompressed"),
            _ => write!(f, "{}-compressed", self.name()),
        }
    }
}

/// The uncompressed bytes of a file, in order.
///
/// `Error::io(reader.path(), &cause)` gives its errors their status codes. A damaged or truncated stream is
/// `DataLoss`, after all the bytes that could be recovered.
#[derive(Debug)]
pub struct StreamReader {
    path: PathBuf,
    source: Source,
    stored_length: u64,
    offset: u64,
}

#[derive(Debug)]
enum Source {
    Plain(Reader),
    Compressed(Box<BufReader<Inflater>>),
}

impl StreamReader {
    /// Opens a file at its start.
    pub fn open(path: impl AsRef<Path>, compression: Compression) -> Result<StreamReader> {
        let path = path.as_ref().to_owned();
        let file = Reader::open(&path)?;
        let stored_length = file.length();
        let source = match compression {
            Compression::None => Source::Plain(file),
            _ => Source::Compressed(BufReader::with_capacity(BUFFER_BYTES, Inflater::new(file, compression)).into()),
        };
        Ok(StreamReader { path, source, stored_length, offset: 0 })
    }

    /// Opens a file at an earlier [`offset`](StreamReader::offset). A compressed one is read up to there.
    ///
    /// # Errors
    /// `DataLoss` if the file ends before `offset`.
    pub fn open_at(path: impl AsRef<Path>, compression: Compression, offset: u64) -> Result<StreamReader> {
        let mut reader = StreamReader::open(&path, compression)?;
        let reached = match &mut reader.source {
            Source::Plain(file) => file.seek(SeekFrom::Start(offset.min(file.length()))),
            Source::Compressed(stream) => io::copy(&mut stream.take(offset), &mut io::sink()),
        };
        let (reached, file) = (reached.at(path.as_ref())?, path.as_ref().display());
        ensure!(reached == offset, DataLoss, "{file}: reading cannot start at byte {offset}, as there are {reached}");
        Ok(StreamReader { offset, ..reader })
    }

    /// The file being read.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many uncompressed bytes come before the next one to be read.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The number of bytes in all, which is known only if the file is not compressed.
    pub fn length(&self) -> Option<u64> {
        matches!(self.source, Source::Plain(_)).then_some(self.stored_length)
    }

    /// Whether `count` more bytes could be there.
    pub(super) fn could_hold(&mut self, count: u64) -> Result<bool> {
        let Some(length) = self.length() else {
            let is_possible = count / MOST_EXPANSION as u64 <= self.stored_length;
            return if is_possible { Limit::UnpackedBytes.check(count).map(|()| true) } else { Ok(false) };
        };
        let end = self.offset.saturating_add(count);
        if end > length {
            // The file may still be growing.
            self.stored_length = storage::metadata(&self.path)?.map_or(length, |file| file.length());
        }
        Ok(end <= self.stored_length)
    }
}

impl Read for StreamReader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.source {
            Source::Plain(file) => file.read(bytes),
            Source::Compressed(stream) => stream.read(bytes),
        }?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl BufRead for StreamReader {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match &mut self.source {
            Source::Plain(file) => file.fill_buf(),
            Source::Compressed(stream) => stream.fill_buf(),
        }
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        match &mut self.source {
            Source::Plain(file) => file.consume(count),
            Source::Compressed(stream) => stream.consume(count),
        }
        self.offset += count as u64;
    }
}
