//! The chief's thread that applies the means, and each worker's joining and leaving.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Code, Endpoint, Result, Target, error};
use tensorweir_session::RunOptions;

use crate::{Hook, HookContext};

/// A take left by a chief that has vanished can swallow what clearing waits for. Another attempt then succeeds.
const CLEARING_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub(super) struct Nodes {
    /// One round: waits for the gradients, applies their mean and wakes the workers.
    pub aggregate: Target,
    pub first_round: Endpoint,
    pub restart: Target,
    pub join: Target,
    pub wake_all: Target,
    /// Counts this worker as gone, and gives whether too few are left for a round.
    pub leave: Endpoint,
}

/// Drives synchronous training. Every worker adds the one from [`SyncReplicas::hook`](super::SyncReplicas::hook).
#[derive(Debug)]
pub struct SyncReplicasHook {
    nodes: Nodes,
    aggregator: Option<Aggregator>,
}

#[derive(Debug)]
struct Aggregator {
    stop: CancelToken,
    thread: Option<JoinHandle<()>>,
}

impl Aggregator {
    fn start(cx: &HookContext, aggregate: Target) -> Result<Aggregator> {
        let (session, interrupter, stop) = (cx.session().clone(), cx.interrupter.clone(), CancelToken::new());
        let token = stop.clone();
        let work = move || {
            let options = RunOptions::new().cancelled_by(&token);
            while !token.is_cancelled() {
                match session.run_with(&options, &[], aggregate) {
                    // The chief's own step may be waiting for this round.
                    Err(error) if !token.is_cancelled() => return interrupter.interrupt(error),
                    _ => {}
                }
            }
        };
        let thread = thread::Builder::new().name("weir-aggregator".into()).spawn(work);
        let thread = thread.map_err(|cause| error!(ResourceExhausted, "cannot start a thread: {cause}"))?;
        Ok(Aggregator { stop, thread: Some(thread) })
    }
}

impl Drop for Aggregator {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl SyncReplicasHook {
    pub(super) fn new(nodes: Nodes) -> SyncReplicasHook {
        SyncReplicasHook { nodes, aggregator: None }
    }
}

impl Hook for SyncReplicasHook {
    fn before_recovery(&mut self) {
        self.aggregator = None;
    }

    fn after_create_session(&mut self, cx: &mut HookContext) -> Result<()> {
        cx.reads_progress_afterwards = true;
        if cx.is_chief() {
            let options = RunOptions::new().cancelled_by(&cx.interrupter.token).timeout(CLEARING_LIMIT);
            let feeds = [self.nodes.first_round.feed(cx.generation)];
            cx.session().run_with(&options, &feeds, self.nodes.restart).map_err(|error| match error.code() {
                Code::DeadlineExceeded => error!(Unavailable, "the accumulators are still in use by an earlier chief"),
                _ => error,
            })?;
            self.aggregator = Some(Aggregator::start(cx, self.nodes.aggregate)?);
        }
        cx.run(&[], self.nodes.join)
    }

    fn end(&mut self, cx: &mut HookContext) -> Result<()> {
        self.aggregator = None;
        if cx.is_cancelled() {
            return Ok(());
        }
        let leave = || {
            if cx.is_chief() || cx.session().run(&[], self.nodes.leave)?.scalar()? {
                cx.finish_training()?;
                cx.session().run(&[], self.nodes.wake_all)?;
            }
            Ok(())
        };
        // The servers may be shut down as soon as the chief is done.
        leave().or_else(|error: tensorweir_core::Error| match error.code() {
            Code::Unavailable | Code::Aborted if !cx.is_chief() => Ok(()),
            _ => Err(error),
        })
    }
}
