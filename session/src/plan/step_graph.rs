//! The graph of one step, which the stages of planning rewrite.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorweir_core::graph::{GraphStore, Node, NodeId, OutputInfo, Port};
use tensorweir_core::op::{Attrs, Op};
use tensorweir_core::{DType, Error, Shape, Tensor};

use super::clusters::{Cluster, LAUNCH, Marks};

/// Nodes come after their inputs and control inputs, but for the back edge of each Merge that heads a loop.
#[derive(Clone, Default)]
pub(crate) struct StepGraph {
    pub nodes: Vec<StepNode>,
    pub feeds: Vec<FedTensor>,
    pub fetches: Vec<Value>,
    /// The nodes that must run even if no fetch needs them.
    pub targets: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct FedTensor {
    pub store: Arc<GraphStore>,
    pub port: Port,
}

impl FedTensor {
    pub fn name(&self) -> String {
        self.store.read().tensor_name(self.port)
    }

    pub fn info(&self) -> OutputInfo {
        self.store.read().output(self.port).clone()
    }
}

/// The node of the user's graph, or of a function, that errors are put down to.
#[derive(Clone)]
pub(crate) struct Source {
    pub store: Arc<GraphStore>,
    pub id: NodeId,
    /// The inlined calls that the node was in, innermost first.
    pub calls: Vec<Arc<str>>,
}

impl Source {
    pub fn new(store: &Arc<GraphStore>, id: NodeId) -> Source {
        Source { store: Arc::clone(store), id, calls: Vec::new() }
    }

    pub fn blame(&self, error: Error, input_shapes: &[Option<Shape>]) -> Error {
        let nodes = self.store.read();
        self.note_calls(nodes.blame_with_shapes(error, &nodes[self.id], input_shapes))
    }

    pub fn note_calls(&self, error: Error) -> Error {
        self.calls.iter().fold(error, |error, call| error.note(format!("in the call {call:?}")))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    /// The feed at this position. Every device has it.
    Fed(usize),
    /// An output of the step's node at this position.
    Output { node: usize, index: usize },
}

impl Value {
    pub fn producer(self) -> Option<usize> {
        if let Value::Output { node, .. } = self { Some(node) } else { None }
    }

