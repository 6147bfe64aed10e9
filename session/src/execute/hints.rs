//! What the whole step tells about one node, with which its kernel can do less.

use smallvec::SmallVec;
use tensorweir_core::Tensor;
use tensorweir_core::op::KernelContext;

use super::Immediate;
use crate::plan::{StepGraph, StepNode, Value};

/// Costly ops that can fail only if their shapes do not fit. TensorFlow has an update wait for all gradients of a node,
/// so its graphs compute that of a model's input although nothing uses it.
const CHECKED_BY_SHAPES: &[&str] = &[
    "MatMul",
    "BatchMatMulV2",
    "Conv2DBackpropInput",
    "Conv2DBackpropFilter",
    "Conv3DBackpropInputV2",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
];

/// For each node, whether it is likely to give the same tensor in each run: a constant, a variable that the step leaves
/// alone, or weights that a loop saved.
pub(super) fn steady_nodes(step: &StepGraph) -> Vec<bool> {
    let takes_resource =
        |node: &StepNode| node.inputs.iter().any(|&input| step.dtype(input) == tensorweir_core::DType::Resource);
    let writes = step.nodes.iter().any(|node| !node.is_read_only() && !node.may_wait() && takes_resource(node));
    let mut is_steady: Vec<bool> = Vec::with_capacity(step.nodes.len());
    for node in &step.nodes {
        is_steady.push(match node.op().name() {
            // A loop's gradient pops the same weights in each iteration.
            "Const" | "TensorListPopBack" => true,
            "VarHandleOp" | "VariableV2" | "Variable" | "ReadVariableOp" => !writes,
            "Identity" | "Reshape" => is_steady_value(node.inputs[0], &is_steady),
            _ => false,
        });
    }
    is_steady
}

pub(super) fn is_steady_value(value: Value, steady_nodes: &[bool]) -> bool {
    value.producer().is_some_and(|node| steady_nodes.get(node) == Some(&true))
}

/// For a node whose result nothing uses, a kernel that runs `kernel` only on shapes with which it has not yet succeeded.
pub(super) fn without_result(node: &StepNode, kernel: Box<Immediate>) -> Box<Immediate> {
    if !CHECKED_BY_SHAPES.contains(&node.op().name()) {
        return kernel;
    }
    let (dtype, passed) = (node.outputs[0], parking_lot::Mutex::new(Vec::<i64>::new()));
    Box::new(move |cx| {
        let signature = signature_of(cx);
        if passed.lock()[..] == signature[..] {
            cx.output(0, Tensor::for_overwrite(dtype, [0])?);
            return Ok(());
        }
        kernel(cx).map(|()| *passed.lock() = signature.to_vec())
    })
}

/// The inputs' shapes, and the values of those that spell one out.
fn signature_of(cx: &KernelContext<'_>) -> SmallVec<[i64; 24]> {
    let mut signature = SmallVec::new();
    for input in cx.inputs() {
        signature.push(input.rank() as i64);
        signature.extend(input.shape().iter().map(|&size| size as i64));
        if input.rank() == 1 && input.dtype().is_integer() {
            signature.extend(input.to_i64s().unwrap_or_default());
        }
    }
    signature
}
