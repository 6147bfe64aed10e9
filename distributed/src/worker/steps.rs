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
use tokio::sync::{mpsc, oneshot, watch};

use super::fetch::{Fetcher, SmallEdges};
use super::{RegisteredGraph, Surroundings};

/// A step whose master has vanished is failed when nobody has asked for it for this long, and later forgotten.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// One answer takes no more tensors of a batch once it has this many elements.
const MOST_ELEMENTS_PER_ANSWER: usize = 1 << 18;

/// A step is known from the first call that names it, which may be another task's request for a tensor. It is
/// forgotten once it has ended well and all that it sent has been taken, or else when its master cleans it up.
#[derive(Clone)]
pub struct Steps {
    around: Arc<Surroundings>,
    entries: Arc<Mutex<HashMap<i64, Entry>>>,
    small_edges: Arc<SmallEdges>,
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
    fetcher: Arc<Fetcher>,
    /// Those that other tasks have yet to come back for, by their ids.
    batches: Mutex<HashMap<i64, Batch>>,
}

/// The tensors that a task has asked for together, with their positions, as they are sent.
struct Batch {
    sent: mpsc::UnboundedReceiver<(u32, Result<Option<Tensor>>)>,
    left: usize,
}

/// One user's hold on a step.
pub struct Step {
    steps: Steps,
    exchange: Arc<Exchange>,
}

impl Steps {
    pub(super) fn new(around: &Arc<Surroundings>) -> Steps {
        Steps { around: Arc::clone(around), entries: Arc::default(), small_edges: Arc::default() }
    }

    pub fn join(&self, id: i64) -> Step {
        let mut entries = self.entries.lock();
        let entry = entries.entry(id).or_insert_with(|| {
            let failed = CancelToken::new();
            let exchange = Exchange {
                id,
                around: Arc::clone(&self.around),
                table: LocalRendezvous::default(),
                is_claimed: AtomicBool::new(false),
                is_partial: AtomicBool::new(false),
                fetcher: Fetcher::new(id, &failed, &self.small_edges),
                batches: Mutex::default(),
                failed,
                outcome: watch::Sender::new(None),
            };
            Entry { exchange: Arc::new(exchange), users: 0, last_used: Instant::now() }
        });
        entry.users += 1;
        Step { steps: self.clone(), exchange: Arc::clone(&entry.exchange) }
    }

    pub fn clean_up(&self, id: i64) {
        let entry = self.entries.lock().remove(&id);
        entry.inspect(|entry| entry.exchange.abort(&over()));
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
        let (sender, received) = oneshot::channel();
        self.subscribe(key, Box::new(|tensor| _ = sender.send(tensor)))?;
        received.await.unwrap_or_else(|_| Err(over()))
    }

    /// Waits for at least one more tensor of a batch. Only the first call for it gives the keys.
    pub async fn take_some(&self, id: i64, keys: &[String]) -> Result<Vec<(u32, Option<Tensor>)>> {
        let mut batch = if keys.is_empty() {
            self.exchange.batches.lock().remove(&id).ok_or_else(over)?
        } else {
            let (sender, sent) = mpsc::unbounded_channel();
            for (position, key) in (0..).zip(keys) {
                let sender = sender.clone();
                self.subscribe(key, Box::new(move |tensor| _ = sender.send((position, tensor))))?;
            }
            Batch { sent, left: keys.len() }
        };
        let (mut next, mut taken, mut elements) = (Some(batch.sent.recv().await.ok_or_else(over)?), Vec::new(), 0);
        // Tensors tend to be sent in bursts.
        tokio::task::yield_now().await;
        while let Some((position, tensor)) = next {
            let tensor = tensor?;
            elements += tensor.as_ref().map_or(0, Tensor::len);
            taken.push((position, tensor));
            next = (elements < MOST_ELEMENTS_PER_ANSWER).then(|| batch.sent.try_recv().ok()).flatten();
        }
        batch.left -= taken.len();
        if batch.left > 0 {
            self.exchange.batches.lock().insert(id, batch);
        }
        Ok(taken)
    }

    fn subscribe(&self, key: &str, receiver: Receiver) -> Result<()> {
        let Surroundings { task, attributes, .. } = &*self.exchange.around;
        let (device, incarnation, _) = parse(key)?;
        let own = attributes.iter().find(|own| own.name == device);
        let own = own.ok_or_else(|| error!(InvalidArgument, "{task} was asked for a tensor of {device}"))?;
        ensure!(own.incarnation == incarnation, Aborted, "{task} has restarted since this session began");
        self.exchange.table.receive(&key.into(), receiver);
        Ok(())
    }
}

fn over() -> Error {
    error!(Cancelled, "the step is over")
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
            && exchange.batches.lock().is_empty()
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
        self.fetcher.fetch(peer, key, receiver);
    }

    fn abort(&self, cause: &Error) {
        self.table.abort(cause);
        self.failed.cancel();
    }
}
