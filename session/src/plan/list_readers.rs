//! Running the readers of a list before the node that changes it, which can then do so without a copy.
//!
//! The gradient of a loop reads and changes a list in every iteration, so a copy each time would make it quadratic.

use foldhash::HashMap;

use super::{StepGraph, StepNode};

const CHANGERS: [&str; 5] = [
    "TensorListSetItem",
    "TensorListPushBack",
    "TensorListPopBack",
    "TensorListResize",
    "TensorListScatterIntoExistingList",
];
const READERS: [&str; 4] = ["TensorListGetItem", "TensorListGather", "TensorListLength", "TensorListElementShape"];

pub(super) fn read_before_changing(mut step: StepGraph) -> StepGraph {
    let list_of =
        |node: &StepNode, ops: &[&str]| ops.contains(&node.op().name()).then(|| (node.inputs[0], node.device));
    let changers =
        step.nodes.iter().enumerate().rev().filter_map(|(position, node)| Some((list_of(node, &CHANGERS)?, position)));
    let first_changer: HashMap<_, usize> = changers.collect();
    // New edges could spread deadness, or make a node wait for what is waiting for it.
    if first_changer.is_empty() || step.nodes.iter().any(|node| node.is_flow() || node.may_wait()) {
        return step;
    }
    // Each node goes just before the one at its anchor, or is that one. Nodes that need nothing go first of all.
    let mut anchors: Vec<(usize, bool)> = step
        .nodes
        .iter()
        .enumerate()
        .map(|(position, node)| if node.is_free_constant() { (0, false) } else { (position, true) })
        .collect();
    for reader in 0..step.nodes.len() {
        let Some(&changer) = list_of(&step.nodes[reader], &READERS).and_then(|list| first_changer.get(&list)) else {
            continue;
        };
        if step.nodes[reader].predecessors().all(|earlier| anchors[earlier] < (changer, true)) {
            anchors[reader] = anchors[reader].min((changer, false));
            step.nodes[changer].controls.push(reader);
        }
    }
    let mut nodes: Vec<_> = step.nodes.into_iter().enumerate().collect();
    nodes.sort_by_key(|(position, node)| (anchors[*position], !node.is_free_constant()));
    let mut moved_to = vec![0; nodes.len()];
    nodes.iter().enumerate().for_each(|(new, (old, _))| moved_to[*old] = new);
    step.nodes = nodes.into_iter().map(|(_, node)| node).collect();
    step.nodes.iter_mut().flat_map(|node| &mut node.controls).for_each(|control| *control = moved_to[*control]);
    step.targets.iter_mut().for_each(|target| *target = moved_to[*target]);
    for value in step.nodes.iter_mut().flat_map(|node| &mut node.inputs).chain(&mut step.fetches) {
        *value = value.moved(&moved_to);
    }
    step
}
