//! What a place to keep files has to provide.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

/// A place to keep files, for [`register_file_system`](super::register_file_system).
///
/// Paths arrive whole, scheme included. A missing file is [`io::ErrorKind::NotFound`]. To choose a status code, wrap an
/// [`Error`](crate::Error) with [`io::Error::other`].
pub trait FileSystem: Send + Sync {
    /// Opens a file at its start. The caller does the buffering.
    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadableFile>>;

    /// Opens a file for writing. The caller does the buffering.
    ///
    /// [`WriteMode::Atomic`] may be refused with [`io::ErrorKind::Unsupported`], and a temporary file is then renamed.
    fn create(&self, path: &Path, mode: WriteMode) -> io::Result<Box<dyn WritableFile>>;

    /// What is at `path`.
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;

    /// What is directly inside a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>>;

    /// Deletes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Moves a file, replacing any at `to`. By default it is duplicated and then removed.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        if from == to {
            return self.metadata(from).map(drop);
        }
        self.duplicate(from, to)?;
        self.remove(from)
    }

    /// Gives the contents of `from` a second name. Neither is changed afterwards, so they may share storage.
    fn duplicate(&self, from: &Path, to: &Path) -> io::Result<()> {
        copy(self, from, self, to)
    }

    /// Creates a folder and those above it. By default folders need no creating.
    fn create_folder(&self, _folder: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Deletes a folder that is empty. By default folders need no deleting.
    fn remove_folder(&self, _folder: &Path) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn copy<S, T>(source: &S, from: &Path, target: &T, to: &Path) -> io::Result<()>
where
    S: FileSystem + ?Sized,
    T: FileSystem + ?Sized,
{
    let mut original = BufReader::with_capacity(1 << 20, source.open(from)?);
    let mut copy = target.create(to, WriteMode::Overwrite)?;
    io::copy(&mut original, &mut copy)?;
    copy.sync()?;
    copy.finish()
}

/// An open file of a [`FileSystem`]: anything that can be read and sought.
pub trait ReadableFile: Read + Seek + Send {}

impl<T: Read + Seek + Send> ReadableFile for T {}

/// A file that a [`FileSystem`] is writing.
pub trait WritableFile: Write + Send {
    /// Makes what has been written survive a loss of power, if [`finish`](WritableFile::finish) alone would not.
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Completes the file and makes all of it visible.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// What happens to a file that exists already, and when readers see what is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Its contents are discarded. An object store shows the new ones only when the file is finished.
    Overwrite,
    /// It is an `AlreadyExists` error. Otherwise like `Overwrite`.
    New,
    /// It is added to, and readers see everything up to the last flush. An object store uploads all of it each time.
    Append,
    /// It is replaced all at once when the file is finished, and stays as it was if that never happens.
    Atomic,
}

/// What is known about a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    File(u64),
    Folder,
    Special,
}

impl Metadata {
    /// A pipe, device or socket.
    pub(super) const SPECIAL: Metadata = Metadata(Kind::Special);

    /// Describes a file of `length` bytes.
    pub fn file(length: u64) -> Metadata {
        Metadata(Kind::File(length))
    }

    /// Describes a folder.
    pub fn folder() -> Metadata {
        Metadata(Kind::Folder)
    }

    /// Whether it is a file, rather than a folder, pipe or device.
    pub fn is_file(&self) -> bool {
        matches!(self.0, Kind::File(_))
    }

    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        self.0 == Kind::Folder
    }

    /// The number of bytes in a file, and zero for anything else.
    pub fn length(&self) -> u64 {
        if let Kind::File(length) = self.0 { length } else { 0 }
    }
}

/// Something inside a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    name: OsString,
    is_folder: bool,
}

impl Entry {
    /// An entry that is not a folder.
    pub fn file(name: impl Into<OsString>) -> Entry {
        Entry { name: name.into(), is_folder: false }
    }

    /// An entry that is a folder.
    pub fn folder(name: impl Into<OsString>) -> Entry {
        Entry { name: name.into(), is_folder: true }
    }

    /// Its name, without the folder's path.
    pub fn name(&self) -> &OsStr {
        &self.name
    }

    /// Whether it is a folder, or a link to one.
    pub fn is_folder(&self) -> bool {
        self.is_folder
    }
}
