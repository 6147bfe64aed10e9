//! Running a plan. A [`Program`] never changes; all that a run changes belongs to that run.

mod compile;
mod dataflow;
mod dot;
mod feed_check;
mod frames;
mod hints;
mod launch;
mod limits;
mod nested;
mod profile;
mod routine;
mod schedule;
mod straight_line;
mod stretch;
mod transfer;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub(crate) use feed_check::FeedCheck;
pub(crate) use frames::Flow;
use frames::{FrameLayout, FrameState};
use launch::Launch;
use limits::Limits;
use nested::Nested;
pub(crate) use nested::{changing_in_loop, positions};
use profile::Profile;
use schedule::{Countdown, Dependents};
use smallvec::SmallVec;
use straight_line::StraightLine;
use tensorweir_core::op::{Done, InputSlot, KernelContext};
use tensorweir_core::runtime::{Device, FlushDenormals, ThreadPool};
use tensorweir_core::{Code, DType, DeviceSpec, Error, Result, Shape, Tensor, error};
use transfer::Transfer;

use crate::cluster::{Dispatcher, Rendezvous};
use crate::plan::{EMULATED, Planning, StepNode, Value};
use crate::{Placement, RunOptions, Scheduling, SessionOptions};

/// What all programs of a session share.
#[derive(Clone)]
pub(crate) struct Environment {
    pub planning: Planning,
    pub devices: Arc<[Device]>,
    pub pool: Arc<ThreadPool>,
    pub scheduling: Scheduling,
    /// Present in a master, whose devices are those of its tasks.
    pub dispatcher: Option<Arc<dyn Dispatcher>>,
}

impl Environment {
    pub fn new(devices: Vec<Device>, options: &SessionOptions) -> Environment {
        let pool = options.threads.map_or_else(|| Arc::clone(ThreadPool::global()), |n| Arc::new(ThreadPool::new(n)));
        let names = devices.iter().map(|device| Arc::new(device.name().clone())).collect();
        let planning = Planning { devices: names, options: options.clone(), pool: Arc::clone(&pool) };
        Environment { planning, devices: devices.into(), pool, scheduling: options.scheduling, dispatcher: None }
    }
}

/// A step graph with its kernels made. Its values are numbered: the feeds, then the constants, then the tasks' outputs.
pub(crate) struct Program {
    // Not the whole environment: a device's iterator holds programs, which must not keep that device alive in turn.
    devices: Vec<Arc<DeviceSpec>>,
    emulates_tpu: bool,
    pool: Arc<ThreadPool>,
    scheduling: Scheduling,
    nodes: Vec<StepNode>,
    fetched: Vec<Value>,
    feeds: Vec<FeedCheck>,
    constants: Vec<Tensor>,
    tasks: Vec<Task>,
    fetches: Vec<u32>,
    /// Absent if a task may wait, be dead or run more than once.
    straight_line: Option<StraightLine>,
    /// Present if a task may be dead or run more than once.
    frames: Option<FrameLayout>,
    dependents: Dependents,
    /// In the dataflow executor a task runs on slots of its own, inputs first. These number them, for the widest task.
    own_inputs: Vec<InputSlot>,
    own_slots: Vec<u32>,
    profile: Profile,
    /// The number of the last report that has been told of its nodes.
    reported_to: AtomicU64,
}

/// A node that has something to do in each run.
struct Task {
    body: Body,
    inputs: SmallVec<[u32; 4]>,
    first_output: u32,
    output_dtypes: SmallVec<[DType; 4]>,
    /// The tasks that must end first, each once.
    predecessors: SmallVec<[u32; 4]>,
    node: u32,
}

