//! The steps under way on a task, and the tensors that they exchange.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::op::catch_panic;
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Error, Result, Tensor, ensure, error};
use tensorweir_session::RunOptions;
use tensorweir_session::cluster::{LocalRendezvous, Receiver, Rendezvous, Route};
use tokio::sync::{oneshot, watch};

use super::{RegisteredGraph, Surroundings};
use crate::proto::{RecvTensorRequest, RecvTensorResponse};
use crate::runtime::{random_id, spawn, unless_cancelled};

/// A step whose master has vanished is failed when nobody has asked for it for this long, and later forgotten.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// A step is known from the first call that names it, which may be another task's request for a tensor. It is
/// forgotten once it has ended well and all that it sent has been taken, or else when its master cleans it up.
#[derive(Clone)]
pub struct Steps {
    around: Arc<Surroundings>,
    entries: Arc<Mutex<HashMap<i64, Entry>>>,
}

struct Entry {
    exchange: Arc<Exchange>,
    users: usize,
    last_used: Instant,
}

struct Exchange {
    id: i64,
    around: Arc<Surroundings>,
    table: LocalRendezvous,
    is_claimed: AtomicBool,
    /// Whether more calls may come for it, which must not run the graph again.
    is_partial: AtomicBool,
    failed: CancelToken,
    outcome: watch::Sender<Option<Result<()>>>,
}

/// One user's hold on a step.
pub struct Step {
    steps: Steps,
    exchange: Arc<Exchange>,
}

impl Steps {
    pub(super) fn new(around: &Arc<Surroundings>) -> Steps {
        Steps { around: Arc::clone(around), entries: Arc::default() }
    }

    pub fn join(&self, id: i64) -> Step {
        let mut entries = self.entries.lock();
        let entry = entries.entry(id).or_insert_with(|| {
            let exchange = Exchange {
                id,
                around: Arc::clone(&self.around),
                table: LocalRendezvous::default(),
                is_claimed: AtomicBool::new(false),
                is_partial: AtomicBool::new(false),
                failed: CancelToken::new(),
                outcome: watch::Sender::new(None),
            };
            Entry { exchange: Arc::new(exchange), users: 0, last_used: Instant::now() }
        });
        entry.users += 1;
        Step { steps: self.clone(), exchange: Arc::clone(&entry.exchange) }
    }

    pub fn clean_up(&self, id: i64) {
        let entry = self.entries.lock().remove(&id);
        entry.inspect(|entry| entry.exchange.abort(&error!(Cancelled, "the step is over")));
    }

    pub fn fail_all(&self, cause: &Error) {
        let entries = std::mem::take(&mut *self.entries.lock());
        entries.values().for_each(|entry| entry.exchange.abort(cause));
    }

    pub fn drop_abandoned(&self) {
        let mut abandoned = Vec::new();
        self.entries.lock().retain(|_, entry| {
            if entry.users > 0 || entry.last_used.elapsed() < ABANDONED_AFTER {
                return true;
            }
            // It stays a while longer, so that a late request for a tensor fails instead of waiting for ever.
            entry.last_used = Instant::now();
            abandoned.push(Arc::clone(&entry.exchange));
            !entry.exchange.failed.is_cancelled()
        });
        let cause = error!(Aborted, "{} has dropped the step, since nobody asked for its tensors", self.around.task);
        abandoned.iter().for_each(|exchange| exchange.abort(&cause));
    }

    pub fn count(&self) -> usize {
        self.entries.lock().len()
    }
}

impl Step {
    /// Whether the caller is the first to want the graph run.
    pub fn claim(&self, is_partial: bool) -> bool {
        self.exchange.is_partial.store(is_partial, Ordering::SeqCst);
        !self.exchange.is_claimed.swap(true, Ordering::SeqCst)
    }

    /// Runs the task's part on this thread.
    pub fn execute(&self, graph: &RegisteredGraph, options: RunOptions) -> Result<()> {
        let exchange = &self.exchange;
        let run = || graph.run(Arc::clone(exchange) as _, &options.cancelled_by(&exchange.failed));
        // If the step was failed from outside, that cause says more than the cancellation.
        let outcome = catch_panic(run)
            .map_err(|error| (exchange.abort(&error), exchange.table.is_settled()).1.err().unwrap_or(error));
        exchange.outcome.send_replace(Some(outcome.clone()));
        outcome
    }

