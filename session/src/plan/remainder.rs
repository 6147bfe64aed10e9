//! The part of a step that a partial run has yet to do, from which each of its calls cuts a smaller step.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tensorweir_core::wording::listing;
use tensorweir_core::{DType, Result, Tensor, ensure, error};

use super::{FedTensor, Source, StepGraph, StepNode, Value};
use crate::execute::Flow;

pub(crate) struct Remainder {
    /// A node is taken out when it runs.
    nodes: Vec<Option<StepNode>>,
    feeds: Vec<FedTensor>,
    /// How many branches and loops each node's outputs are inside. Only values outside all of them can be kept.
    depths: Vec<usize>,
    /// How many of the remaining inputs and fetches use each value.
    uses: HashMap<Value, usize>,
    /// How many edges of either kind lead from each node to the remaining nodes and fetches.
    successors: Vec<usize>,
    kept: HashMap<Value, (Later, Tensor)>,
}

/// A step whose first fetches are those that were asked for. The others are for [`Remainder::keep`].
pub(crate) struct Portion {
    pub step: StepGraph,
    pub for_later: Vec<Later>,
}

/// A value that a later call needs.
pub(crate) struct Later {
    output: Value,
    name: String,
    source: Source,
    device: usize,
}

impl Remainder {
    pub fn new(step: StepGraph) -> Remainder {
        let (mut uses, mut successors) = (HashMap::default(), vec![0; step.nodes.len()]);
        for &value in step.nodes.iter().flat_map(|node| &node.inputs).chain(&step.fetches) {
            *uses.entry(value).or_default() += 1;
        }
        let fetched = step.fetches.iter().filter_map(|fetch| fetch.producer());
        step.nodes.iter().flat_map(StepNode::predecessors).chain(fetched).for_each(|node| successors[node] += 1);
        let depths = depths(&step.nodes);
        let nodes = step.nodes.into_iter().map(Some).collect();
        Remainder { nodes, feeds: step.feeds, depths, uses, successors, kept: HashMap::default() }
    }

    /// The positions of the nodes that have yet to run for these, which must need no feeds but those that `is_fed`.
    pub fn needed_for(
        &self,
        fetches: &[Value],
        targets: &[usize],
        is_fed: impl Fn(usize) -> bool,
    ) -> Result<BTreeSet<usize>> {
        let fetched = || fetches.iter().filter_map(|fetch| fetch.producer());
        let (mut needed, mut unvisited) =
            (BTreeSet::new(), fetched().chain(targets.iter().copied()).collect::<Vec<_>>());
        while let Some(position) = unvisited.pop() {
            if let Some(node) = self.nodes[position].as_ref().filter(|_| needed.insert(position)) {
                unvisited.extend(node.predecessors());
            }
        }
        needed.extend(self.reads_after(&needed));
        let nodes = || needed.iter().filter_map(|&position| self.nodes[position].as_ref());
        let unfed = nodes().flat_map(|node| &node.inputs).chain(fetches).filter_map(|value| match *value {
            Value::Fed(position) if !is_fed(position) => Some(format!("{:?}", self.feeds[position].name())),
            _ => None,
        });
        let unfed: BTreeSet<_> = unfed.collect();
        ensure!(unfed.is_empty(), InvalidArgument, "these fetches need a feed for {} first", listing(unfed, 100));
        let mut edges: HashMap<usize, usize> = HashMap::default();
        nodes().flat_map(StepNode::predecessors).chain(fetched()).for_each(|node| *edges.entry(node).or_default() += 1);
        let is_needed_later = |position| self.successors[position] > edges.get(&position).copied().unwrap_or(0);
        let Some((_, node)) = needed.iter().zip(nodes()).find(|&(&at, _)| self.depths[at] > 0 && is_needed_later(at))
        else {
            return Ok(needed);
        };
        let cause = "a partial run cannot pause inside a Switch's branch or a loop's frame";
        Err(node.source.blame(error!(Unimplemented, "{cause}; fetch all that depends on this node in one call"), &[]))
    }

    /// The reads that wait only for these nodes. They run at once, as in TensorFlow, and so see what those left behind.
    fn reads_after(&self, needed: &BTreeSet<usize>) -> Vec<usize> {
        let is_handle = |position: usize| self.nodes[position].as_ref().is_some_and(StepNode::is_named_handle);
        let is_due = |node: &StepNode| {
            node.op().name() == "ReadVariableOp"
                && node.inputs[0].producer().is_some()
                && node.predecessors().all(|earlier| needed.contains(&earlier) || self.nodes[earlier].is_none())
                && node.predecessors().any(|earlier| needed.contains(&earlier) && !is_handle(earlier))
        };
        (0..self.nodes.len())
            .filter(|&at| self.depths[at] == 0 && self.nodes[at].as_ref().is_some_and(is_due))
            .collect()
    }

