//! Finding the nodes that a request needs.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tensorweir_core::graph::{Node, NodeId, Nodes, Port, closes_a_loop};
use tensorweir_core::wording::listing;
use tensorweir_core::{Error, Result, ensure, error};

use crate::request::Request;

pub(super) struct Pruned {
    /// In the graph's order, as far as that puts inputs first.
    pub needed: Vec<NodeId>,
    /// The position of each fed tensor among the feeds.
    pub fed: HashMap<Port, usize>,
}

fn is_placeholder(node: &Node) -> bool {
    matches!(node.op.name(), "Placeholder" | "PlaceholderV2")
}

/// A feed cuts off the producer of its tensor, but not a control edge from it: that node still runs, unless it is a
/// placeholder.
pub(super) fn prune(nodes: &Nodes, request: &Request) -> Result<Pruned> {
    let mut fed = HashMap::default();
    for (position, &port) in request.feeds.iter().enumerate() {
        ensure!(fed.insert(port, position).is_none(), InvalidArgument, "{:?} is fed twice", nodes.tensor_name(port));
    }
    let is_computed = |port: Port| !fed.contains_key(&port);
    let must_run = |node: NodeId| !is_placeholder(&nodes[node]) || is_computed(Port { node, index: 0 });
    let producers = request.fetches.iter().filter(|fetch| is_computed(fetch.port)).map(|fetch| fetch.port.node);
    let targets = request.targets.iter().copied().filter(|&node| must_run(node));
    let is_needed = nodes.ancestors(producers.chain(targets).collect(), is_computed, must_run);
    let needed: Vec<NodeId> = (0..is_needed.len()).filter(|&id| is_needed[id]).collect();
    let mut named = request.feeds.iter().map(|port| port.node).chain(needed.iter().copied());
    named.try_for_each(|id| nodes[id].check_not_enclosed())?;
    check_defects(nodes, &needed)?;
    check_feeds(nodes, &needed)?;
    Ok(Pruned { needed: with_late_inputs_first(nodes, needed, &fed), fed })
}

pub(super) fn is_back_edge(nodes: &Nodes, consumer: NodeId, input: Port) -> bool {
    input.node > consumer && closes_a_loop(nodes[input.node].op.name(), nodes[consumer].op.name())
}

/// The inputs that a gradient has added to a loop were built after it, from nothing that was.
fn with_late_inputs_first(nodes: &Nodes, needed: Vec<NodeId>, fed: &HashMap<Port, usize>) -> Vec<NodeId> {
    let (mut ordered, mut moved) = (Vec::with_capacity(needed.len()), BTreeSet::new());
    for id in needed {
        let is_late = |consumer: NodeId, port: &Port| {
            port.node > id && !fed.contains_key(port) && !is_back_edge(nodes, consumer, *port)
        };
        let (mut late, mut unvisited) = (BTreeSet::new(), Vec::new());
        let mut next = (!moved.contains(&id)).then_some(id);
        while let Some(consumer) = next {
            let inputs = nodes[consumer].inputs.iter().filter(|port| is_late(consumer, port));
            unvisited.extend(inputs.map(|port| port.node).filter(|&input| moved.insert(input) && late.insert(input)));
            next = unvisited.pop();
        }
        ordered.extend(late.into_iter().chain((!moved.contains(&id)).then_some(id)));
    }
    ordered
}

fn check_defects(nodes: &Nodes, needed: &[NodeId]) -> Result<()> {
    let first = needed.iter().find_map(|&id| Some((&nodes[id], nodes[id].defect.as_deref()?)));
    first.map_or(Ok(()), |(node, defect)| Err(nodes.blame(defect.error.clone(), node)))
}

/// Planning stops at the first node that cannot run. This adds all else of the kind that the request needs.
pub(crate) fn with_other_defects(error: Error, nodes: &Nodes, request: &Request) -> Error {
    let is_computed = |port: Port| !request.feeds.contains(&port);
    let producers = request.fetches.iter().filter(|fetch| is_computed(fetch.port)).map(|fetch| fetch.port.node);
    let is_needed = nodes.ancestors(producers.chain(request.targets.iter().copied()).collect(), is_computed, |_| true);
    let (reported, others): (Vec<_>, Vec<_>) =
        nodes.unsupported_among(&is_needed).into_iter().partition(|each| error.message().ends_with(each.cause()));
    if reported.is_empty() || others.is_empty() {
        return error;
    }
    let described = others.iter().map(|each| {
        if each.cause().starts_with("op ") { each.op().to_owned() } else { format!("{} ({})", each.op(), each.cause()) }
    });
    error.note(format!("also not supported: {}", listing(described, 50)))
}

fn check_feeds(nodes: &Nodes, needed: &[NodeId]) -> Result<()> {
    let unfed: Vec<_> = needed.iter().map(|&id| &nodes[id]).filter(|node| is_placeholder(node)).collect();
    let Some(first) = unfed.first() else { return Ok(()) };
    let described =
        unfed.iter().map(|node| format!("{:?} ({}{})", node.name, node.outputs[0].dtype, node.outputs[0].shape));
    let noun = if unfed.len() == 1 { "placeholder" } else { "placeholders" };
    Err(error!(InvalidArgument, "this run needs a feed for {noun} {}", listing(described, 100)).at_node(&first.name))
}
