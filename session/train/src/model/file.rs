//! Finding a model's file, and telling what it holds.

use std::path::{Path, PathBuf};

use tensorweir_core::formats::FileKind;
use tensorweir_core::proto::{MetaGraphDef, SavedModelProto};
use tensorweir_core::wording::listing;
use tensorweir_core::{Bytes, Result, error, storage};

pub(super) const SAVED_MODEL_FILES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];

/// The file that `path` stands for: itself, that of a SavedModel's folder, or the `.meta` of a checkpoint's prefix.
pub(super) fn locate(path: &Path) -> Result<PathBuf> {
    if storage::is_file(path)? {
        return Ok(path.to_owned());
    }
    let mut meta = path.as_os_str().to_owned();
    meta.push(".meta");
    for file in SAVED_MODEL_FILES.map(|name| path.join(name)).into_iter().chain([meta.into()]) {
        if storage::is_file(&file)? {
            return Ok(file);
        }
    }
    if !storage::is_folder(path)? {
        return Ok(path.to_owned());
    }
    let is_model = |inner: &PathBuf| {
        inner.extension().is_some_and(|ending| ["pb", "pbtxt", "meta"].iter().any(|known| ending == *known))
            || storage::is_file(inner.join(SAVED_MODEL_FILES[0])) == Ok(true)
    };
    let inside = storage::list(path)?.into_iter().map(|entry| path.join(entry.name())).filter(is_model);
    let error = error!(NotFound, "{} has no saved_model.pb, so it is not a SavedModel", path.display());
    Err(match listing(inside.map(|inner| inner.display().to_string()), 5) {
        models if models.is_empty() => error,
        models => error.note(format!("it holds {models}")),
    })
}

/// A `GraphDef` comes back as a MetaGraph with nothing else.
pub(super) fn read(file: &Path) -> Result<(FileKind, Vec<MetaGraphDef>)> {
    let read = || decode(storage::read(file)?.into()).map_err(|error| error.context(file.display()));
    read().map_err(|error| match FileKind::of(file) {
        // Its prefix and its data files are known only by their names.
        Ok(FileKind::Checkpoint) => FileKind::GraphDef.mistaken_for(file).unwrap_or(error),
        _ => error,
    })
}

fn decode(bytes: Bytes) -> Result<(FileKind, Vec<MetaGraphDef>)> {
    Ok(match FileKind::of_model(&bytes) {
        kind @ FileKind::SavedModel => (kind, kind.decode::<SavedModelProto>(bytes)?.meta_graphs),
        kind @ FileKind::MetaGraph => (kind, vec![kind.decode(bytes)?]),
        kind => (kind, vec![MetaGraphDef { graph_def: kind.decode(bytes)?, ..<_>::default() }]),
    })
}
