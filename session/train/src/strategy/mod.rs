//! One program for one device, several cores, or a cluster.

mod batch;
mod dataset;
mod initialize;
mod per_replica;
mod replica;
mod sharding;
pub(crate) mod spread;
mod steps;
mod sync_on_read;
mod table;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use batch::Batch;
pub use dataset::{Distributable, DistributedDataset, DistributedIterator, InputContext};
pub use per_replica::{PerReplica, ReduceOp};
pub(crate) use replica::{Context, Phase};
pub use replica::{Replica, compute_average_loss};
use spread::Spread;
pub use steps::Steps;
pub use sync_on_read::{Aggregation, SyncOnRead};
pub use table::ShardedTable;
use tensorweir_core::graph::Enclosed;
use tensorweir_core::{Graph, NodeBuilder, Operation, Output, Result, ensure};
use tensorweir_ops::control::{Nest, call, replicate_tensors};
use tensorweir_session::{Session, SessionOptions};
use tensorweir_xla::{Accelerator, Topology};

use crate::{PsStrategy, ReplicaDeviceSetter, replica_device_setter};

/// Says where variables live, and how many *replicas* share each step of training.
///
/// Build the model in its [`scope`](Strategy::scope) and the step with [`run`](Strategy::run), and take a
/// [`session`](Strategy::session) from it. The program is then the same for all strategies.
///
/// ```
/// # use tensorweir_ops::{math, state::Variables};
/// # use tensorweir_train::{GradientDescent, Optimizer, strategy::{self, compute_average_loss}};
/// let (g, strategy) = (tensorweir_ops::graph(), strategy::mirrored(2)?);
/// let x = g.placeholder::<f32>("x", [-1]);
/// let mean = strategy.scope(&g, || g.variable("mean", 0f32));
/// let step = strategy.run(&strategy.split(&x), |_, x| {
///     GradientDescent::new(0.5).minimize(compute_average_loss(math::square(x - mean))).map(drop)
/// })?;
///
/// let session = strategy.session(&g)?;
/// strategy.initialize(&g, &session)?;
/// session.run(&[x.feed([1f32, 2.0, 3.0, 6.0])], step.operation())?;
/// assert_eq!(session.run(&[], mean)?, 3f32.into());
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Strategy {
    /// The type of the replicas' devices.
    kind: String,
    device_count: usize,
    cores: Vec<usize>,
    is_emulated: bool,
    /// The task that has the devices, if it is named.
    task: Option<String>,
    cluster: Option<Arc<Cluster>>,
    options: SessionOptions,
    connect: Connect,
    max_wait: Duration,
    reason: Option<String>,
}

#[doc(hidden)]
pub type Connect = Arc<dyn Fn(&Graph, &SessionOptions) -> Result<Session> + Send + Sync>;

/// One worker's view of a parameter-server cluster.
struct Cluster {
    servers: Vec<String>,
    worker: usize,
    workers: usize,
    /// By graph, since each remembers what it has placed.
    setters: Mutex<HashMap<u64, Arc<ReplicaDeviceSetter>>>,
}

/// The strategy with one replica, on this machine's CPU. It uses all of that CPU's cores.
pub fn one_device() -> Strategy {
    Strategy {
        kind: "CPU".to_owned(),
        device_count: 1,
        cores: vec![0],
        is_emulated: false,
        task: None,
        cluster: None,
        options: SessionOptions::new(),
        connect: Arc::new(Session::with_options),
        max_wait: Duration::from_secs(600),
        reason: None,
    }
}

/// The strategy with one replica on each of so many CPU devices of this process.
pub fn mirrored(replicas: usize) -> Result<Strategy> {
    const MOST: usize = 1024;
    ensure!((1..=MOST).contains(&replicas), InvalidArgument, "there can be 1 to {MOST} replicas, not {replicas}");
    let connect = move |graph: &Graph, options: &SessionOptions| {
        Session::with_options(graph, &options.clone().cpu_devices(replicas))
    };
    Ok(Strategy::on_devices("CPU", replicas, false, None, Arc::new(connect)))
}

/// The strategy with one replica on each core of a TPU, or on each GPU, of this machine.
pub fn accelerator(accelerator: &Accelerator) -> Strategy {
    let (topology, own) = (accelerator.topology(), accelerator.clone());
    let connect =
        move |graph: &Graph, options: &SessionOptions| Session::with_options(graph, &options.clone().accelerator(&own));
    let (kind, count) = (accelerator.device_type(), topology.cores().len());
    Strategy::on_devices(kind, count, topology.is_emulated(), None, Arc::new(connect))
}

