//! The graph of one step, which the stages of planning rewrite.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorweir_core::DType;
use tensorweir_core::graph::{Node, NodeId, Port};
use tensorweir_core::op::{Attrs, Op};

/// Nodes come after their inputs and control inputs.
pub(crate) struct StepGraph {
    pub nodes: Vec<StepNode>,
    pub feeds: Vec<Port>,
    pub fetches: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    /// The feed at this position. Every device has it.
    Fed(usize),
    /// An output of the step's node at this position.
    Output { node: usize, index: usize },
}

pub(crate) struct StepNode {
    definition: Definition,
    /// The node of the user's graph that errors are put down to.
    pub source: NodeId,
    pub inputs: SmallVec<[Value; 2]>,
    pub controls: Vec<usize>,
    /// The types at run time, when a reference is a resource handle.
    pub outputs: SmallVec<[DType; 4]>,
    pub device: usize,
}

enum Definition {
    Original(Arc<Node>),
    Inserted(Box<(&'static Op, String, Attrs)>),
}

impl StepNode {
    /// A node of the user's graph, as yet without edges.
    pub fn original(source: NodeId, node: &Arc<Node>, device: usize) -> StepNode {
        let outputs = node.outputs.iter().map(|output| if output.is_ref { DType::Resource } else { output.dtype });
        StepNode::new(Definition::Original(Arc::clone(node)), source, outputs.collect(), device)
    }

    /// A node that planning adds, as yet without edges.
    pub fn inserted(
        (op, name, attrs): (&'static Op, String, Attrs),
        source: NodeId,
        output: Option<DType>,
        device: usize,
    ) -> StepNode {
        StepNode::new(Definition::Inserted(Box::new((op, name, attrs))), source, output.into_iter().collect(), device)
    }

    fn new(definition: Definition, source: NodeId, outputs: SmallVec<[DType; 4]>, device: usize) -> StepNode {
        StepNode { definition, source, inputs: SmallVec::new(), controls: Vec::new(), outputs, device }
    }

    pub fn is_original(&self) -> bool {
        matches!(self.definition, Definition::Original(_))
    }

    pub fn op(&self) -> &'static Op {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    pub fn attrs(&self) -> &Attrs {
        self.parts().2
    }

    /// The nodes that must end before this one starts, with repeats.
    pub fn predecessors(&self) -> impl Iterator<Item = usize> {
        let producer = |value: &Value| if let Value::Output { node, .. } = value { Some(*node) } else { None };
        self.inputs.iter().filter_map(producer).chain(self.controls.iter().copied())
    }

    fn parts(&self) -> (&'static Op, &str, &Attrs) {
        match &self.definition {
            Definition::Original(node) => (node.op, &node.name, &node.attrs),
            Definition::Inserted(parts) => (parts.0, &parts.1, &parts.2),
        }
    }
}

impl StepGraph {
    /// Appends a node and returns its position.
    pub fn push(&mut self, node: StepNode) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}
