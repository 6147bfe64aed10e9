//! The three tensors that make a sparse one.

use tensorweir_core::NodeBuilder;

use crate::array::{GatherOptions, gather_with};
use crate::math::cast;
use crate::support::prelude::*;

/// A tensor of which only some cells are stored.
///
/// Most ops expect the cells in row-major order, which [`reorder`](super::reorder) restores.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SparseTensor<'g> {
    /// An `int64` matrix with the coordinates of one cell in each row.
    pub indices: Output<'g>,
    /// A vector with the value of each of those cells.
    pub values: Output<'g>,
    /// An `int64` vector with the shape of the whole tensor.
    pub dense_shape: Output<'g>,
}

impl<'g> SparseTensor<'g> {
    /// A sparse tensor from its parts. Coordinates and sizes of any integer type are cast to `int64`.
    #[track_caller]
    pub fn new(indices: impl Operand<'g>, values: Output<'g>, dense_shape: impl Operand<'g>) -> SparseTensor<'g> {
        let graph = values.graph();
        let indices = cast(graph.operand(indices), DType::I64);
        SparseTensor { indices, values, dense_shape: cast(graph.operand(dense_shape), DType::I64) }
    }

    /// The same cells with other values.
    #[must_use]
    pub fn with_values(self, values: Output<'g>) -> SparseTensor<'g> {
        SparseTensor { values, ..self }
    }

    pub(crate) fn of([indices, values, dense_shape]: [Output<'g>; 3]) -> SparseTensor<'g> {
        SparseTensor { indices, values, dense_shape }
    }

    /// The first three inputs of the node being differentiated.
    pub(super) fn input_of(cx: &GradientContext<'g>) -> SparseTensor<'g> {
        SparseTensor::of([0, 1, 2].map(|index| cx.input(index)))
    }

    /// Starts a node with the three parts as its first inputs.
    #[track_caller]
    pub(super) fn apply(self, op: &'static Op) -> NodeBuilder<'g> {
        self.indices.apply(op).input(self.values).input(self.dense_shape)
    }

    /// Gives a node three lists: of the indices, the values and the shapes.
    #[track_caller]
    pub(super) fn apply_to_all(node: NodeBuilder<'g>, all: &[SparseTensor<'g>]) -> NodeBuilder<'g> {
        let node = node.inputs(all.iter().map(|x| x.indices)).inputs(all.iter().map(|x| x.values));
        node.inputs(all.iter().map(|x| x.dense_shape))
    }

    /// The position of each cell along one axis.
    #[track_caller]
    pub(crate) fn coordinates(self, axis: impl Operand<'g>) -> Output<'g> {
        gather_with(self.indices, axis, GatherOptions::default().axis(1))
    }
}

/// What fetching a [`SparseTensor`] gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SparseTensorValue {
    /// An `int64` matrix with the coordinates of one cell in each row.
    pub indices: Tensor,
    /// A vector with the value of each of those cells.
    pub values: Tensor,
    /// An `int64` vector with the shape of the whole tensor.
    pub dense_shape: Tensor,
}

impl SparseTensorValue {
    /// A value from its parts.
    pub fn new(indices: impl Into<Tensor>, values: impl Into<Tensor>, dense_shape: impl Into<Tensor>) -> Self {
        SparseTensorValue { indices: indices.into(), values: values.into(), dense_shape: dense_shape.into() }
    }
}
