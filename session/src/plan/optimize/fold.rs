//! Computing ahead of time the nodes whose inputs are constants, and those that ask for a shape that is certain.

use tensorweir_core::graph::OutputInfo;
use tensorweir_core::op::KernelSetup;
use tensorweir_core::runtime::{Device, FlushDenormals, ThreadPool};
use tensorweir_core::{Bytes, DType, DTypes, DeviceSpec, PartialShape, Tensor};

use super::facts::Facts;
use super::rewrite::{identity, is_identity, push_constant, rebuild, worth_awaiting};
use crate::plan::{Planning, StepGraph, StepNode};

/// The bound on the inputs of a node, and that on its outputs. Planning cannot be cancelled, and plans are kept.
const MOST_BYTES_PER_NODE: usize = 256 << 10;
const MOST_BYTES_PER_STEP: usize = 16 << 20;
/// Arithmetic on shapes is folded even if the size of its result shows only afterwards.
const MOST_BYTES_OF_SHAPES: usize = 256;

pub(super) fn fold(step: &mut StepGraph, feeds_are_checked: bool, planning: &Planning) {
    let pool = &*planning.pool;
    // TensorFlow folds no default, so programs for clusters use one to make sure that a value crosses the network.
    let keeps_defaults = planning.devices.iter().any(|device| device.job() != Some("localhost"));
    let _mode = FlushDenormals::begin();
    let (follows_flow, mut facts) = (step.follows_flow(), Facts::new(step, feeds_are_checked));
    let mut bytes_left = MOST_BYTES_PER_STEP;
    rebuild(step, |step, old, node| {
        let is_understood = facts.add(&node, follows_flow[old]);
        let is_kept = keeps_defaults && node.op().name() == "PlaceholderWithDefault";
        if is_kept || !is_understood || node.op().is_stateful() || node.inputs.is_empty() || is_identity(&node) {
            return step.push(node);
        }
        let Some(values) = measured(&node, &facts).or_else(|| computed(&node, &facts, pool, &mut bytes_left)) else {
            return step.push(node);
        };
        facts.nodes.pop();
        replace(step, &node, values);
        step.nodes[facts.nodes.len()..].iter().for_each(|added| _ = facts.add(added, false));
        step.nodes.len() - 1
    });
}

/// The constants wait for nothing, so an identity waits in their place.
fn replace(step: &mut StepGraph, node: &StepNode, mut values: Vec<Tensor>) {
    let (name, awaited) = (node.name().to_owned(), worth_awaiting(step, node.predecessors()));
    if awaited.is_empty() && values.len() == 1 {
        push_constant(step, node, name, values.remove(0));
        return;
    }
    let constant = |(index, value)| push_constant(step, node, format!("{name}/_folded_{index}"), value);
    let constants: Vec<_> = values.into_iter().enumerate().map(constant).zip(node.outputs.iter().copied()).collect();
    step.push(identity(node, name, constants, awaited));
}

fn measured(node: &StepNode, facts: &Facts) -> Option<Vec<Tensor>> {
    let measure: fn(&PartialShape) -> Option<Tensor> = match node.op().name() {
        "Shape" | "ShapeN" => |shape| Some(Tensor::from(&shape.to_shape()?[..])),
        "Size" => |shape| Some(shape.to_shape()?.element_count().ok()?.into()),
        "Rank" => |shape| Some(shape.rank()?.into()),
        _ => return None,
    };
    let output = |(&input, &dtype)| {
        let exact = measure(facts.shape(input))?;
        exact.convert(dtype).ok().filter(|narrowed| narrowed.to_i64s() == exact.to_i64s())
    };
    node.inputs.iter().zip(&node.outputs).map(output).collect()
}

/// A kernel that fails is left for the run.
fn computed(node: &StepNode, facts: &Facts, pool: &ThreadPool, bytes_left: &mut usize) -> Option<Vec<Tensor>> {
    let inputs = node.inputs.iter().map(|&input| facts.constant(input).cloned()).collect::<Option<Vec<_>>>()?;
    let (input_bytes, most_bytes) = (bytes_in(&inputs), MOST_BYTES_PER_NODE.min(*bytes_left));
    let is_on_shapes = input_bytes <= MOST_BYTES_OF_SHAPES
        && inputs.iter().map(Tensor::dtype).chain(node.outputs.iter().copied()).all(|t| DTypes::INDEX.contains(t));
    let add_output = |sum: usize, output: &OutputInfo| match output.shape.to_shape() {
        Some(shape) => sum.checked_add(shape.element_count().ok()?.checked_mul(width_of(output.dtype))?),
        None => is_on_shapes.then_some(sum),
    };
    if input_bytes > MOST_BYTES_PER_NODE || facts.nodes.last()?.iter().try_fold(0, add_output)? > most_bytes {
        return None;
    }
    let device = Device::new(DeviceSpec::ANY);
    let setup = KernelSetup::new(node.name(), node.attrs(), &device);
    let outputs = node.op().run_once(&setup, inputs, &node.outputs, pool).ok()?;
    *bytes_left -= Some(bytes_in(&outputs)).filter(|&bytes| bytes <= most_bytes)?;
    Some(outputs)
}

fn width_of(dtype: DType) -> usize {
    dtype.width().unwrap_or(size_of::<Bytes>())
}

fn bytes_in(tensors: &[Tensor]) -> usize {
    let text = |tensor: &Tensor| match tensor.dtype() {
        DType::String => tensor.as_slice::<Bytes>().into_iter().flatten().map(Bytes::len).sum(),
        _ => 0,
    };
    tensors.iter().map(|tensor| tensor.len() * width_of(tensor.dtype()) + text(tensor)).sum()
}
