//! Leading edges around the nodes that only pass values on. Their users wait for what they waited for.

use super::rewrite::{MOST_INHERITED, Positions, has_functions, is_identity, worth_awaiting};
use crate::execute::Flow;
use crate::plan::{StepGraph, StepNode, Value};

struct Bypass {
    awaited: Positions,
    /// A control edge from a Switch is alive on both branches, and one from a call does not make it compute the value.
    /// So the identity after those stays for the nodes that only wait for it.
    is_for_data_only: bool,
}

pub(super) fn bypass_identities(step: &mut StepGraph) {
    if !step.nodes.iter().any(is_identity) {
        return;
    }
    let follows_flow = step.follows_flow();
    let mut bypasses: Vec<Option<Bypass>> = Vec::with_capacity(step.nodes.len());
    for (position, &follows_flow) in follows_flow.iter().enumerate() {
        let node = &step.nodes[position];
        // A Merge takes whichever input comes first, so it cannot wait on behalf of one.
        if !matches!(Flow::of(node), Ok(Some(Flow::Merge))) {
            let mut controls = led_around(&node.controls, &bypasses);
            let inputs = node.inputs.iter().map(|&input| source_of(step, input, &bypasses, &mut controls)).collect();
            step.nodes[position].inputs = inputs;
            step.nodes[position].controls = beyond_inputs(step, position, controls);
        }
        bypasses.push(bypass_of(step, &step.nodes[position], follows_flow));
    }
    let mut targets = led_around(&step.targets, &bypasses);
    for position in 0..step.fetches.len() {
        // If the fetch turns out dead, the error is to name it.
        if step.fetches[position].producer().is_some_and(|producer| !follows_flow[producer]) {
            step.fetches[position] = source_of(step, step.fetches[position], &bypasses, &mut targets);
        }
    }
    step.targets = worth_awaiting(step, targets).into_vec();
}

fn bypass_of(step: &StepGraph, node: &StepNode, follows_flow: bool) -> Option<Bypass> {
    let producers = || node.inputs.iter().filter_map(|input| Some(&step.nodes[input.producer()?]));
    if !is_identity(node) || producers().any(|producer| producer.device != node.device) {
        return None;
    }
    let is_for_data_only = producers().any(|producer| producer.is_flow() || has_functions(producer));
    // Control edges carry deadness, and hold a value in its frame.
    if (follows_flow && !node.controls.is_empty()) || ((follows_flow || is_for_data_only) && node.inputs.len() != 1) {
        return None;
    }
    let awaited = worth_awaiting(step, node.predecessors());
    (awaited.len() <= MOST_INHERITED).then_some(Bypass { awaited, is_for_data_only })
}

fn source_of(step: &StepGraph, value: Value, bypasses: &[Option<Bypass>], controls: &mut Positions) -> Value {
    let Value::Output { node, index } = value else { return value };
    let Some(bypass) = &bypasses[node] else { return value };
    let source = step.nodes[node].inputs[index];
    controls.extend(bypass.awaited.iter().copied().filter(|&awaited| Some(awaited) != source.producer()));
    source
}

fn led_around(controls: &[usize], bypasses: &[Option<Bypass>]) -> Positions {
    let replaced = controls.iter().flat_map(|control| match &bypasses[*control] {
        Some(Bypass { awaited, is_for_data_only: false }) => &awaited[..],
        _ => std::slice::from_ref(control),
    });
    replaced.copied().collect()
}

/// Those of `controls` that the node's inputs do not imply.
fn beyond_inputs(step: &StepGraph, position: usize, controls: Positions) -> Vec<usize> {
    if controls.is_empty() {
        return Vec::new();
    }
    let producers = worth_awaiting(step, step.nodes[position].inputs.iter().filter_map(|input| input.producer()));
    worth_awaiting(step, controls).into_iter().filter(|control| producers.binary_search(control).is_err()).collect()
}
