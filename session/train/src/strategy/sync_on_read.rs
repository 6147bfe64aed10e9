//! Variables that each replica changes on its own.

use tensorweir_core::{Graph, Operand, Operation, Output, Tensor, error};
use tensorweir_ops::math;
use tensorweir_ops::state::{Variable, Variables};

use super::spread::{Form, Spread, existing};
use super::{Context, Phase, ReduceOp, Replica};

/// How the replicas' copies of a [`SyncOnRead`] make its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregation {
    /// Their sum, as for the totals of a metric.
    Sum,
    /// Their mean, as for the moving averages of batch normalization. The variable must hold floats.
    Mean,
    /// The first one.
    FirstReplica,
}

/// A variable of which each replica has a copy to change without waiting for the others. Reading it combines the
/// copies, and so does a checkpoint. Make it in a strategy's scope, or in a step.
#[derive(Clone, Debug)]
pub struct SyncOnRead<'g>(Spread<'g>);

impl<'g> SyncOnRead<'g> {
    /// The untrained variable with this name in the current variable scope, made from `initial` if there is none yet.
    #[track_caller]
    pub fn get(graph: &'g Graph, name: &str, initial: impl Into<Tensor>, aggregation: Aggregation) -> SyncOnRead<'g> {
        let (name, initial) = (format!("{}{name}", graph.variable_prefix()), initial.into());
        let Some(first) = existing(graph, &name) else {
            let create = |name: &str, value| graph.untrained_variable(name, value);
            return graph.as_caller(|| SyncOnRead::make(graph, &name, initial, aggregation, create));
        };
        let is_alike = first.dtype() == initial.dtype() && first.shape().admits(initial.shape());
        let spread = Spread::behind(first.handle()).filter(|own| is_alike && own.form == Form::Combined(aggregation));
        SyncOnRead(spread.unwrap_or_else(|| {
            let mistake = graph.mistake(error!(InvalidArgument, "variable {name:?} exists, and is of another kind"));
            Spread { parts: vec![graph.untrained_variable(&name, mistake)], form: Form::Combined(aggregation) }
        }))
    }

    /// A new one that stays on its worker and is not saved. A name that is taken gets a suffix.
    #[track_caller]
    pub fn new_local(graph: &'g Graph, name: &str, initial: impl Into<Tensor>, aggregation: Aggregation) -> Self {
        let create = |name: &str, value| graph.local_variable(name, value);
        graph.as_caller(|| SyncOnRead::make(graph, &graph.free_name(name), initial.into(), aggregation, create))
    }

    fn make(
        graph: &'g Graph,
        name: &str,
        initial: Tensor,
        aggregation: Aggregation,
        create: impl Fn(&str, Output<'g>) -> Variable<'g>,
    ) -> SyncOnRead<'g> {
        let whole = || match initial.dtype() {
            dtype if aggregation == Aggregation::Mean && !dtype.is_float() => {
                graph.mistake(error!(InvalidArgument, "the mean of {name:?} needs floats, not {dtype}"))
            }
            _ => graph.constant(initial),
        };
        SyncOnRead(Spread::new(graph, name, (Form::Combined(aggregation), Context::of(graph).replicas), whole, create))
    }

    /// In a step, the copy of the replica that runs it. Elsewhere it is the first copy.
    pub fn local(&self) -> Variable<'g> {
        self.0.parts[0]
    }

    /// The combined value. In a step, that makes the replicas wait for each other.
    #[track_caller]
    pub fn read(&self) -> Output<'g> {
        let graph = self.local().graph();
        let (replica, own) = (Replica::current(graph), || self.local().read());
        graph.as_caller(|| match self.0.form {
            _ if Context::of(graph).phase == Phase::Across => self.0.read(),
            Form::Combined(Aggregation::Sum) => replica.all_reduce(ReduceOp::Sum, own()),
            Form::Combined(Aggregation::Mean) => replica.all_reduce(ReduceOp::Mean, own()),
            _ => replica.all_reduce(ReduceOp::Sum, math::select(math::equal(replica.id(), 0), own(), 0)),
        })
    }

    /// A node that makes `value` the combined value. In a step, all replicas must give the same.
    #[track_caller]
    pub fn assign(&self, value: impl Operand<'g>) -> Operation<'g> {
        let graph = self.local().graph();
        let value = math::cast(graph.operand(value), self.local().dtype());
        graph.as_caller(|| match self.0.form {
            _ if Context::of(graph).phase == Phase::Across => self.0.assign(value),
            Form::Combined(Aggregation::Sum) => {
                self.local().assign(math::select(math::equal(Replica::current(graph).id(), 0), value, 0))
            }
            _ => self.local().assign(value),
        })
    }
}
