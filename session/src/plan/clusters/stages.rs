//! Choosing the clusters.
//!
//! Each node gets the earliest stage that it can have if every edge that leaves a cluster leads to a later stage. The
//! nodes of one class in one stage are a cluster. So there is no cycle, and no path has more clusters than it must.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::{Level, is_accelerator, is_passive};
use crate::plan::{HOPS, IS_ALIVE, Planning, StepGraph, StepNode};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Stage {
    pub number: usize,
    /// Absent on the host, whose nodes so come before the clusters of their stage.
    pub class: Option<Class>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Class {
    /// Absent under `jit`, where all CPUs are one.
    device: Option<usize>,
    /// The number of a [`Waits`].
    waits: usize,
}

/// What a node has to wait for that may in turn be waiting for a node of this step, as a dequeue does for an enqueue and
/// a Recv for a Send. No edge shows that, so only nodes that wait for the same can share a cluster.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Waits {
    hops: usize,
    nodes: BTreeSet<usize>,
}

impl Waits {
    fn add(&mut self, position: usize, node: &StepNode) {
        let is_set = |name| node.attrs().value(name) == Some(&true.into());
        match node.attrs().get::<usize>(HOPS) {
            Ok(hops) if is_set(IS_ALIVE) => self.hops = self.hops.max(hops),
            _ if is_set("client_terminated") => {}
            _ => _ = self.nodes.insert(position),
        }
    }
}

fn waits_of(step: &StepGraph) -> Vec<usize> {
    let (mut all, mut numbers) = (vec![Waits::default()], HashMap::from_iter([(Waits::default(), 0)]));
    let mut of_node: Vec<usize> = Vec::with_capacity(step.nodes.len());
    for (position, node) in step.nodes.iter().enumerate() {
        let earlier: BTreeSet<_> =
            node.predecessors().filter_map(|at| of_node.get(at).copied()).filter(|&own| own > 0).collect();
        let waits_itself = node.may_wait() && !node.op().needs_no_other_node();
        if earlier.len() < 2 && !waits_itself {
            of_node.push(earlier.first().copied().unwrap_or(0));
            continue;
        }
        let hops = earlier.iter().map(|&number| all[number].hops).max().unwrap_or(0);
        let mut waits = Waits { hops, nodes: earlier.iter().flat_map(|&number| &all[number].nodes).copied().collect() };
        if waits_itself {
            waits.add(position, node);
        }
        of_node.push(*numbers.entry(waits.clone()).or_insert_with(|| (all.len(), all.push(waits)).0));
    }
    of_node
}

/// The earlier nodes, each with whether it must be in another cluster.
fn edges_into(node: &StepNode, position: usize) -> impl Iterator<Item = (usize, bool)> {
    let data = node
        .inputs
        .iter()
        .enumerate()
        .filter_map(|(index, input)| Some((input.producer()?, node.xla.cut_inputs.contains(&index))));
    data.chain(node.controls.iter().map(|&control| (control, false))).filter(move |&(earlier, _)| earlier < position)
}

pub(super) fn assign(step: &StepGraph, is_eligible: &[bool], level: Level, planning: &Planning) -> Vec<Stage> {
    let mut stages: Vec<Stage> = Vec::with_capacity(step.nodes.len());
    for ((position, node), waits) in step.nodes.iter().enumerate().zip(waits_of(step)) {
        let device = Some(node.device).filter(|&device| is_accelerator(&planning.devices[device]));
        let class = is_eligible[position].then_some(Class { device, waits });
        let after = |(earlier, is_cut): (usize, bool)| {
            let Stage { number, class: other } = stages[earlier];
            number + usize::from(other.is_some() && (is_cut || other != class))
        };
        stages.push(Stage { number: edges_into(node, position).map(after).max().unwrap_or(0), class });
    }
    sink(step, &mut stages);
    dissolve_idle(step, &mut stages, level);
    stages
}

/// Moves a node without effects into the cluster that has all its users, so that a variable is read where it is used.
fn sink(step: &StepGraph, stages: &mut [Stage]) {
    let mut users: Vec<Option<Option<Stage>>> = vec![None; stages.len()];
    for (position, node) in step.nodes.iter().enumerate().rev() {
        let device = |stage: Stage| stage.class.map(|class| class.device);
        if let Some(Some(shared)) = users[position]
            && node.is_read_only()
            && device(shared).is_some()
            && device(shared) == device(stages[position])
        {
            stages[position] = shared;
        }
        for (earlier, is_cut) in edges_into(node, position) {
            let own = Some(stages[position]).filter(|_| !is_cut);
            users[earlier] = Some(own.filter(|_| users[earlier].is_none_or(|others| others == own)));
        }
    }
}

/// A cluster that computes nothing would only copy to the device and back. It stays if `jit` was asked to give a result.
fn dissolve_idle(step: &StepGraph, stages: &mut [Stage], level: Level) {
    let computing = (0..stages.len()).filter(|&position| !is_passive(&step.nodes[position]));
    let is_jit = |&position: &usize| stages[position].class.is_some_and(|class| class.device.is_none());
    let fetched =
        step.fetches.iter().filter(|_| level == Level::Step).filter_map(|fetch| fetch.producer()).filter(is_jit);
    let kept: HashSet<Stage> = computing.chain(fetched).map(|position| stages[position]).collect();
    stages.iter_mut().filter(|stage| !kept.contains(stage)).for_each(|stage| stage.class = None);
}
