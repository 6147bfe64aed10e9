//! Settings of a session and of one run.

use std::path::PathBuf;
use std::time::Duration;

use tensorweir_core::runtime::CancelToken;

use tensorweir_xla::Accelerator;

use crate::{Pass, Report, Tracer};

/// How a session is set up.
#[derive(Clone, Debug)]
pub struct SessionOptions {
    pub(crate) cpu_devices: usize,
    pub(crate) threads: Option<usize>,
    pub(crate) soft_placement: bool,
    pub(crate) log_placement: bool,
    pub(crate) scheduling: Scheduling,
    pub(crate) optimize: bool,
    pub(crate) disabled_passes: Vec<Pass>,
    pub(crate) dump_folder: Option<PathBuf>,
    pub(crate) accelerators: Vec<Accelerator>,
    pub(crate) jit: bool,
    pub(crate) multiplies_in_bfloat16: bool,
    pub(crate) compile_cache: Option<PathBuf>,
}

/// How the nodes of a run are spread over threads. Results are the same in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheduling {
    /// Times the nodes now and then, and takes whichever of the other two modes should be faster.
    #[default]
    Auto,
    /// One node at a time, on the calling thread. Large kernels still use every thread.
    Sequential,
    /// Independent nodes at the same time.
    Parallel,
}

impl Default for SessionOptions {
    fn default() -> SessionOptions {
        SessionOptions {
            cpu_devices: 1,
            threads: None,
            soft_placement: false,
            log_placement: false,
            scheduling: Scheduling::Auto,
            optimize: true,
            disabled_passes: Vec::new(),
            dump_folder: None,
            accelerators: Vec::new(),
            jit: false,
            multiplies_in_bfloat16: false,
            compile_cache: None,
        }
    }
}

impl SessionOptions {
    /// One CPU device, the threads that all sessions share, strict placement, and every pass of the optimiser.
    pub fn new() -> SessionOptions {
        SessionOptions::default()
    }

    /// Sets the number of CPU devices, from 1 to 1,024. They share the session's threads.
    #[must_use]
    pub fn cpu_devices(self, cpu_devices: usize) -> SessionOptions {
        SessionOptions { cpu_devices, ..self }
    }

    /// Gives the session threads of its own, from 1 to 1,024. The thread that calls `run` counts as one.
    #[must_use]
    pub fn threads(self, threads: usize) -> SessionOptions {
        SessionOptions { threads: Some(threads), ..self }
    }

    /// Adds the devices of an accelerator, in place of any others of their type.
    #[must_use]
    pub fn accelerator(mut self, accelerator: &Accelerator) -> SessionOptions {
        self.accelerators.retain(|other| other.device_type() != accelerator.device_type());
        self.accelerators.push(accelerator.clone());
        self
    }

    /// Whether XLA compiles the nodes on CPUs too, as far as it can. That needs a plugin: see [`Accelerator::for_jit`].
    #[must_use]
    pub fn jit(self, jit: bool) -> SessionOptions {
        SessionOptions { jit, ..self }
    }

    /// Whether XLA rounds the `float32` operands of matrix products and convolutions to `bfloat16`, as a TPU needs for
    /// its full speed. Sums, variables and all other ops stay `float32`.
    #[must_use]
    pub fn bfloat16(self, multiplies_in_bfloat16: bool) -> SessionOptions {
        SessionOptions { multiplies_in_bfloat16, ..self }
    }

    /// Keeps up to 2 GiB of what XLA compiles in this local folder, for later processes. The files are machine code, so
    /// nobody untrusted may be able to write there.
    #[must_use]
    pub fn compile_cache(self, folder: impl Into<PathBuf>) -> SessionOptions {
        SessionOptions { compile_cache: Some(folder.into()), ..self }
    }

    /// Whether a node runs on another device, instead of failing the run, if it asks for one that is absent or that
    /// cannot run it.
    #[must_use]
    pub fn soft_placement(self, soft_placement: bool) -> SessionOptions {
        SessionOptions { soft_placement, ..self }
    }

    /// Whether each new plan prints the device of each of its nodes to standard error.
    #[must_use]
    pub fn log_placement(self, log_placement: bool) -> SessionOptions {
        SessionOptions { log_placement, ..self }
    }

    /// Sets how nodes are spread over threads.
    #[must_use]
    pub fn scheduling(self, scheduling: Scheduling) -> SessionOptions {
        SessionOptions { scheduling, ..self }
    }

    /// Whether plans go through the graph optimiser, as they do by default. Results have the same bits either way.
    #[must_use]
    pub fn optimize(self, optimize: bool) -> SessionOptions {
        SessionOptions { optimize, ..self }
    }

    /// Leaves out one pass of the optimiser. Call it again to leave out more.
    #[must_use]
    pub fn disable_pass(mut self, pass: Pass) -> SessionOptions {
        self.disabled_passes.push(pass);
        self
    }

    /// Writes each new plan to this folder as text, before the optimiser and after each of its passes.
    /// The text is meant for people, and may change. A run whose plan cannot be written fails.
    #[must_use]
    pub fn dump_graphs(self, folder: impl Into<PathBuf>) -> SessionOptions {
        SessionOptions { dump_folder: Some(folder.into()), ..self }
    }
}

/// What watches one run, or can end it early. Kernels that are computing then finish first, and their effects stay.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancel: Option<CancelToken>,
    pub(crate) tracer: Option<Tracer>,
    pub(crate) checks_numerics: bool,
    pub(crate) report: Option<Report>,
}

impl RunOptions {
    /// No timeout, cancellation, tracing or checks.
    pub const fn new() -> RunOptions {
        RunOptions { timeout: None, cancel: None, tracer: None, checks_numerics: false, report: None }
    }

    /// Fails the run with `DeadlineExceeded` if it is unfinished after this long.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> RunOptions {
        RunOptions { timeout: Some(timeout), ..self }
    }

    /// Fails the run with `Cancelled` once `token` is cancelled.
    #[must_use]
    pub fn cancelled_by(self, token: &CancelToken) -> RunOptions {
        RunOptions { cancel: Some(token.clone()), ..self }
    }

    /// Records each node's time, thread, device and outputs in `tracer`.
    #[must_use]
    pub fn traced_by(self, tracer: &Tracer) -> RunOptions {
        RunOptions { tracer: Some(tracer.clone()), ..self }
    }

    /// Records in `report` what ran in XLA and what did not. The tasks of a remote session report nothing.
    #[must_use]
    pub fn reported_to(self, report: &Report) -> RunOptions {
        RunOptions { report: Some(report.clone()), ..self }
    }

    /// Whether the first NaN or infinity in a feed or a node's output fails the run with `InvalidArgument`, naming
    /// the node. Nodes then run one at a time.
    #[must_use]
    pub fn check_numerics(self, checks_numerics: bool) -> RunOptions {
        RunOptions { checks_numerics, ..self }
    }
}
