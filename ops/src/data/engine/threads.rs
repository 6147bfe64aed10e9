//! Starting the threads on which pipelines are read.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use tensorweir_core::Error;
use tensorweir_core::op::{Done, catch_panic};
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::storage::Confinement;

use crate::support::prelude::*;

/// Readers call each other, so a long pipeline needs a deep stack. Unused pages cost nothing.
const STACK_BYTES: usize = 8 << 20;

fn builder() -> thread::Builder {
    thread::Builder::new().name("tensorweir-input".into()).stack_size(STACK_BYTES)
}

fn no_thread(cause: std::io::Error) -> Error {
    error!(ResourceExhausted, "no thread for the input pipeline: {cause}")
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    builder().spawn(Confinement::inherited_by(work)).map_err(no_thread)
}

/// Runs `work`, which recurses through `depth` stages, where the stack is sure to hold that.
pub(super) fn with_stack_for<T: Send>(depth: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if depth < 32 {
        return work();
    }
    thread::scope(|scope| {
        let worker =
            builder().spawn_scoped(scope, Confinement::inherited_by(|| catch_panic(work))).map_err(no_thread)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Ends a waiting kernel with the result of `work`, which may block.
pub fn on_own_thread(done: Done, work: impl FnOnce() -> Result<Vec<Tensor>> + Send + 'static) {
    // If the system refuses, dropping `done` fails the run.
    _ = spawn(move || done.finish(catch_panic(work)));
}

/// Like [`on_own_thread`], but lets go of the run once that is cancelled. A run keeps its session's iterators alive.
pub fn on_own_thread_until(run: &CancelToken, done: Done, work: impl FnOnce() -> Result<Vec<Tensor>> + Send + 'static) {
    let done = Arc::new(Mutex::new(Some(done)));
    let finish = move |outcome| {
        let done = done.lock().take();
        if let Some(done) = done {
            done.finish(outcome);
        }
    };
    let give_up = finish.clone();
    let registration = run.on_cancel(move || give_up(Err(error!(Cancelled, "the run was cancelled"))));
    _ = spawn(move || {
        finish(catch_panic(work));
        drop(registration);
    });
}
