use std::fmt::Debug;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};
use tensorweir::io::storage::{
    Entry, FileSystem, MemoryFileSystem, Metadata, ReadableFile, WritableFile, WriteMode, register_file_system,
};
use tensorweir::{Code, Result};

/// Gives `system` a scheme of its own, and returns the path of a bucket in it.
pub fn mounted(system: impl FileSystem + 'static) -> PathBuf {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let scheme = format!("test{}", COUNT.fetch_add(1, SeqCst));
    register_file_system(&scheme, system).unwrap();
    format!("{scheme}://bucket").into()
}

pub fn in_memory() -> PathBuf {
    mounted(MemoryFileSystem::new())
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    SmallRng::seed_from_u64(length as u64).fill_bytes(&mut bytes);
    bytes
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, code: Code, text: &str) {
    let error = result.unwrap_err();
    assert!(error.code() == code && error.message().contains(text), "{error}");
}

/// Files in memory, which accept only so many changes, as if the disk then filled up or the process died.
#[derive(Clone)]
pub struct Failing {
    files: MemoryFileSystem,
    changes_left: Arc<AtomicUsize>,
    /// Whether it lacks atomic writes, so that files are replaced by renaming.
    renames: bool,
}

impl Failing {
    pub fn new(renames: bool) -> Failing {
        Failing { files: MemoryFileSystem::new(), changes_left: Arc::new(usize::MAX.into()), renames }
    }

    pub fn allow(&self, changes: usize) {
        self.changes_left.store(changes, SeqCst);
    }

    pub fn is_spent(&self) -> bool {
        self.changes_left.load(SeqCst) == 0
    }

    fn change(&self) -> io::Result<()> {
        let left = self.changes_left.load(SeqCst).checked_sub(1).ok_or(ErrorKind::StorageFull)?;
        self.allow(left);
        Ok(())
    }
}

impl FileSystem for Failing {
    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadableFile>> {
        self.files.open(path)
    }

    fn create(&self, path: &Path, mode: WriteMode) -> io::Result<Box<dyn WritableFile>> {
        if self.renames && mode == WriteMode::Atomic {
            return Err(ErrorKind::Unsupported.into());
        }
        Ok(Box::new(FailingFile(self.clone(), self.files.create(path, mode)?)))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.files.metadata(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        self.files.list(folder)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change().and_then(|()| self.files.remove(path))
    }
}

struct FailingFile(Failing, Box<dyn WritableFile>);

impl Write for FailingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.change().and_then(|()| self.1.write(&bytes[..bytes.len().min(30_000)]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

impl WritableFile for FailingFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.0.change().and_then(|()| self.1.finish())
    }
}
