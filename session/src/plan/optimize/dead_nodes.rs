//! Removing the nodes that no fetch or target depends on any more.

use super::rewrite::rebuild;
use crate::plan::StepGraph;

pub(in crate::plan) fn remove_dead_nodes(step: &mut StepGraph) {
    let mut is_needed = vec![false; step.nodes.len()];
    let mut unvisited: Vec<usize> = step.fetches.iter().filter_map(|fetch| fetch.producer()).collect();
    unvisited.extend(&step.targets);
    while let Some(position) = unvisited.pop() {
        if !std::mem::replace(&mut is_needed[position], true) {
            unvisited.extend(step.nodes[position].predecessors());
        }
    }
    if is_needed.contains(&false) {
        rebuild(step, |step, old, node| if is_needed[old] { step.push(node) } else { usize::MAX });
    }
}