    pub fn feed(&mut self, position: usize, value: Tensor) {
        let feed = &self.feeds[position];
        let (name, source) = (feed.name(), Source::new(&feed.store, feed.port.node));
        self.keep(Later { output: Value::Fed(position), name, source, device: 0 }, value);
    }

    pub fn keep(&mut self, later: Later, value: Tensor) {
        if self.uses.contains_key(&later.output) {
            self.kept.insert(later.output, (later, value));
        }
    }

    /// Takes out the nodes that [`needed_for`](Remainder::needed_for) gave. Earlier values enter as constants.
    pub fn cut(&mut self, needed: &BTreeSet<usize>, fetches: &[Value]) -> Portion {
        // A handle is made anew in each call, since it could not be kept if it were on another task.
        let take = |node: &mut Option<StepNode>| node.take_if(|node| !node.is_named_handle()).or_else(|| node.clone());
        let mut nodes: Vec<StepNode> = needed.iter().filter_map(|&position| take(&mut self.nodes[position])).collect();
        let mut step = StepGraph::default();
        let constants = self.enter_kept(nodes.iter().flat_map(|node| &node.inputs).chain(fetches), &mut step);
        let positions: HashMap<usize, usize> = needed.iter().copied().zip(step.nodes.len()..).collect();
        let moved = |value: Value| match (constants.get(&value), value) {
            (Some(&node), _) => Value::Output { node, index: 0 },
            (None, Value::Output { node, index }) => Value::Output { node: positions[&node], index },
            (None, Value::Fed(_)) => unreachable!("a feed is kept until its last use"),
        };
        for node in &mut nodes {
            node.predecessors().for_each(|earlier| self.successors[earlier] -= 1);
            node.inputs.iter_mut().for_each(|input| *input = moved(self.use_up(*input)));
            node.controls = node.controls.iter().filter_map(|control| positions.get(control).copied()).collect();
        }
        fetches.iter().filter_map(|fetch| fetch.producer()).for_each(|node| self.successors[node] -= 1);
        step.fetches = fetches.iter().map(|&fetch| moved(self.use_up(fetch))).collect();
        let mut for_later = Vec::new();
        for (&position, node) in needed.iter().zip(&nodes).filter(|&(&position, _)| self.nodes[position].is_none()) {
            let outputs = (0..node.outputs.len()).map(|index| Value::Output { node: position, index });
            for output in outputs.filter(|output| self.uses.contains_key(output)) {
                step.fetches.push(moved(output));
                let name = format!("{}/_kept_{}", node.name(), for_later.len());
                for_later.push(Later { output, name, source: node.source.clone(), device: node.device });
            }
        }
        step.nodes.extend(nodes);
        Portion { step, for_later }
    }

    /// Gives the position of the constant for each kept value. Handles to one variable share theirs, so that the
    /// accesses through them are ordered.
    fn enter_kept<'a>(&self, values: impl Iterator<Item = &'a Value>, step: &mut StepGraph) -> HashMap<Value, usize> {
        let (mut constants, mut handles) = (HashMap::default(), Vec::<(&Tensor, usize)>::new());
        for (Later { output, name, source, device }, value) in values.filter_map(|used| self.kept.get(used)) {
            constants.entry(*output).or_insert_with(|| {
                let is_handle = value.dtype() == DType::Resource;
                if let Some(&(_, position)) = is_handle.then(|| handles.iter().find(|seen| seen.0 == value)).flatten() {
                    return position;
                }
                let position = step.push(StepNode::constant(name.clone(), value.clone(), source.clone(), *device));
                handles.extend(is_handle.then_some((value, position)));
                position
            });
        }
        constants
    }

    fn use_up(&mut self, value: Value) -> Value {
        match self.uses.get_mut(&value) {
            Some(uses) if *uses > 1 => *uses -= 1,
            _ => _ = (self.uses.remove(&value), self.kept.remove(&value)),
        }
        value
    }
}

/// If a graph that is not properly nested comes out too shallow, keeping its value fails as fetching it would.
fn depths(nodes: &[StepNode]) -> Vec<usize> {
    let mut depths: Vec<usize> = Vec::with_capacity(nodes.len());
    for (position, node) in nodes.iter().enumerate() {
        let outer = node.predecessors().filter_map(|earlier| depths.get(earlier).copied()).max().unwrap_or(0);
        let heads_loop = node.predecessors().any(|earlier| earlier >= position);
        depths.push(match Flow::of(node) {
            Ok(Some(Flow::Switch | Flow::Enter { .. })) => outer + 1,
            Ok(Some(Flow::Merge)) if !heads_loop => outer.saturating_sub(1),
            // It leaves both the loop's Switch and its frame.
            Ok(Some(Flow::Exit)) => outer.saturating_sub(2),
            _ => outer,
        });
    }
    depths
}
