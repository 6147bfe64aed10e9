//! The edges of a `GraphDef`, and an order of its nodes in which inputs come first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::graph::store::split_tensor_name;
use crate::graph::{Nodes, Port};
use crate::proto::NodeDef;
use crate::wording::suggestion;
use crate::{Result, bail, ensure};

/// A node's inputs, by position in the file. The positions after its last stand for the nodes that the graph has.
#[derive(Default)]
pub(super) struct Links {
    pub inputs: Vec<Port>,
    pub controls: Vec<usize>,
}

pub(super) fn positions_by_name(defs: &[NodeDef]) -> Result<HashMap<&str, usize>> {
    let mut positions = HashMap::default();
    positions.reserve(defs.len());
    for (position, def) in defs.iter().enumerate() {
        ensure!(!def.name.is_empty(), InvalidArgument, "node {position} has no name");
        ensure!(
            positions.insert(&*def.name, position).is_none(),
            InvalidArgument,
            "two nodes are named {:?}",
            def.name
        );
    }
    Ok(positions)
}

pub(super) fn links_of(def: &NodeDef, positions: &HashMap<&str, usize>, existing: Option<&Nodes>) -> Result<Links> {
    let mut links = Links::default();
    for input in &def.input {
        let control = input.strip_prefix('^');
        let (name, index) = split_tensor_name(control.unwrap_or(input));
        let Some(node) = positions.get(name).copied().or_else(|| Some(positions.len() + existing?.id_of(name)?)) else {
            let hint = suggestion(name, positions.keys().copied());
            bail!(InvalidArgument, "node {:?} has input {input:?}, which is not in the graph{hint}", def.name);
        };
        match control {
            Some(_) => links.controls.push(node),
            None => links.inputs.push(Port { node, index }),
        }
    }
    Ok(links)
}

/// Whether an edge between nodes of these ops leads back to the head of a loop.
pub fn closes_a_loop(producer: &str, consumer: &str) -> bool {
    matches!(producer, "NextIteration" | "RefNextIteration") && matches!(consumer, "Merge" | "RefMerge")
}

/// Keeps the order of the file as far as it can, since that is the order in which its author built the nodes.
pub(super) fn topological_order(defs: &[NodeDef], links: &[Links]) -> Result<Vec<usize>> {
    let is_back_edge = |source: usize, node: usize| closes_a_loop(&defs[source].op, &defs[node].op);
    let sources = |node: usize| {
        let Links { inputs, controls } = &links[node];
        inputs
            .iter()
            .map(|port| port.node)
            .filter(move |&source| source < defs.len() && !is_back_edge(source, node))
            .chain(controls.iter().copied().filter(|&source| source < defs.len()))
    };
    if (0..defs.len()).all(|node| sources(node).all(|source| source < node)) {
        return Ok((0..defs.len()).collect());
    }
    let mut pending: Vec<usize> = (0..defs.len()).map(|node| sources(node).count()).collect();
    let mut consumers = vec![Vec::new(); defs.len()];
    (0..defs.len()).for_each(|node| sources(node).for_each(|source| consumers[source].push(node)));
    let mut ready: BinaryHeap<_> = (0..defs.len()).filter(|&node| pending[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(defs.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &consumer in &consumers[node] {
            pending[consumer] -= 1;
            if pending[consumer] == 0 {
                ready.push(Reverse(consumer));
            }
        }
    }
    let Some(mut node) = pending.iter().position(|&count| count > 0) else { return Ok(order) };
    // A stuck node may only be downstream of the cycle; following stuck inputs leads into it.
    let mut is_visited = vec![false; defs.len()];
    while !std::mem::replace(&mut is_visited[node], true) {
        node = sources(node).find(|&source| pending[source] > 0).unwrap_or(node);
    }
    bail!(InvalidArgument, "the graph has a cycle through node {:?}", defs[node].name)
}
