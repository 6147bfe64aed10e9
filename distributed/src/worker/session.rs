//! What a worker keeps for one session of a master: state that is not shared, and registered graphs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::proto::GraphProto;
use tensorweir_core::storage::Confinement;
use tensorweir_core::{DeviceSpec, GraphDef, Result, ensure, error};
use tensorweir_session::RunOptions;
use tensorweir_session::cluster::{CompiledPart, Host, Rendezvous, worker_registry};

use crate::runtime::random_id;

const MOST_GRAPHS: usize = 1 << 16;

pub struct WorkerSession {
    /// The master's task and incarnation.
    pub master: (String, i64),
    compiler: Arc<Compiler>,
    graphs: Mutex<HashMap<String, Arc<RegisteredGraph>>>,
}

struct Compiler {
    host: Host,
    confinement: Confinement,
    resets: Arc<AtomicU64>,
}

pub struct RegisteredGraph {
    compiler: Arc<Compiler>,
    definition: GraphDef,
    /// With the number of resets before it. Its kernels hold the variables of that time.
    compiled: Mutex<Option<(u64, Arc<CompiledPart>)>>,
}

impl WorkerSession {
    pub(super) fn new(host: Host, master: (String, i64), confinement: &Confinement, resets: &Arc<AtomicU64>) -> Self {
        let compiler = Arc::new(Compiler { host, confinement: confinement.clone(), resets: Arc::clone(resets) });
        WorkerSession { master, compiler, graphs: Mutex::default() }
    }

    pub fn compile(&self, graph: GraphProto) -> Result<RegisteredGraph> {
        let (compiler, definition) = (Arc::clone(&self.compiler), GraphDef::from_proto(graph));
        let graph = RegisteredGraph { compiler, definition, compiled: Mutex::default() };
        graph.compiled().map(|_| graph)
    }

    /// Compiles a graph, and keeps it under the handle that it gives.
    pub fn register(&self, graph: GraphProto) -> Result<String> {
        ensure!(
            self.graphs.lock().len() < MOST_GRAPHS,
            ResourceExhausted,
            "a session has up to {MOST_GRAPHS} graphs on a task"
        );
        let (handle, graph) = (format!("{:016x}", random_id()), Arc::new(self.compile(graph)?));
        self.graphs.lock().insert(handle.clone(), graph);
        Ok(handle)
    }

    pub fn deregister(&self, handle: &str) -> Option<Arc<RegisteredGraph>> {
        self.graphs.lock().remove(handle)
    }

    pub(super) fn graph(&self, handle: &str, task: &DeviceSpec) -> Result<Arc<RegisteredGraph>> {
        let graph = self.graphs.lock().get(handle).cloned();
        graph.ok_or_else(|| error!(Aborted, "{task} does not know graph {handle:?}: it may have restarted"))
    }
}

impl RegisteredGraph {
    pub fn definition(&self) -> GraphProto {
        self.definition.clone().into_proto()
    }

    fn compiled(&self) -> Result<Arc<CompiledPart>> {
        let Compiler { host, confinement, resets } = &*self.compiler;
        let (resets, mut compiled) = (resets.load(Ordering::SeqCst), self.compiled.lock());
        if let Some((_, part)) = compiled.as_ref().filter(|(before, _)| *before == resets) {
            return Ok(Arc::clone(part));
        }
        let _confined = confinement.enter();
        let part = Arc::new(host.compile(&self.definition, worker_registry())?);
        Ok(Arc::clone(&compiled.insert((resets, part)).1))
    }

    pub(super) fn run(&self, rendezvous: Arc<dyn Rendezvous>, options: &RunOptions) -> Result<()> {
        let (part, _confined) = (self.compiled()?, self.compiler.confinement.enter());
        part.run(rendezvous, options)
    }
}
