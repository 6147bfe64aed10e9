//! What a run does: feeds, fetches, state, devices and threads.

mod concurrency;
mod devices;
mod feeds;
mod optimizer;
mod partial_runs;
mod random_graphs;
mod shortcuts;
mod state;
mod watching;

use tensorweir::custom::NodeBuilder;
use tensorweir::{Operation, Output, Scheduling, SessionOptions};

/// Every way to schedule a run, on four devices and three threads.
fn every_mode() -> [SessionOptions; 3] {
    let options = |scheduling| SessionOptions::new().cpu_devices(4).threads(3).scheduling(scheduling);
    [Scheduling::Sequential, Scheduling::Parallel, Scheduling::Auto].map(options)
}

/// The outputs for false and for true.
fn switch<'g>(data: Output<'g>, pred: Output<'g>) -> [Output<'g>; 2] {
    data.graph().node_of("Switch").input(data).input(pred).outputs()
}

/// Calls, on `args`, the part of the graph that leads from `params` to `results` and `effects`.
fn call<'g>(
    params: &[Output<'g>],
    results: &[Output<'g>],
    effects: &[Operation<'g>],
    args: &[Output<'g>],
) -> NodeBuilder<'g> {
    let g = params[0].graph();
    let function = g.extract("function", params, results, effects).unwrap();
    let node = g.node_of(if function.is_stateful() { "StatefulPartitionedCall" } else { "PartitionedCall" });
    let types: Vec<_> = results.iter().map(|result| result.dtype()).collect();
    node.inputs(args.iter().copied()).attr("Tout", types).attr("f", function)
}
