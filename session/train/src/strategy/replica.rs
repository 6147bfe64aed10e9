//! What a step knows of the replicas that run it.

use tensorweir_core::op::{Grad, IndexedSlices};
use tensorweir_core::{DType, Graph, Output};
use tensorweir_ops::control::{cross_replica_concat, cross_replica_sum, replica_id};
use tensorweir_ops::state::Variable;
use tensorweir_ops::{array, math};

use super::ReduceOp;
use super::batch::row_count;
use super::per_replica::quotient;
use super::spread::Spread;

/// What the innermost scope of a strategy says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub replicas: usize,
    /// Whether steps go to XLA, where no shape may depend on data.
    pub is_compiled: bool,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Outside any step.
    Across,
    Replica,
    /// In a step, where optimizers get gradients that are the same on all replicas.
    Summed,
}

impl Context {
    pub fn of(graph: &Graph) -> Context {
        graph.context().unwrap_or(Context { replicas: 1, is_compiled: false, phase: Phase::Across })
    }
}

/// The replica that runs a step. Outside a step it is the only one, so the same code works without a strategy.
#[derive(Clone, Copy, Debug)]
pub struct Replica<'g> {
    graph: &'g Graph,
    count: usize,
}

impl<'g> Replica<'g> {
    /// The replica of the step that is being built.
    pub fn current(graph: &'g Graph) -> Replica<'g> {
        let context = Context::of(graph);
        Replica { graph, count: if context.phase == Phase::Across { 1 } else { context.replicas } }
    }

    /// How many replicas run the step.
    pub fn count(self) -> usize {
        self.count
    }

    /// Its position among them, as `int32`.
    #[track_caller]
    pub fn id(self) -> Output<'g> {
        if self.count == 1 { self.graph.constant(0) } else { replica_id(self.graph) }
    }

    /// The sum or the mean of the `x` of all replicas, which must have one shape. The mean of integers is `float64`.
    #[track_caller]
    pub fn all_reduce(self, op: ReduceOp, x: Output<'g>) -> Output<'g> {
        let sum = match x.dtype() {
            _ if self.count == 1 => x,
            dtype if dtype.is_float() || dtype == DType::I32 => cross_replica_sum(x),
            _ => math::reduce_sum(self.all_gather(array::expand_dims(x, 0)), 0),
        };
        if op == ReduceOp::Mean { quotient(sum, self.graph.constant(self.count as i64)) } else { sum }
    }

    /// The `x` of all replicas, joined along the first axis.
    #[track_caller]
    pub fn all_gather(self, x: Output<'g>) -> Output<'g> {
        if self.count == 1 { x } else { cross_replica_concat(x) }
    }

    /// The sums that an optimizer would take by itself. Use it to clip them first, and then
    /// [`already_summed`](Replica::already_summed). The gradient of a [`ShardedTable`](super::ShardedTable) stays as it is.
    #[track_caller]
    pub fn sum_gradients(self, grads: &[(Grad<'g>, Variable<'g>)]) -> Vec<(Grad<'g>, Variable<'g>)> {
        let sum = |&(grad, variable): &(Grad<'g>, Variable<'g>)| match grad {
            _ if Spread::behind(variable.handle()).is_some() => (grad, variable),
            Grad::Dense(dense) => (self.all_reduce(ReduceOp::Sum, dense).into(), variable),
            Grad::Slices(IndexedSlices { values, indices, dense_shape, .. }) => {
                (IndexedSlices::new(self.all_gather(values), self.all_gather(indices), dense_shape).into(), variable)
            }
            _ => (grad, variable),
        };
        self.graph.as_caller(|| self.graph.name_scope("sum_gradients", || grads.iter().map(sum).collect()))
    }

    /// Runs `build` with optimizers that apply gradients as they are. Those must be the same on all replicas.
    pub fn already_summed<R>(self, build: impl FnOnce() -> R) -> R {
        let context = Context::of(self.graph);
        let phase = if context.phase == Phase::Across { Phase::Across } else { Phase::Summed };
        self.graph.with_context(Context { phase, ..context }, build)
    }
}

/// This replica's share of the mean loss: the sum of `losses`, which has a row for each example, over the number of
/// examples on all replicas. The shares add up to the mean, also for a partial batch, and so do their gradients.
#[track_caller]
pub fn compute_average_loss(losses: Output<'_>) -> Output<'_> {
    let examples = Replica::current(losses.graph()).all_reduce(ReduceOp::Sum, row_count(losses));
    math::sum(losses) / math::cast(math::maximum(examples, 1), losses.dtype())
}
