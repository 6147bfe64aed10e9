//! The values of all replicas, and combining them.

use tensorweir_core::{DType, Graph, Operation, Output, Result};
use tensorweir_ops::control::Nest;
use tensorweir_ops::{array, basic, math};
use tensorweir_session::{Collector, Fetched, Fetches};

use super::Strategy;

/// How values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReduceOp {
    /// Their sum.
    Sum,
    /// Their sum over their true count. For integers it is `float64`.
    Mean,
}

/// One value for each replica. Fetching it gives a `Vec`.
#[derive(Clone, Debug)]
pub struct PerReplica<'g, T> {
    graph: &'g Graph,
    values: Vec<T>,
    step: Option<Operation<'g>>,
}

impl<'g, T> PerReplica<'g, T> {
    pub(super) fn new(graph: &'g Graph, values: Vec<T>, step: Option<Operation<'g>>) -> PerReplica<'g, T> {
        PerReplica { graph, values, step }
    }

    pub(super) fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// The value of each replica.
    pub fn local_results(&self) -> &[T] {
        &self.values
    }

    /// What `part` makes of each replica's value, such as one of a pair.
    pub fn map<U>(&self, part: impl FnMut(&T) -> U) -> PerReplica<'g, U> {
        PerReplica::new(self.graph, self.values.iter().map(part).collect(), self.step)
    }
}

impl<'g, T: Nest<'g>> PerReplica<'g, T> {
    /// A node that computes the values, with all effects of their step, and fetches none.
    #[track_caller]
    pub fn operation(&self) -> Operation<'g> {
        self.step.unwrap_or_else(|| basic::group(self.graph, self.values.tensors()))
    }
}

impl<T: Fetches> Fetches for PerReplica<'_, T> {
    type Values = Vec<T::Values>;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<<Self::Values as Fetched>::Layout> {
        self.step.collect(collector)?;
        self.values.collect(collector)
    }
}

impl Strategy {
    /// Combines the replicas' values, and with an `axis` also the elements along that. Only there may their shapes differ.
    #[track_caller]
    pub fn reduce<'g>(&self, op: ReduceOp, values: &PerReplica<'g, Output<'g>>, axis: Option<i64>) -> Output<'g> {
        let (graph, parts) = (values.graph, &values.values);
        let total = |part: &dyn Fn(Output<'g>) -> Output<'g>| {
            math::add_n(&Vec::from_iter(parts.iter().map(|&value| part(value))))
        };
        let build = || {
            let sum = total(&|part| axis.map_or(part, |axis| math::reduce_sum(part, axis)));
            let length = |part, axis: i64| {
                array::gather(array::shape(part), math::floor_mod(graph.constant(axis as i32), array::rank(part)))
            };
            match (op, axis) {
                (ReduceOp::Sum, _) => sum,
                (ReduceOp::Mean, None) => quotient(sum, graph.constant(parts.len() as i64)),
                (ReduceOp::Mean, Some(axis)) => quotient(sum, total(&|part| length(part, axis))),
            }
        };
        graph.as_caller(|| self.scope(graph, || graph.name_scope("reduce", build)))
    }

    /// The replicas' values, joined along an axis.
    #[track_caller]
    pub fn gather<'g>(&self, values: &PerReplica<'g, Output<'g>>, axis: i64) -> Output<'g> {
        let graph = values.graph;
        graph.as_caller(|| self.scope(graph, || array::concat(&values.values, axis as i32)))
    }
}

#[track_caller]
pub(super) fn quotient<'g>(sum: Output<'g>, count: Output<'g>) -> Output<'g> {
    let dtype = if sum.dtype().is_float() { sum.dtype() } else { DType::F64 };
    math::cast(sum, dtype) / math::cast(count, dtype)
}
