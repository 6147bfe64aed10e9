//! Finding a model's file, and telling what it holds.

use std::fmt;
use std::path::{Path, PathBuf};

use tensorweir_core::proto::{EncodedList, Message, MetaGraphDef, SavedModelProto, SecondField};
use tensorweir_core::wording::listing;
use tensorweir_core::{Bytes, Result, error, storage};

pub(super) const SAVED_MODEL_FILES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];

/// The three formats in which TensorFlow stores a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    /// A graph alone.
    GraphDef,
    /// A graph with its collections and saver, usually in a `.meta` file beside a checkpoint.
    MetaGraph,
    /// A folder with MetaGraphs, their variables and their assets.
    SavedModel,
}

impl fmt::Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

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

/// Every top-level message is decoded here. A `GraphDef` comes back as a MetaGraph with nothing else.
pub(super) fn decode(bytes: Bytes) -> Result<(ModelKind, Vec<MetaGraphDef>)> {
    let kind = kind_of_binary(&bytes);
    let decoded = match kind {
        ModelKind::GraphDef => {
            Message::decode(bytes).map(|graph_def| vec![MetaGraphDef { graph_def, ..<_>::default() }])
        }
        ModelKind::MetaGraph => MetaGraphDef::decode(bytes).map(|meta_graph| vec![meta_graph]),
        ModelKind::SavedModel => SavedModelProto::decode(bytes).map(|model| model.meta_graphs),
    };
    Ok((kind, decoded.map_err(|cause| error!(InvalidArgument, "not a binary {kind}: {cause}"))?))
}

/// The formats have no mark, but each holds the one before it as its field 2, so the depth of the nodes tells.
fn kind_of_binary(bytes: &Bytes) -> ModelKind {
    const SCHEMA_VERSION_1: [u8; 2] = [8, 1];
    let second = |bytes: &Bytes| SecondField::decode(bytes.clone()).map(|field| field.value).unwrap_or_default();
    let has_nodes = |graph: &Bytes| {
        let nodes = EncodedList::decode(graph.clone()).unwrap_or_default().value;
        nodes.first().map(second).is_some_and(|op| !op.is_empty() && op.iter().all(u8::is_ascii_graphic))
    };
    if bytes.starts_with(&SCHEMA_VERSION_1) || has_nodes(&second(&second(bytes))) {
        ModelKind::SavedModel
    } else if has_nodes(&second(bytes)) {
        ModelKind::MetaGraph
    } else {
        ModelKind::GraphDef
    }
}