    pub async fn outcome(&self) -> Result<()> {
        let mut outcome = self.exchange.outcome.subscribe();
        outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    pub fn fail(&self, cause: &Error) {
        self.exchange.abort(cause);
    }

    pub fn feed(&self, key: &str, tensor: Tensor) -> Result<()> {
        self.exchange.table.send(&key.into(), Some(tensor))
    }

    pub async fn fetch(&self, key: &str) -> Result<Tensor> {
        self.take(key).await?.ok_or_else(|| {
            // A master of ours puts the fetch's number before its name.
            let name = Route::parse(key).map_or(key, |(_, _, name)| name);
            let name = name.strip_prefix("fetch_").and_then(|rest| rest.split_once('_')).map_or(name, |(_, name)| name);
            error!(
                InvalidArgument,
                "the fetched tensor {name:?} has no value, since it is on a branch that was not taken"
            )
        })
    }

    /// Waits for a tensor that is sent from this task. It is `None` if it is dead.
    pub async fn take(&self, key: &str) -> Result<Option<Tensor>> {
        let Surroundings { task, attributes, .. } = &*self.exchange.around;
        let (device, incarnation, _) = parse(key)?;
        let own = attributes.iter().find(|own| own.name == device);
        let own = own.ok_or_else(|| error!(InvalidArgument, "{task} was asked for a tensor of {device}"))?;
        ensure!(own.incarnation == incarnation, Aborted, "{task} has restarted since this session began");
        let (sender, received) = oneshot::channel();
        self.exchange.table.receive(&key.into(), Box::new(|tensor| _ = sender.send(tensor)));
        received.await.unwrap_or_else(|_| Err(error!(Cancelled, "the step is over")))
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        let (exchange, mut entries) = (&self.exchange, self.steps.entries.lock());
        let Some(entry) = entries.get_mut(&exchange.id).filter(|entry| Arc::ptr_eq(&entry.exchange, exchange)) else {
            return;
        };
        (entry.users, entry.last_used) = (entry.users - 1, Instant::now());
        let has_run = exchange.is_claimed.load(Ordering::SeqCst);
        if entry.users == 0
            && (!has_run || exchange.table.is_settled() == Ok(true))
            && !exchange.is_partial.load(Ordering::SeqCst)
        {
            entries.remove(&exchange.id);
        }
    }
}

fn parse(key: &str) -> Result<(&str, u64, &str)> {
    Route::parse(key).ok_or_else(|| error!(InvalidArgument, "{key:?} is not a rendezvous key"))
}

impl Rendezvous for Exchange {
    fn send(&self, key: &Arc<str>, tensor: Option<Tensor>) -> Result<()> {
        self.table.send(key, tensor)
    }

    fn receive(&self, key: &Arc<str>, receiver: Receiver) {
        let Surroundings { task, attributes, peers } = &*self.around;
        let device = key.split(';').next().unwrap_or_default();
        if attributes.iter().any(|own| own.name == device) {
            return self.table.receive(key, receiver);
        }
        let Some((_, peer)) = device.split_once("/device:").and_then(|(task, _)| peers.get(task)) else {
            return receiver(Err(error!(
                InvalidArgument,
                "{task} needs a tensor from {device}, which is not in its cluster"
            )));
        };
        let request = RecvTensorRequest { step_id: self.id, rendezvous_key: key.to_string(), request_id: random_id() };
        let (peer, failed) = (Arc::clone(peer), self.failed.clone());
        spawn(async move {
            let call = peer.call::<RecvTensorResponse>("/tensorflow.WorkerService/RecvTensor", request);
            let answer =
                unless_cancelled(&failed, call).await.unwrap_or_else(|| Err(error!(Cancelled, "the step has failed")));
            receiver(
                answer.and_then(|(answer, backing)| {
                    (!answer.is_dead).then(|| backing.tensor(&answer.tensor)).transpose()
                }),
            );
        });
    }

    fn abort(&self, cause: &Error) {
        self.table.abort(cause);
        self.failed.cancel();
    }
}
