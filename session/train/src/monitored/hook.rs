//! What a monitored session calls around its steps.

use std::sync::{Arc, OnceLock};

use tensorweir_core::runtime::{CancelRegistration, CancelToken};
use tensorweir_core::{Endpoint, Error, Feed, Result, Tensor};
use tensorweir_session::{Fetches, RunOptions, Session};

use super::scaffold::{FINISHED, Progress};

/// Code that a [`MonitoredSession`](super::MonitoredSession) calls around its steps, in the order of adding.
///
/// An `Unavailable` or `Aborted` from a hook makes the session recover, and any other error goes to its caller.
#[allow(unused_variables)]
pub trait Hook {
    /// The variables are ready: at the start, and again after each recovery, when the step may have gone back.
    fn after_create_session(&mut self, cx: &mut HookContext) -> Result<()> {
        Ok(())
    }

    /// The tensors to fetch in the coming step.
    fn before_run(&mut self, cx: &mut HookContext) -> Result<Vec<Endpoint>> {
        Ok(Vec::new())
    }

    /// A step has finished, with these values for the tensors that [`before_run`](Hook::before_run) named.
    fn after_run(&mut self, cx: &mut HookContext, values: &[Tensor]) -> Result<()> {
        Ok(())
    }

    /// The session has been given up. Stop any work that still uses it.
    fn before_recovery(&mut self) {}

    /// The session is being closed.
    fn end(&mut self, cx: &mut HookContext) -> Result<()> {
        Ok(())
    }
}

/// The state of training, as a [`Hook`] sees it. Each recovery makes a new one.
pub struct HookContext {
    pub(super) session: Session,
    pub(super) progress: Progress,
    pub(super) is_chief: bool,
    pub(super) step: i64,
    pub(super) stop_requested: bool,
    /// Tells the chief's set-ups of the variables apart. Each is far above the one before.
    pub(crate) generation: i64,
    /// Set when steps are counted by another run, so that a read within a step would come too early.
    pub(crate) reads_progress_afterwards: bool,
    pub(crate) interrupter: Interrupter,
    pub(super) user_cancel: CancelToken,
    pub(super) _on_user_cancel: CancelRegistration,
}

/// Ends the runs of one session from another thread.
#[derive(Clone, Default)]
pub(crate) struct Interrupter {
    pub token: CancelToken,
    pub cause: Arc<OnceLock<Error>>,
}

impl Interrupter {
    pub fn interrupt(&self, cause: Error) {
        let _ = self.cause.set(cause);
        self.token.cancel();
    }
}

impl HookContext {
    /// The session, for runs of the hook's own.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The global step as it was last seen, which is after the latest step.
    pub fn step(&self) -> i64 {
        self.step
    }

    /// Whether this worker is the chief.
    pub fn is_chief(&self) -> bool {
        self.is_chief
    }

    /// Makes [`should_stop`](super::MonitoredSession::should_stop) true.
    pub fn request_stop(&mut self) {
        self.stop_requested = true;
    }

    /// Whether the user has cancelled, so that this worker leaves training that is not over.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.user_cancel.is_cancelled()
    }

    /// A run that cancellation and interruption end.
    pub(crate) fn run<F: Fetches>(&self, feeds: &[Feed], fetches: F) -> Result<F::Values> {
        self.session.run_with(&RunOptions::new().cancelled_by(&self.interrupter.token), feeds, fetches)
    }

    /// Tells every worker to stop.
    pub(crate) fn finish_training(&self) -> Result<()> {
        self.session.run(&[self.progress.new_generation.feed(FINISHED)], self.progress.publish)
    }
}

impl std::fmt::Debug for HookContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HookContext").field("step", &self.step).field("is_chief", &self.is_chief).finish()
    }
}
