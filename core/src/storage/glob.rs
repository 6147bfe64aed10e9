//! Finding the files that match a pattern.

use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use super::paths::{AtPath, with_suffix};
use super::schemes::resolve;
use super::wildcards::Wildcards;
use super::{Entry, metadata};
use crate::{Code, Result, error};

/// The files and folders that match `pattern`, sorted bytewise, as TensorFlow's `tf.io.gfile.glob` finds them.
///
/// In any part of the path, `*` is any text, `?` is one character, `[a-z]` is one of a set and `[!a-z]` one outside
/// it, and `\` makes the next character literal. None of them matches `/`, so `**` is the same as `*`. Names that start
/// with a dot match like any others. It is not an error if nothing matches.
pub fn glob(pattern: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let pattern = pattern.as_ref();
    let text = pattern.to_str().ok_or_else(|| error!(InvalidArgument, "{} is not UTF-8", pattern.display()))?;
    let is_special = |it| matches!(it, '*' | '?' | '[' | '\\') && !path::is_separator(it);
    let Some(first_special) = text.find(is_special) else {
        return Ok(metadata(pattern)?.map(|_| pattern.to_owned()).into_iter().collect());
    };
    let (root, rest) = text.split_at(text[..first_special].rfind(path::is_separator).map_or(0, |at| at + 1));
    let mut found = vec![PathBuf::from(if root.is_empty() { "./" } else { root })];
    let mut parts = rest.split(path::is_separator).filter(|part| !part.is_empty()).peekable();
    while let Some(part) = parts.next() {
        let (wildcards, is_last) = (Wildcards::new(part), parts.peek().is_none());
        for folder in std::mem::take(&mut found) {
            for entry in entries_of(&folder, folder.as_os_str().len() > root.len().max(2))? {
                if (is_last || entry.is_folder()) && wildcards.matches(&entry.name().to_string_lossy()) {
                    let path = folder.join(entry.name());
                    found.push(if is_last { path } else { with_suffix(&path, "/") });
                }
            }
        }
    }
    found.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    found.dedup();
    Ok(found)
}

/// A folder that a wildcard led to may be one such as `lost+found`, which is nobody's data and cannot be read.
fn entries_of(folder: &Path, was_matched: bool) -> Result<Vec<Entry>> {
    let (system, name) = match resolve(folder) {
        // A link that leads out of a confinement is passed over like any other folder that cannot be read.
        Err(error) if was_matched && error.code() == Code::PermissionDenied => return Ok(Vec::new()),
        resolved => resolved?,
    };
    match system.list(name) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(cause) if was_matched && cause.kind() == ErrorKind::PermissionDenied => Ok(Vec::new()),
        entries => entries.at(folder),
    }
}
