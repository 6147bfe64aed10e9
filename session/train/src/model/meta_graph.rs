//! A stored model as it is in its file: read, but not restored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Component, Path, PathBuf};

use tensorweir_core::formats::{FileKind, checkpoint};
use tensorweir_core::proto::{AssetFileDef, CollectionKind, Message, MetaGraphDef, SecondField};
use tensorweir_core::wording::listing;
use tensorweir_core::{Graph, GraphDef, Result, bail, ensure, error, storage};

use super::file;
use super::signature::{Signature, find};
use super::{INIT_OP_SIGNATURE, MAIN_OP, collections, objects};

/// A graph with what it takes to use it: tags, signatures, collections, assets and the whereabouts of its variables.
///
/// Reading one restores and runs nothing. [`Model`](super::Model) does that.
#[derive(Clone)]
pub struct MetaGraph {
    kind: FileKind,
    file: PathBuf,
    graph_def: GraphDef,
    signatures: BTreeMap<String, Signature>,
    /// The name of each tensor that stands for a file, and the file.
    pub(super) assets: Vec<(String, PathBuf)>,
    checkpoint: Option<PathBuf>,
    /// Without the graph.
    pub(super) def: MetaGraphDef,
}

impl MetaGraph {
    /// Reads a GraphDef, a MetaGraph, or a SavedModel's folder or the file in it. The content tells which it is. Of
    /// several MetaGraphs in a SavedModel, it takes the one tagged just `serve`.
    pub fn read(path: impl AsRef<Path>) -> Result<MetaGraph> {
        let mut all = MetaGraph::read_all(path)?;
        if all.len() == 1 { Ok(all.remove(0)) } else { choose(all, &["serve"]) }
    }

