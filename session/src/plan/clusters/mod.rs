//! Grouping the nodes that XLA is to run into clusters, each of which becomes one node.

mod eligibility;
mod extract;
mod marks;
mod stages;

use std::sync::Arc;

pub(crate) use eligibility::{has_op, is_accelerator, is_bound_for_xla, is_passive, settle};
pub(crate) use marks::Marks;
use tensorweir_core::Result;
use tensorweir_core::op::{Attrs, Op};

use super::{Planning, StepGraph, StepNode};

pub(crate) static LAUNCH: Op = Op::new("_XlaLaunch").stateful();

/// Nodes that run as one executable.
pub(crate) struct Cluster {
    pub name: String,
    pub attrs: Attrs,
    /// Its feeds and fetches are the inputs and outputs of one replica.
    pub step: StepGraph,
    /// What each feed is called outside.
    pub input_names: Vec<String>,
    /// The number of each replica's device among those of its type.
    pub cores: Vec<usize>,
    /// For a replicated computation, how many of the first feeds each replica has an input of its own for.
    pub own_args: Option<usize>,
    /// For a replicated computation, its node.
    pub replicated: Option<Box<StepNode>>,
    pub level: Level,
}

/// What a step is, whose nodes are clustered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Level {
    /// What the user has asked for.
    Step,
    /// A function, or a task's part of a step.
    Function,
    /// A cluster that has turned out not to compile, after so many attempts.
    Retry(usize),
}

impl Cluster {
    /// The input of the cluster's node that a replica gets for one feed.
    pub fn input_for(&self, replica: usize, feed: usize) -> usize {
        let own = self.own_args.unwrap_or(0);
        feed + own * if feed < own { replica } else { self.cores.len() - 1 }
    }
}

pub(crate) fn form(mut step: StepGraph, level: Level, planning: &Planning) -> Result<StepGraph> {
    if !step.nodes.iter().any(|node| is_bound_for_xla(node, planning)) {
        return Ok(step);
    }
    let mut is_eligible = settle(&mut step, planning)?;
    let mut stages = stages::assign(&step, &is_eligible, level, planning);
    while eligibility::refuse_parted_lists(&mut step, &stages, planning)? {
        is_eligible = settle(&mut step, planning)?;
        stages = stages::assign(&step, &is_eligible, level, planning);
    }
    extract::contract(step, &stages, level, planning)
}

pub(crate) fn refusal(reason: impl ToString) -> Option<Arc<str>> {
    Some(reason.to_string().into())
}
