//! From a cluster to an XLA executable. `plan::clusters` forms them, and `execute::launch` runs them.

mod ahead;
mod report;
pub(crate) mod resident;
mod retry;
mod signature;
pub(crate) mod translate;

pub use ahead::{CompiledCluster, CompiledStep, compile_for_tpu};
pub use report::{HostOp, Report};
pub(crate) use retry::{on_host, replanned};
pub(crate) use signature::{Argument, Signature, VariableFacts};
