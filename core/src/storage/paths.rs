//! Paths that may be URLs.

use std::io;
use std::path::{self, Path, PathBuf};

use crate::{Error, Result};

/// The scheme of `scheme://rest`, and the rest.
pub fn split_scheme(path: &Path) -> Option<(&str, &str)> {
    path.to_str()?.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

pub fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

/// Like [`Path::join`], but a URL is absolute too.
pub fn join(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    if split_scheme(path).is_some() { path.to_owned() } else { folder.join(path) }
}

/// Like [`path::absolute`], but a URL stays as it is.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    if split_scheme(path).is_some() { Ok(path.to_owned()) } else { path::absolute(path).at(path) }
}

/// The folder that holds `path`.
#[doc(hidden)]
pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match (split_scheme(path), path.to_str()) {
        // `Path` takes the scheme for a folder, and drops the slashes after it.
        (Some((scheme, rest)), Some(text)) if split_scheme(parent).is_none() => {
            Path::new(&text[..scheme.len() + "://".len() + usize::from(rest.starts_with('/'))])
        }
        _ => parent,
    }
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
