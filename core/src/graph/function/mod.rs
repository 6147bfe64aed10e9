//! Functions: the bodies of calls, branches and loops.

mod enclose;
mod export;
mod extract;

use std::fmt;
use std::sync::Arc;

pub use enclose::Enclosed;
pub use export::Exporter;

use super::{Graph, GraphStore, Node, NodeId, Nodes, Operation, Output, OutputInfo, Port};
use crate::proto::NameAttrList;
use crate::{Result, ensure};

/// A graph with arguments and results, held in an attribute of the nodes that run it. It never changes.
pub struct FunctionBody {
    name: String,
    /// Its first nodes are placeholders, one for each argument.
    store: Arc<GraphStore>,
    arg_count: usize,
    results: Vec<Port>,
    /// The nodes that run even if no result needs them.
    effects: Vec<NodeId>,
    is_stateful: bool,
    /// Whether any node has effects, be it one of `effects` or one that only a result needs.
    has_effects: bool,
    may_wait: bool,
    /// The number of nodes with each call written out, as planning does.
    pub(super) expanded_size: usize,
    /// How an imported function is referred to. Its definition passes through to an export unchanged.
    imported_as: Option<NameAttrList>,
}

impl FunctionBody {
    pub(super) fn new(
        name: &str,
        store: Arc<GraphStore>,
        arg_count: usize,
        results: Vec<Port>,
        effects: Vec<NodeId>,
    ) -> Self {
        let nodes = store.read();
        let is_stateful = nodes.all().iter().any(|node| node.op.is_stateful());
        let has_effects = nodes.all().iter().any(|node| node.has_effects());
        let may_wait = nodes.all().iter().any(|node| node.may_wait());
        let inner = nodes.all().iter().flat_map(|node| node.functions()).map(|function| function.expanded_size);
        let expanded_size = inner.fold(nodes.all().len(), usize::saturating_add);
        drop(nodes);
        FunctionBody {
            name: name.to_owned(),
            store,
            arg_count,
            results,
            effects,
            is_stateful,
            has_effects,
            may_wait,
            expanded_size,
            imported_as: None,
        }
    }

    pub(super) fn imported(self, reference: &NameAttrList) -> FunctionBody {
        FunctionBody { imported_as: Some(reference.clone()), ..self }
    }

    /// The name, which need not be unique.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether any of its ops is stateful.
    pub fn is_stateful(&self) -> bool {
        self.is_stateful
    }
}

#[doc(hidden)]
impl FunctionBody {
    pub fn store(&self) -> &Arc<GraphStore> {
        &self.store
    }

    pub fn args(&self) -> Vec<Port> {
        (0..self.arg_count).map(|node| Port { node, index: 0 }).collect()
    }

    pub fn results(&self) -> &[Port] {
        &self.results
    }

    pub fn effects(&self) -> &[NodeId] {
        &self.effects
    }

    pub fn infos(&self, ports: &[Port]) -> Vec<OutputInfo> {
        let nodes = self.store.read();
        ports.iter().map(|&port| nodes.output(port).clone()).collect()
    }

    /// Which arguments the effects and the chosen results depend on.
    pub fn args_needed_for(&self, results: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let roots = results.into_iter().map(|result| self.results[result].node).chain(self.effects.iter().copied());
        let mut is_reached = self.store.read().ancestors(roots.collect(), |_| true, |_| true);
        is_reached.truncate(self.arg_count);
        is_reached
    }

    /// Whether a result is just the argument at the same position, as in a loop for the values that it only uses.
    pub fn passes_on(&self, position: usize) -> bool {
        let nodes = self.store.read();
        let mut port = self.results[position];
        while nodes[port.node].op.name() == "Identity" && nodes[port.node].defect.is_none() {
            port = nodes[port.node].inputs[0];
        }
        port.node == position && position < self.arg_count
    }

    /// Checks the types of the arguments and the results against those of the node that runs the function.
    pub fn check_types(&self, args: &[crate::DType], results: Option<&[crate::DType]>) -> Result<()> {
        for (side, ports, wanted) in [("takes", &self.args(), Some(args)), ("gives", &self.results, results)] {
            let own: Vec<_> = self.infos(ports).into_iter().map(|info| info.dtype).collect();
            let wanted = wanted.unwrap_or(&own);
            ensure!(own == wanted, InvalidArgument, "function {:?} {side} {own:?}, not {wanted:?}", self.name);
        }
        Ok(())
    }
}

/// Two are equal only if they are the same.
impl PartialEq for FunctionBody {
    fn eq(&self, other: &FunctionBody) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Debug for FunctionBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "function {:?}", self.name)
    }
}

/// A copy of a function's nodes that can be built on, as its gradient needs.
pub struct OpenFunction {
    graph: Graph,
    original: Arc<FunctionBody>,
}

impl OpenFunction {
    /// The copy finds ops by name as `host` does.
    pub fn new(host: &Graph, function: &Arc<FunctionBody>) -> OpenFunction {
        let graph = Graph::new(Arc::clone(&host.registry.borrow()));
        let mut copy = graph.store.write();
        function.store.read().all().iter().for_each(|node| _ = copy.push(Node::clone(node)));
        drop(copy);
        OpenFunction { graph, original: Arc::clone(function) }
    }

    /// The graph to build in.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The function that was copied.
    pub fn original(&self) -> &FunctionBody {
        &self.original
    }

    /// The placeholders that stand for the arguments.
    pub fn args(&self) -> Vec<Output<'_>> {
        self.original.args().into_iter().map(|port| self.graph.output_at(port)).collect()
    }

    /// The results.
    pub fn results(&self) -> Vec<Output<'_>> {
        self.original.results.iter().map(|&port| self.graph.output_at(port)).collect()
    }

    /// The nodes that must run.
    pub fn effects(&self) -> Vec<Operation<'_>> {
        self.original.effects.iter().map(|&id| self.graph.operation_at(id)).collect()
    }
}

impl Nodes {
    /// Marks `roots` and all that they depend on, along the data and control edges that the two tests accept.
    pub fn ancestors(
        &self,
        roots: Vec<NodeId>,
        follows: impl Fn(Port) -> bool,
        awaits: impl Fn(NodeId) -> bool,
    ) -> Vec<bool> {
        let (mut is_reached, mut unvisited) = (vec![false; self.all().len()], roots);
        while let Some(id) = unvisited.pop() {
            if !std::mem::replace(&mut is_reached[id], true) {
                unvisited.extend(self[id].inputs.iter().filter(|&&port| follows(port)).map(|port| port.node));
                unvisited.extend(self[id].controls.iter().filter(|&&control| awaits(control)));
            }
        }
        is_reached
    }
}

impl Node {
    /// The functions in the node's attributes.
    pub fn functions(&self) -> impl Iterator<Item = &Arc<FunctionBody>> {
        self.attrs.functions()
    }

    /// Whether the node may have to wait for something outside its own run.
    pub fn may_wait(&self) -> bool {
        self.op.may_wait() || self.functions().any(|function| function.may_wait)
    }

    /// Whether running the node matters even if nothing uses its outputs. Making a handle or drawing random numbers
    /// does not.
    pub fn has_effects(&self) -> bool {
        if self.functions().next().is_some() {
            return self.functions().any(|function| function.has_effects);
        }
        let makes_handle =
            self.outputs.first().is_some_and(|output| output.is_ref || output.dtype == crate::DType::Resource);
        !(self.op.is_read_only() || self.op.is_random() || (makes_handle && self.inputs.is_empty()))
    }
}
