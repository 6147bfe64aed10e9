//! What a session offers to, and asks of, the code that spreads it over processes.
#![allow(missing_docs)]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tensorweir_core::op::{Attrs, Registry};
use tensorweir_core::proto::{GraphProto, NodeDef};
use tensorweir_core::runtime::{CancelToken, Device};
use tensorweir_core::{DType, DeviceSpec, Graph, GraphDef, Result, Tensor};

use crate::execute::{Environment, Program};
use crate::plan::{self, Placer};
pub use crate::rendezvous::{LocalRendezvous, Receiver, Rendezvous};
use crate::request::Request;
use crate::{DeviceInfo, RunOptions, SessionOptions, Tracer};

/// A planned step that runs somewhere else.
pub trait Runner: Send + Sync {
    fn run(&self, feeds: Vec<Tensor>, options: &RunOptions) -> Result<Vec<Tensor>>;

    /// The graph of each task, if they are known here.
    fn partition_graphs(&self) -> Vec<GraphProto> {
        Vec::new()
    }
}

/// Hands the parts of a master's steps to their tasks.
pub trait Dispatcher: Send + Sync {
    /// Every device with its incarnation. The first is where a node goes that asks for nothing.
    fn devices(&self) -> &[(DeviceSpec, u64)];

    fn register(self: Arc<Self>, step: SplitStep) -> Result<Box<dyn Runner>>;
}

pub struct SplitStep {
    pub parts: Vec<Part>,
    /// The positions of the fetches that are fed, each with that of its feed.
    pub fed_fetches: Vec<(usize, usize)>,
    pub fetch_count: usize,
}

/// What one task does in a step.
pub struct Part {
    pub task: DeviceSpec,
    pub graph: GraphProto,
    /// The position of each feed that it needs, and the key to send it under.
    pub feeds: Vec<(usize, String)>,
    pub fetches: Vec<(usize, String)>,
}

/// A master in another process.
pub trait Remote: Send + Sync {
    fn devices(&self) -> Vec<DeviceInfo>;

    fn prepare(self: Arc<Self>, step: NamedStep) -> Result<Box<dyn Runner>>;

    fn begin_partial_run(self: Arc<Self>, step: NamedStep) -> Result<Box<dyn PartialRunner>>;
}

pub trait PartialRunner: Send + Sync {
    fn run(&self, step: NamedStep, feeds: Vec<Tensor>, options: &RunOptions) -> Result<Vec<Tensor>>;
}

pub struct NamedStep {
    pub feeds: Vec<String>,
    pub fetches: Vec<String>,
    pub targets: Vec<String>,
    /// Nodes that the step needs and the graph does not have: the reads of the variables that are fetched.
    pub extra_nodes: Vec<NodeDef>,
}

/// The way of one tensor from a Send to a Recv.
pub struct Route {
    pub tensor: String,
    pub from: String,
    pub incarnation: u64,
    pub to: String,
}

impl Route {
    pub(crate) fn of(attrs: &Attrs) -> Result<Route> {
        let incarnation = attrs.get::<i64>("send_device_incarnation")? as u64;
        Ok(Route {
            tensor: attrs.get("tensor_name")?,
            from: attrs.get("send_device")?,
            incarnation,
            to: attrs.get("recv_device")?,
        })
    }

    pub(crate) fn attrs(&self, dtype_attr: &'static str, dtype: DType) -> Attrs {
        let mut attrs = Attrs::new();
        attrs.set(dtype_attr, dtype);
        attrs.set("tensor_name", &*self.tensor);
        attrs.set("send_device", &*self.from);
        attrs.set("send_device_incarnation", self.incarnation as i64);
        attrs.set("recv_device", &*self.to);
        attrs
    }

    pub(crate) fn key(&self) -> String {
        self.key_in(0, 0)
    }

    pub(crate) fn key_in(&self, frame: u64, iteration: usize) -> String {
        let Route { tensor, from, incarnation, to } = self;
        format!("{from};{incarnation:016x};{to};{tensor};{frame}:{iteration}")
    }

    /// The sending device, its incarnation and the tensor's name in a key.
    pub fn parse(key: &str) -> Option<(&str, u64, &str)> {
        let mut parts = key.split(';');
        Some((parts.next()?, u64::from_str_radix(parts.next()?, 16).ok()?, parts.nth(1)?))
    }
}

/// A task's devices, as one master's session sees them.
pub struct Host(Environment);

/// A task's part of a step, ready to run.
pub struct CompiledPart(Arc<Program>);

impl Host {
    pub fn new(devices: Vec<Device>, options: &SessionOptions) -> Host {
        Host(Environment::new(devices, &options.clone().soft_placement(true)))
    }

    /// The master has pruned, placed, optimised and ordered the graph, so all of it runs as it is.
    pub fn compile(&self, graph_def: &GraphDef, registry: &Arc<Registry>) -> Result<CompiledPart> {
        let graph = Graph::new(Arc::clone(registry));
        graph.import(graph_def)?;
        let request = Request { targets: (0..graph.node_count()).collect(), ..Request::default() };
        let step = plan::lowered(graph.store(), &request, &mut Placer::new(&self.0.planning, 0), "")?;
        let step = plan::clusters::form(step, plan::Level::Function, &self.0.planning)?;
        Ok(CompiledPart(Arc::new(Program::compile(step, &self.0)?)))
    }
}

impl CompiledPart {
    /// Feeds and fetches go through the rendezvous too.
    pub fn run(&self, rendezvous: Arc<dyn Rendezvous>, options: &RunOptions) -> Result<()> {
        self.0.run_part(rendezvous, options)
    }
}

/// The standard ops, with Send and Recv.
pub fn worker_registry() -> &'static Arc<Registry> {
    static REGISTRY: LazyLock<Arc<Registry>> = LazyLock::new(|| {
        let mut registry = Registry::clone(tensorweir_ops::registry());
        plan::TRANSFER_OPS.iter().for_each(|op| registry.register(op).expect("the transfer ops are well declared"));
        Arc::new(registry)
    });
    &REGISTRY
}

/// What [`RunOptions`] holds.
pub struct RunSettings<'a> {
    pub timeout: Option<Duration>,
    pub cancel: Option<&'a CancelToken>,
    pub tracer: Option<&'a Tracer>,
    pub checks_numerics: bool,
}

impl<'a> RunSettings<'a> {
    pub fn of(RunOptions { timeout, cancel, tracer, checks_numerics, .. }: &'a RunOptions) -> RunSettings<'a> {
        RunSettings {
            timeout: *timeout,
            cancel: cancel.as_ref(),
            tracer: tracer.as_ref(),
            checks_numerics: *checks_numerics,
        }
    }
}
