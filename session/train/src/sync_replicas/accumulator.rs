//! The mean of the workers' gradients of one variable, kept on that variable's device.

use tensorweir_core::op::{Grad, IndexedSlices};
use tensorweir_core::{DType, NodeBuilder, Operation, Output, PartialShape};
use tensorweir_ops::state::Variable;
use tensorweir_ops::{array, math};

/// A sparse accumulator's own mean divides each row by the gradients that have that row, which overweights rare rows.
/// So it sums, and every gradient brings a row of ones under this index, by whose sum the others are divided.
const COUNTING_ROW: i64 = -1;

#[derive(Clone, Copy)]
pub(super) struct Mean<'g> {
    pub variable: Variable<'g>,
    handle: Output<'g>,
    is_sparse: bool,
}

impl<'g> Mean<'g> {
    pub fn new(variable: Variable<'g>, grad: Grad<'g>) -> Mean<'g> {
        let (graph, is_sparse) = (variable.graph(), matches!(grad, Grad::Slices(_)));
        let (op, reduction) = if is_sparse {
            ("SparseConditionalAccumulator", "SUM")
        } else {
            ("ResourceConditionalAccumulator", "MEAN")
        };
        let handle = graph.colocate_with(variable.handle(), || {
            let node = graph.node_of(op).attr("shared_name", format!("{}/grad_accum", variable.name()));
            node.attr("dtype", variable.dtype())
                .attr("shape", variable.shape())
                .attr("reduction_type", reduction)
                .output()
        });
        Mean { variable, handle, is_sparse }
    }

    /// Adds a gradient, unless its round is over.
    pub fn add(self, grad: Grad<'g>, round: Output<'g>) -> Operation<'g> {
        self.at_home(|| match grad {
            Grad::Slices(IndexedSlices { values, indices, .. }) => {
                let graph = values.graph();
                let row = array::concat(&[graph.constant([1]), array::strided_slice(array::shape(values), 1..)], 0);
                let values = array::concat(&[array::fill(graph, row, values.alike(1)), values], 0);
                let indices = array::concat(&[graph.constant([COUNTING_ROW]), math::cast(indices, DType::I64)], 0);
                let node = self.node("SparseAccumulatorApplyGradient").input(round).input(indices).input(values);
                node.input(Vec::<i64>::new()).attr("has_known_shape", false).operation()
            }
            dense => {
                let node = self.node("ResourceAccumulatorApplyGradient").input(round);
                dense.to_dense().into_iter().fold(node, NodeBuilder::input).operation()
            }
        })
    }

    /// Waits for `count` gradients, gives the mean of all that have come, and ends the round.
    pub fn take(self, count: usize) -> Grad<'g> {
        self.at_home(|| {
            if !self.is_sparse {
                return self.node("ResourceAccumulatorTakeGradient").input(count).output().into();
            }
            let [indices, sums, shape] = self.node("SparseAccumulatorTakeGradient").input(count).outputs();
            let values = array::strided_slice(sums, 1..) / array::strided_slice(sums, ..1);
            let rows = PartialShape::of_rank(1).concat(
                &self
                    .variable
                    .shape()
                    .dims()
                    .map_or(PartialShape::UNKNOWN, |dims| PartialShape::new(dims.iter().skip(1).copied())),
            );
            IndexedSlices::new(array::ensure_shape(values, rows), array::strided_slice(indices, 1..), shape).into()
        })
    }

    /// Throws away what has been added, and ends `last_round`. Only a take empties an accumulator, and it needs a
    /// gradient to take.
    pub fn clear(self, last_round: Output<'g>) -> Operation<'g> {
        let graph = last_round.graph();
        self.at_home(|| {
            let op = if self.is_sparse { "AccumulatorSetGlobalStep" } else { "ResourceAccumulatorSetGlobalStep" };
            let set = graph.node_of(op).input(self.handle).input(last_round).operation();
            let filler = if self.is_sparse {
                let none = graph.constant(Vec::<i64>::new());
                IndexedSlices::new(self.variable.gather(none), none, none).into()
            } else {
                self.variable.read().into()
            };
            let added = graph.control_dependencies([set], || self.add(filler, last_round));
            match graph.control_dependencies([added], || self.take(1)) {
                Grad::Slices(slices) => slices.indices.operation(),
                dense => dense.to_dense().map_or(added, Output::operation),
            }
        })
    }

    fn node(self, op: &str) -> NodeBuilder<'g> {
        self.variable.graph().node_of(op).input(self.handle).attr("dtype", self.variable.dtype())
    }

    fn at_home<R>(self, build: impl FnOnce() -> R) -> R {
        self.variable.graph().colocate_with(self.variable.handle(), build)
    }
}
