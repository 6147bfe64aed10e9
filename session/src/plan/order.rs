//! Making the reads and writes of each variable happen in the order in which they were built.
//!
//! TensorFlow lets accesses with no path between them race. Ordering them is one of the outcomes that it allows, and
//! makes results independent of scheduling. All new edges point forward, so they cannot close a cycle.

use foldhash::HashMap;
use tensorweir_core::DType;

use super::{StepGraph, StepNode, Value};

#[derive(Default)]
struct Accesses {
    last_write: Option<usize>,
    /// The reads since then, and the nodes that use the values read. A write that waits for those too finds the
    /// variable's buffer unshared, and need not copy it.
    readers: Vec<usize>,
}

pub(super) fn order_accesses(step: &mut StepGraph) {
    let mut resource_ids: HashMap<(String, String), usize> = HashMap::default();
    let fed_handles = step.feeds.iter().enumerate().filter(|(_, feed)| feed.info().dtype == DType::Resource);
    let mut handles: HashMap<Value, usize> = fed_handles.map(|(position, _)| Value::Fed(position)).zip(0..).collect();
    let mut accesses: Vec<Accesses> = handles.iter().map(|_| Accesses::default()).collect();
    let mut values_read: HashMap<Value, (usize, usize)> = HashMap::default();
    // Such a node may be waiting for a later one, as a dequeue does for an enqueue, so nothing is made to follow it.
    let mut may_be_held_up = Vec::with_capacity(step.nodes.len());
    // Past a Switch or inside a frame, an edge would spread deadness or cross frames. Such nodes keep their own order.
    let follows_flow = step.follows_flow();
    for (position, node) in step.nodes.iter_mut().enumerate() {
        if follows_flow[position] {
            may_be_held_up.push(true);
            continue;
        }
        let ends_by_itself = !node.may_wait() || node.op().needs_no_other_node();
        let can_lead = ends_by_itself && !node.predecessors().any(|earlier| may_be_held_up[earlier]);
        may_be_held_up.push(!can_lead);
        let resources: Vec<usize> = node.inputs.iter().filter_map(|input| handles.get(input).copied()).collect();
        for &(resource, device) in node.inputs.iter().filter_map(|input| values_read.get(input)) {
            accesses[resource].readers.extend((can_lead && device == node.device).then_some(position));
        }
        for &resource in resources.iter().filter(|_| node.op().is_stateful()).collect::<Vec<_>>() {
            let Accesses { last_write, readers } = &mut accesses[resource];
            node.controls.extend(last_write.filter(|&write| write != position));
            if node.is_read_only() {
                readers.extend(can_lead.then_some(position));
                values_read.insert(Value::Output { node: position, index: 0 }, (resource, node.device));
                continue;
            }
            node.controls.extend(readers.iter().filter(|&&reader| reader != position));
            if can_lead {
                readers.clear();
                *last_write = Some(position);
            }
        }
        for index in (0..node.outputs.len()).filter(|&index| node.outputs[index] == DType::Resource) {
            // A function's results can be any of its arguments; a loop keeps their positions.
            let passed_on = node.inputs.get(index).and_then(|input| handles.get(input)).or(resources.first()).copied();
            let resource = passed_on.unwrap_or_else(|| {
                *resource_ids.entry(shared_key(node)).or_insert_with(|| {
                    accesses.push(Accesses::default());
                    accesses.len() - 1
                })
            });
            handles.insert(Value::Output { node: position, index }, resource);
        }
    }
}

/// Nodes with the same container and shared name stand for the same resource.
fn shared_key(node: &StepNode) -> (String, String) {
    let text = |attr| node.attrs().get::<String>(attr).ok().filter(|text| !text.is_empty());
    (text("container").unwrap_or_default(), text("shared_name").unwrap_or_else(|| node.name().to_owned()))
}
