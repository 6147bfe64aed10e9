//! The strategies that may reach other processes, and choosing one.

use std::sync::Arc;

use tensorweir_core::{Graph, Result, ensure, error};
use tensorweir_session::SessionOptions;
use tensorweir_train::strategy::{Strategy, accelerator, one_device};
use tensorweir_xla::{Accelerator, Plugin, has_tpu};

use crate::tpu::{TpuClusterResolver, initialize_tpu_system};
use crate::{ClusterTask, ConnectOptions, ServerOptions, connect_with, list_devices};

/// The strategy with one replica on each core of a TPU: this machine's, an emulated one, or a task's.
pub fn tpu(resolver: &TpuClusterResolver) -> Result<Strategy> {
    initialize_tpu_system(resolver)?;
    match resolver.master() {
        Some(target) => remote(target, &resolver.remote),
        None => Ok(accelerator(&resolver.accelerator()?).session_options(resolver.local.clone())),
    }
}

/// The strategy that runs everything on one task, input included. It has a replica on each core of the first task with
/// an accelerator, or else on each CPU device of the task at `target`. Each session has variables of its own.
pub fn remote(target: &str, options: &ConnectOptions) -> Result<Strategy> {
    let devices = list_devices(target, options)?;
    let first = devices.iter().find(|device| device.core.is_some()).or(devices.first());
    let first = first.ok_or_else(|| error!(NotFound, "the task at {target} has no devices"))?;
    let (task, kind) = (first.name.task_only(), first.name.kind());
    let count = devices.iter().filter(|device| task.admits(&device.name) && device.name.kind() == kind).count();
    let (target, options) = (target.to_owned(), options.clone().isolate_state(true));
    let connect = move |graph: &Graph, _: &SessionOptions| connect_with(&target, graph, &options);
    let is_emulated = first.core.as_ref().is_some_and(|core| core.is_emulated());
    Ok(Strategy::on_devices(kind.unwrap_or("CPU"), count, is_emulated, Some(task.to_string()), Arc::new(connect)))
}

/// The strategy of one worker in a cluster whose job `ps` keeps the variables. Each worker runs the same program, and takes
/// its steps without waiting for the others. This starts the worker's server, which lives as long as the strategy.
///
/// `serving` must allow the paths of the files that datasets read, and the parameter servers those of checkpoints.
pub fn parameter_server(task: &ClusterTask, serving: &ServerOptions, connecting: &ConnectOptions) -> Result<Strategy> {
    let (cluster, own) = (task.cluster(), task.device());
    let names = |job: &str| {
        Vec::from_iter(cluster.tasks(job).into_iter().map(|(number, _)| format!("/job:{job}/task:{number}")))
    };
    let (servers, workers) = (names("ps"), ["chief", "master", "worker"].map(names).concat());
    ensure!(!servers.is_empty(), InvalidArgument, "the cluster has no job \"ps\" to keep the variables");
    let remedy = if task.job() == "ps" { "; run `weir serve` here, which reads TF_CONFIG" } else { "" };
    let position = workers.iter().position(|worker| *worker == own);
    let position =
        position.ok_or_else(|| error!(InvalidArgument, "{own} is no chief or worker, and cannot train{remedy}"))?;
    let (server, options) = (task.start(serving)?, connecting.clone().device_filter("/job:ps").device_filter(&own));
    // Its public name may not be known yet, but a task can always reach its own socket.
    let connect = move |graph: &Graph, _: &SessionOptions| connect_with(&server.address().to_string(), graph, &options);
    Ok(Strategy::on_devices("CPU", 1, false, Some(own), Arc::new(connect)).among(servers, position, workers.len()))
}

/// The first of these that is there: the cluster in `TF_CONFIG`, the TPU that `TPU_NAME` names, this machine's TPU, its
/// GPUs, or its CPU. Printing the strategy says which, and why. A cluster or a TPU that cannot be used is an error.
pub fn best_available() -> Result<Strategy> {
    best_available_with(&ServerOptions::new(), &ConnectOptions::new())
}

/// Like [`best_available`], with the options that a cluster or a remote TPU needs.
pub fn best_available_with(serving: &ServerOptions, connecting: &ConnectOptions) -> Result<Strategy> {
    let is_set = |name| std::env::var(name).is_ok_and(|value| !matches!(value.trim(), "" | "{}"));
    let (strategy, reason) = if is_set("TF_CONFIG") {
        (parameter_server(&ClusterTask::from_tf_config()?, serving, connecting)?, "TF_CONFIG is set".to_owned())
    } else if is_set("TPU_NAME") || has_tpu() {
        let reason = if is_set("TPU_NAME") { "TPU_NAME is set" } else { "this machine has a TPU" };
        (tpu(&TpuClusterResolver::new("")?.connect_options(connecting.clone()))?, reason.to_owned())
    } else {
        match Plugin::Cuda.path().ok().map(|_| Accelerator::gpu()) {
            Some(Ok(gpus)) => (accelerator(&gpus), "this machine has GPUs".to_owned()),
            Some(Err(cause)) => (one_device(), format!("there is no cluster or TPU, and {}", cause.message())),
            None => (one_device(), "there is no cluster, TPU or plugin for GPUs".to_owned()),
        }
    };
    Ok(strategy.because(reason))
}
