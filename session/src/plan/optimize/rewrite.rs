//! What the passes share.

use smallvec::SmallVec;
use tensorweir_core::op::Attrs;
use tensorweir_core::{DType, Tensor};
use tensorweir_ops::registry;

use crate::plan::{StepGraph, StepNode, Value};

/// A node hands on at most this many edges to each of its users, which keeps the passes linear.
pub(super) const MOST_INHERITED: usize = 4;

pub(super) type Positions = SmallVec<[usize; MOST_INHERITED]>;

/// Builds the step anew. `place` gets each node with its old position and its new edges, appends what it likes, and
/// gives the position of the node that now has those outputs. That may be anything if nothing uses them.
pub(super) fn rebuild(step: &mut StepGraph, mut place: impl FnMut(&mut StepGraph, usize, StepNode) -> usize) {
    let count = step.nodes.len();
    let (mut positions, mut back_edges) = (Vec::with_capacity(count), Vec::new());
    for (old, mut node) in std::mem::replace(&mut step.nodes, Vec::with_capacity(count)).into_iter().enumerate() {
        let mut late = Positions::new();
        for (index, input) in node.inputs.iter_mut().enumerate() {
            match input.producer() {
                Some(producer) if producer >= old => late.push(index),
                _ => *input = input.moved(&positions),
            }
        }
        node.controls.iter_mut().for_each(|control| *control = positions[*control]);
        positions.push(place(step, old, node));
        back_edges.extend(late.into_iter().map(|index| (positions[old], index)));
    }
    for (merge, index) in back_edges {
        if let Some(merge) = step.nodes.get_mut(merge) {
            merge.inputs[index] = merge.inputs[index].moved(&positions);
        }
    }
    step.fetches.iter_mut().for_each(|fetch| *fetch = fetch.moved(&positions));
    step.targets.iter_mut().for_each(|target| *target = positions[*target]);
}

/// Whether the node's outputs are its inputs.
pub(super) fn is_identity(node: &StepNode) -> bool {
    matches!(
        node.op().name(),
        "Identity" | "IdentityN" | "RefIdentity" | "Snapshot" | "StopGradient" | "PreventGradient" | "NoOp"
    )
}

pub(super) fn has_functions(node: &StepNode) -> bool {
    node.attrs().functions().next().is_some()
}

/// Those of `positions` that take any time to end, in order and each once.
pub(super) fn worth_awaiting(step: &StepGraph, positions: impl IntoIterator<Item = usize>) -> Positions {
    let mut awaited: Positions =
        positions.into_iter().filter(|&position| !step.nodes[position].is_free_constant()).collect();
    awaited.sort_unstable();
    awaited.dedup();
    awaited
}

/// A node in the place of `like` that gives `values` once `controls` have ended.
pub(super) fn identity(
    like: &StepNode,
    name: String,
    values: impl IntoIterator<Item = (Value, DType)>,
    controls: impl IntoIterator<Item = usize>,
) -> StepNode {
    let (inputs, outputs): (SmallVec<[Value; 2]>, SmallVec<[DType; 4]>) = values.into_iter().unzip();
    let op = ["NoOp", "Identity", "IdentityN"][inputs.len().min(2)];
    let op = registry().get(op).expect("the identities are standard ops");
    let mut node = StepNode::inserted((op, name, Attrs::new()), like.source.clone(), outputs, like.device);
    (node.inputs, node.controls, node.xla) = (inputs, controls.into_iter().collect(), like.xla.clone());
    node
}

/// Appends a constant on behalf of `like`.
pub(super) fn push_constant(step: &mut StepGraph, like: &StepNode, name: String, value: Tensor) -> Value {
    Value::Output { node: step.push(StepNode::constant(name, value, like.source.clone(), like.device)), index: 0 }
}
