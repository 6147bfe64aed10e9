//! What runs in the place of a cluster that XLA cannot.

use tensorweir_core::Result;

use super::translate::Obstacle;
use crate::plan::clusters::{self, Cluster, refusal};
use crate::plan::{Level, Planning, StepGraph};

/// Each attempt runs inside the one before it, and lowers the rest anew.
const MOST_ATTEMPTS: usize = 24;

/// The cluster's nodes, none of them in XLA.
pub(crate) fn on_host(cluster: &Cluster, reason: &str) -> StepGraph {
    let mut step = cluster.step.clone();
    step.nodes.iter_mut().for_each(|node| (node.xla.is_barred, node.xla.refusal) = (true, refusal(reason)));
    step
}

/// The cluster's nodes, clustered around the obstacle. Where placement does not allow that, it is an error.
pub(crate) fn replanned(cluster: &Cluster, obstacle: Obstacle, planning: &Planning) -> Result<StepGraph> {
    let attempts = if let Level::Retry(attempts) = cluster.level { attempts + 1 } else { 1 };
    let is_strict = cluster
        .step
        .targets
        .iter()
        .map(|&member| &cluster.step.nodes[member])
        .any(|node| node.xla.is_strict && clusters::is_accelerator(&planning.devices[node.device]));
    let mut step = cluster.step.clone();
    match obstacle {
        obstacle if cluster.own_args.is_some() => return Err(obstacle.error),
        Obstacle { node: Some(node), cut_input: Some(input), .. } if attempts < MOST_ATTEMPTS => {
            step.nodes[node].xla.cut_inputs.push(input);
        }
        Obstacle { node: Some(node), error, .. } if attempts < MOST_ATTEMPTS => {
            step.nodes[node].xla.refusal = refusal(error.message());
        }
        obstacle if is_strict => return Err(obstacle.error),
        // If the step is at fault, the kernels say so in their own words, after the effects that come before it.
        Obstacle { error, .. } => {
            let place = error.node().map_or(String::new(), |name| format!(" at {name:?}"));
            return Ok(on_host(cluster, &format!("its cluster has not compiled{place}: {}", error.message())));
        }
    }
    clusters::form(step, Level::Retry(attempts), planning)
}
