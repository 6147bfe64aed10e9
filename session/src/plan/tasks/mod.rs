//! From a step over several tasks to a graph for each of them.

mod expand;
mod loops;
mod split;

use std::sync::Arc;

use tensorweir_core::graph::GraphStore;
use tensorweir_core::{DeviceSpec, Result};

use super::{Planning, StepGraph, clusters, optimize, order};
use crate::cluster::SplitStep;

/// `incarnations` has one number for each device, which changes when its task restarts.
pub(crate) fn split(
    mut step: StepGraph,
    store: &GraphStore,
    planning: &Planning,
    incarnations: &[u64],
) -> Result<SplitStep> {
    let tasks = Tasks::of(&planning.devices);
    order::order_accesses(&mut step);
    let mut step = expand::expand(step, planning, &tasks)?;
    optimize::remove_dead_nodes(&mut step);
    clusters::settle(&mut step, planning)?;
    split::split(step, store, &planning.devices, &tasks, incarnations)
}

/// The tasks that the devices belong to.
struct Tasks {
    names: Vec<DeviceSpec>,
    of_device: Vec<usize>,
}

impl Tasks {
    fn of(devices: &[Arc<DeviceSpec>]) -> Tasks {
        let mut names: Vec<DeviceSpec> = Vec::new();
        let mut task_of = |device: &Arc<DeviceSpec>| {
            let name = device.task_only();
            names.iter().rposition(|known| *known == name).unwrap_or_else(|| (names.len(), names.push(name)).0)
        };
        Tasks { of_device: devices.iter().map(&mut task_of).collect(), names }
    }
}