    /// The same value, given the new position of each node.
    pub fn moved(self, positions: &[usize]) -> Value {
        if let Value::Output { node, index } = self { Value::Output { node: positions[node], index } } else { self }
    }
}

#[derive(Clone)]
pub(crate) struct StepNode {
    definition: Definition,
    pub source: Source,
    pub inputs: SmallVec<[Value; 2]>,
    pub controls: Vec<usize>,
    /// The types at run time, when a reference is a resource handle.
    pub outputs: SmallVec<[DType; 4]>,
    pub device: usize,
    pub xla: Marks,
}

#[derive(Clone)]
enum Definition {
    /// The node, and its name in this step.
    Original(Arc<Node>, Arc<str>),
    Inserted(Box<(&'static Op, String, Attrs)>),
    Cluster(Arc<Cluster>),
}

impl StepNode {
    /// A node of the user's graph, as yet without edges.
    pub fn original(source: Source, node: &Arc<Node>, prefix: &str, device: usize) -> StepNode {
        let name = if prefix.is_empty() { Arc::clone(&node.name) } else { format!("{prefix}{}", node.name).into() };
        let outputs = node.outputs.iter().map(|output| if output.is_ref { DType::Resource } else { output.dtype });
        StepNode::new(Definition::Original(Arc::clone(node), name), source, outputs.collect(), device)
    }

    /// A node that planning adds, as yet without edges.
    pub fn inserted(
        (op, name, attrs): (&'static Op, String, Attrs),
        source: Source,
        outputs: impl IntoIterator<Item = DType>,
        device: usize,
    ) -> StepNode {
        StepNode::new(Definition::Inserted(Box::new((op, name, attrs))), source, outputs.into_iter().collect(), device)
    }

    /// The node that runs a cluster, as yet without edges.
    pub fn launching(
        cluster: Cluster,
        source: Source,
        outputs: impl IntoIterator<Item = DType>,
        device: usize,
    ) -> StepNode {
        StepNode::new(Definition::Cluster(Arc::new(cluster)), source, outputs.into_iter().collect(), device)
    }

    pub fn constant(name: String, value: Tensor, source: Source, device: usize) -> StepNode {
        let (mut attrs, dtype) = (Attrs::new(), value.dtype());
        attrs.set("dtype", dtype);
        attrs.set("value", value);
        let op = tensorweir_ops::registry().get("Const").expect("Const is a standard op");
        StepNode::inserted((op, name, attrs), source, [dtype], device)
    }

    fn new(definition: Definition, source: Source, outputs: SmallVec<[DType; 4]>, device: usize) -> StepNode {
        StepNode {
            definition,
            source,
            inputs: SmallVec::new(),
            controls: Vec::new(),
            outputs,
            device,
            xla: Marks::default(),
        }
    }

    /// The same node under another name, after `change` has seen its attributes.
    pub fn copied(&self, name: String, change: impl FnOnce(&mut Attrs)) -> StepNode {
        let mut attrs = self.attrs().clone();
        change(&mut attrs);
        let definition = match &self.definition {
            Definition::Original(node, _) => {
                let mut node = Node::clone(node);
                node.attrs = attrs;
                Definition::Original(Arc::new(node), name.into())
            }
            _ => Definition::Inserted(Box::new((self.op(), name, attrs))),
        };
        StepNode { definition, ..self.clone() }
    }

    pub fn is_original(&self) -> bool {
        matches!(self.definition, Definition::Original(..))
    }

    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        if let Definition::Cluster(cluster) = &self.definition { Some(cluster) } else { None }
    }

    pub fn op(&self) -> &'static Op {
        self.parts().0
    }

    /// Whether the op is one of ours, and not a user's, perhaps of the same name.
    pub fn has_standard_op(&self) -> bool {
        tensorweir_ops::registry().get(self.op().name()).is_some_and(|standard| std::ptr::eq(standard, self.op()))
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    pub fn attrs(&self) -> &Attrs {
        self.parts().2
    }

    /// Whether the node, or one inside its functions, may have to wait.
    pub fn may_wait(&self) -> bool {
        if let Definition::Original(node, _) = &self.definition { node.may_wait() } else { self.op().may_wait() }
    }

    /// Whether the node leaves the resources that it takes unchanged.
    pub fn is_read_only(&self) -> bool {
        if let Definition::Original(node, _) = &self.definition {
            !node.has_effects()
        } else {
            self.op().is_read_only()
        }
    }

    /// Whether an output is a reference variable in the user's graph.
    pub fn gives_reference(&self, index: usize) -> bool {
        matches!(&self.definition, Definition::Original(node, _) if node.outputs[index].is_ref)
    }

    /// Whether the node only gives the handle to a named resource, and so gives the same each time it runs.
    pub fn is_named_handle(&self) -> bool {
        self.outputs[..] == [DType::Resource]
            && self.predecessors().next().is_none()
            && self.attrs().value("shared_name").is_some()
    }

    /// Whether this is a constant that waits for nothing.
    pub fn is_free_constant(&self) -> bool {
        self.controls.is_empty() && self.op().name() == "Const"
    }

    /// Whether this is a Switch, a Merge or one of the ops of a loop's frame.
    pub fn is_flow(&self) -> bool {
        !matches!(crate::execute::Flow::of(self), Ok(None))
    }

    /// The nodes that must end before this one starts, with repeats.
    pub fn predecessors(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| input.producer()).chain(self.controls.iter().copied())
    }

    fn parts(&self) -> (&'static Op, &str, &Attrs) {
        match &self.definition {
            Definition::Original(node, name) => (node.op, name, &node.attrs),
            Definition::Inserted(parts) => (parts.0, &parts.1, &parts.2),
            Definition::Cluster(cluster) => (&LAUNCH, &cluster.name, &cluster.attrs),
        }
    }
}

impl StepGraph {
    /// For each output of each node, whether it is an input or a fetch.
    pub fn used_outputs(&self) -> Vec<SmallVec<[bool; 8]>> {
        let mut is_used: Vec<_> =
            self.nodes.iter().map(|node| SmallVec::from_elem(false, node.outputs.len())).collect();
        for value in self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.fetches) {
            if let Value::Output { node, index } = *value {
                is_used[node][index] = true;
            }
        }
        is_used
    }

    /// For each node, whether it is or comes after a Switch, a Merge or an op of a frame, and so may be dead or repeat.
    pub fn follows_flow(&self) -> Vec<bool> {
        let mut follows_flow = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            follows_flow.push(node.is_flow() || node.predecessors().any(|earlier| follows_flow[earlier]));
        }
        follows_flow
    }

    /// The type of a value at run time.
    pub fn dtype(&self, value: Value) -> DType {
        match value {
            Value::Fed(position) => self.feeds[position].info().dtype,
            Value::Output { node, index } => self.nodes[node].outputs[index],
        }
    }

    /// Appends a node and returns its position.
    pub fn push(&mut self, node: StepNode) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}
