//! Reading a file of any file system.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::ReadableFile;
use super::paths::AtPath;
use super::schemes::resolve;
use crate::Result;

const BUFFER_BYTES: usize = 1 << 16;

/// A file that is open for buffered reading. Reads larger than the buffer go around it.
///
/// [`Error::io`](crate::Error::io) gives its errors their status codes.
pub struct Reader {
    file: BufReader<Box<dyn ReadableFile>>,
    length: u64,
}

impl Reader {
    /// Opens a file at its start. Pipes and devices are refused, since they could block or never end.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader> {
        let (file, length) = open(path.as_ref())?;
        Ok(Reader { file: BufReader::with_capacity(BUFFER_BYTES, file), length })
    }

    /// The number of bytes that the file had when it was opened.
    pub fn length(&self) -> u64 {
        self.length
    }
}

/// An unbuffered file and its length.
pub(super) fn open(path: &Path) -> Result<(Box<dyn ReadableFile>, u64)> {
    let (system, name) = resolve(path)?;
    let mut file = system.open(name).at(path)?;
    let length = file.seek(SeekFrom::End(0)).at(path)?;
    file.rewind().at(path)?;
    Ok((file, length))
}

impl Read for Reader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read(bytes)
    }
}

impl BufRead for Reader {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.file.fill_buf()
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.file.consume(count);
    }
}

impl Seek for Reader {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.file.stream_position()
    }

    fn seek_relative(&mut self, distance: i64) -> io::Result<()> {
        self.file.seek_relative(distance)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("length", &self.length).finish_non_exhaustive()
    }
}
