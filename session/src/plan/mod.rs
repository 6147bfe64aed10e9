//! From a request to the graph of one step. Each stage is a function from one value to the next.

mod lower;
mod order;
mod partition;
mod place;
mod prune;
mod step_graph;
mod transfer_ops;

use std::fmt;

pub(crate) use place::Placer;
pub(crate) use step_graph::{StepGraph, StepNode, Value};
use tensorweir_core::graph::Nodes;
use tensorweir_core::{DeviceSpec, Result};

use crate::request::Request;

pub(crate) fn plan(nodes: &Nodes, request: &Request, placer: &mut Placer) -> Result<StepGraph> {
    let pruned = prune::prune(nodes, request)?;
    let devices = placer.place(nodes, &pruned.needed)?;
    let mut step = lower::lower(nodes, request, &pruned, &devices)?;
    order::order_accesses(&mut step);
    Ok(partition::join_devices(step, placer.devices()))
}

/// Where one node runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The node's name.
    pub node: String,
    /// Its op type.
    pub op: String,
    /// The full name of its device.
    pub device: DeviceSpec,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.node, self.op, self.device)
    }
}