type Immediate = dyn Fn(&mut KernelContext<'_>) -> Result<()> + Send + Sync;
type Waiting = dyn Fn(&mut KernelContext<'_>, Done) + Send + Sync;

enum Body {
    Immediate(Box<Immediate>),
    Waiting(Box<Waiting>),
    Nested(Box<Nested>),
    /// A call, conditional or loop with a node inside that may wait.
    Detached(Arc<Nested>),
    Launch(Box<Launch>),
    Flow(Flow),
    Transfer(Box<Transfer>),
}

impl Body {
    fn waits(&self) -> bool {
        matches!(self, Body::Waiting(_) | Body::Detached(_))
            || matches!(self, Body::Transfer(transfer) if !transfer.is_send)
    }
}

/// Gives the value of the feed at each position, once.
type Feeds<'a> = &'a mut dyn FnMut(usize) -> Tensor;

impl Program {
    pub fn feed_count(&self) -> usize {
        self.feeds.len()
    }

    pub fn placement(&self) -> Vec<Placement> {
        let placement = |node: &StepNode, cluster: Option<&StepNode>| Placement {
            node: node.name().to_owned(),
            op: node.op().name().to_owned(),
            device: DeviceSpec::clone(&self.devices[cluster.unwrap_or(node).device]),
            is_emulated: self.is_emulated(cluster.unwrap_or(node).device),
            cluster: cluster.map(|cluster| cluster.name().to_owned()),
        };
        let with_members = |node: &'_ StepNode| {
            let members = node.cluster().into_iter().flat_map(|cluster| &cluster.step.nodes);
            Vec::from_iter(members.map(|member| placement(member, Some(node))).chain([placement(node, None)]))
        };
        self.nodes.iter().flat_map(with_members).collect()
    }

    fn is_emulated(&self, device: usize) -> bool {
        self.emulates_tpu && self.devices[device].kind() == Some("TPU")
    }

    /// How a device is shown.
    fn device_label(&self, device: usize) -> String {
        format!("{}{}", self.devices[device], if self.is_emulated(device) { EMULATED } else { "" })
    }

    /// Gives one tensor for each fetch.
    pub fn run<'t>(self: &Arc<Self>, feeds: &dyn Fn(usize) -> &'t Tensor, options: &RunOptions) -> Result<Vec<Tensor>> {
        self.feeds.iter().enumerate().try_for_each(|(position, feed)| feed.check(feeds(position)))?;
        if options.checks_numerics {
            self.check_given(feeds)?;
        }
        let _mode = FlushDenormals::begin();
        self.run_within(&mut |position| feeds(position).clone(), &Limits::from_now(options))
    }

    /// Runs one task's part of a step, which exchanges all its tensors through `rendezvous`.
    pub fn run_part(self: &Arc<Self>, rendezvous: Arc<dyn Rendezvous>, options: &RunOptions) -> Result<()> {
        let _mode = FlushDenormals::begin();
        self.execute(&mut |_| unreachable!("a part has no feeds"), &Limits::from_now(options), Some(rendezvous))
            .map(drop)
    }

    #[inline]
    fn run_within(self: &Arc<Self>, feeds: Feeds<'_>, limits: &Limits) -> Result<Vec<Tensor>> {
        self.execute(feeds, limits, None)
    }

    fn execute(
        self: &Arc<Self>,
        feeds: Feeds<'_>,
        limits: &Limits,
        rendezvous: Option<Arc<dyn Rendezvous>>,
    ) -> Result<Vec<Tensor>> {
        let Program { scheduling, pool, .. } = &**self;
        if let Some(report) = &limits.report {
            report.note_host_nodes(&self.nodes, &self.reported_to);
        }
        let watch = limits.watch.as_deref();
        let is_sequential = *scheduling == Scheduling::Sequential
            || pool.threads() == 1
            || watch.is_some_and(|watch| watch.checks_numerics);
        let is_timed = !is_sequential && *scheduling == Scheduling::Auto && self.profile.is_due();
        let prefers_parallel =
            !is_sequential && (*scheduling == Scheduling::Parallel || self.profile.favours_parallel());
        let straight_line = self.straight_line.as_ref().filter(|_| !prefers_parallel);
        if let (Some(straight_line), None, false) = (straight_line, watch, is_timed) {
            return straight_line.run(self, feeds, limits);
        }
        let helpers = if is_sequential || straight_line.is_some() { 0 } else { pool.threads() - 1 };
        let given = (0..self.feeds.len()).map(feeds).chain(self.constants.iter().cloned()).collect();
        if self.frames.is_some() {
            return dataflow::run(self, FrameState::new(self, given), limits, rendezvous, helpers, is_timed);
        }
        let results = dataflow::run(self, Countdown::new(self, given), limits, rendezvous, helpers, is_timed)?;
        if is_timed && self.straight_line.is_some() {
            self.profile.decide(&self.tasks, pool.threads());
        }
        Ok(results)
    }

    fn node_of(&self, task: &Task) -> &StepNode {
        &self.nodes[task.node as usize]
    }

    /// Adds the node to a kernel's error, with the shapes of the inputs that the kernel has left in place.
    #[cold]
    fn blame<'t>(&self, error: Error, task: &Task, inputs: impl Iterator<Item = &'t Option<Tensor>>) -> Error {
        let node = self.node_of(task);
        let shape = |input: &Option<Tensor>| input.as_ref().map(|tensor| tensor.shape().clone());
        let shapes: Vec<Option<Shape>> = inputs.filter(|_| node.is_original()).map(shape).collect();
        // The error of a node inside a function, or of a run that was given up, says all that there is to say.
        let is_explained = error.node().is_some() || matches!(error.code(), Code::Cancelled | Code::DeadlineExceeded);
        if is_explained && matches!(task.body, Body::Nested(_) | Body::Detached(_) | Body::Launch(_)) {
            return if node.cluster().is_some() { error } else { node.source.note_calls(error) };
        }
        if matches!(task.body, Body::Transfer(_)) {
            return error;
        }
        let error = node.source.blame(error, &shapes);
        match &self.devices[..] {
            [only] if only.job() == Some("localhost") => error,
            _ => error.note(format!("on {}", self.device_label(node.device))),
        }
    }
}

impl Task {
    /// Catches a faulty kernel at once, instead of leaving its consumer to fail.
    #[inline]
    fn check_output(&self, index: usize, output: &Option<Tensor>) -> Result<()> {
        let wanted = self.output_dtypes[index];
        match output {
            Some(tensor) if tensor.dtype() == wanted => Ok(()),
            Some(tensor) => {
                Err(error!(Internal, "the kernel gave {} for output {index}, not {wanted}", tensor.dtype()))
            }
            None if matches!(&self.body, Body::Transfer(transfer) if transfer.may_bring_dead) => Ok(()),
            None => Err(error!(Internal, "the kernel did not set output {index}")),
        }
    }

    fn outputs(&self) -> std::ops::Range<u32> {
        self.first_output..self.first_output + self.output_dtypes.len() as u32
    }
}
