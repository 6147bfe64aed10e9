//! Writing a file of any file system, and replacing one so that a crash leaves the old or the new contents.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::paths::{AtPath, folder_of, with_suffix};
use super::schemes::resolve_to_change;
use super::{WritableFile, WriteMode, sync_folder};
use crate::Result;

const BUFFER_BYTES: usize = 1 << 16;

/// A file that is open for buffered writing. It is complete only once [`finish`](Writer::finish) has succeeded.
///
/// [`Error::io`](crate::Error::io) gives its errors their status codes.
pub struct Writer {
    path: PathBuf,
    mode: WriteMode,
    file: BufWriter<Box<dyn WritableFile>>,
    /// Where the bytes go meanwhile, in a file system that replaces files by renaming.
    temporary: Option<TemporaryFile>,
}

impl Writer {
    /// Opens a file in a folder that exists.
    pub fn create(path: impl AsRef<Path>, mode: WriteMode) -> Result<Writer> {
        let path = path.as_ref();
        let (system, name) = resolve_to_change(path)?;
        match system.create(name, mode) {
            Err(cause) if mode == WriteMode::Atomic && cause.kind() == ErrorKind::Unsupported => {
                let (temporary, writer) = TemporaryFile::beside(path)?;
                Ok(Writer { mode, temporary: Some(temporary), ..writer })
            }
            file => Ok(Writer::over(path, mode, file.at(path)?)),
        }
    }

    fn over(path: &Path, mode: WriteMode, file: Box<dyn WritableFile>) -> Writer {
        Writer { path: path.to_owned(), mode, file: BufWriter::with_capacity(BUFFER_BYTES, file), temporary: None }
    }

    /// The file being written.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn mode(&self) -> WriteMode {
        self.mode
    }

    /// Completes the file and makes all of it visible.
    pub fn finish(self) -> Result<()> {
        if self.temporary.is_some() { self.finish_durably() } else { self.close(|_| Ok(())) }
    }

    /// Like [`finish`](Writer::finish), and the contents survive a loss of power.
    pub(crate) fn finish_durably(self) -> Result<()> {
        self.close(|file| file.sync())
    }

    fn close(self, last_step: fn(&mut dyn WritableFile) -> io::Result<()>) -> Result<()> {
        let Writer { path, file, temporary, .. } = self;
        let mut file = file.into_inner().map_err(io::IntoInnerError::into_error).at(&path)?;
        last_step(&mut *file).and_then(|()| file.finish()).at(&path)?;
        let Some(temporary) = temporary else { return Ok(()) };
        let (system, target) = resolve_to_change(&path)?;
        system.rename(resolve_to_change(temporary.path())?.1, target).at(&path)?;
        sync_folder(folder_of(&path))
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("path", &self.path).field("mode", &self.mode).finish_non_exhaustive()
    }
}

/// Creates or replaces the file at `path` with what `write` produces. Its folder must exist.
///
/// Readers, and a machine that lost power, see the old contents or all of the new ones. A failure leaves no temporary
/// file behind.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("labels.txt");
/// tensorweir_core::storage::write_atomically(&path, |file| writeln!(file, "cat\ndog"))?;
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
pub fn write_atomically(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut file = Writer::create(&path, WriteMode::Atomic)?;
    write(&mut file).at(path.as_ref())?;
    file.finish()
}

/// A new file that is removed on drop, unless it has been renamed.
#[derive(Debug)]
pub(crate) struct TemporaryFile(PathBuf);

impl TemporaryFile {
    /// Separates the name of a file from the ending that makes its temporary twin unique.
    pub const MARK: &str = ".tmp-";

    /// Creates the file in the folder of `target`, since renaming and linking do not cross file systems. The writer's
    /// errors name `target`.
    pub fn beside(target: &Path) -> Result<(TemporaryFile, Writer)> {
        // Machines that share a store may well share process numbers too.
        let path = with_suffix(target, &format!("{}{:016x}", Self::MARK, RandomState::new().hash_one(())));
        let (system, name) = resolve_to_change(&path)?;
        let writer = Writer::over(target, WriteMode::New, system.create(name, WriteMode::New).at(target)?);
        Ok((TemporaryFile(path), writer))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let _ = super::remove(&self.0);
    }
}
