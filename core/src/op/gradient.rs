//! What a gradient function sees and returns.

use super::FromAttr;
use crate::{Graph, Operation, Output, Result};

/// The gradient of one tensor.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Grad<'g> {
    /// No gradient reaches the tensor.
    #[default]
    Absent,
    /// A tensor of the same shape.
    Dense(Output<'g>),
    /// Zero but for some rows, as an embedding look-up gives.
    Slices(IndexedSlices<'g>),
}

/// Some rows of a tensor that is otherwise zero. Rows with the same index add up.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct IndexedSlices<'g> {
    /// The rows.
    pub values: Output<'g>,
    /// A vector with the index of each row.
    pub indices: Output<'g>,
    /// The shape of the whole tensor.
    pub dense_shape: Output<'g>,
}

impl<'g> IndexedSlices<'g> {
    /// Slices from their three parts.
    pub fn new(values: Output<'g>, indices: Output<'g>, dense_shape: Output<'g>) -> IndexedSlices<'g> {
        IndexedSlices { values, indices, dense_shape }
    }

    /// The whole tensor.
    #[track_caller]
    pub fn to_dense(self) -> Output<'g> {
        let graph = self.values.graph();
        let rows = graph.node_of("GatherV2").input(self.dense_shape).input(0).input(0).output();
        graph.node_of("UnsortedSegmentSum").input(self.values).input(self.indices).input(rows).output()
    }
}

impl<'g> Grad<'g> {
    /// The gradient as one tensor, unless it is absent.
    #[track_caller]
    pub fn to_dense(self) -> Option<Output<'g>> {
        match self {
            Grad::Absent => None,
            Grad::Dense(tensor) => Some(tensor),
            Grad::Slices(slices) => Some(slices.to_dense()),
        }
    }

    /// Whether no gradient reaches the tensor.
    pub fn is_absent(&self) -> bool {
        matches!(self, Grad::Absent)
    }
}

impl<'g> From<Output<'g>> for Grad<'g> {
    fn from(tensor: Output<'g>) -> Grad<'g> {
        Grad::Dense(tensor)
    }
}

impl<'g> From<IndexedSlices<'g>> for Grad<'g> {
    fn from(slices: IndexedSlices<'g>) -> Grad<'g> {
        Grad::Slices(slices)
    }
}

/// A node to differentiate, and the gradients of its outputs, of which at least one is present.
pub struct GradientContext<'g> {
    node: Operation<'g>,
    upstream: Vec<Grad<'g>>,
    wanted: Vec<bool>,
}

impl<'g> GradientContext<'g> {
    #[doc(hidden)]
    pub fn new(node: Operation<'g>, upstream: Vec<Grad<'g>>, wanted: Vec<bool>) -> GradientContext<'g> {
        GradientContext { node, upstream, wanted }
    }

    /// The graph to build in.
    pub fn graph(&self) -> &'g Graph {
        self.node.graph()
    }

    /// The node being differentiated.
    pub fn node(&self) -> Operation<'g> {
        self.node
    }

    /// One of its attributes.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.node.attr(name)
    }

    /// The number of its inputs.
    pub fn input_count(&self) -> usize {
        self.wanted.len()
    }

    /// One of its inputs.
    pub fn input(&self, index: usize) -> Output<'g> {
        self.node.input(index)
    }

    /// One of its outputs.
    pub fn output(&self, index: usize) -> Output<'g> {
        self.node.output(index)
    }

    /// The gradient of an output as one tensor: zeros if it is absent. Each call may add nodes.
    pub fn upstream(&self, index: usize) -> Output<'g> {
        let zeros = || self.graph().node_of("ZerosLike").input(self.output(index)).output();
        self.upstream_grad(index).to_dense().unwrap_or_else(zeros)
    }

    /// The gradient of an output as it arrived.
    pub fn upstream_grad(&self, index: usize) -> Grad<'g> {
        self.upstream.get(index).copied().unwrap_or_default()
    }

    /// Whether anything will use the gradient of this input.
    pub fn wants(&self, input: usize) -> bool {
        self.wanted.get(input) == Some(&true)
    }

    /// Builds the gradient of an input only if it is wanted.
    pub fn if_wanted<G: Into<Grad<'g>>>(&self, input: usize, build: impl FnOnce() -> G) -> Grad<'g> {
        if self.wants(input) { build().into() } else { Grad::Absent }
    }
}
