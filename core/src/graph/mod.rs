//! The graph: building it, looking into it, importing and exporting it.

mod attr_proto;
mod builder;
mod describe;
mod device_scope;
mod eager;
mod endpoint;
mod function;
mod graph_def;
mod handle;
mod import;
mod infer;
mod node;
mod operand;
mod operators;
mod scope;
mod store;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use builder::NodeBuilder;
pub use endpoint::{Endpoint, Feed, Target, TensorKey};
pub use function::{Enclosed, Exporter, FunctionBody, OpenFunction};
pub use graph_def::GraphDef;
use handle::Handle;
pub use handle::{Operation, Output};
pub use import::{ImportOptions, Unsupported, closes_a_loop};
pub use node::{Defect, Node, NodeId, Origin, OutputInfo, Port};
pub use operand::{Input, Operand};
use scope::{Names, Scope};
pub use store::{GraphStore, Nodes};

use crate::op::{Op, Registry};
use crate::{Element, Error, PartialShape, Result, Tensor, error};

/// A dataflow graph under construction. It only grows, also while sessions run it.
///
/// Building never returns a `Result`. A node that is wrong gives a *poisoned* handle, and whatever is built on that is
/// poisoned too. The cause, with the file and line of the mistake, comes out of `Session::new`, a run, `gradients`, an
/// export, or [`Output::check`].
pub struct Graph {
    store: Arc<GraphStore>,
    registry: RefCell<Arc<Registry>>,
    scope: RefCell<Scope>,
    names: RefCell<Names>,
    mistakes: RefCell<Vec<Mistake>>,
    collections: RefCell<BTreeMap<String, Vec<Handle>>>,
    seed: Cell<Option<i64>>,
    enclosure_count: Cell<u32>,
    eager: Option<eager::Eager>,
}

struct Mistake {
    error: Error,
    is_reported: bool,
}

impl Graph {
    /// An empty graph that finds ops by name in `registry`.
    pub fn new(registry: Arc<Registry>) -> Graph {
        Graph {
            store: Arc::new(GraphStore::new()),
            registry: RefCell::new(registry),
            scope: RefCell::default(),
            names: RefCell::default(),
            mistakes: RefCell::default(),
            collections: RefCell::default(),
            seed: Cell::new(None),
            enclosure_count: Cell::new(0),
            eager: None,
        }
    }

    /// Lets this graph find one more op by name, so that graphs which use it can be imported.
    pub fn register(&self, op: &'static Op) -> Result<()> {
        Arc::make_mut(&mut self.registry.borrow_mut()).register(op)
    }

