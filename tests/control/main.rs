//! Conditionals, loops and functions.

mod branches;
mod frames;
mod functions;
mod libraries;
mod loops;
mod random_programs;

use tensorweir::prelude::*;
use tensorweir::{Result, Scheduling};

/// An initialized session for every way to schedule a run, on four devices.
fn sessions(g: &Graph) -> Result<Vec<Session>> {
    let init = g.initializer();
    let modes = [(Scheduling::Sequential, 1), (Scheduling::Parallel, 3), (Scheduling::Auto, 3)];
    let session = |(scheduling, threads)| {
        let session =
            Session::with_options(g, &SessionOptions::new().cpu_devices(4).threads(threads).scheduling(scheduling))?;
        session.run(&[], init).map(|()| session)
    };
    modes.into_iter().map(session).collect()
}
