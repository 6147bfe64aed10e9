//! Reading records.

use std::io::{self, BufRead, ErrorKind, Read};
use std::path::Path;

use bytes::Bytes;

use crate::formats::checksum::masked_crc;
use crate::formats::{Compression, StreamReader};
use crate::storage::Reader;
use crate::{Error, Result, error};

const HEADER_BYTES: usize = 12;
const FOOTER_BYTES: usize = 4;
/// What is allocated for a record before any of it is known to be there.
const TRUSTED_BYTES: usize = 1 << 20;

/// The records of a TFRecord file, in order. It ends after the first error.
///
/// Damage is `DataLoss`, with the file and the offset of the record, and comes after the good records before it.
#[derive(Debug)]
pub struct RecordReader {
    stream: StreamReader,
    compression: Compression,
    offset: u64,
    failure: Option<ErrorKind>,
}

impl RecordReader {
    /// Opens an uncompressed file at its first record.
    pub fn open(path: impl AsRef<Path>) -> Result<RecordReader> {
        RecordReader::open_with(path, Compression::None)
    }

    /// Opens a file at its first record.
    pub fn open_with(path: impl AsRef<Path>, compression: Compression) -> Result<RecordReader> {
        RecordReader::open_at(path, compression, 0)
    }

    /// Opens a file at an earlier [`offset`](RecordReader::offset). A compressed one is read up to there.
    pub fn open_at(path: impl AsRef<Path>, compression: Compression, offset: u64) -> Result<RecordReader> {
        let stream = StreamReader::open_at(path, compression, offset)?;
        Ok(RecordReader { stream, compression, offset, failure: None })
    }

    /// The compression of a file, judged by its first bytes. It is `None` for a file that is not recognised.
    pub fn detect_compression(path: impl AsRef<Path>) -> Result<Compression> {
        let mut start = Vec::new();
        let read = Reader::open(&path)?.take(HEADER_BYTES as u64).read_to_end(&mut start);
        read.map_err(|cause| Error::io(path, &cause))?;
        let is_plain = start.first_chunk().and_then(length_in).is_some();
        Ok(if is_plain { Compression::None } else { Compression::suggested_by(&start) })
    }

    /// The file being read.
    pub fn path(&self) -> &Path {
        self.stream.path()
    }

    /// Where the next record starts, in uncompressed bytes.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether it failed because the file ends within a record.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.failure == Some(ErrorKind::UnexpectedEof)
    }

    fn read_record(&mut self) -> io::Result<Option<Bytes>> {
        let buffered = self.stream.fill_buf()?;
        if buffered.is_empty() {
            return Ok(None);
        }
        let Some(record) = intact_record_in(buffered) else { return self.read_in_parts().map(Some) };
        let record = Bytes::copy_from_slice(record);
        self.stream.consume(HEADER_BYTES + record.len() + FOOTER_BYTES);
        Ok(Some(record))
    }

    /// Reads a record that is damaged or reaches beyond the buffer, which most of a large one never passes through.
    fn read_in_parts(&mut self) -> io::Result<Bytes> {
        let bad_checksum = || io::Error::from(ErrorKind::InvalidData);
        let (mut header, mut footer) = ([0; HEADER_BYTES], [0; FOOTER_BYTES]);
        self.stream.read_exact(&mut header)?;
        let length = length_in(&header).ok_or_else(bad_checksum)?;
        if !self.stream.could_hold(length).map_err(io::Error::other)? {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let length = usize::try_from(length).map_err(|_| ErrorKind::OutOfMemory)?;
        let mut record = Vec::new();
        while record.len() < length {
            // Only unpacking shows how much a compressed file holds, so there the room grows with what arrives.
            let (filled, missing) = (record.len(), length - record.len());
            let step = if self.stream.length().is_some() { missing } else { missing.min(filled.max(TRUSTED_BYTES)) };
            record.try_reserve_exact(step)?;
            record.resize(filled + step, 0);
            self.stream.read_exact(&mut record[filled..])?;
        }
        self.stream.read_exact(&mut footer)?;
        if masked_crc(&record) == u32::from_le_bytes(footer) { Ok(record.into()) } else { Err(bad_checksum()) }
    }

    #[cold]
    fn explain(&self, cause: &io::Error) -> Error {
        let problem = match cause.kind() {
            ErrorKind::UnexpectedEof => "is cut short".to_owned(),
            ErrorKind::InvalidData if cause.get_ref().is_none() => "fails its checksum".to_owned(),
            ErrorKind::InvalidData => format!("cannot be read: {cause}"),
            _ => return Error::io(self.path(), cause),
        };
        let place = format!("{}: the record at byte {}", self.path().display(), self.offset);
        let actual = (self.offset == 0).then(|| RecordReader::detect_compression(self.path()).ok()).flatten();
        match actual.filter(|&actual| actual != self.compression) {
            Some(actual) => error!(DataLoss, "{place} cannot be read: {}", self.compression.mistaken_for(actual)),
            None => error!(DataLoss, "{place} {problem}"),
        }
    }
}

fn length_in(header: &[u8; HEADER_BYTES]) -> Option<u64> {
    let (length, crc) = header.split_first_chunk()?;
    (masked_crc(length).to_le_bytes() == crc).then_some(u64::from_le_bytes(*length))
}

fn intact_record_in(bytes: &[u8]) -> Option<&[u8]> {
    let (header, rest) = bytes.split_first_chunk()?;
    let (record, rest) = rest.split_at_checked(usize::try_from(length_in(header)?).ok()?)?;
    (u32::from_le_bytes(*rest.first_chunk()?) == masked_crc(record)).then_some(record)
}

impl Iterator for RecordReader {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        if self.failure.is_some() {
            return None;
        }
        let record = self.read_record();
        match &record {
            Ok(_) => self.offset = self.stream.offset(),
            Err(cause) => self.failure = Some(cause.kind()),
        }
        record.map_err(|cause| self.explain(&cause)).transpose()
    }
}
