//! From a request to the graph of one step. Each stage is a function from one value to the next.

pub(crate) mod clusters;
mod list_readers;
mod lower;
mod optimize;
mod order;
mod partition;
mod place;
mod prune;
mod remainder;
mod replicas;
mod step_graph;
mod tasks;
mod transfer_ops;

use std::fmt;
use std::sync::Arc;

pub(crate) use clusters::Level;
pub use optimize::Pass;
pub(crate) use place::Placer;
pub(crate) use prune::with_other_defects;
pub(crate) use remainder::{Portion, Remainder};
pub(crate) use replicas::{Replicas, exchanges_values};
pub(crate) use step_graph::{FedTensor, Source, StepGraph, StepNode, Value};
pub(crate) use tasks::split;
use tensorweir_core::graph::{FunctionBody, GraphStore};
use tensorweir_core::runtime::ThreadPool;
use tensorweir_core::{DeviceSpec, Result};
pub(crate) use transfer_ops::{HOPS, IS_ALIVE, OPS as TRANSFER_OPS};

use crate::SessionOptions;
use crate::request::{Fetch, Request};

/// The settings of a session that planning needs.
#[derive(Clone)]
pub(crate) struct Planning {
    pub devices: Vec<Arc<DeviceSpec>>,
    pub options: SessionOptions,
    /// For the kernels of folded nodes.
    pub pool: Arc<ThreadPool>,
}

/// The step up to the end of the optimiser.
pub(crate) fn optimized(
    store: &Arc<GraphStore>,
    request: &Request,
    placer: &mut Placer,
    planning: &Planning,
) -> Result<StepGraph> {
    optimize::optimize(lowered(store, request, placer, "")?, None, planning)
}

/// The step that computes some results of a function from the arguments that they need.
pub(crate) fn plan_function(
    function: &FunctionBody,
    args: &[usize],
    results: &[usize],
    caller: &StepNode,
    planning: &Planning,
) -> Result<StepGraph> {
    let step = lowered_function(function, args, results, caller, planning)?;
    finish(optimize::optimize(step, Some(caller), planning)?, Level::Function, planning)
}

/// The nodes are named after the caller, so that each call has state of its own, and by default share its device.
pub(crate) fn lowered_function(
    function: &FunctionBody,
    args: &[usize],
    results: &[usize],
    caller: &StepNode,
    planning: &Planning,
) -> Result<StepGraph> {
    let all_args = function.args();
    let request = Request {
        feeds: args.iter().map(|&arg| all_args[arg]).collect(),
        fetches: results.iter().map(|&result| Fetch { port: function.results()[result], is_variable: false }).collect(),
        targets: function.effects().into(),
    };
    let mut placer = Placer::new(planning, caller.device);
    placer.marks = caller.xla.inherited();
    lowered(function.store(), &request, &mut placer, &format!("{}/", caller.name()))
}

pub(crate) fn lowered(
    store: &Arc<GraphStore>,
    request: &Request,
    placer: &mut Placer,
    prefix: &str,
) -> Result<StepGraph> {
    let nodes = store.read();
    let pruned = prune::prune(&nodes, request)?;
    let devices = placer.place(&nodes, &pruned.needed)?;
    lower::lower(store, request, &pruned, &devices, prefix, &placer.marks)
}

pub(crate) fn finish(step: StepGraph, level: Level, planning: &Planning) -> Result<StepGraph> {
    Ok(partition::join_devices(clustered(step, level, planning)?, &planning.devices))
}

/// An optimised step through the stages before partitioning.
pub(crate) fn clustered(mut step: StepGraph, level: Level, planning: &Planning) -> Result<StepGraph> {
    order::order_accesses(&mut step);
    clusters::form(list_readers::read_before_changing(step), level, planning)
}

/// What follows the name of a device that stands in for a TPU.
pub(crate) const EMULATED: &str = " (emulated)";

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
    /// Whether that device only stands in for a TPU.
    pub is_emulated: bool,
    /// The XLA cluster that it is in.
    pub cluster: Option<String>,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}{}", self.node, self.op, self.device, if self.is_emulated { EMULATED } else { "" })?;
        self.cluster.iter().try_for_each(|cluster| write!(f, ", in {cluster}"))
    }
}