    /// A tensor that each run must feed. A size of -1 may differ from run to run.
    #[track_caller]
    pub fn placeholder<T: Element>(&self, name: &str, shape: impl Into<PartialShape>) -> Output<'_> {
        self.node_of("Placeholder").named(name).attr("dtype", T::DTYPE).attr("shape", shape.into()).output()
    }

    /// A fixed tensor. Rust's types are kept: write `1.0f32` for `float32`.
    #[track_caller]
    pub fn constant(&self, value: impl Into<Tensor>) -> Output<'_> {
        let value = value.into();
        self.node_of("Const").attr("dtype", value.dtype()).attr("value", value).output()
    }

    /// Makes the random ops built from now on repeatable. Each gets a stream of its own.
    pub fn set_seed(&self, seed: i64) {
        self.seed.set(Some(seed));
    }

    /// The seed given to [`set_seed`](Graph::set_seed).
    pub fn seed(&self) -> Option<i64> {
        self.seed.get()
    }

    /// The number of nodes, those inside branches and loops included.
    pub fn node_count(&self) -> usize {
        self.store.read().all().len()
    }

    /// Every node outside branches and loops, oldest first.
    pub fn operations(&self) -> Vec<Operation<'_>> {
        let nodes = self.store.read();
        (0..nodes.all().len()).filter(|&id| nodes[id].enclosure == 0).map(|id| self.operation_at(id)).collect()
    }

    /// The node with this name.
    pub fn operation(&self, name: &str) -> Result<Operation<'_>> {
        Ok(self.operation_at(self.store.read().find_node(name)?))
    }

    /// The tensor with a name such as `logits:0`. A node's name stands for its first output.
    pub fn tensor(&self, name: &str) -> Result<Output<'_>> {
        Ok(self.output_at(self.store.read().find_tensor(name)?))
    }

    /// Appends a tensor to the collection with this name.
    #[track_caller]
    pub fn add_to_collection(&self, name: &str, tensor: Output<'_>) {
        self.collect(name, self.adopt(tensor.graph, tensor.handle));
    }

    /// Appends a node to the collection with this name.
    #[track_caller]
    pub fn add_operation_to_collection(&self, name: &str, operation: Operation<'_>) {
        self.collect(name, self.adopt(operation.graph, operation.handle));
    }

    /// The tensors of a collection, in the order they were added.
    pub fn collection(&self, name: &str) -> Vec<Output<'_>> {
        let handles = self.collections.borrow().get(name).cloned().unwrap_or_default();
        let tensors = handles.into_iter().filter(|handle| !matches!(handle, Handle::Node(_)));
        tensors.map(|handle| Output { graph: self, handle }).collect()
    }

    /// The nodes of a collection, and the producers of its tensors, in the order they were added.
    pub fn collected_operations(&self, name: &str) -> Vec<Operation<'_>> {
        let handles = self.collections.borrow().get(name).cloned().unwrap_or_default();
        handles.into_iter().map(|handle| Output { graph: self, handle }.operation()).collect()
    }

    /// Every collection with the names in it: `node:0` for a tensor, and `node` for a node.
    #[doc(hidden)]
    pub fn collected_names(&self) -> Vec<(String, Vec<String>)> {
        let name = |&handle: &Handle| match handle {
            Handle::Tensor { .. } => Output { graph: self, handle }.name(),
            _ => Operation { graph: self, handle }.name(),
        };
        self.collections
            .borrow()
            .iter()
            .map(|(key, handles)| (key.clone(), handles.iter().map(name).collect()))
            .collect()
    }

    /// Fails with the oldest building mistake that has not been reported yet.
    pub fn check(&self) -> Result<()> {
        let unreported = self.mistakes.borrow().iter().position(|mistake| !mistake.is_reported);
        unreported.map_or(Ok(()), |index| Err(self.report(index)))
    }

    /// A poisoned handle, for a builder function that finds its own arguments wrong.
    #[track_caller]
    pub fn mistake(&self, error: Error) -> Output<'_> {
        Output { graph: self, handle: self.poison(error.note(self.origin().to_string())) }
    }

    #[doc(hidden)]
    pub fn store(&self) -> &Arc<GraphStore> {
        &self.store
    }

    #[doc(hidden)]
    pub fn output_at(&self, port: Port) -> Output<'_> {
        Output { graph: self, handle: Handle::tensor(port) }
    }

    #[doc(hidden)]
    pub fn operation_at(&self, id: NodeId) -> Operation<'_> {
        Operation { graph: self, handle: Handle::Node(id as u32) }
    }

    fn collect(&self, name: &str, handle: Handle) {
        self.collections.borrow_mut().entry(name.to_owned()).or_default().push(handle);
    }

    /// A handle as this graph can use it: poisoned, if it is another graph's.
    #[track_caller]
    fn adopt(&self, owner: &Graph, handle: Handle) -> Handle {
        if std::ptr::eq(owner, self) {
            return handle;
        }
        if let Err(cause) = (Output { graph: owner, handle }).port() {
            return self.poison(cause);
        }
        let name = Output { graph: owner, handle }.operation().name();
        self.mistake(error!(InvalidArgument, "{name:?} belongs to another graph")).handle
    }

    fn poison(&self, error: Error) -> Handle {
        let mut mistakes = self.mistakes.borrow_mut();
        mistakes.push(Mistake { error, is_reported: false });
        Handle::Poisoned(mistakes.len() as u32 - 1)
    }

    fn report(&self, index: usize) -> Error {
        let mistake = &mut self.mistakes.borrow_mut()[index];
        mistake.is_reported = true;
        mistake.error.clone()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph of {} nodes", self.node_count())
    }
}
