//! The disks of this machine.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::file_system::copy;
use super::paths::AtPath;
use super::schemes::{is_local, resolve};
use super::{Entry, FileSystem, Metadata, ReadableFile, WritableFile, WriteMode};
use crate::{Result, error};

pub(super) struct Local;

impl FileSystem for Local {
    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadableFile>> {
        // Pipes and devices could block or never end.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other(error!(FailedPrecondition, "this is not a regular file")));
        }
        Ok(Box::new(File::open(path)?))
    }

    fn create(&self, path: &Path, mode: WriteMode) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(match mode {
            WriteMode::Overwrite => File::create(path)?,
            WriteMode::New => File::create_new(path)?,
            WriteMode::Append => File::options().append(true).create(true).open(path)?,
            WriteMode::Atomic => return Err(ErrorKind::Unsupported.into()),
        }))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        Ok(match fs::metadata(path)? {
            found if found.is_file() => Metadata::file(found.len()),
            found if found.is_dir() => Metadata::folder(),
            _ => Metadata::SPECIAL,
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let describe = |entry: fs::DirEntry| {
            let is_folder = entry.file_type().is_ok_and(|it| it.is_dir() || it.is_symlink() && entry.path().is_dir());
            if is_folder { Entry::folder(entry.file_name()) } else { Entry::file(entry.file_name()) }
        };
        fs::read_dir(folder)?.map(|entry| entry.map(describe)).collect()
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn duplicate(&self, from: &Path, to: &Path) -> io::Result<()> {
        // Writing into the old file would change whatever else is linked to it.
        fs::remove_file(to).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })?;
        // A link to a relative symbolic link would point nowhere from another folder.
        fs::hard_link(from.canonicalize()?, to).or_else(|_| copy(self, from, self, to))
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        if folder.is_file() {
            return Err(io::Error::new(ErrorKind::NotADirectory, "this is a file, not a folder"));
        }
        fs::create_dir_all(folder)
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir(folder)
    }
}

impl WritableFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_all()
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

fn on_disk(path: &Path) -> Option<&Path> {
    resolve(path).ok().filter(|(system, _)| is_local(system)).map(|(_, name)| name)
}

/// Whether the path is on the local disk.
#[doc(hidden)]
pub fn is_on_disk(path: &Path) -> bool {
    on_disk(path).is_some()
}

/// Makes the names in a folder survive a loss of power, where that takes an effort and the system has a way to.
#[doc(hidden)]
pub fn sync_folder(folder: &Path) -> Result<()> {
    let Some(name) = on_disk(folder) else { return Ok(()) };
    let cannot = |kind| matches!(kind, ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied);
    match File::open(name).and_then(|folder| folder.sync_all()) {
        Err(cause) if cannot(cause.kind()) => Ok(()),
        synced => synced.at(folder),
    }
}

/// Waits for a folder's lock, which is held until the result is dropped, if its file system has locks.
pub(crate) fn lock_folder(folder: &Path) -> Option<File> {
    File::open(on_disk(folder)?).ok().filter(|folder| folder.lock().is_ok())
}

/// Whether two paths lead to one file.
pub(crate) fn is_same_file(a: &Path, b: &Path) -> Result<bool> {
    let real = |path| on_disk(path).map_or(Ok(path.to_owned()), Path::canonicalize).at(path);
    Ok(real(a)? == real(b)?)
}
