//! Sessions: from a graph, feeds and fetches to results.
//!
//! The first run of each combination of feeds, fetches and targets makes a plan, in the stages of the module `plan`.
//! The module `execute` runs plans.

mod callable;
#[doc(hidden)]
pub mod cluster;
mod devices;
mod execute;
mod fetches;
mod function;
#[cfg(test)]
mod interleavings;
mod options;
mod partial_run;
mod pipeline;
mod plan;
mod plan_cache;
mod rendezvous;
mod request;
mod runnable;
mod session;
mod sync;
mod trace;
mod xla;

pub use callable::Callable;
pub use devices::DeviceInfo;
pub use fetches::{Fetched, Fetches, NamedTarget, TensorId, target};
pub use function::{ConcreteFunction, Function, TensorSpec, run_functions_eagerly};
pub use options::{RunOptions, Scheduling, SessionOptions};
pub use partial_run::PartialRun;
pub use pipeline::{Elements, Pipeline};
pub use plan::{Pass, Placement};
#[doc(hidden)]
pub use request::Collector;
pub use session::Session;
pub use trace::{Activity, NodeTrace, Trace, Tracer, Transfer};
pub use xla::{CompiledCluster, CompiledStep, HostOp, Report, compile_for_tpu};
