//! The file called `checkpoint`, which lists the checkpoints in a folder.

use std::path::{self, Path, PathBuf};

use super::commit::exists;
use crate::proto::{Message, text};
use crate::storage::paths::{AtPath, absolute, join};
use crate::storage::{self, folder_of, write_atomically};
use crate::{Code, Result, ensure, error};

pub(super) const FILE_NAME: &str = "checkpoint";

#[derive(Message)]
struct StateProto {
    #[prost(string, tag = "1")]
    latest: String,
    #[prost(string, repeated, tag = "2")]
    all: Vec<String>,
    #[prost(double, repeated, tag = "3")]
    timestamps: Vec<f64>,
    #[prost(double, optional, tag = "4")]
    last_preserved_timestamp: Option<f64>,
}

/// The prefixes of a folder's checkpoints. In memory they are paths that can be opened as they are.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckpointState {
    latest: PathBuf,
    all: Vec<PathBuf>,
    timestamps: Vec<f64>,
    last_preserved_timestamp: Option<f64>,
}

impl CheckpointState {
    /// The state in which `latest` follows the `older` checkpoints, oldest first. They may include `latest`.
    pub fn new(latest: impl Into<PathBuf>, older: impl IntoIterator<Item = PathBuf>) -> CheckpointState {
        let latest = latest.into();
        let all = older.into_iter().filter(|prefix| *prefix != latest).chain([latest.clone()]).collect();
        CheckpointState { latest, all, timestamps: Vec::new(), last_preserved_timestamp: None }
    }

    /// The state of `folder`, or `None` if it has no `checkpoint` file.
    pub fn read(folder: impl AsRef<Path>) -> Result<Option<CheckpointState>> {
        let folder = folder.as_ref();
        let path = folder.join(FILE_NAME);
        match storage::read(&path) {
            // Asking again tells a missing file from a missing bucket.
            Err(error) if error.code() == Code::NotFound => storage::metadata(&path).map(|_| None),
            text => CheckpointState::parse(&text?, folder).map(Some).at(&path),
        }
    }

    fn parse(file: &[u8], folder: &Path) -> Result<CheckpointState> {
        let content = text::as_text(file).ok_or_else(|| error!(DataLoss, "this is not text"))?;
        let binary = text::to_binary(&content, &text::CHECKPOINT_STATE);
        let binary = binary.map_err(|error| error!(DataLoss, "{}", error.message()))?;
        let StateProto { latest, all, timestamps, last_preserved_timestamp } =
            StateProto::decode(&binary[..]).map_err(|_| error!(DataLoss, "a path is not UTF-8"))?;
        ensure!(!latest.is_empty(), DataLoss, "there is no model_checkpoint_path");
        let all = all.into_iter().map(|path| join(folder, path)).collect();
        Ok(CheckpointState { latest: join(folder, latest), all, timestamps, last_preserved_timestamp })
    }

    /// Replaces the `checkpoint` file of `folder` atomically.
    ///
    /// Prefixes inside the folder are stored relative to it, so that it can be moved. Others are stored as absolute.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let path = folder.as_ref().join(FILE_NAME);
        let distinct = self.latest != path;
        ensure!(distinct, InvalidArgument, "the prefix {} is the name of the list of checkpoints", path.display());
        let folder = folder_of(&absolute(&path)?).to_owned();
        let mut text = format!("model_checkpoint_path: {}\n", stored_form(&self.latest, &folder)?);
        for prefix in &self.all {
            text += &format!("all_model_checkpoint_paths: {}\n", stored_form(prefix, &folder)?);
        }
        text.extend(self.timestamps.iter().map(|time| format!("all_model_checkpoint_timestamps: {time:?}\n")));
        text.extend(self.last_preserved_timestamp.map(|time| format!("last_preserved_timestamp: {time:?}\n")));
        write_atomically(path, |file| file.write_all(text.as_bytes()))
    }

    /// The prefix of the newest checkpoint.
    pub fn latest(&self) -> &Path {
        &self.latest
    }

    /// The prefixes of the checkpoints that are being kept, oldest first.
    pub fn all(&self) -> &[PathBuf] {
        &self.all
    }
}

