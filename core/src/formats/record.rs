//! TFRecord files: byte strings one after another, each framed by its length and two checksums.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use super::checksum::masked_crc;
use super::files::AtPath;
use crate::{Result, error};

const HEADER_BYTES: u64 = 12;
const FOOTER_BYTES: u64 = 4;
const BUFFER_BYTES: usize = 1 << 16;

/// Writes records to a file. Dropping it flushes, but only [`flush`](RecordWriter::flush) reports a failure.
#[derive(Debug)]
pub struct RecordWriter {
    path: PathBuf,
    file: File,
    /// Takes whole records only, so that the framing stays intact if a full disk later has room again.
    pending: Vec<u8>,
}

impl RecordWriter {
    /// Creates the file, or empties it if it exists.
    pub fn create(path: impl AsRef<Path>) -> Result<RecordWriter> {
        let path = path.as_ref();
        Ok(RecordWriter::over(path.to_owned(), File::create(path).at(path)?))
    }

    pub(super) fn over(path: PathBuf, file: File) -> RecordWriter {
        RecordWriter { path, file, pending: Vec::new() }
    }

    /// The file being written.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Appends a record. After an error, no part of it has been taken.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        if self.pending.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        for part in [&(record.len() as u64).to_le_bytes(), record] {
            self.pending.extend_from_slice(part);
            self.pending.extend_from_slice(&masked_crc(part).to_le_bytes());
        }
        Ok(())
    }

    /// Makes every record so far visible to readers of the file.
    pub fn flush(&mut self) -> Result<()> {
        while !self.pending.is_empty() {
            match self.file.write(&self.pending) {
                Ok(0) => return Err(io::Error::from(io::ErrorKind::WriteZero)).at(&self.path),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                written => drop(self.pending.drain(..written.at(&self.path)?)),
            }
        }
        Ok(())
    }
}

impl Drop for RecordWriter {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}

/// The records of an uncompressed file, in order. It ends after the first error.
#[derive(Debug)]
pub struct RecordReader {
    path: PathBuf,
    file: BufReader<File>,
    offset: u64,
    failed: bool,
}

impl RecordReader {
    /// Opens the file at its first record.
    pub fn open(path: impl AsRef<Path>) -> Result<RecordReader> {
        let path = path.as_ref();
        let file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).at(path)?);
        Ok(RecordReader { path: path.to_owned(), file, offset: 0, failed: false })
    }

    fn read_record(&mut self) -> Result<Option<Vec<u8>>> {
        let header = self.read_up_to(HEADER_BYTES)?;
        if header.is_empty() {
            return Ok(None);
        }
        let length = self.verified(header, HEADER_BYTES)?;
        let length = length.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let with_footer = length.saturating_add(FOOTER_BYTES);
        let body = self.read_up_to(with_footer)?;
        let record = self.verified(body, with_footer)?;
        self.offset += HEADER_BYTES + with_footer;
        Ok(Some(record))
    }

    /// The buffer grows with what arrives, so a false length costs nothing.
    fn read_up_to(&mut self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count.min(BUFFER_BYTES as u64) as usize);
        self.file.by_ref().take(count).read_to_end(&mut bytes).at(&self.path)?;
        Ok(bytes)
    }

    /// Checks and removes the checksum at the end of `bytes`.
    fn verified(&self, mut bytes: Vec<u8>, expected_length: u64) -> Result<Vec<u8>> {
        let problem = match bytes.split_last_chunk().filter(|_| bytes.len() as u64 == expected_length) {
            None => "is cut short",
            Some((contents, crc)) if masked_crc(contents) != u32::from_le_bytes(*crc) => "fails its checksum",
            Some((contents, _)) => {
                bytes.truncate(contents.len());
                return Ok(bytes);
            }
        };
        Err(error!(DataLoss, "{}: the record at byte {} {problem}", self.path.display(), self.offset))
    }
}

impl Iterator for RecordReader {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Result<Vec<u8>>> {
        if self.failed {
            return None;
        }
        let record = self.read_record();
        self.failed = record.is_err();
        record.transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Code;
    use crate::formats::samples::{flips, random_bytes, rng, truncations};

    fn framed(records: &[Vec<u8>]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = RecordWriter::create(file.path()).unwrap();
        records.iter().for_each(|record| writer.write(record).unwrap());
        drop(writer);
        fs::read(file.path()).unwrap()
    }

    fn read(bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let file = tempfile::NamedTempFile::with_suffix(".tfrecord").unwrap();
        fs::write(file.path(), bytes).unwrap();
        RecordReader::open(file.path())?.collect()
    }

    #[test]
    fn records_survive_a_round_trip() {
        let mut rng = rng();
        let records: Vec<_> = [0, 10, 200_000, 0, 90_000, 3].map(|longest| random_bytes(&mut rng, longest)).into();
        assert_eq!(read(&framed(&records)).unwrap(), records);
    }

    #[test]
    fn an_empty_record_is_framed_as_tensorflow_does() {
        assert_eq!(framed(&[vec![]]), b"\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xd8\xea\x82\xa2");
    }

    #[test]
    fn damage_names_the_file_and_the_offset() {
        let (first, second) = (framed(&[b"one".to_vec()]), framed(&[b"second".to_vec()]));
        let length = u64::MAX.to_le_bytes();
        let endless = [&length[..], &masked_crc(&length).to_le_bytes()].concat();
        for damaged in truncations(&second).skip(1).chain(flips(&second)).chain([endless]) {
            let error = read(&[&first[..], &damaged].concat()).unwrap_err();
            assert_eq!(error.code(), Code::DataLoss);
            assert!(error.message().contains(".tfrecord: the record at byte 19"), "{error}");
        }
    }
}
