//! Stored models: GraphDefs, MetaGraphs and SavedModels.

mod collections;
mod export;
mod file;
mod load;
mod meta_graph;
pub(crate) mod objects;
mod signature;
mod staging;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use export::Export;
pub use load::LoadOptions;
pub use meta_graph::MetaGraph;
pub use signature::{Outputs, Signature, TensorInfo};
use tensorweir_core::graph::NodeId;
use tensorweir_core::{Error, Feed, Graph, Output, Result, Tensor, ensure};
use tensorweir_ops::state::{Variable, Variables};
use tensorweir_session::{RunOptions, Session};

/// The signature in which a SavedModel names the node that initializes its tables.
const INIT_OP_SIGNATURE: &str = "__saved_model_init_op";
/// The collection that does the same in TensorFlow 1's form.
const MAIN_OP: &str = "saved_model_main_op";

/// A stored model that is ready to run: its variables are restored and its tables filled.
///
/// Clones share all state, and any number of threads may call it at once. Only a signature's first call makes a plan.
///
/// ```no_run
/// # use tensorweir_train::Model;
/// let model = Model::load("exported/1")?;
/// let scores = model.call("serving_default", [("x", [[1f32, 2.0]])])?.get("scores")?;
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    stored: Arc<MetaGraph>,
    session: Session,
    /// The nodes that came from the file.
    nodes: Range<NodeId>,
    assets: Vec<Feed>,
    warnings: Vec<Error>,
}

impl Model {
    /// The session that holds the variables and tables. It runs any node, also those added to the graph later.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// What was read from the file: signatures, tags and the like.
    pub fn meta_graph(&self) -> &MetaGraph {
        &self.stored
    }

    /// Why some of the model's initializers could not run. The parts that do not depend on them work.
    pub fn warnings(&self) -> &[Error] {
        &self.warnings
    }

    /// Computes a signature's outputs from its named inputs.
    pub fn call(
        &self,
        signature: &str,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Tensor>)>,
    ) -> Result<Outputs<Tensor>> {
        self.call_with(&RunOptions::new(), signature, inputs)
    }

    /// Like [`call`](Model::call), with a timeout or cancellation.
    pub fn call_with(
        &self,
        options: &RunOptions,
        signature: &str,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Tensor>)>,
    ) -> Result<Outputs<Tensor>> {
        let outputs = self.stored.signature(signature)?.outputs();
        let feeds = self.feeds(signature, inputs)?;
        let fetches: Vec<_> = outputs.values().map(TensorInfo::name).collect();
        let values = self.session.run_with(options, &feeds, fetches).map_err(|error| self.with_warnings(error))?;
        Ok(Outputs(outputs.keys().cloned().zip(values).collect()))
    }

    /// The feeds that a call would make, for running other nodes with them, such as a training step.
    pub fn feeds(
        &self,
        signature: &str,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Tensor>)>,
    ) -> Result<Vec<Feed>> {
        let inputs = inputs.into_iter().map(|(name, value)| (name, value.into()));
        let bound = self.stored.signature(signature)?.bind(inputs, |value| value, |name| self.is_placeholder(name));
        let bound = bound.map_err(|error| error.context(format_args!("signature {signature:?}")))?;
        let assets = self.stored.assets.iter().zip(&self.assets).filter(|((name, _), _)| !bound.contains_key(&**name));
        let assets: Vec<_> = assets.map(|(_, feed)| feed.clone()).collect();
        Ok(bound.into_iter().map(|(name, value)| Feed::named(name, value)).chain(assets).collect())
    }

    /// A signature's outputs as tensors of the graph that the model was [loaded into](Model::load_into), to build on.
    /// [`feeds`](Model::feeds) gives them their inputs.
    pub fn outputs<'g>(&self, graph: &'g Graph, signature: &str) -> Result<Outputs<Output<'g>>> {
        self.check_graph(graph)?;
        let outputs = self.stored.signature(signature)?.outputs().iter();
        outputs.map(|(key, info)| Ok((key.clone(), graph.tensor(info.name())?))).collect::<Result<_>>().map(Outputs)
    }

    /// Like [`outputs`](Model::outputs), computed from tensors of your own. All applications share the variables.
    pub fn apply<'g>(
        &self,
        graph: &'g Graph,
        signature: &str,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, Output<'g>)>,
    ) -> Result<Outputs<Output<'g>>> {
        let (keys, outputs): (Vec<_>, Vec<_>) = self.outputs(graph, signature)?.into_iter().unzip();
        let copy = || {
            let declared = self.stored.signature(signature)?;
            let mut replacements = Vec::new();
            for (name, new) in declared.bind(inputs, |value| graph.constant(value), |name| self.is_placeholder(name))? {
                let old = graph.tensor(name)?;
                let fits = new.check()?.dtype() == old.dtype() && new.shape().merge(&old.shape()).is_ok();
                ensure!(fits, InvalidArgument, "{new:?} cannot stand for {old:?}");
                replacements.push((old, new));
            }
            graph.name_scope("model", || graph.copy_between(&replacements, &outputs))
        };
        let copies = copy().map_err(|error| error.context(format_args!("signature {signature:?}")))?;
        Ok(Outputs(keys.into_iter().zip(copies).collect()))
    }

    /// The variables that came from the file. [`Variables::trainable_variables`] has those that it marks as trainable.
    pub fn variables<'g>(&self, graph: &'g Graph) -> Result<Vec<Variable<'g>>> {
        self.check_graph(graph)?;
        Ok(graph.variables().into_iter().filter(|&variable| self.owns(variable)).collect())
    }

    /// Initializes the variables that you have added, an optimizer's among them, unless they have a value already.
    pub fn initialize_new_variables(&self, graph: &Graph) -> Result<()> {
        self.check_graph(graph)?;
        let new: Vec<_> = graph.variables().into_iter().filter(|&variable| !self.owns(variable)).collect();
        let initializers = uninitialized(&self.session, &new)?.into_iter().map(|variable| variable.initializer());
        self.session.run(&[], initializers.collect::<Vec<_>>()).map(drop)
    }

    fn owns(&self, variable: Variable<'_>) -> bool {
        variable.handle().operation().id().is_ok_and(|id| self.nodes.contains(&id))
    }

    fn check_graph(&self, graph: &Graph) -> Result<()> {
        let is_own = graph.store().id() == self.session.store().id();
        ensure!(is_own, InvalidArgument, "the model is in another graph; load it with Model::load_into");
        Ok(())
    }

    fn is_placeholder(&self, tensor: &str) -> bool {
        let nodes = self.session.store().read();
        nodes.find_node(tensor).is_ok_and(|id| matches!(nodes[id].op.name(), "Placeholder" | "PlaceholderV2"))
    }

    fn with_warnings(&self, error: Error) -> Error {
        self.warnings.iter().fold(error, |error, warning| error.note(warning.message()))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Model from {:?}", self.stored)
    }
}

fn uninitialized<'g>(session: &Session, variables: &[Variable<'g>]) -> Result<Vec<Variable<'g>>> {
    let flags = session.run(&[], variables.iter().map(|variable| variable.is_initialized()).collect::<Vec<_>>())?;
    Ok(variables.iter().zip(flags).filter(|(_, flag)| flag.scalar() == Ok(false)).map(|(&each, _)| each).collect())
}
