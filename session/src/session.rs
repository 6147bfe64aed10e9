//! The session: devices with their state, and a cache of plans.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use tensorweir_core::graph::GraphStore;
use tensorweir_core::runtime::Device;
use tensorweir_core::{DeviceSpec, Feed, Graph, Limit, Result, ensure};

use crate::cluster::{Dispatcher, Remote};
use crate::devices::LOCAL_TASK;
use crate::execute::Environment;
use crate::partial_run::distinct;
use crate::plan::{self, FedTensor, Placer, Planning};
use crate::plan_cache::{PlanCache, Planned};
use crate::request::{Collector, Request};
use crate::runnable::Runnable;
use crate::{
    Callable, DeviceInfo, Fetched, Fetches, PartialRun, Pass, RunOptions, SessionOptions, TensorId, Trace, Tracer,
};

const MOST_DEVICES_OR_THREADS: usize = 1024;

/// Runs parts of a graph, and holds the values of its variables.
///
/// Clones share all state, and any number of threads may run at once. Two sessions on one graph share nothing.
/// The session does not borrow the graph: it sees nodes that are added later, and lives on when the graph is dropped.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    store: Arc<GraphStore>,
    planner: Planner,
    plans: PlanCache,
}

enum Planner {
    Here(Arc<Environment>, Mutex<Placer>),
    Remote(Arc<dyn Remote>),
}

impl Session {
    /// A session with one CPU device. It fails on a building mistake that has not been reported yet.
    pub fn new(graph: &Graph) -> Result<Session> {
        Session::with_options(graph, &SessionOptions::new())
    }

    /// Like [`new`](Session::new), with other devices, threads or placement.
    pub fn with_options(graph: &Graph, options: &SessionOptions) -> Result<Session> {
        graph.check()?;
        Limit::check_environment()?;
        for (what, count) in [("CPU devices", options.cpu_devices), ("threads", options.threads.unwrap_or(1))] {
            let fits = (1..=MOST_DEVICES_OR_THREADS).contains(&count);
            ensure!(fits, InvalidArgument, "a session has 1 to {MOST_DEVICES_OR_THREADS} {what}, not {count}");
        }
        let options = options.loaded()?;
        let devices = options.devices_of(LOCAL_TASK)?.into_iter().map(|device| Device::new(device.name)).collect();
        Ok(Session::planning_in(graph, Environment::new(devices, &options)))
    }

    /// The session of a master, which plans for the devices of its tasks.
    #[doc(hidden)]
    pub fn over_tasks(graph: &Graph, options: &SessionOptions, dispatcher: Arc<dyn Dispatcher>) -> Session {
        let devices = dispatcher.devices().iter().map(|(name, _)| Device::new(name.clone())).collect();
        // The calls that span tasks are written out later, and the others are left to their tasks.
        let environment = Environment::new(devices, &options.clone().disable_pass(Pass::Inline));
        Session::planning_in(graph, Environment { dispatcher: Some(dispatcher), ..environment })
    }

    #[doc(hidden)]
    pub fn remote(graph: &Graph, master: Arc<dyn Remote>) -> Session {
        Session::with_planner(graph, Planner::Remote(master))
    }

    fn planning_in(graph: &Graph, environment: Environment) -> Session {
        let placer = Mutex::new(Placer::new(&environment.planning, 0));
        Session::with_planner(graph, Planner::Here(Arc::new(environment), placer))
    }

    fn with_planner(graph: &Graph, planner: Planner) -> Session {
        Session(Arc::new(Shared { store: Arc::clone(graph.store()), planner, plans: PlanCache::default() }))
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
        let tensors = self.runnable(&collector.request)?.run(&|index| feeds[index].value(), options)?;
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
        Ok(Callable { runnable: Runnable::clone(&*self.runnable(&collector.request)?), layout })
    }

    /// Starts a run that is done in several calls. It declares all that those may feed and fetch.
    pub fn partial_run(&self, feeds: &[impl TensorId], fetches: impl Fetches) -> Result<PartialRun> {
        let mut collector = self.collector_fed(feeds)?;
        fetches.collect(&mut collector)?;
        let request = Request { fetches: distinct(&collector.request.fetches), ..collector.request };
        let store = &self.0.store;
        Ok(match &self.0.planner {
            Planner::Here(environment, placer) => {
                let step = plan::lowered(store, &request, &mut placer.lock(), "")?;
                PartialRun::here(Arc::clone(store), Arc::clone(environment), &request, step)
            }
            Planner::Remote(master) => PartialRun::remote(
                Arc::clone(store),
                Arc::clone(master).begin_partial_run(request.by_names(store, false)?)?,
            ),
        })
    }

    /// The full names of the devices. Those of a remote session are those of all its tasks.
    pub fn devices(&self) -> Vec<DeviceSpec> {
        self.describe_devices().into_iter().map(|device| device.name).collect()
    }

    /// The devices, with what those of an accelerator are.
    pub fn describe_devices(&self) -> Vec<DeviceInfo> {
        match &self.0.planner {
            Planner::Here(environment, _) => {
                let Planning { devices, options, .. } = &environment.planning;
                let describe = |name: &Arc<DeviceSpec>| {
                    let core =
                        options.accelerator_of(name).and_then(|own| own.topology().cores().get(name.index()? as usize));
                    DeviceInfo { name: DeviceSpec::clone(name), core: core.cloned() }
                };
                devices.iter().map(describe).collect()
            }
            Planner::Remote(master) => master.devices(),
        }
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

    fn runnable(&self, request: &Request) -> Result<Planned> {
        let cached = || self.0.plans.get(request);
        if let Some(runnable) = cached() {
            return Ok(runnable);
        }
        let store = &self.0.store;
        let (environment, mut placer) = match &self.0.planner {
            Planner::Here(environment, placer) => (environment, placer.lock()),
            Planner::Remote(master) => {
                let feeds = request.feeds.iter().map(|&port| FedTensor { store: Arc::clone(store), port }).collect();
                let runner = Arc::clone(master).prepare(request.by_names(store, true)?)?;
                return Ok(self.0.plans.insert(request, Runnable::elsewhere(feeds, runner)));
            }
        };
        // Another thread may have made this very plan while we waited.
        if let Some(runnable) = cached() {
            return Ok(runnable);
        }
        let completed = |error| plan::with_other_defects(error, &store.read(), request);
        let step = plan::optimized(store, request, &mut placer, &environment.planning).map_err(completed)?;
        // Registering with a task that is down must not hold up the steps that do not need it.
        let _placer = environment.dispatcher.is_none().then_some(placer);
        let runnable = Runnable::new(step, store, environment).map_err(completed)?;
        if let Some(program) = runnable.program().filter(|_| environment.planning.options.log_placement) {
            let mut log = std::io::stderr().lock();
            program.placement().iter().for_each(|placement| _ = writeln!(log, "{placement}"));
        }
        Ok(self.0.plans.insert(request, runnable))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session on {} devices", self.devices().len())
    }
}
