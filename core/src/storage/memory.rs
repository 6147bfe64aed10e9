//! Files kept in memory.

use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Entry, FileSystem, Metadata, ReadableFile, WritableFile, WriteMode};

/// A file system in memory, for tests. Clones share their files.
///
/// It behaves as an object store does: a folder exists while it holds files, and a file appears when it is finished.
#[derive(Clone, Debug, Default)]
pub struct MemoryFileSystem {
    files: Arc<Mutex<BTreeMap<PathBuf, Bytes>>>,
}

impl MemoryFileSystem {
    /// One with no files.
    pub fn new() -> MemoryFileSystem {
        MemoryFileSystem::default()
    }

    fn contents(&self, path: &Path) -> io::Result<Bytes> {
        self.files.lock().get(path).cloned().ok_or_else(|| ErrorKind::NotFound.into())
    }
}

impl FileSystem for MemoryFileSystem {
    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadableFile>> {
        Ok(Box::new(Cursor::new(self.contents(path)?)))
    }

    fn create(&self, path: &Path, mode: WriteMode) -> io::Result<Box<dyn WritableFile>> {
        let contents = match (mode, self.contents(path)) {
            (WriteMode::New, Ok(_)) => return Err(ErrorKind::AlreadyExists.into()),
            (WriteMode::Append, Ok(contents)) => contents.to_vec(),
            _ => Vec::new(),
        };
        Ok(Box::new(Draft { system: self.clone(), path: path.to_owned(), mode, contents }))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        match self.contents(path) {
            Err(_) if !self.list(path)?.is_empty() => Ok(Metadata::folder()),
            contents => Ok(Metadata::file(contents?.len() as u64)),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let files = self.files.lock();
        let inside = files.range(folder.to_owned()..).map_while(|(path, _)| path.strip_prefix(folder).ok());
        let entry = |path: &Path| {
            let mut parts = path.iter();
            let name = parts.next()?;
            Some(if parts.next().is_some() { Entry::folder(name) } else { Entry::file(name) })
        };
        let mut entries: Vec<_> = inside.filter_map(entry).collect();
        entries.dedup();
        Ok(entries)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.files.lock().remove(path).map(drop).ok_or_else(|| ErrorKind::NotFound.into())
    }
}

struct Draft {
    system: MemoryFileSystem,
    path: PathBuf,
    mode: WriteMode,
    contents: Vec<u8>,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.contents.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.mode == WriteMode::Append {
            self.system.files.lock().insert(self.path.clone(), Bytes::copy_from_slice(&self.contents));
        }
        Ok(())
    }
}

impl WritableFile for Draft {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.system.files.lock().insert(self.path, self.contents.into());
        Ok(())
    }
}
