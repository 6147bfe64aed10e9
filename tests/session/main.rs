//! What a run does: feeds, fetches, state, devices and threads.

mod concurrency;
mod devices;
mod feeds;
mod random_graphs;
mod state;

use tensorweir::{Scheduling, SessionOptions};

/// Every way to schedule a run, on four devices and three threads.
fn every_mode() -> [SessionOptions; 3] {
    let options = |scheduling| SessionOptions::new().cpu_devices(4).threads(3).scheduling(scheduling);
    [Scheduling::Sequential, Scheduling::Parallel, Scheduling::Auto].map(options)
}
