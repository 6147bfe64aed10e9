//! Asking other tasks for tensors.
//!
//! TensorFlow's protocol takes a call for each tensor, which costs far more than a small one does. So the tensors that one
//! of our tasks has sent small before are asked for together, in a *batch*. Any of them may be waiting for what this task
//! does with another, so each answer brings those that are ready, and further calls bring the rest.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Result, Tensor, error};
use tensorweir_session::cluster::Receiver;

use crate::grpc::Backing;
use crate::peer::Peer;
use crate::proto::{RecvBatchRequest, RecvBatchResponse, RecvTensorRequest, RecvTensorResponse};
use crate::runtime::{random_id, spawn, unless_cancelled};

/// A larger tensor gains more from staying in the memory of a message of its own.
const MOST_BATCHED_BYTES: usize = 16 << 10;
/// It keeps a request far below any server's limit on messages.
const MOST_KEYS_PER_BATCH: usize = 256;
const MOST_REMEMBERED: usize = 1 << 20;

/// The edges whose last tensor was small, and came from a task that takes batches.
#[derive(Default)]
pub struct SmallEdges(Mutex<HashSet<u64>>);

impl SmallEdges {
    /// The key without its iteration. It has the sender's incarnation, so nothing is assumed of a task that has restarted.
    fn edge(key: &str) -> u64 {
        FixedState::default().hash_one(key.rsplit_once(';').map_or(key, |(edge, _)| edge))
    }

    fn note(&self, key: &str, is_small: bool) {
        let mut edges = self.0.lock();
        if edges.len() == MOST_REMEMBERED {
            edges.clear();
        }
        _ = if is_small { edges.insert(SmallEdges::edge(key)) } else { edges.remove(&SmallEdges::edge(key)) };
    }
}

type Wanted = Vec<(Arc<str>, Receiver)>;

/// What one step wants from other tasks.
pub struct Fetcher {
    step_id: i64,
    failed: CancelToken,
    small: Arc<SmallEdges>,
    /// For the address of each peer, what is about to be asked for.
    gathering: Mutex<HashMap<usize, Wanted>>,
}

impl Fetcher {
    pub fn new(step_id: i64, failed: &CancelToken, small: &Arc<SmallEdges>) -> Arc<Fetcher> {
        Arc::new(Fetcher { step_id, failed: failed.clone(), small: Arc::clone(small), gathering: Mutex::default() })
    }

    pub fn fetch(self: &Arc<Self>, peer: &Arc<Peer>, key: &Arc<str>, receiver: Receiver) {
        let (key, place) = (Arc::clone(key), Arc::as_ptr(peer) as usize);
        if !self.small.0.lock().contains(&SmallEdges::edge(&key)) {
            return drop(spawn(Arc::clone(self).fetch_one(Arc::clone(peer), key, receiver)));
        }
        let mut gathering = self.gathering.lock();
        let wanted = gathering.entry(place).or_default();
        wanted.push((key, receiver));
        if wanted.len() > 1 {
            return;
        }
        drop(gathering);
        let (fetcher, peer) = (Arc::clone(self), Arc::clone(peer));
        spawn(async move {
            // Whatever the step asks for until this runs goes along.
            tokio::task::yield_now().await;
            let mut wanted = fetcher.gathering.lock().remove(&place).unwrap_or_default();
            while wanted.len() > MOST_KEYS_PER_BATCH {
                let part = wanted.split_off(wanted.len() - MOST_KEYS_PER_BATCH);
                spawn(Arc::clone(&fetcher).fetch_batch(Arc::clone(&peer), part));
            }
            fetcher.fetch_batch(peer, wanted).await;
        });
    }

    async fn unless_failed<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        unless_cancelled(&self.failed, call).await.unwrap_or_else(|| Err(error!(Cancelled, "the step has failed")))
    }

    fn unpacked(&self, key: &str, answer: &RecvTensorResponse, backing: &Backing) -> Result<Option<Tensor>> {
        self.small.note(key, answer.takes_batches && prost::Message::encoded_len(&answer.tensor) <= MOST_BATCHED_BYTES);
        (!answer.is_dead).then(|| backing.tensor(&answer.tensor)).transpose()
    }

    async fn fetch_one(self: Arc<Self>, peer: Arc<Peer>, key: Arc<str>, receiver: Receiver) {
        let (step_id, rendezvous_key) = (self.step_id, key.to_string());
        let request = RecvTensorRequest { step_id, rendezvous_key, request_id: random_id(), knows_batches: true };
        let answer = self.unless_failed(peer.call("/tensorflow.WorkerService/RecvTensor", request)).await;
        receiver(answer.and_then(|(answer, backing)| self.unpacked(&key, &answer, &backing)));
    }

    async fn fetch_batch(self: Arc<Self>, peer: Arc<Peer>, wanted: Wanted) {
        let (batch_id, mut keys) = (random_id(), Vec::from_iter(wanted.iter().map(|(key, _)| key.to_string())));
        let mut waiting: HashMap<u32, _> = (0..).zip(wanted).collect();
        let calls = async {
            while !waiting.is_empty() {
                let request = RecvBatchRequest { step_id: self.step_id, batch_id, keys: std::mem::take(&mut keys) };
                let (answer, backing): (RecvBatchResponse, _) =
                    peer.call("/tensorweir.Worker/RecvBatch", request).await?;
                let stray = || error!(Internal, "a task has not answered with the tensors that it was asked for");
                answer.tensors.first().ok_or_else(stray)?;
                for tensor in &answer.tensors {
                    let (key, receiver) = waiting.remove(&tensor.position).ok_or_else(stray)?;
                    receiver(self.unpacked(&key, tensor, &backing));
                }
            }
            Ok(())
        };
        if let Err(error) = self.unless_failed(calls).await {
            waiting.into_values().for_each(|(_, receiver)| receiver(Err(error.clone())));
        }
    }
}
