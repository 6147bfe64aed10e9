//! Reading an object by ranges, which grow and are fetched ahead while the reader goes straight on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use object_store::GetOptions;

use super::Object;
use super::task::Task;

const SMALLEST_RANGE: u64 = 256 << 10;
const LARGEST_RANGE: u64 = 4 << 20;
const RANGES_AHEAD: usize = 3;

pub(super) struct Download {
    object: Object,
    length: u64,
    /// Every range must come from the same upload, or a reader could get a mixture of two files.
    e_tag: Option<String>,
    position: u64,
    /// The latest range, and where it starts.
    held: (u64, Bytes),
    ahead: VecDeque<(Range<u64>, Task<Bytes>)>,
    range_length: u64,
}

impl Download {
    /// The first range comes with the length, so a small file takes one request.
    pub fn open(object: Object) -> io::Result<Download> {
        let first = object.start(|it| async move {
            let response = it.bucket.get_opts(&it.key, GetOptions::new().with_range(Some(0..SMALLEST_RANGE))).await?;
            Ok((response.meta.size, response.meta.e_tag.clone(), response.bytes().await?))
        })?;
        let (length, e_tag, bytes) = match first.wait() {
            // An empty file has no ranges, and servers differ in how they say so.
            Err(cause) if is_about_range(&cause) && object.length()? == Some(0) => (0, None, Bytes::new()),
            first => first?,
        };
        let ahead = VecDeque::new();
        Ok(Download { object, length, e_tag, position: 0, held: (0, bytes), ahead, range_length: SMALLEST_RANGE })
    }

    /// Gets the range that holds the position, for a caller that wants `wanted` bytes.
    fn advance(&mut self, wanted: u64) -> io::Result<()> {
        while self.ahead.front().is_some_and(|(range, _)| !range.contains(&self.position)) {
            self.ahead.pop_front();
        }
        let goes_straight_on = !self.ahead.is_empty() || self.position == self.held.0 + self.held.1.len() as u64;
        let grown = if goes_straight_on { self.range_length * 2 } else { SMALLEST_RANGE };
        self.range_length = grown.max(wanted).min(LARGEST_RANGE);
        let mut start = self.ahead.back().map_or(self.position, |(range, _)| range.end);
        while start < self.length && self.ahead.len() <= if goes_straight_on { RANGES_AHEAD } else { 0 } {
            let range = start..self.length.min(start.saturating_add(self.range_length));
            let options = GetOptions::new().with_range(Some(range.clone())).with_if_match(self.e_tag.clone());
            let task = self.object.start(|it| async move { it.bucket.get_opts(&it.key, options).await?.bytes().await });
            start = range.end;
            self.ahead.push_back((range, task?));
        }
        let (range, task) = self.ahead.pop_front().ok_or(ErrorKind::UnexpectedEof)?;
        let bytes = task.wait()?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(io::Error::new(ErrorKind::InvalidData, format!("the server did not send bytes {range:?}")));
        }
        self.held = (range.start, bytes);
        Ok(())
    }

    fn available(&self) -> &[u8] {
        let skipped = self.position.checked_sub(self.held.0).and_then(|skipped| usize::try_from(skipped).ok());
        skipped.and_then(|skipped| self.held.1.get(skipped..)).unwrap_or_default()
    }
}

fn is_about_range(cause: &io::Error) -> bool {
    cause.kind() == ErrorKind::UnexpectedEof || crate::Error::io("", cause).code() == crate::Code::Unknown
}

impl Read for Download {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.length {
            return Ok(0);
        }
        if self.available().is_empty() {
            self.advance(bytes.len() as u64)?;
        }
        let count = self.available().read(bytes)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Download {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.length.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
