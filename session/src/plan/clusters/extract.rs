//! Replacing the nodes of each cluster by one.

use std::sync::Arc;

use foldhash::HashMap;
use tensorweir_core::hlo::Type;
use tensorweir_core::op::Attrs;
use tensorweir_core::{DType, PartialShape, Result};

use super::stages::Stage;
use super::{Cluster, Level, is_accelerator};
use crate::plan::{FedTensor, Planning, Replicas, StepGraph, StepNode, Value, optimize};

pub(super) fn contract(step: StepGraph, stages: &[Stage], level: Level, planning: &Planning) -> Result<StepGraph> {
    let mut order: Vec<usize> = (0..step.nodes.len()).collect();
    order.sort_by_key(|&position| stages[position]);
    let groups: Vec<_> = order.chunk_by(|&a, &b| stages[a] == stages[b] && stages[a].class.is_some()).collect();
    let mut positions = vec![0; order.len()];
    for (new, group) in groups.iter().enumerate() {
        group.iter().for_each(|&old| positions[old] = new);
    }
    // The values that leave each cluster, and the number that each has among its outputs.
    let (mut outputs, mut numbers) = (vec![Vec::new(); groups.len()], HashMap::default());
    let uses = step
        .nodes
        .iter()
        .zip(&positions)
        .flat_map(|(node, &at)| node.inputs.iter().map(move |input| (input, Some(at))));
    for (&value, user) in uses.chain(step.fetches.iter().map(|fetch| (fetch, None))) {
        if let Some(node) =
            value.producer().filter(|&node| stages[node].class.is_some() && user != Some(positions[node]))
        {
            let own = &mut outputs[positions[node]];
            numbers.entry(value).or_insert_with(|| (own.len(), own.push(value)).0);
        }
    }
    let moved = |value: Value| match (value.moved(&positions), numbers.get(&value)) {
        (Value::Output { node, .. }, Some(&index)) => Value::Output { node, index },
        (moved, _) => moved,
    };
    let mut outer = StepGraph { feeds: step.feeds.clone(), ..StepGraph::default() };
    for (group, outputs) in groups.iter().zip(&outputs) {
        let first = &step.nodes[group[0]];
        let mut node = match stages[group[0]].class {
            Some(_) => launch_of(&step, group, outputs, level, planning)?,
            None if first.op().name() == "WeirReplicate" && is_accelerator(&planning.devices[first.device]) => {
                replicated(first, planning)
                    .map_err(|error| if error.node().is_some() { error } else { first.source.blame(error, &[]) })?
            }
            None => first.clone(),
        };
        node.inputs.iter_mut().for_each(|input| *input = moved(*input));
        node.controls.iter_mut().for_each(|control| *control = positions[*control]);
        outer.push(node);
    }
    outer.fetches = step.fetches.iter().map(|&fetch| moved(fetch)).collect();
    outer.targets = step.targets.iter().map(|&target| positions[target]).collect();
    optimize::remove_dead_nodes(&mut outer);
    Ok(outer)
}

fn name_of(step: &StepGraph, value: Value) -> String {
    match value {
        Value::Fed(position) => step.feeds[position].name(),
        Value::Output { node, index } => format!("{}:{index}", step.nodes[node].name()),
    }
}

/// The node's edges are still those of `step`.
fn launch_of(
    step: &StepGraph,
    members: &[usize],
    outputs: &[Value],
    level: Level,
    planning: &Planning,
) -> Result<StepNode> {
    let (mut inner, mut inputs, mut controls) = (StepGraph::default(), Vec::new(), Vec::new());
    let (mut positions, mut feeds) = (HashMap::<usize, usize>::default(), HashMap::default());
    for &member in members {
        let mut node = step.nodes[member].clone();
        for input in &mut node.inputs {
            let is_copied = |producer: &StepNode| producer.is_free_constant() && Type::supports(producer.outputs[0]);
            *input = match *input {
                Value::Output { node, index } if positions.contains_key(&node) || is_copied(&step.nodes[node]) => {
                    Value::Output {
                        node: *positions.entry(node).or_insert_with(|| inner.push(step.nodes[node].clone())),
                        index,
                    }
                }
                outside => Value::Fed(*feeds.entry(outside).or_insert_with(|| (inputs.len(), inputs.push(outside)).0)),
            };
        }
        let (inside, outside): (Vec<_>, Vec<_>) =
            node.controls.iter().partition(|control| positions.contains_key(control));
        controls.extend(outside);
        node.controls = inside.iter().map(|control| positions[control]).collect();
        let position = inner.push(node);
        positions.insert(member, position);
        inner.targets.push(position);
    }
    let inside = |value: &Value| match *value {
        Value::Output { node, index } => Value::Output { node: positions[&node], index },
        fed => fed,
    };
    inner.fetches = outputs.iter().map(inside).collect();
    inner.feeds = stand_ins(inputs.iter().map(|&input| step.dtype(input)))?;
    let last = &step.nodes[members[members.len() - 1]];
    let device = &planning.devices[last.device];
    let cluster = Cluster {
        name: format!("{}/_cluster", last.name()),
        attrs: Attrs::new(),
        step: inner,
        input_names: inputs.iter().map(|&input| name_of(step, input)).collect(),
        cores: vec![device.index().filter(|_| is_accelerator(device)).unwrap_or(0) as usize],
        own_args: None,
        replicated: None,
        level,
    };
    let mut node =
        StepNode::launching(cluster, last.source.clone(), outputs.iter().map(|&value| step.dtype(value)), last.device);
    (node.inputs, node.controls) = (inputs.into(), controls);
    Ok(node)
}

fn stand_ins(dtypes: impl Iterator<Item = DType>) -> Result<Vec<FedTensor>> {
    let graph = tensorweir_ops::graph();
    let stand_in = |dtype: DType| {
        let placeholder =
            graph.node_of("Placeholder").attr("dtype", dtype).attr("shape", PartialShape::UNKNOWN).output();
        Ok(FedTensor { store: Arc::clone(graph.store()), port: placeholder.port()? })
    };
    dtypes.map(stand_in).collect()
}

fn replicated(node: &StepNode, planning: &Planning) -> Result<StepNode> {
    let Replicas { step, cores, own_args, .. } = Replicas::of(node, planning)?;
    let input_names = step.feeds.iter().map(FedTensor::name).collect();
    let (name, own_args, replicated) = (node.name().to_owned(), Some(own_args), Some(Box::new(node.clone())));
    let level = Level::Function;
    let cluster = Cluster { name, attrs: Attrs::new(), step, input_names, cores, own_args, replicated, level };
    let mut launch = StepNode::launching(cluster, node.source.clone(), node.outputs.clone(), node.device);
    (launch.inputs, launch.controls) = (node.inputs.clone(), node.controls.clone());
    Ok(launch)
}
