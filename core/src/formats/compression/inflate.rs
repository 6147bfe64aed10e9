//! Decompression that hands over every good byte before it reports damage. flate2's own readers drop the bytes of the
//! call that fails.

use std::io::{self, BufRead, ErrorKind, Read};

use flate2::{Decompress, FlushDecompress, Status};

use super::Compression;
use crate::storage::Reader;

const WINDOW_BITS: u8 = 15;

#[derive(Debug)]
pub(super) struct Inflater {
    file: Reader,
    compression: Compression,
    /// What the file's first bytes suggest.
    appearance: Option<Compression>,
    /// The stream being decoded, or `None` between streams.
    stream: Option<Decompress>,
    offset: u64,
    damage: Option<String>,
}

impl Inflater {
    pub fn new(file: Reader, compression: Compression) -> Inflater {
        Inflater { file, compression, appearance: None, stream: None, offset: 0, damage: None }
    }

    fn describe(&self, problem: &str) -> String {
        let name = self.compression.name();
        match self.appearance.filter(|&actual| actual != self.compression && self.offset == 0) {
            Some(actual) => format!("this is not {name} data: {}", self.compression.mistaken_for(actual)),
            None => format!("the {name} data is {problem} after {} uncompressed bytes", self.offset),
        }
    }
}

impl Read for Inflater {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(damage) = &self.damage {
                return Err(io::Error::new(ErrorKind::InvalidData, damage.clone()));
            }
            let input = self.file.fill_buf()?;
            if bytes.is_empty() || input.is_empty() && self.stream.is_none() {
                return Ok(0);
            }
            self.appearance.get_or_insert_with(|| Compression::suggested_by(input));
            let stream = self.stream.get_or_insert_with(|| match self.compression {
                Compression::Gzip => Decompress::new_gzip(WINDOW_BITS),
                _ => Decompress::new(true),
            });
            let (read_before, written_before) = (stream.total_in(), stream.total_out());
            let status = stream.decompress(input, bytes, FlushDecompress::None);
            let (read, written) = (stream.total_in() - read_before, stream.total_out() - written_before);
            self.file.consume(read as usize);
            self.offset += written;
            match status {
                Ok(Status::StreamEnd) => self.stream = None,
                Ok(_) if read == 0 && written == 0 => self.damage = Some(self.describe("cut short")),
                Ok(_) => {}
                Err(_) => self.damage = Some(self.describe("damaged")),
            }
            if written > 0 {
                return Ok(written as usize);
            }
        }
    }
}
