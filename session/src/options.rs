//! Settings of a session and of one run.

use std::time::Duration;

use tensorweir_core::runtime::CancelToken;

/// How a session is set up.
#[derive(Clone, Debug)]
pub struct SessionOptions {
    pub(crate) cpu_devices: usize,
    pub(crate) threads: Option<usize>,
    pub(crate) soft_placement: bool,
    pub(crate) log_placement: bool,
    pub(crate) scheduling: Scheduling,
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
        let scheduling = Scheduling::Auto;
        SessionOptions { cpu_devices: 1, threads: None, soft_placement: false, log_placement: false, scheduling }
    }
}

impl SessionOptions {
    /// One CPU device, the threads that all sessions share, and strict placement.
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

    /// Whether a node that asks for an absent device runs on another one, instead of failing the run.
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
}

/// What can end one run early. Kernels that are computing finish first, and their effects stay.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancel: Option<CancelToken>,
}

impl RunOptions {
    /// No timeout and no cancellation.
    pub const fn new() -> RunOptions {
        RunOptions { timeout: None, cancel: None }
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
}
