//! What each node of a run did, and when.

mod chrome;
mod step_stats;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::{DType, Shape, Tensor};

/// A long loop would otherwise fill the memory.
const MOST_RECORDS: usize = 1_000_000;

/// Collects what the runs do that are [`traced_by`](crate::RunOptions::traced_by) it. Clones share the record.
#[derive(Clone, Debug)]
pub struct Tracer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// One moment by both clocks, so that times never run backwards and still compare between machines.
    origin: (Instant, SystemTime),
    trace: Mutex<Trace>,
}

/// The nodes that ran, in the order in which they ended.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    nodes: Vec<NodeTrace>,
    left_out: usize,
}

/// One execution of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeTrace {
    /// The node's name. Inside a function it follows that of the node that runs the function.
    pub name: String,
    /// Its op type.
    pub op: String,
    /// The full name of its device.
    pub device: String,
    /// The number of the thread that started it.
    pub thread: u32,
    /// When it started.
    pub start: SystemTime,
    /// How long it took.
    pub duration: Duration,
    /// What the time went to.
    pub activity: Activity,
    /// The type and shape of each output.
    pub outputs: Vec<(DType, Shape)>,
    /// The size of all outputs. They may share memory with the inputs.
    pub bytes: usize,
    /// For a Send or a Recv, the name that the pair gives its tensor.
    pub(crate) edge: Option<String>,
}

/// What a node spends its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Its own kernel.
    Computing,
    /// Waiting for a tensor, a queue or an iterator, which holds no thread.
    Waiting,
    /// Running a function, whose nodes have entries of their own.
    Calling,
}

/// One tensor's way from one device to another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Transfer<'a> {
    /// The Send, on the device that the tensor comes from.
    pub send: &'a NodeTrace,
    /// The Recv. It ends when the tensor has arrived, and its output is that tensor.
    pub receive: &'a NodeTrace,
}

impl Default for Tracer {
    fn default() -> Tracer {
        Tracer(Arc::new(Shared { origin: (Instant::now(), SystemTime::now()), trace: Mutex::default() }))
    }
}

impl Tracer {
    /// A tracer that has recorded nothing.
    pub fn new() -> Tracer {
        Tracer::default()
    }

    /// Hands over all that has been recorded since the last call, also of runs that failed.
    pub fn take(&self) -> Trace {
        std::mem::take(&mut self.0.trace.lock())
    }

    pub(crate) fn time_of(&self, moment: Instant) -> SystemTime {
        self.0.origin.1 + moment.saturating_duration_since(self.0.origin.0)
    }

    pub(crate) fn record(&self, node: impl FnOnce() -> NodeTrace) {
        let mut trace = self.0.trace.lock();
        if trace.nodes.len() < MOST_RECORDS { trace.nodes.push(node()) } else { trace.left_out += 1 }
    }

    /// Adds what was recorded elsewhere.
    #[doc(hidden)]
    pub fn absorb(&self, trace: Trace) {
        trace.nodes.into_iter().for_each(|node| self.record(|| node));
    }
}

pub(crate) fn thread_number() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(1);
    thread_local!(static NUMBER: u32 = COUNT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|number| *number)
}

pub(crate) fn bytes_in(tensor: &Tensor) -> usize {
    match tensor.dtype() {
        DType::String => tensor.as_slice::<tensorweir_core::Bytes>().into_iter().flatten().map(|text| text.len()).sum(),
        dtype => tensor.len() * dtype.width().unwrap_or(0),
    }
}

impl NodeTrace {
    fn is_send(&self) -> bool {
        self.op.ends_with("Send")
    }
}

impl Trace {
    /// Every execution of a node. Constants, and nodes that the optimiser removed, do not run.
    pub fn nodes(&self) -> &[NodeTrace] {
        &self.nodes
    }

    /// How many executions came after the first million, and were not recorded.
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    /// Every tensor that went from one device to another.
    pub fn transfers(&self) -> Vec<Transfer<'_>> {
        self.transfer_positions()
            .map(|[send, receive]| Transfer { send: &self.nodes[send], receive: &self.nodes[receive] })
            .collect()
    }

    /// In a loop, or over several runs, the Sends and Recvs of one edge pair up in order.
    fn transfer_positions(&self) -> impl Iterator<Item = [usize; 2]> {
        let edges = || {
            self.nodes.iter().enumerate().filter_map(|(position, node)| Some((position, node, node.edge.as_deref()?)))
        };
        let mut sends: HashMap<&str, VecDeque<usize>> = HashMap::default();
        edges()
            .filter(|(_, node, _)| node.is_send())
            .for_each(|(position, _, edge)| sends.entry(edge).or_default().push_back(position));
        let receives = edges().filter(|(_, node, _)| !node.is_send());
        receives.filter_map(move |(position, _, edge)| Some([sends.get_mut(edge)?.pop_front()?, position]))
    }
}