fn stored_form(prefix: &Path, absolute_folder: &Path) -> Result<String> {
    let absolute = absolute(prefix)?;
    let not_text = || error!(InvalidArgument, "the prefix {} is not UTF-8", prefix.display());
    let full = absolute.to_str().ok_or_else(not_text)?;
    // `Path` drops a final separator, which is part of a prefix.
    let inside = absolute.strip_prefix(absolute_folder).ok().filter(|_| !full.ends_with(path::is_separator));
    Ok(quoted(inside.and_then(Path::to_str).filter(|relative| !relative.is_empty()).unwrap_or(full)))
}

/// A string literal in which other scripts stay readable.
fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_ascii_control() => format!("\\{:03o}", character as u8),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// The prefix of the newest checkpoint in `folder`, or `None` if none is listed or the one listed is gone.
///
/// # Errors
/// `DataLoss` if the `checkpoint` file is malformed. TensorFlow ignores such a file, and training then starts over.
pub fn latest_checkpoint(folder: impl AsRef<Path>) -> Result<Option<PathBuf>> {
    let Some(state) = CheckpointState::read(folder)? else { return Ok(None) };
    Ok(exists(&state.latest)?.then_some(state.latest))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::formats::checkpoint::CheckpointWriter;
    use crate::formats::samples::{flips, truncations};

    const BY_HAND: &[u8] =
        b"\xef\xbb\xbf# kept by hand\r\nmodel_checkpoint_path : 'caf\\303\\251' \"-\\x32\" # two\r\n\
        all_model_checkpoint_paths: [\"/runs/a\\\\b#1\", \"\\u96e8\\n\"];\r\n\
        all_model_checkpoint_timestamps: 1.5e+9, last_preserved_timestamp: 12\r\n";

    #[test]
    fn the_whole_text_syntax_is_read() {
        let state = CheckpointState::parse(BY_HAND, Path::new("logs")).unwrap();
        assert_eq!(state.latest(), Path::new("logs/café-2"));
        assert_eq!(state.all(), ["/runs/a\\b#1", "logs/雨\n"].map(PathBuf::from));
        assert_eq!((state.timestamps, state.last_preserved_timestamp), (vec![1.5e9], Some(12.0)));
    }

    #[test]
    fn damage_is_data_loss() {
        for damaged in truncations(BY_HAND).chain(flips(BY_HAND)) {
            let code = CheckpointState::parse(&damaged, Path::new("logs")).map_err(|error| error.code());
            assert!(matches!(code, Ok(_) | Err(Code::DataLoss)));
        }
        let error = CheckpointState::parse(b"\nmodel_checkpoint_path: \"a", Path::new("")).unwrap_err();
        assert!(error.message().contains("line 2"), "{error}");
    }

    #[test]
    fn a_folder_can_be_moved() {
        let root = tempfile::tempdir().unwrap();
        let (old, new, name) = (root.path().join("old"), root.path().join("new"), "it's \"雨\"-2");
        assert_eq!(latest_checkpoint(&old), Ok(None));
        CheckpointWriter::create(old.join(name)).unwrap().finish().unwrap();
        let state = CheckpointState::new(old.join(name), [old.join(name), root.path().join("outside")]);
        state.write(&old).unwrap();
        assert_eq!(CheckpointState::read(&old), Ok(Some(state)));
        fs::rename(&old, &new).unwrap();
        assert_eq!(latest_checkpoint(&new), Ok(Some(new.join(name))));
        crate::formats::checkpoint::remove(new.join(name)).unwrap();
        assert_eq!(latest_checkpoint(&new), Ok(None));
    }
}
