//! Writing a graph as a MetaGraph or a SavedModel.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tensorweir_core::graph::Exporter;
use tensorweir_core::proto::{AssetFileDef, Message, MetaGraphDef, MetaInfoDef, SavedModelProto};
use tensorweir_core::wording::listing;
use tensorweir_core::{Bytes, DType, Graph, Operation, Output, Result, ensure, storage};
use tensorweir_ops::lookup::TABLE_INITIALIZERS;
use tensorweir_ops::state::{Variable, Variables};
use tensorweir_session::Session;

use super::signature::describe;
use super::staging::write_folder;
use super::{MAIN_OP, Model, Signature, collections, uninitialized};
use crate::Saver;
use crate::tables::is_mutable_table;

/// What to write of a graph, for TensorFlow or [`Model::load`] to load.
///
/// Writing adds a saver and a few other nodes to the graph.
#[derive(Clone, Debug)]
pub struct Export<'g> {
    graph: &'g Graph,
    tags: Vec<String>,
    signatures: BTreeMap<String, Signature>,
    assets: Vec<(Output<'g>, PathBuf)>,
    initializers: Vec<Operation<'g>>,
    kept: Vec<Operation<'g>>,
}

impl<'g> Export<'g> {
    /// An export with the tag `serve` and no signature yet.
    pub fn new(graph: &'g Graph) -> Export<'g> {
        let (signatures, assets, initializers, kept) = Default::default();
        Export { graph, tags: vec!["serve".into()], signatures, assets, initializers, kept }
    }

    /// An export with the tags, signatures, assets and initializers of a model that was loaded into `graph`.
    pub fn of_model(graph: &'g Graph, model: &Model) -> Result<Export<'g>> {
        model.check_graph(graph)?;
        let stored = model.meta_graph();
        let assets = stored.assets.iter().map(|(name, file)| Ok((graph.tensor(name)?, file.clone())));
        let export = Export {
            signatures: stored.signatures().clone(),
            assets: assets.collect::<Result<_>>()?,
            initializers: model.initializers(graph)?.into_iter().rev().collect(),
            ..Export::new(graph)
        };
        Ok(if stored.tags().is_empty() { export } else { export.tags(stored.tags()) })
    }

    /// Replaces the tags.
    #[must_use]
    pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> Export<'g> {
        Export { tags: tags.into_iter().map(Into::into).collect(), ..self }
    }

    /// Adds or replaces a signature. [`Signature::DEFAULT`] is the usual name.
    #[must_use]
    pub fn signature(mut self, name: &str, signature: Signature) -> Export<'g> {
        self.signatures.insert(name.to_owned(), signature);
        self
    }

