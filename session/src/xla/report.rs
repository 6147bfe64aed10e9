//! What ran in XLA, and what did not.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashSet;
use parking_lot::Mutex;
use tensorweir_xla::Provenance;

use crate::plan::StepNode;
use crate::plan::clusters::is_passive;

/// Collects what the runs did that were [`reported_to`](crate::RunOptions::reported_to) it. Clones share that.
#[derive(Clone, Debug)]
pub struct Report {
    number: u64,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Debug, Default)]
struct Contents {
    launches: usize,
    compilations: usize,
    loads: usize,
    host_ops: Vec<HostOp>,
    named: HashSet<String>,
    warnings: Vec<String>,
}

/// A node that computes outside XLA.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostOp {
    /// Its name.
    pub node: String,
    /// Its op type.
    pub op: String,
    /// Why it is there.
    pub reason: String,
}

impl HostOp {
    pub(crate) fn of(node: &StepNode) -> Option<HostOp> {
        let is_call = node.op().name().ends_with("PartitionedCall");
        (!is_passive(node) && !is_call && node.cluster().is_none()).then(|| HostOp {
            node: node.name().to_owned(),
            op: node.op().name().to_owned(),
            reason: node.xla.refusal.as_deref().unwrap_or("it is placed on a CPU, without jit").to_owned(),
        })
    }
}

impl fmt::Display for HostOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({}): {}", self.node, self.op, self.reason)
    }
}

impl Default for Report {
    fn default() -> Report {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Report { number: COUNT.fetch_add(1, Ordering::Relaxed), contents: Arc::default() }
    }
}

impl Report {
    /// An empty report.
    pub fn new() -> Report {
        Report::default()
    }

    /// How often an executable was run. All replicas of one count as once.
    pub fn launches(&self) -> usize {
        self.contents.lock().launches
    }

    /// How many executables XLA has compiled.
    pub fn compilations(&self) -> usize {
        self.contents.lock().compilations
    }

    /// How many came from the [`compile_cache`](crate::SessionOptions::compile_cache) instead.
    pub fn loads(&self) -> usize {
        self.contents.lock().loads
    }

    /// The nodes outside XLA, but for those that only hand values on, as constants, reads and assignments do.
    pub fn host_ops(&self) -> Vec<HostOp> {
        self.contents.lock().host_ops.clone()
    }

    /// The warnings about clusters that are compiled again and again, which also go to standard error.
    pub fn warnings(&self) -> Vec<String> {
        self.contents.lock().warnings.clone()
    }

    /// `told` spares the body of a loop the lock.
    pub(crate) fn note_host_nodes(&self, nodes: &[StepNode], told: &AtomicU64) {
        if told.load(Ordering::Relaxed) != self.number {
            let Contents { host_ops, named, .. } = &mut *self.contents.lock();
            host_ops.extend(nodes.iter().filter_map(HostOp::of).filter(|op| named.insert(op.node.clone())));
            told.store(self.number, Ordering::Relaxed);
        }
    }

    pub(crate) fn note_launch(&self) {
        self.contents.lock().launches += 1;
    }

    pub(crate) fn note_executable(&self, provenance: Provenance, warning: Option<String>) {
        let mut contents = self.contents.lock();
        contents.compilations += usize::from(provenance == Provenance::Compiler);
        contents.loads += usize::from(provenance == Provenance::Disk);
        contents.warnings.extend(warning);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Contents { launches, compilations, loads, host_ops, .. } = &*self.contents.lock();
        let on_host = host_ops.len();
        write!(
            f,
            "XLA launches: {launches}, compiled: {compilations}, loaded from disk: {loads}, nodes on the host: {on_host}"
        )?;
        host_ops.iter().try_for_each(|op| write!(f, "\n  {op}"))
    }
}
