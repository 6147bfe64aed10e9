//! Clusters on XLA's CPU plugin. The tests are opt-in, since they need `weir plugin install cpu`, and fail without it.

mod array_ops;
mod caching;
mod cases;
mod closeness;
mod clusters;
mod control;
mod math_ops;
mod nn_ops;
#[cfg(feature = "distributed")]
mod remote;
mod replicas;
mod variables;

use closeness::are_close;
use tensorweir::prelude::*;
use tensorweir::xla::{Accelerator, Report};
use tensorweir::{Fetches, Result, RunOptions};

const TPU: &str = "/device:TPU:0";

fn on_tpu() -> SessionOptions {
    SessionOptions::new().accelerator(&Accelerator::emulated_tpu().unwrap())
}

fn jit() -> SessionOptions {
    SessionOptions::new().jit(true)
}

fn reported<F: Fetches>(session: &Session, feeds: &[Feed], fetches: F) -> Result<(F::Values, Report)> {
    let report = Report::new();
    session.run_with(&RunOptions::new().reported_to(&report), feeds, fetches).map(|values| (values, report))
}

/// Initializes the graph's variables, and checks that each of `steps` gives under `jit` what it gives on the host, as
/// one executable with nothing left over.
#[track_caller]
fn assert_as_on_host(g: &Graph, steps: &[&[Feed]], fetches: &[Output<'_>]) {
    let [host, xla] = [SessionOptions::new(), jit()].map(|options| Session::with_options(g, &options).unwrap());
    let initializer = g.initializer();
    host.run(&[], initializer).and_then(|()| xla.run(&[], initializer)).unwrap();
    for feeds in steps {
        let (expected, (found, report)) = (host.run(feeds, fetches).unwrap(), reported(&xla, feeds, fetches).unwrap());
        assert!(report.launches() == 1 && report.host_ops().is_empty(), "{report}");
        for ((found, expected), fetch) in found.iter().zip(&expected).zip(fetches) {
            assert!(are_close(found, expected), "{fetch:?} is\n{found}\nand not\n{expected}");
        }
    }
}