    /// Copies `file` into a SavedModel. Loading feeds the copy's path to `path`, a string scalar. The file of a
    /// table that is filled from text needs no such call.
    #[must_use]
    pub fn asset(mut self, path: Output<'g>, file: impl Into<PathBuf>) -> Export<'g> {
        self.assets.push((path, file.into()));
        self
    }

    /// Adds a node that loading runs once the variables are restored. The tables of this crate need no such call.
    #[must_use]
    pub fn initializer(mut self, initializer: Operation<'g>) -> Export<'g> {
        self.initializers.push(initializer);
        self
    }

    /// Keeps a node in a SavedModel though no signature needs it, such as a training step.
    #[must_use]
    pub fn keep(mut self, node: impl Into<Operation<'g>>) -> Export<'g> {
        self.kept.push(node.into());
        self
    }

    /// Writes the whole graph with its collections, and with `saver` as the one that restores it. By custom the path is
    /// a checkpoint's prefix and `.meta`. A failure leaves any earlier file as it was.
    pub fn write_meta_graph(&self, saver: Option<&Saver>, path: impl AsRef<Path>) -> Result<()> {
        self.graph.check()?;
        let everything = self.graph.operations().into_iter().chain(self.roots()?).collect();
        let mut def = self.meta_graph(everything, &self.graph.variables(), saver)?;
        if !self.initializers.is_empty() {
            let mut all = self.graph.collected_operations(TABLE_INITIALIZERS);
            all.retain(|node| !self.initializers.contains(node));
            let names = all.iter().chain(&self.initializers).map(|node| node.name()).collect();
            def.collection_def.insert(TABLE_INITIALIZERS.into(), collections::of_names(names));
        }
        storage::write_atomically(path, |file| file.write_all(&def.encode_to_vec()))
    }

    /// Writes what the signatures and initializers need of the graph, with the values that its variables and mutable
    /// tables have in `session`. The folder must be new or empty. The model appears whole or not at all.
    #[track_caller]
    pub fn write_saved_model(&self, session: &Session, folder: impl AsRef<Path>) -> Result<()> {
        let graph = self.graph;
        graph.check()?;
        ensure!(graph.store().id() == session.store().id(), InvalidArgument, "the session runs another graph");
        ensure!(!(self.signatures.is_empty() && self.kept.is_empty()), InvalidArgument, "the export has no signature");
        self.with_table_initializers()?.write_folder(session, folder.as_ref())
    }

    /// Adds the collected initializers of the tables that are used, with the files that those name as assets.
    fn with_table_initializers(&self) -> Result<Export<'g>> {
        let (is_needed, mut export) = (self.needed_by(&self.roots()?)?, self.clone());
        let is_in = |node: Operation<'_>| node.id().is_ok_and(|id| is_needed[id]);
        for initializer in self.graph.collected_operations(TABLE_INITIALIZERS) {
            if !is_in(initializer) && initializer.inputs().first().is_some_and(|table| is_in(table.operation())) {
                export.initializers.push(initializer);
            }
        }
        let is_needed = self.needed_by(&export.initializers)?;
        for node in self.graph.operations() {
            if is_needed[node.id()?] && node.op_type().starts_with("InitializeTableFromTextFile") {
                let path = node.input(1);
                let file = path.static_value().filter(|_| export.assets.iter().all(|(known, _)| *known != path));
                let file = file.and_then(|file| String::from_utf8(file.scalar::<Bytes>().ok()?.into()).ok());
                export.assets.extend(file.map(|file| (path, file.into())));
            }
        }
        Ok(export)
    }

    #[track_caller]
    fn write_folder(&self, session: &Session, folder: &Path) -> Result<()> {
        let (graph, mut roots) = (self.graph, self.roots()?);
        let is_needed = self.needed_by(&roots)?;
        let is_in = |node: Operation<'_>| node.id().is_ok_and(|id| is_needed[id]);
        let tables: Vec<_> =
            graph.operations().into_iter().filter(|&node| is_in(node) && is_mutable_table(&node.op_type())).collect();
        let mut variables = graph.variables();
        variables.retain(|variable| is_in(variable.handle().operation()));
        let unset = uninitialized(session, &variables)?;
        ensure!(
            unset.is_empty(),
            FailedPrecondition,
            "cannot export uninitialized variables: {}",
            listing(unset.iter().map(|variable| variable.name()), 10)
        );
        let has_state = !(variables.is_empty() && tables.is_empty());
        let saver = has_state.then(|| Saver::with_tables(graph, &variables, &tables)).transpose()?;
        let start = || graph.node_of("NoOp").named("saved_model_init");
        let init =
            graph.init_scope(|| self.initializers.iter().fold(start(), |node, &each| node.after(each)).operation());
        roots.push(init);
        let mut def = self.meta_graph(roots, &variables, saver.as_ref())?;
        // TensorFlow 2 would take a signature for this node as one to call, and miss the assets among its inputs.
        def.collection_def.insert(MAIN_OP.into(), collections::of_names(vec![init.name()]));
        let files = self.asset_files();
        for (path, file) in &self.assets {
            def.asset_file_def.push(AssetFileDef { tensor_info: describe(*path), filename: files[&**file].clone() });
        }
        let model = SavedModelProto { saved_model_schema_version: 1, meta_graphs: vec![def] };
        write_folder(folder, |folder| {
            storage::create_folder(folder.join("variables"))?;
            if let Some(saver) = &saver {
                saver.write_checkpoint(session, &folder.join("variables").join("variables"))?;
            }
            for (file, name) in &files {
                storage::create_folder(folder.join("assets"))?;
                let contents = storage::read(file)?;
                storage::write_atomically(folder.join("assets").join(name), |copy| copy.write_all(&contents))?;
            }
            storage::write_atomically(folder.join("saved_model.pb"), |file| file.write_all(&model.encode_to_vec()))
        })
    }

    fn roots(&self) -> Result<Vec<Operation<'g>>> {
        let mut roots = [&self.initializers[..], &self.kept].concat();
        for &(path, _) in &self.assets {
            ensure!(path.check()?.dtype() == DType::String, InvalidArgument, "an asset's path cannot be {path:?}");
            roots.push(path.operation());
        }
        for (name, signature) in &self.signatures {
            for info in signature.inputs().values().chain(signature.outputs().values()) {
                roots.push(
                    self.graph.operation(info.name()).map_err(|error| error.context(format!("signature {name:?}")))?,
                );
            }
        }
        Ok(roots)
    }

    fn needed_by(&self, roots: &[Operation<'g>]) -> Result<Vec<bool>> {
        let ids = roots.iter().map(|node| node.target()?.node_in(self.graph.store().id())).collect::<Result<_>>()?;
        Ok(self.graph.store().read().ancestors(ids, |_| true, |_| true))
    }

    fn meta_graph(
        &self,
        mut roots: Vec<Operation<'g>>,
        variables: &[Variable<'g>],
        saver: Option<&Saver>,
    ) -> Result<MetaGraphDef> {
        let saver_def = saver.map(|saver| saver.def(self.graph)).transpose()?;
        for name in saver_def.iter().flat_map(|def| [&def.save_tensor_name, &def.restore_op_name]) {
            roots.push(self.graph.operation(name)?);
        }
        let restore = saver_def.as_ref().map(|def| self.graph.operation(&def.restore_op_name)).transpose()?;
        let variables: Vec<_> = variables.iter().map(|&each| collections::Described::new(each, restore)).collect();
        roots.extend(variables.iter().flat_map(collections::Described::nodes));
        let is_kept = self.needed_by(&roots)?;
        let collection_def = collections::export(self.graph, &variables, &is_kept);
        let (nodes, mut exporter, mut defs) = (self.graph.store().read(), Exporter::default(), Vec::new());
        for (node, _) in nodes.all().iter().zip(&is_kept).filter(|(_, is_kept)| **is_kept) {
            let mut def = exporter.node_def(&nodes, node)?;
            // TensorFlow refuses a graph whose node wants to be beside an absent one.
            if !node.colocated_with().iter().all(|name| nodes.id_of(name).is_some_and(|id| is_kept[id])) {
                def.attr.remove("_class");
            }
            defs.push(def);
        }
        Ok(MetaGraphDef {
            meta_info_def: MetaInfoDef { tags: self.tags.clone(), ..MetaInfoDef::default() },
            graph_def: nodes.graph_def_of(defs, exporter).into_proto(),
            saver_def,
            collection_def,
            signature_def: self.signatures.iter().map(|(name, each)| (name.clone(), each.def.clone())).collect(),
            ..MetaGraphDef::default()
        })
    }

    /// The name of each file's copy. Files from several folders may have the same name.
    fn asset_files(&self) -> BTreeMap<&Path, String> {
        let mut names = BTreeMap::<&Path, String>::new();
        for (_, file) in &self.assets {
            if !names.contains_key(&**file) {
                let mut name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                while names.values().any(|taken| *taken == name) {
                    name.insert(0, '_');
                }
                names.insert(file, name);
            }
        }
        names
    }
}