    /// Like [`read`](MetaGraph::read), for the MetaGraph with exactly these tags, in any order.
    pub fn read_tagged(path: impl AsRef<Path>, tags: &[impl AsRef<str>]) -> Result<MetaGraph> {
        choose(MetaGraph::read_all(path)?, &tags.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    /// Like [`read`](MetaGraph::read), for every MetaGraph in the file. There is at least one.
    pub fn read_all(path: impl AsRef<Path>) -> Result<Vec<MetaGraph>> {
        let file = file::locate(path.as_ref())?;
        let (kind, defs) = file::read(&file)?;
        let has_nodes = defs.iter().any(|def| !def.graph_def.node.is_empty());
        ensure!(has_nodes, InvalidArgument, "{} has no nodes; is it a {kind}?", file.display());
        defs.into_iter().map(|def| MetaGraph::new(kind, &file, def)).collect()
    }

    fn new(kind: FileKind, file: &Path, mut def: MetaGraphDef) -> Result<MetaGraph> {
        let graph_def = GraphDef::from_proto(std::mem::take(&mut def.graph_def)).read_from(file);
        let callable = def.signature_def.iter().filter(|(name, _)| !name.starts_with("__saved_model_"));
        let signatures = callable.map(|(name, def)| (name.clone(), Signature::from_def(def.clone()))).collect();
        let folder = storage::folder_of(file);
        let (prefix, assets) = match kind {
            FileKind::SavedModel => (
                Some(folder.join("variables").join("variables")),
                assets_of(&def, &folder.join("assets")).map_err(|error| error.context(file.display()))?,
            ),
            FileKind::MetaGraph => (Some(file.with_extension("")), Vec::new()),
            _ => (None, Vec::new()),
        };
        let checkpoint = match prefix {
            Some(prefix) if checkpoint::exists(&prefix)? => Some(prefix),
            _ => None,
        };
        Ok(MetaGraph { kind, file: file.to_owned(), graph_def, signatures, assets, checkpoint, def })
    }

    /// The format of the file: `GraphDef`, `MetaGraph` or `SavedModel`.
    pub fn kind(&self) -> FileKind {
        self.kind
    }

    /// The file that was read.
    pub fn path(&self) -> &Path {
        &self.file
    }

    /// The tags, such as `serve`.
    pub fn tags(&self) -> &[String] {
        &self.def.meta_info_def.tags
    }

    /// The version of TensorFlow that wrote the file, if it says.
    pub fn tensorflow_version(&self) -> Option<&str> {
        Some(&*self.def.meta_info_def.tensorflow_version).filter(|version| !version.is_empty())
    }

    /// The graph alone.
    pub fn graph_def(&self) -> &GraphDef {
        &self.graph_def
    }

    /// The signatures by name.
    pub fn signatures(&self) -> &BTreeMap<String, Signature> {
        &self.signatures
    }

    /// The signature with this name. The error lists those that there are.
    pub fn signature(&self, name: &str) -> Result<&Signature> {
        find("signature", &self.signatures, name)
    }

    /// The files that a SavedModel brings along, such as vocabularies.
    pub fn assets(&self) -> impl Iterator<Item = &Path> {
        self.assets.iter().map(|(_, file)| &**file)
    }

    /// The prefix of the model's own checkpoint, if that exists: a SavedModel's variables, or `model.ckpt` beside
    /// `model.ckpt.meta`.
    pub fn checkpoint(&self) -> Option<&Path> {
        self.checkpoint.as_deref()
    }

    /// Adds the nodes to `graph` under their own names, and fills its collections, such as `train_op` and that of the
    /// trainable variables.
    pub fn import(&self, graph: &Graph) -> Result<()> {
        graph.import(&self.graph_def)?;
        collections::import(graph, &self.def.collection_def);
        objects::mark_trainable(graph, self)
    }

    /// The nodes that a SavedModel wants run after its variables are restored.
    pub(super) fn init_ops(&self) -> Vec<&str> {
        let declared = self.def.signature_def.get(INIT_OP_SIGNATURE).and_then(|def| def.outputs.get(INIT_OP_SIGNATURE));
        if let Some(info) = declared {
            return vec![&info.name];
        }
        let listed = [MAIN_OP, "legacy_init_op"].map(|collection| self.names_in(collection));
        listed.into_iter().find(|names| !names.is_empty()).unwrap_or_default()
    }

    pub(super) fn names_in(&self, collection: &str) -> Vec<&str> {
        match self.def.collection_def.get(collection).and_then(|def| def.kind.as_ref()) {
            Some(CollectionKind::NodeList(list)) => list.value.iter().map(|name| &**name).collect(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Debug for MetaGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} with tags {:?}", self.kind, self.file.display(), self.tags())
    }
}

fn choose(mut all: Vec<MetaGraph>, tags: &[&str]) -> Result<MetaGraph> {
    let wanted: BTreeSet<&str> = tags.iter().copied().collect();
    let has_tags =
        |meta_graph: &MetaGraph| meta_graph.tags().iter().map(|tag| &**tag).collect::<BTreeSet<_>>() == wanted;
    let Some(position) = all.iter().position(has_tags) else {
        let (file, sets) = (all[0].file.display(), listing(all.iter().map(|each| format!("{:?}", each.tags())), 20));
        bail!(NotFound, "{file} has no MetaGraph with the tags {tags:?}; it has {sets}")
    };
    Ok(all.swap_remove(position))
}

/// Older files list their assets in a collection.
fn assets_of(def: &MetaGraphDef, folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut assets = def.asset_file_def.clone();
    let collection = def.collection_def.get("saved_model_assets").and_then(|def| def.kind.as_ref());
    if let (true, Some(CollectionKind::AnyList(list))) = (assets.is_empty(), collection) {
        for any in &list.value {
            let asset = SecondField::decode(any.clone()).and_then(|any| AssetFileDef::decode(any.value));
            assets.push(asset.map_err(|cause| error!(InvalidArgument, "an asset's entry is damaged: {cause}"))?);
        }
    }
    let located = |AssetFileDef { tensor_info, filename }| {
        let is_inside = Path::new(&filename).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside, InvalidArgument, "asset {filename:?} is outside the model's folder");
        Ok((tensor_info.name, folder.join(filename)))
    };
    assets.into_iter().map(located).collect()
}
