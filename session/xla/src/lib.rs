//! XLA, reached through its plugin interface PJRT. This crate compiles and runs StableHLO, and knows nothing of graphs.

mod accelerator;
mod cache;
mod compile_options;
mod hardware;
#[allow(unsafe_code)]
mod pjrt;
mod plugin;
mod topology;
mod tpu_compiler;

pub use accelerator::{Accelerator, Compiled, Provenance};
pub use hardware::has_tpu;
pub use pjrt::{Buffer, Executable, MemoryUse};
pub use plugin::{Plugin, Wheel};
pub use topology::{Core, Topology};
pub use tpu_compiler::TpuCompiler;
