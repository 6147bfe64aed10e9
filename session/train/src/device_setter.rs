//! Placing a model's variables on parameter servers, and the rest on a worker.

use std::sync::{Arc, Mutex, PoisonError};

use tensorweir_core::{DeviceSpec, Graph, Result};

/// How a [`ReplicaDeviceSetter`] chooses the server of each new variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PsStrategy {
    /// The servers take turns.
    #[default]
    RoundRobin,
    /// The first of the servers that hold the fewest bytes so far.
    BySize,
}

/// A device scope for one worker of a cluster. See [`replica_device_setter`].
///
/// It remembers what it has placed, so one setter serves one graph, in as many scopes as you like.
#[derive(Debug)]
pub struct ReplicaDeviceSetter {
    servers: Vec<String>,
    worker: String,
    strategy: PsStrategy,
    loads: Arc<Mutex<Vec<usize>>>,
}

/// A scope that spreads variables over the tasks of the job `ps`, with their initializers, slots and updates, and puts
/// all else on `worker_device`, such as `/job:worker/task:1`. With no `ps_tasks`, everything goes to the worker.
///
/// Device scopes inside it win. Workers that make the same variables in the same order agree on where they are.
pub fn replica_device_setter(ps_tasks: usize, worker_device: &str) -> ReplicaDeviceSetter {
    let servers = (0..ps_tasks).map(|task| format!("/job:ps/task:{task}")).collect();
    ReplicaDeviceSetter { servers, worker: worker_device.into(), strategy: Default::default(), loads: Arc::default() }
}

impl ReplicaDeviceSetter {
    /// Sets how servers are chosen.
    #[must_use]
    pub fn strategy(self, strategy: PsStrategy) -> ReplicaDeviceSetter {
        ReplicaDeviceSetter { strategy, ..self }
    }

    /// Uses these devices in place of the tasks of `ps`: those of another job, or of a local session.
    #[must_use]
    pub fn ps_devices(self, devices: impl IntoIterator<Item = impl Into<String>>) -> ReplicaDeviceSetter {
        ReplicaDeviceSetter { servers: devices.into_iter().map(Into::into).collect(), ..self }
    }

    /// Runs `build` in the scope.
    #[track_caller]
    pub fn scope<R>(&self, graph: &Graph, build: impl FnOnce() -> R) -> R {
        let parse = |name: &String| name.parse::<DeviceSpec>();
        let servers = self.servers.iter().map(parse).collect::<Result<Vec<_>>>();
        let (Ok(worker), Some(servers)) = (parse(&self.worker), servers.ok().filter(|all| !all.is_empty())) else {
            // A plain scope reports a malformed name.
            return graph.device(self.servers.iter().find(|name| parse(name).is_err()).unwrap_or(&self.worker), build);
        };
        let (loads, strategy) = (Arc::clone(&self.loads), self.strategy);
        let choose = move |bytes: usize| {
            let mut loads = loads.lock().unwrap_or_else(PoisonError::into_inner);
            loads.resize(servers.len(), 0);
            let lightest = (0..servers.len()).min_by_key(|&server| loads[server]).unwrap_or(0);
            loads[lightest] = loads[lightest].saturating_add(if strategy == PsStrategy::BySize { bytes } else { 1 });
            servers[lightest].clone()
        };
        graph.as_replica(&worker, Arc::new(choose), build)
    }
}
