//! Running a plan. A [`Program`] never changes; all that a run changes belongs to that run.

mod compile;
mod dataflow;
mod limits;
mod profile;
mod straight_line;

use std::sync::Arc;

use dataflow::Dataflow;
use limits::Limits;
use profile::Profile;
use smallvec::SmallVec;
use straight_line::StraightLine;
use tensorweir_core::graph::{GraphStore, Port};
use tensorweir_core::op::{Done, KernelContext};
use tensorweir_core::runtime::{Device, FlushDenormals, ThreadPool};
use tensorweir_core::{DType, Error, PartialShape, Result, Shape, Tensor, error};

use crate::plan::StepNode;
use crate::{Placement, RunOptions, Scheduling};

/// What all programs of a session share.
pub(crate) struct Environment {
    pub store: Arc<GraphStore>,
    pub devices: Vec<Device>,
    pub pool: Arc<ThreadPool>,
    pub scheduling: Scheduling,
}

/// A step graph with its kernels made. Its values are numbered: the feeds, then the constants, then the tasks' outputs.
pub(crate) struct Program {
    environment: Arc<Environment>,
    nodes: Vec<StepNode>,
    feeds: Vec<FeedCheck>,
    constants: Vec<Tensor>,
    tasks: Vec<Task>,
    fetches: Vec<u32>,
    /// Absent if a task may wait, since a fixed order could then deadlock.
    straight_line: Option<StraightLine>,
    dataflow: Dataflow,
    profile: Profile,
}

struct FeedCheck {
    port: Port,
    dtype: Option<DType>,
    shape: PartialShape,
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
}

/// The value of the feed at each position.
type Feeds<'a, 't> = &'a dyn Fn(usize) -> &'t Tensor;

impl Program {
    pub fn feed_count(&self) -> usize {
        self.feeds.len()
    }

    pub fn placement(&self) -> Vec<Placement> {
        let placement = |node: &StepNode| Placement {
            node: node.name().to_owned(),
            op: node.op().name().to_owned(),
            device: self.environment.devices[node.device].name().clone(),
        };
        self.nodes.iter().map(placement).collect()
    }

    /// Gives one tensor for each fetch.
    pub fn run(self: &Arc<Self>, feeds: Feeds<'_, '_>, options: &RunOptions) -> Result<Vec<Tensor>> {
        for (position, check) in self.feeds.iter().enumerate() {
            let value = feeds(position);
            if check.dtype.is_some_and(|dtype| dtype != value.dtype()) || !check.shape.admits(value.shape()) {
                return Err(self.wrong_feed(check, value));
            }
        }
        let limits = Limits::from_now(options);
        let _mode = FlushDenormals::begin();
        let Environment { scheduling, pool, .. } = &*self.environment;
        let is_sequential = *scheduling == Scheduling::Sequential || pool.threads() == 1;
        let is_timed = !is_sequential && *scheduling == Scheduling::Auto && self.profile.is_due();
        let prefers_parallel =
            *scheduling == Scheduling::Parallel || (!is_sequential && self.profile.favours_parallel());
        match &self.straight_line {
            Some(straight_line) if !is_timed && !prefers_parallel => straight_line.run(self, feeds, &limits),
            _ => {
                let helpers = if is_sequential { 0 } else { pool.threads() - 1 };
                let results = dataflow::run(self, feeds, limits, helpers, is_timed)?;
                if is_timed && self.straight_line.is_some() {
                    self.profile.decide(&self.tasks, pool.threads());
                }
                Ok(results)
            }
        }
    }

    #[cold]
    fn wrong_feed(&self, check: &FeedCheck, value: &Tensor) -> Error {
        let nodes = self.environment.store.read();
        let (name, node) = (nodes.tensor_name(check.port), &nodes[check.port.node]);
        let wanted = format!("{}{}", check.dtype.unwrap_or(value.dtype()), check.shape);
        let cause = error!(InvalidArgument, "{name:?} takes {wanted}, but was fed {}{}", value.dtype(), value.shape());
        cause.at_node(&node.name).note(format!("node {:?} (op {}), {}", node.name, node.op_name(), node.origin))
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
        let nodes = self.environment.store.read();
        let error = nodes.blame_with_shapes(error, &nodes[node.source], &shapes);
        match &self.environment.devices[..] {
            [_] => error,
            devices => error.note(format!("on {}", devices[node.device].name())),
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
            None => Err(error!(Internal, "the kernel did not set output {index}")),
        }
    }

    fn outputs(&self) -> std::ops::Range<u32> {
        self.first_output..self.first_output + self.output_dtypes.len() as u32
    }
}
