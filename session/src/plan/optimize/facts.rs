//! The shapes and values that are certain in one step.
//!
//! The graph's own static shapes will not do: a feed can replace a constant that they were inferred from, and nothing
//! holds a variable, a list or a function to its declared shape. So inference starts anew from constants and checked
//! feeds. A fact about an output holds once its node has succeeded.

use smallvec::SmallVec;
use tensorweir_core::graph::OutputInfo;
use tensorweir_core::op::Known;
use tensorweir_core::{DType, PartialShape, Tensor};

use super::rewrite::has_functions;
use crate::plan::{FedTensor, StepGraph, StepNode, Value};

type Outputs = SmallVec<[OutputInfo; 1]>;

pub(super) struct Facts {
    feeds: Vec<OutputInfo>,
    /// For the nodes so far.
    pub nodes: Vec<Outputs>,
}

impl Facts {
    pub fn new(step: &StepGraph, feeds_are_checked: bool) -> Facts {
        let of_feed = |feed: &FedTensor| {
            let declared = feed.info();
            let mut info = OutputInfo::new(declared.dtype, false);
            info.shape = if feeds_are_checked { declared.shape } else { PartialShape::UNKNOWN };
            info
        };
        Facts { feeds: step.feeds.iter().map(of_feed).collect(), nodes: Vec::with_capacity(step.nodes.len()) }
    }

    /// Takes in the next node. Returns whether it is a standard op on plain tensors, whose inputs seem to fit.
    pub fn add(&mut self, node: &StepNode, follows_flow: bool) -> bool {
        let inferred = if follows_flow { None } else { self.infer(node) };
        let is_understood = inferred.is_some();
        self.nodes.push(inferred.unwrap_or_else(|| unknown_outputs(node)));
        is_understood
    }

    pub fn shape(&self, value: Value) -> &PartialShape {
        &self.info(value).shape
    }

    pub fn constant(&self, value: Value) -> Option<&Tensor> {
        if let Known::Value(tensor) = self.info(value).known() { Some(tensor) } else { None }
    }

    fn info(&self, value: Value) -> &OutputInfo {
        match value {
            Value::Fed(position) => &self.feeds[position],
            Value::Output { node, index } => &self.nodes[node][index],
        }
    }

    fn infer(&self, node: &StepNode) -> Option<Outputs> {
        let (op, inputs) = (node.op(), node.inputs.iter().map(|&input| self.info(input)).collect::<SmallVec<[_; 4]>>());
        let is_container = |dtype: &DType| matches!(dtype, DType::Resource | DType::Variant);
        let has_containers = inputs.iter().map(|input| &input.dtype).chain(&node.outputs).any(is_container);
        if has_containers || has_functions(node) || (op.is_stateful() && !op.is_random()) || !node.has_standard_op() {
            return None;
        }
        let mut outputs = unknown_outputs(node);
        op.infer(node.attrs(), &inputs, &mut outputs).ok().map(|()| outputs)
    }
}

fn unknown_outputs(node: &StepNode) -> Outputs {
    node.outputs.iter().map(|&dtype| OutputInfo::new(dtype, false)).collect()
}
