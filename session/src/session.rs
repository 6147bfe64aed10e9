//! The session: devices with their state, and a cache of plans.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tensorweir_core::graph::GraphStore;
use tensorweir_core::runtime::{Device, ThreadPool};
use tensorweir_core::{DeviceSpec, Feed, Graph, Result, ensure};

use crate::execute::{Environment, Program};
use crate::partial_run::distinct;
use crate::plan::{self, Placer, Planning};
use crate::request::{Collector, Request};
use crate::{Callable, Fetched, Fetches, PartialRun, RunOptions, SessionOptions, TensorId, Trace, Tracer};

const MOST_DEVICES_OR_THREADS: usize = 1024;
/// A program that keeps asking for new fetches must not fill the memory with plans.
const MOST_CACHED_PLANS: usize = 1024;

/// Runs parts of a graph, and holds the values of its variables.
///
/// Clones share all state, and any number of threads may run at once. Two sessions on one graph share nothing.
/// The session does not borrow the graph: it sees nodes that are added later, and lives on when the graph is dropped.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    store: Arc<GraphStore>,
    environment: Arc<Environment>,
    placer: Mutex<Placer>,
    plans: RwLock<HashMap<Request, Arc<Program>>>,
}

impl Session {
    /// A session with one CPU device. It fails on a building mistake that has not been reported yet.
    pub fn new(graph: &Graph) -> Result<Session> {
        Session::with_options(graph, &SessionOptions::new())
    }

    /// Like [`new`](Session::new), with other devices, threads or placement.
    pub fn with_options(graph: &Graph, options: &SessionOptions) -> Result<Session> {
        graph.check()?;
        for (what, count) in [("CPU devices", options.cpu_devices), ("threads", options.threads.unwrap_or(1))] {
            let fits = (1..=MOST_DEVICES_OR_THREADS).contains(&count);
            ensure!(fits, InvalidArgument, "a session has 1 to {MOST_DEVICES_OR_THREADS} {what}, not {count}");
        }
        let name = |index| format!("/job:localhost/replica:0/task:0/device:CPU:{index}").parse();
        let names: Vec<DeviceSpec> = (0..options.cpu_devices).map(name).collect::<Result<_>>()?;
        let pool = options.threads.map_or_else(|| Arc::clone(ThreadPool::global()), |n| Arc::new(ThreadPool::new(n)));
        let devices = names.iter().cloned().map(Arc::new).collect();
        let planning = Planning { devices, options: options.clone(), pool: Arc::clone(&pool) };
        let placer = Mutex::new(Placer::new(&planning, 0));
        let environment = Environment {
            planning,
            devices: names.iter().cloned().map(Device::new).collect(),
            pool,
            scheduling: options.scheduling,
        };
        Ok(Session(Arc::new(Shared {
            store: Arc::clone(graph.store()),
            environment: Arc::new(environment),
            placer,
            plans: RwLock::default(),
        })))
    }

    /// Computes `fetches`, running only the nodes that they need and that `feeds` do not cut off.
    ///
    /// After an error the session stays usable. Updates that ran before the error stay in effect.
    pub fn run<F: Fetches>(&self, feeds: &[Feed], fetches: F) -> Result<F::Values> {
        self.run_with(&RunOptions::new(), feeds, fetches)
    }

    /// Like [`run`](Session::run), with a timeout, cancellation, tracing or checks.
    pub fn run_with<F: Fetches>(&self, options: &RunOptions, feeds: &[Feed], fetches: F) -> Result<F::Values> {
        let mut collector = self.collector();
        feeds.iter().try_for_each(|feed| collector.feed(feed))?;
        let layout = fetches.collect(&mut collector)?;
        let tensors = self.program(&collector.request)?.run(&|index| feeds[index].value(), options)?;
        Ok(F::Values::assemble(&layout, &mut tensors.into_iter()))
    }

    /// Like [`run`](Session::run), and also gives what each node did.
    pub fn run_traced<F: Fetches>(&self, feeds: &[Feed], fetches: F) -> Result<(F::Values, Trace)> {
        let tracer = Tracer::new();
        self.run_with(&RunOptions::new().traced_by(&tracer), feeds, fetches).map(|values| (values, tracer.take()))
    }

    /// Plans a run now, so that calling it later looks nothing up. Write `&[""; 0]` for no feeds.
    pub fn prepare<F: Fetches>(&self, feeds: &[impl TensorId], fetches: F) -> Result<Callable<F::Values>> {
        let mut collector = self.collector_fed(feeds)?;
        let layout = fetches.collect(&mut collector)?;
        Ok(Callable { program: self.program(&collector.request)?, layout })
    }

    /// Starts a run that is done in several calls. It declares all that those may feed and fetch.
    pub fn partial_run(&self, feeds: &[impl TensorId], fetches: impl Fetches) -> Result<PartialRun> {
        let mut collector = self.collector_fed(feeds)?;
        fetches.collect(&mut collector)?;
        let request = Request { fetches: distinct(&collector.request.fetches), ..collector.request };
        let step = plan::lowered(&self.0.store, &request, &mut self.0.placer.lock(), "")?;
        Ok(PartialRun::new(Arc::clone(&self.0.store), Arc::clone(&self.0.environment), &request, step))
    }

    /// The full names of the devices.
    pub fn devices(&self) -> Vec<DeviceSpec> {
        self.0.environment.devices.iter().map(|device| device.name().clone()).collect()
    }

    #[doc(hidden)]
    pub fn store(&self) -> &GraphStore {
        &self.0.store
    }

    fn collector(&self) -> Collector<'_> {
        Collector { store: self.store(), request: Request::default() }
    }

    fn collector_fed(&self, feeds: &[impl TensorId]) -> Result<Collector<'_>> {
        let feeds = feeds.iter().map(|feed| feed.resolve(self.store())).collect::<Result<_>>()?;
        Ok(Collector { store: self.store(), request: Request { feeds, ..Request::default() } })
    }

    fn program(&self, request: &Request) -> Result<Arc<Program>> {
        let cached = || self.0.plans.read().get(request).cloned();
        if let Some(program) = cached() {
            return Ok(program);
        }
        let mut placer = self.0.placer.lock();
        // Another thread may have made this very plan while we waited.
        if let Some(program) = cached() {
            return Ok(program);
        }
        let program = plan::plan(&self.0.store, request, &mut placer, &self.0.environment.planning)
            .and_then(|step| Program::compile(step, &self.0.environment))
            .map(Arc::new)
            .map_err(|error| plan::with_other_defects(error, &self.0.store.read(), request))?;
        if self.0.environment.planning.options.log_placement {
            let mut log = std::io::stderr().lock();
            program.placement().iter().for_each(|placement| _ = writeln!(log, "{placement}"));
        }
        let mut plans = self.0.plans.write();
        if plans.len() >= MOST_CACHED_PLANS {
            plans.clear();
        }
        plans.insert(request.clone(), Arc::clone(&program));
        Ok(program)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session on {} devices", self.0.environment.devices.len())
    }
}
