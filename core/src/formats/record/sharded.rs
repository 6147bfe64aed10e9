//! Writing records to a numbered set of files.

use std::path::{Path, PathBuf};

use super::RecordWriter;
use crate::formats::Compression;
use crate::storage::paths::with_suffix;
use crate::storage::{self, TemporaryFile};
use crate::{Result, bail, ensure, error};

/// Names have five digits for the count.
const MOST_SHARDS: usize = 99_999;

/// Writes records to files such as `train-00003-of-00016.tfrecord`.
///
/// No shard gets its name before [`finish`](ShardedWriter::finish) has completed them all. Dropping the writer removes
/// what it wrote, and leaves older files of those names as they were.
///
/// ```
/// # use tensorweir_core::formats::{Compression, record::ShardedWriter};
/// # let folder = tempfile::tempdir().unwrap();
/// let mut writer = ShardedWriter::create(folder.path().join("train"), 2, Compression::Gzip)?;
/// for record in ["a", "b", "c"] {
///     writer.write(record.as_bytes())?;
/// }
/// assert!(writer.finish()?[1].ends_with("train-00001-of-00002.tfrecord"));
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Debug)]
pub struct ShardedWriter {
    shards: Vec<Shard>,
    compression: Compression,
    turn: usize,
}

#[derive(Debug)]
struct Shard {
    path: PathBuf,
    /// There while the shard is open.
    writer: Option<RecordWriter>,
    /// There once the shard is begun.
    temporary: Option<TemporaryFile>,
    is_complete: bool,
}

impl ShardedWriter {
    /// Prepares `shards` files whose paths start with `prefix`, in a folder that exists.
    pub fn create(prefix: impl AsRef<Path>, shards: usize, compression: Compression) -> Result<ShardedWriter> {
        ensure!(
            (1..=MOST_SHARDS).contains(&shards),
            InvalidArgument,
            "shards must be 1 to {MOST_SHARDS}, not {shards}"
        );
        let shard = |index| {
            let path = with_suffix(prefix.as_ref(), &format!("-{index:05}-of-{shards:05}.tfrecord"));
            Shard { path, writer: None, temporary: None, is_complete: false }
        };
        let mut writer = ShardedWriter { shards: (0..shards).map(shard).collect(), compression, turn: 0 };
        // A folder that cannot be written to is better found out now.
        writer.open(0)?;
        Ok(writer)
    }

    /// Appends a record to each shard in turn. This keeps them all open.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        self.write_to(self.turn, record)?;
        self.turn = (self.turn + 1) % self.shards.len();
        Ok(())
    }

    /// Appends a record to the shard with this index.
    pub fn write_to(&mut self, shard: usize, record: &[u8]) -> Result<()> {
        self.open(shard)?.write(record)
    }

    /// Ends a shard early, so that thousands can be written one after another with few files open.
    pub fn close_shard(&mut self, shard: usize) -> Result<()> {
        if self.shards.get(shard).is_some_and(|shard| shard.is_complete) {
            return Ok(());
        }
        self.open(shard)?;
        let shard = &mut self.shards[shard];
        shard.writer.take().map_or(Ok(()), RecordWriter::finish_durably)?;
        shard.is_complete = true;
        Ok(())
    }

    /// Completes all shards, empty ones too, gives them their names and returns those.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        (0..self.shards.len()).try_for_each(|shard| self.close_shard(shard))?;
        for Shard { path, temporary, .. } in &self.shards {
            temporary.iter().try_for_each(|temporary| storage::rename(temporary.path(), path))?;
        }
        storage::sync_folder(storage::folder_of(&self.shards[0].path))?;
        Ok(self.shards.into_iter().map(|shard| shard.path).collect())
    }

    fn open(&mut self, index: usize) -> Result<&mut RecordWriter> {
        let count = self.shards.len();
        let Some(shard) = self.shards.get_mut(index) else {
            bail!(InvalidArgument, "there is no shard {index} of {count}")
        };
        if shard.temporary.is_none() {
            let (temporary, file) = TemporaryFile::beside(&shard.path)?;
            (shard.temporary, shard.writer) = (Some(temporary), Some(RecordWriter::new(file, self.compression)));
        }
        shard.writer.as_mut().ok_or_else(|| error!(FailedPrecondition, "{} is closed", shard.path.display()))
    }
}
