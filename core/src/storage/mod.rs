//! One way in to every file, wherever it is kept.
//!
//! The scheme of a path, such as the `s3` of `s3://bucket/logs`, picks a [`FileSystem`]. Plain paths and `file://` are
//! the local disk. Every error names the file.

#[cfg(feature = "cloud")]
mod cloud;
mod confinement;
mod file_system;
mod glob;
mod local;
mod memory;
pub(crate) mod paths;
mod reader;
mod schemes;
mod wildcards;
mod writer;

use std::io::{ErrorKind, Read, Write};
use std::path::Path;

#[cfg(feature = "cloud")]
pub use cloud::CloudStorage;
pub use confinement::{Confinement, ConfinementGuard};
pub use file_system::{Entry, FileSystem, Metadata, ReadableFile, WritableFile, WriteMode};
pub use glob::glob;
#[doc(hidden)]
pub use local::{is_on_disk, sync_folder};
pub(crate) use local::{is_same_file, lock_folder};
pub use memory::MemoryFileSystem;
use paths::AtPath;
#[doc(hidden)]
pub use paths::folder_of;
pub use reader::Reader;
pub use schemes::register_file_system;
use schemes::{resolve, resolve_both, resolve_to_change};
pub(crate) use writer::TemporaryFile;
pub use writer::{Writer, write_atomically};

use crate::Result;

/// The whole of a file.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    let (mut file, length) = reader::open(path)?;
    let mut bytes = Vec::new();
    let room = bytes.try_reserve_exact(usize::try_from(length).unwrap_or(usize::MAX));
    room.map_err(Into::into).and_then(|()| file.read_to_end(&mut bytes)).at(path)?;
    Ok(bytes)
}

/// Creates or overwrites a file, in a folder that exists. See also [`write_atomically`].
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut file = Writer::create(&path, WriteMode::Overwrite)?;
    file.write_all(contents.as_ref()).at(path.as_ref())?;
    file.finish()
}

/// What is at `path`, or `None` if nothing is. A store that cannot be reached is an error, never `None`.
pub fn metadata(path: impl AsRef<Path>) -> Result<Option<Metadata>> {
    let (system, name) = resolve(path.as_ref())?;
    match system.metadata(name) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some).at(path.as_ref()),
    }
}

/// Whether there is a file at `path`.
pub fn is_file(path: impl AsRef<Path>) -> Result<bool> {
    Ok(metadata(path)?.is_some_and(|found| found.is_file()))
}

/// Whether there is a folder at `path`. In an object store, a folder exists while there are files in it.
pub fn is_folder(path: impl AsRef<Path>) -> Result<bool> {
    Ok(metadata(path)?.is_some_and(|found| found.is_folder()))
}

/// The files and folders directly inside `folder`, sorted by name.
pub fn list(folder: impl AsRef<Path>) -> Result<Vec<Entry>> {
    let (system, name) = resolve(folder.as_ref())?;
    let mut entries = system.list(name).at(folder.as_ref())?;
    entries.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(entries)
}

/// Moves a file within one file system, replacing any at `to`. An object store copies it and then deletes it.
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
    let (system, source, target) = resolve_both(from.as_ref(), to.as_ref())?;
    system.rename(source, target).at(from.as_ref())
}

/// Deletes a file, if there is one.
pub fn remove(path: impl AsRef<Path>) -> Result<()> {
    let (system, name) = resolve_to_change(path.as_ref())?;
    match system.remove(name) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.at(path.as_ref()),
    }
}

/// Creates a folder and those above it, unless they exist.
pub fn create_folder(folder: impl AsRef<Path>) -> Result<()> {
    let (system, name) = resolve_to_change(folder.as_ref())?;
    system.create_folder(name).at(folder.as_ref())
}

/// Deletes a folder that is empty.
pub fn remove_folder(folder: impl AsRef<Path>) -> Result<()> {
    let (system, name) = resolve_to_change(folder.as_ref())?;
    system.remove_folder(name).at(folder.as_ref())
}

/// Gives a file that will never change a second name, which may be in another file system.
pub(crate) fn duplicate(from: &Path, to: &Path) -> Result<()> {
    // A hard link would let the source be changed through its new name.
    let ((source_system, source), (system, target)) = (resolve_to_change(from)?, resolve_to_change(to)?);
    if std::sync::Arc::ptr_eq(&source_system, &system) {
        system.duplicate(source, target).at(to)
    } else {
        file_system::copy(&*source_system, source, &*system, target).at(to)
    }
}
