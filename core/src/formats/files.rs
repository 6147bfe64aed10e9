//! Replacing files so that a crash leaves either the old or the new contents.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result, ensure};

/// Separates the name of a file from the ending that makes its temporary twin unique.
pub const TEMPORARY_MARK: &str = ".tmp-";

/// Creates or replaces the file at `path` with what `write` produces. Its folder must exist.
///
/// Readers, and a machine that lost power, see the old contents or all of the new ones. A failure leaves no temporary
/// file behind.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("labels.txt");
/// tensorweir_core::formats::write_atomically(&path, |file| writeln!(file, "cat\ndog"))?;
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
pub fn write_atomically(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let path = path.as_ref();
    let replace = || {
        let mut temporary = TemporaryFile::beside(path)?;
        write(temporary.writer())?;
        fs::rename(temporary.sync()?, path)?;
        sync_folder(folder_of(path))
    };
    replace().at(path)
}

/// A new file that is removed on drop, unless it has been renamed.
#[derive(Debug)]
pub struct TemporaryFile {
    path: PathBuf,
    writer: BufWriter<File>,
}

impl TemporaryFile {
    /// Creates the file in the folder of `target`, since renaming and linking do not cross file systems.
    pub fn beside(target: &Path) -> io::Result<TemporaryFile> {
        let (path, file) = create_unique(|unique| with_suffix(target, &format!("{TEMPORARY_MARK}{unique}")))?;
        Ok(TemporaryFile { path, writer: BufWriter::with_capacity(1 << 16, file) })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        &mut self.writer
    }

    /// Puts the contents on the disk and says where they are.
    pub fn sync(&mut self) -> io::Result<&Path> {
        self.writer.flush()?;
        self.writer.get_ref().sync_all()?;
        Ok(&self.path)
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Creates a file that did not exist, at a path made from a `<process>.<count>` string.
pub fn create_unique(path_with: impl Fn(&str) -> PathBuf) -> io::Result<(PathBuf, File)> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    loop {
        let path = path_with(&format!("{}.{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)));
        match File::create_new(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map(|file| (path, file)),
        }
    }
}

/// Makes the names in a folder survive a loss of power, where the system has a way to.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    let cannot = |kind| matches!(kind, ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied);
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(cause) if cannot(cause.kind()) => Ok(()),
        synced => synced,
    }
}

/// Creates a folder and those above it.
pub fn create_folder(folder: &Path) -> Result<()> {
    ensure!(!folder.is_file(), FailedPrecondition, "{} is a file, not a folder", folder.display());
    fs::create_dir_all(folder).at(folder)
}

/// Opens a file and gives its length. Pipes and devices are refused, since they could block or never end.
pub fn open_regular(path: &Path) -> Result<(File, u64)> {
    ensure!(fs::metadata(path).at(path)?.is_file(), FailedPrecondition, "{} is not a regular file", path.display());
    let file = File::open(path).at(path)?;
    let length = file.metadata().at(path)?.len();
    Ok((file, length))
}

/// The whole of a file that `open_regular` accepts.
pub fn read_regular(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut open_regular(path)?.0, &mut bytes).at(path)?;
    Ok(bytes)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut text = path.as_os_str().to_owned();
    text.push(suffix);
    text.into()
}

/// Names the file in an error.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(path, &cause))
    }
}

impl<T> AtPath<T> for Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.context(path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Code;
    use crate::formats::samples::file_names;

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes");
        write_atomically(&path, |file| file.write_all(b"first")).unwrap();
        write_atomically(&path, |file| file.write_all(b"second")).unwrap();
        let fill_the_disk = |file: &mut dyn Write| file.write_all(b"th").and(Err(ErrorKind::StorageFull.into()));
        let error = write_atomically(&path, fill_the_disk).unwrap_err();
        assert_eq!(error.code(), Code::ResourceExhausted);
        assert!(error.message().contains("notes"));
        assert_eq!(fs::read(&path).unwrap(), b"second");
        assert_eq!(file_names(folder.path()), ["notes"]);
    }
}
