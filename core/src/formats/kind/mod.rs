//! Telling what a file is, and saying so when it is not what was asked for.

mod signs;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use bytes::Bytes;
use prost::Message;

use self::signs::{Found, recognize};
use super::checkpoint;
use crate::proto::text;
use crate::storage::{self, Reader, paths::AtPath};
use crate::{Error, Result, bail, error};

/// How much of a file's start is looked at.
const HEAD_LENGTH: u64 = 1 << 16;

/// The kinds of files and folders that tensorweir opens.
///
/// ```
/// # use tensorweir_core::formats::FileKind;
/// # let folder = tempfile::tempdir().unwrap();
/// let path = folder.path().join("model");
/// std::fs::write(&path, "node { name: 'x' op: 'NoOp' }").unwrap();
/// assert_eq!(FileKind::of(&path)?, FileKind::GraphDef);
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileKind {
    /// A graph, binary or text.
    GraphDef,
    /// A graph with its saver and collections, binary or text: a `.meta` file.
    MetaGraph,
    /// A SavedModel's folder, or its `saved_model.pb` or `saved_model.pbtxt`.
    SavedModel,
    /// A V2 checkpoint's prefix, index or data file, or a `checkpoint` file, or a folder with any of these.
    Checkpoint,
    /// An event file for TensorBoard, or a folder that has some in or below it.
    Events,
    /// A TFRecord file, which may be compressed.
    Records,
    /// One of NumPy's `.npy` files.
    Npy,
}

impl FileKind {
    /// What `path` is, judging by the first and last bytes of a file or by the names in a folder.
    ///
    /// # Errors
    /// `NotFound` if nothing is there. `InvalidArgument` for any other kind of file, with a message that names the
    /// kind, such as Keras, TFLite or ONNX, and says what to do with it.
    pub fn of(path: impl AsRef<Path>) -> Result<FileKind> {
        let path = path.as_ref();
        if storage::is_folder(path)? {
            return of_folder(path);
        }
        if checkpoint::exists(path)? && !storage::is_file(path)? {
            return Ok(FileKind::Checkpoint);
        }
        match look_at(path)? {
            Found::Ours(kind) => Ok(kind),
            Found::Foreign(explanation) => Err(error!(InvalidArgument, "this is {explanation}")).at(path),
            Found::Unknown if checkpoint::is_data_file(path) => Ok(FileKind::Checkpoint),
            Found::Unknown => {
                Err(error!(InvalidArgument, "this is not a graph, model, checkpoint, event, TFRecord or .npy file"))
                    .at(path)
            }
        }
    }

    /// Which of the three messages that hold a graph `bytes` seem to be. Anything else counts as a `GraphDef`.
    #[doc(hidden)]
    pub fn of_model(bytes: &[u8]) -> FileKind {
        match recognize(bytes, bytes) {
            Found::Ours(kind @ (FileKind::MetaGraph | FileKind::SavedModel)) => kind,
            _ => FileKind::GraphDef,
        }
    }

    /// Decodes the binary or text form of a `GraphDef`, `MetaGraph` or `SavedModel`, as `self` says.
    #[doc(hidden)]
    pub fn decode<M: Message + Default>(self, bytes: Bytes) -> Result<M> {
        crate::Limit::check_environment()?;
        let found = recognize(&bytes, &bytes);
        if let Some(error) = self.mismatch(found) {
            return Err(error);
        }
        let schema = signs::schema_of(self).ok_or_else(|| error!(Internal, "a {self} is not one message"))?;
        let binary = match (text::as_text(&bytes), found) {
            (Some(_), Found::Unknown) => bail!(InvalidArgument, "this is text, but not that of a {self}"),
            (Some(text), _) => text::to_binary(&text, schema)?.into(),
            (None, _) => bytes.clone(),
        };
        text::check_limits(&binary, schema)?;
        M::decode(binary).map_err(|cause| match found {
            Found::Unknown => error!(InvalidArgument, "this is not a {self}, in either binary or text form"),
            _ if cause.to_string().contains("buffer underflow") => {
                error!(InvalidArgument, "this {self} is cut short or damaged; copy or download it again")
            }
            _ => error!(InvalidArgument, "this {self} is damaged: {cause}"),
        })
    }

