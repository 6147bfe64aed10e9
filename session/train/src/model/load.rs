//! Restoring a stored model's variables and running its initializers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensorweir_core::formats::FileKind;
use tensorweir_core::formats::checkpoint::CheckpointReader;
use tensorweir_core::{Code, Feed, Graph, Operation, Result, ensure};
use tensorweir_ops::lookup::TABLE_INITIALIZERS;
use tensorweir_session::{RunOptions, Session, SessionOptions, target};

use super::{MetaGraph, Model};
use crate::saver::{Saver, prefix_of, text_of};

/// How [`Model::load_with`] loads.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    tags: Option<Vec<String>>,
    checkpoint: Option<PathBuf>,
    session: SessionOptions,
    run: RunOptions,
}

impl LoadOptions {
    /// The only MetaGraph or else the one tagged `serve`, the model's own checkpoint, and a default session.
    pub fn new() -> LoadOptions {
        LoadOptions::default()
    }

    /// Takes the MetaGraph with exactly these tags.
    #[must_use]
    pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> LoadOptions {
        LoadOptions { tags: Some(tags.into_iter().map(Into::into).collect()), ..self }
    }

    /// Restores from this checkpoint, or the latest one in this folder, in place of the model's own.
    #[must_use]
    pub fn checkpoint(self, checkpoint: impl Into<PathBuf>) -> LoadOptions {
        LoadOptions { checkpoint: Some(checkpoint.into()), ..self }
    }

    /// Sets up the session. A model that is pinned to absent devices needs soft placement.
    #[must_use]
    pub fn session(self, session: SessionOptions) -> LoadOptions {
        LoadOptions { session, ..self }
    }

    /// Applies a timeout or a cancellation to each run of the model's own nodes that restore and initialise it.
    #[must_use]
    pub fn run_options(self, run: RunOptions) -> LoadOptions {
        LoadOptions { run, ..self }
    }
}

impl Model {
    /// Loads a SavedModel, a MetaGraph with the checkpoint beside it, or a GraphDef. See [`MetaGraph::read`].
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        Model::load_with(path, &LoadOptions::new())
    }

    /// Like [`load`](Model::load), with other tags, variables or session options.
    pub fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Model> {
        Model::load_into(&tensorweir_ops::graph(), path, options)
    }

    /// Like [`load_with`](Model::load_with), into a graph that you can build on, or that knows ops of your own. The
    /// nodes keep their names, so load before you build.
    pub fn load_into(graph: &Graph, path: impl AsRef<Path>, options: &LoadOptions) -> Result<Model> {
        let stored = match &options.tags {
            Some(tags) => MetaGraph::read_tagged(path, tags)?,
            None => MetaGraph::read(path)?,
        };
        let first = graph.node_count();
        stored.import(graph)?;
        let assets = stored.assets.iter().map(|(name, file)| Ok(Feed::named(name, text_of(file)?)));
        let mut model = Model {
            assets: assets.collect::<Result<_>>()?,
            session: Session::with_options(graph, &options.session)?,
            nodes: first..graph.node_count(),
            stored: Arc::new(stored),
            warnings: Vec::new(),
        };
        match options.checkpoint.as_deref().or(model.stored.checkpoint()) {
            Some(checkpoint) => model.restore(graph, &prefix_of(checkpoint)?, &options.run)?,
            None => model.check_nothing_to_restore(graph)?,
        }
        model.initialize(graph, &options.run)?;
        Ok(model)
    }

    /// The model's own saver knows the keys. Without one, or without those keys, variables go by their names.
    fn restore(&self, graph: &Graph, prefix: &Path, run: &RunOptions) -> Result<()> {
        let by_name = || Saver::for_variables(&self.variables(graph)?)?.restore(&self.session, prefix);
        let saver = self.stored.def.saver_def.as_ref();
        let Some(saver) = saver.filter(|saver| graph.operation(&saver.restore_op_name).is_ok()) else {
            let is_frozen = self.stored.kind() != FileKind::GraphDef && self.variables(graph)?.is_empty();
            return if is_frozen { Ok(()) } else { by_name() };
        };
        CheckpointReader::open(prefix)?;
        let feeds = [&self.assets[..], &[Feed::named(&saver.filename_tensor_name, text_of(prefix)?)]].concat();
        match self.session.run_with(run, &feeds, target(&saver.restore_op_name)) {
            Err(error) if error.code() == Code::NotFound => by_name().map_err(|_| error),
            outcome => outcome,
        }
    }

    fn check_nothing_to_restore(&self, graph: &Graph) -> Result<()> {
        let has_saver = self.stored.kind() == FileKind::SavedModel && self.stored.def.saver_def.is_some();
        let file = self.stored.path().display();
        let is_whole = !has_saver || self.variables(graph)?.is_empty();
        ensure!(is_whole, NotFound, "{file} has variables, but there is no variables/variables.index beside it");
        Ok(())
    }

    /// What the model demands must succeed, unless it has an unsupported op. Table initializers that it only lists
    /// may well need feeds, or files of the machine that trained it.
    fn initialize(&mut self, graph: &Graph, run: &RunOptions) -> Result<()> {
        let is_demanded = self.stored.kind() == FileKind::SavedModel && !self.stored.init_ops().is_empty();
        let mut pending = self.initializers(graph)?;
        while let Some(initializer) = pending.pop() {
            let Err(error) = self.session.run_with(run, &self.assets, initializer) else { continue };
            let nodes = graph.store().read();
            let is_needed = nodes.ancestors(vec![initializer.id()?], |_| true, |_| true);
            if nodes.unsupported_among(&is_needed).is_empty() {
                if is_demanded {
                    return Err(error.context(format_args!("initializing {}", self.stored.path().display())));
                }
            } else if initializer.op_type() == "NoOp" {
                pending.extend(initializer.control_inputs().into_iter().rev());
                continue;
            }
            self.warnings.push(error.context(format_args!("initializer {:?} did not run", initializer.name())));
        }
        Ok(())
    }

    /// The first to run comes last.
    pub(super) fn initializers<'g>(&self, graph: &'g Graph) -> Result<Vec<Operation<'g>>> {
        match self.stored.init_ops() {
            names if names.is_empty() || self.stored.kind() != FileKind::SavedModel => Ok(self
                .stored
                .names_in(TABLE_INITIALIZERS)
                .iter()
                .rev()
                .flat_map(|name| graph.operation(name))
                .collect()),
            names => names.iter().rev().map(|name| graph.operation(name)).collect(),
        }
    }
}