/// The strategy for a TPU that is not there. It builds steps for `compile_for_tpu`, and has no sessions.
pub fn for_topology(topology: &Topology) -> Strategy {
    let connect = |_: &Graph, _: &SessionOptions| {
        tensorweir_core::bail!(FailedPrecondition, "this strategy has no TPU; its steps can only be compiled")
    };
    Strategy::on_devices("TPU", topology.cores().len(), false, None, Arc::new(connect))
}

impl Default for Strategy {
    fn default() -> Strategy {
        one_device()
    }
}

#[doc(hidden)]
impl Strategy {
    pub fn on_devices(kind: &str, count: usize, is_emulated: bool, task: Option<String>, connect: Connect) -> Strategy {
        let (kind, cores) = (kind.to_owned(), (0..count).collect());
        Strategy { kind, device_count: count, cores, is_emulated, task, connect, ..one_device() }
    }

    /// The worker at position 0 is the chief.
    pub fn among(self, servers: Vec<String>, worker: usize, workers: usize) -> Strategy {
        Strategy { cluster: Some(Arc::new(Cluster { servers, worker, workers, setters: Mutex::default() })), ..self }
    }

    pub fn because(self, reason: String) -> Strategy {
        Strategy { reason: Some(reason), ..self }
    }
}

impl Strategy {
    /// The same strategy with one replica on each of these devices, by their numbers.
    pub fn on_cores(self, cores: &[usize]) -> Result<Strategy> {
        ensure!(!cores.is_empty(), InvalidArgument, "a strategy needs at least one core");
        for (position, core) in cores.iter().enumerate() {
            ensure!(*core < self.device_count, InvalidArgument, "there is no core {core} among {}", self.device_count);
            ensure!(!cores[..position].contains(core), InvalidArgument, "core {core} is given twice");
        }
        Ok(Strategy { cores: cores.to_vec(), ..self })
    }

    /// Sets the options of its sessions, if they run in this process.
    #[must_use]
    pub fn session_options(self, options: SessionOptions) -> Strategy {
        Strategy { options, ..self }
    }

    /// Sets how long [`initialize`](Strategy::initialize) waits for a cluster. The default is ten minutes.
    #[must_use]
    pub fn max_wait(self, max_wait: Duration) -> Strategy {
        Strategy { max_wait, ..self }
    }

    /// How many replicas share a step. The workers of a parameter-server cluster take their steps alone, so there it is 1.
    pub fn num_replicas_in_sync(&self) -> usize {
        self.cores.len()
    }

    /// The number of each replica's device.
    pub fn cores(&self) -> &[usize] {
        &self.cores
    }