    /// The error for having opened `path` as this kind, if it can be seen to be something else.
    #[doc(hidden)]
    pub fn mistaken_for(self, path: &Path) -> Option<Error> {
        let found = match FileKind::of(path) {
            Ok(kind) => Found::Ours(kind),
            Err(_) => look_at(path).ok()?,
        };
        Some(self.mismatch(found)?.context(path.display()))
    }

    fn mismatch(self, found: Found) -> Option<Error> {
        match found {
            Found::Ours(kind) if kind != self => {
                Some(error!(InvalidArgument, "this is {}, not {}; {}", kind.one(), self.one(), kind.how_to_open()))
            }
            Found::Foreign(explanation) => Some(error!(InvalidArgument, "not {}: this is {explanation}", self.one())),
            _ => None,
        }
    }

    fn one(self) -> String {
        format!("{} {self}", if self == FileKind::Events { "an" } else { "a" })
    }

    fn how_to_open(self) -> &'static str {
        match self {
            FileKind::GraphDef => "open it with Model::load or GraphDef::read",
            FileKind::MetaGraph => "open it with Model::load",
            FileKind::SavedModel => "open its folder with Model::load",
            FileKind::Checkpoint => "it holds only values, and their graph is in a .meta file or saved_model.pb",
            FileKind::Events => "open it with TensorBoard or `weir inspect`",
            FileKind::Records => "it holds data, which `weir records show` prints",
            FileKind::Npy => "it holds one array, which can be fed to a graph",
        }
    }
}

/// The kind's name, such as `SavedModel` or `event file`.
impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            FileKind::GraphDef => "GraphDef",
            FileKind::MetaGraph => "MetaGraph",
            FileKind::SavedModel => "SavedModel",
            FileKind::Checkpoint => "checkpoint",
            FileKind::Events => "event file",
            FileKind::Records => "TFRecord file",
            FileKind::Npy => "NumPy array",
        })
    }
}

fn look_at(path: &Path) -> Result<Found> {
    let mut file = Reader::open(path)?;
    let (mut head, mut tail) = (Vec::new(), Vec::new());
    let mut read = || {
        if file.by_ref().take(HEAD_LENGTH).read_to_end(&mut head)? as u64 == HEAD_LENGTH {
            file.seek(SeekFrom::End(-8))?;
            file.by_ref().take(8).read_to_end(&mut tail)?;
        }
        Ok(())
    };
    read().map_err(|cause| Error::io(path, &cause))?;
    Ok(match recognize(&head, if tail.is_empty() { &head } else { &tail }) {
        // A data file holds bare values, which can look like anything or be none at all.
        found if checkpoint::is_data_file(path) && found != signs::GIT_LFS => Found::Unknown,
        found => found,
    })
}

fn of_folder(folder: &Path) -> Result<FileKind> {
    let entries = storage::list(folder)?;
    let names: Vec<_> = entries.iter().map(|entry| entry.name().to_string_lossy()).collect();
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if has("saved_model.pb") || has("saved_model.pbtxt") {
        Ok(FileKind::SavedModel)
    } else if has("checkpoint") && storage::is_file(folder.join("checkpoint"))?
        || names.iter().any(|name| name.ends_with(".index"))
    {
        Ok(FileKind::Checkpoint)
    } else if has_events(folder, 4)? {
        Ok(FileKind::Events)
    } else if has("model.weights.h5") && has("config.json") {
        Err(error!(InvalidArgument, "this is {}", signs::KERAS)).at(folder)
    } else {
        let listing = crate::wording::listing(names.iter().map(|name| format!("{name:?}")), 6);
        let content = if names.is_empty() { "it is empty".into() } else { format!("it holds {listing}") };
        Err(error!(InvalidArgument, "this folder has no saved_model.pb, checkpoint or event file; {content}"))
            .at(folder)
    }
}

fn has_events(folder: &Path, depth: usize) -> Result<bool> {
    for entry in storage::list(folder)? {
        let path = folder.join(entry.name());
        let is_events = entry.name().to_string_lossy().contains("tfevents");
        if is_events || depth > 0 && storage::is_folder(&path) == Ok(true) && has_events(&path, depth - 1) == Ok(true) {
            return Ok(true);
        }
    }
    Ok(false)
}