    /// Whether this process is the one to initialize variables and to write files. In a cluster only one is.
    pub fn is_chief(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.worker == 0)
    }

    /// A session that has the strategy's devices.
    pub fn session(&self, graph: &Graph) -> Result<Session> {
        (self.connect)(graph, &self.options)
    }

    /// Runs `build` so that new variables are mirrored on the replicas, or spread over the parameter servers, and a new
    /// [`SyncOnRead`] or [`ShardedTable`] has a part for each replica.
    #[track_caller]
    pub fn scope<R>(&self, graph: &Graph, build: impl FnOnce() -> R) -> R {
        let build = || graph.with_context(self.context(Phase::Across), build);
        match (&self.task, &self.cluster) {
            (Some(task), Some(cluster)) => cluster.setter(graph, task).scope(graph, build),
            (Some(task), None) => graph.device(task, build),
            (None, _) => build(),
        }
    }

    /// Builds `step` once, for each replica to run on its own arguments, and gives the results of each.
    ///
    /// Everything that the step does happens, in the order in which it was built, when any result or the
    /// [`operation`](PerReplica::operation) is fetched. Optimizers inside it sum the gradients of all replicas, so the
    /// loss should come from [`compute_average_loss`]. On an accelerator the step is one executable.
    #[track_caller]
    pub fn run<'g, A: Nest<'g>, R: Nest<'g>>(
        &self,
        args: &PerReplica<'g, A>,
        step: impl FnOnce(Replica<'g>, A) -> Result<R>,
    ) -> Result<PerReplica<'g, R>> {
        let (graph, count, given) = (args.graph(), self.cores.len(), args.local_results());
        ensure!(given.len() == count, InvalidArgument, "there are {count} replicas, but {} arguments", given.len());
        let is_nested = Context::of(graph).phase != Phase::Across;
        ensure!(!is_nested, InvalidArgument, "a strategy cannot run a step inside another");
        let (own, mut form) = (Vec::from_iter(given.iter().map(A::tensors)), None);
        let trace = |params: &[Output<'g>]| {
            let step = || step(Replica::current(graph), refilled(&given[0], params));
            Ok(form.insert(graph.with_context(self.context(Phase::Replica), step)?).tensors())
        };
        let versions = |handle| Some(Spread::behind(handle)?.parts.iter().map(|part| part.handle()).collect());
        let node = self.scope(graph, || match (&*self.kind, &self.cores[..]) {
            ("CPU", [0]) => called(graph, &own[0], trace),
            (kind, cores) => replicate_tensors(graph, kind, cores, &own, &versions, trace),
        })?;
        let (form, outputs) = (form.expect("the step has been built"), node.outputs());
        let each = outputs.len() / count;
        let values = (0..count).map(|replica| refilled(&form, &outputs[replica * each..][..each])).collect();
        Ok(PerReplica::new(graph, values, Some(node)))
    }

    /// A value for each replica, from its number. `per_replica(&g, |_| ())` serves a step without arguments.
    pub fn per_replica<'g, T>(&self, graph: &'g Graph, value: impl FnMut(usize) -> T) -> PerReplica<'g, T> {
        PerReplica::new(graph, (0..self.cores.len()).map(value).collect(), None)
    }

    fn context(&self, phase: Phase) -> Context {
        Context { replicas: self.cores.len(), is_compiled: self.kind != "CPU", phase }
    }

    /// This worker's position, and the number of workers.
    fn position(&self) -> (usize, usize) {
        self.cluster.as_ref().map_or((0, 1), |cluster| (cluster.worker, cluster.workers))
    }
}

impl Cluster {
    fn setter(&self, graph: &Graph, task: &str) -> Arc<ReplicaDeviceSetter> {
        let create = || Arc::new(replica_device_setter(0, task).ps_devices(&self.servers).strategy(PsStrategy::BySize));
        let mut setters = self.setters.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(setters.entry(graph.store().id()).or_insert_with(create))
    }
}

/// One replica's step is a call, which the session writes out, and which may reach other tasks.
fn called<'g>(
    graph: &'g Graph,
    args: &[Output<'g>],
    step: impl FnOnce(&[Output<'g>]) -> Result<Vec<Output<'g>>>,
) -> Result<Operation<'g>> {
    let enclosed = graph.enclose("replica", &[], |_| step(args))?;
    let (captures, awaited) = Enclosed::captures(&[&enclosed]);
    for spread in captures.iter().filter_map(|&capture| Spread::behind(capture)) {
        spread.check_replicas(1)?;
    }
    let node = call(graph, &enclosed.to_function(&captures, &[])?, &captures).named("replicate");
    awaited.into_iter().fold(node, NodeBuilder::after).operation().check()
}

/// The structure of `form` around as many `tensors` as it has.
fn refilled<'g, N: Nest<'g>>(form: &N, tensors: &[Output<'g>]) -> N {
    let mut rest = tensors.iter().copied().cycle();
    form.with_tensors(&mut || rest.next().expect("a Nest with no tensors takes none"))
}

/// Says which strategy it is, as in `8 replicas on TPU (emulated)`, and why, if `best_available` has chosen it.
impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.cluster, self.cores.len()) {
            (Some(cluster), _) => {
                let Cluster { servers, worker, workers, .. } = &**cluster;
                write!(f, "worker {} of {workers} with parameter servers on {} tasks", worker + 1, servers.len())?;
            }
            (None, count) => {
                let (plural, emulated) = (if count == 1 { "" } else { "s" }, self.is_emulated);
                write!(f, "{count} replica{plural} on {}{}", self.kind, if emulated { " (emulated)" } else { "" })?;
                self.task.iter().try_for_each(|task| write!(f, " of {task}"))?;
            }
        }
        self.reason.iter().try_for_each(|reason| write!(f, ", since {reason}"))
    }
}

impl fmt::Debug for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Strategy({self})")
    }
}
