//! The types, shapes and known values of a new node's outputs.

use super::eager::run_alone;
use super::{Node, OutputInfo};
use crate::op::signature::expand;
use crate::op::{Attrs, Known, Op, ShapeContext, catch_panic};
use crate::runtime::Device;
use crate::{DTypes, DeviceSpec, PartialShape, Result, Tensor, ensure};

/// Integer results up to this size are computed while building, since shapes are made of them.
const MOST_ELEMENTS_FOLDED: usize = 64;

/// Gives the node its outputs' types, then checks its attributes and inputs against the op.
pub(super) fn infer_types(node: &mut Node, inputs: &[&OutputInfo]) -> Result<()> {
    node.op.fill_defaults(&mut node.attrs);
    let outputs = expand(node.op.outputs, &node.attrs);
    if let Ok(outputs) = &outputs {
        node.outputs = outputs.iter().map(|output| OutputInfo::new(output.dtype, output.is_ref)).collect();
    }
    node.op.check_attrs(&node.attrs)?;
    outputs?;
    let args = expand(node.op.inputs, &node.attrs)?;
    ensure!(args.len() == inputs.len(), InvalidArgument, "the op takes {} inputs, not {}", args.len(), inputs.len());
    for (index, (arg, input)) in args.iter().zip(inputs).enumerate() {
        let fits = !input.is_typed || input.dtype == arg.dtype;
        ensure!(fits, InvalidArgument, "input {} is {}, but must be {}", arg.name, input.dtype, arg.dtype);
        if arg.is_ref {
            ensure!(
                input.is_ref || !input.is_typed,
                InvalidArgument,
                "input {} must be a reference variable",
                arg.name
            );
            ensure!(index < 64, Unimplemented, "only the first 64 inputs can be references");
            node.ref_inputs |= 1 << index;
        }
    }
    Ok(())
}

/// Runs the op's shape function, and works out what it can of the values.
pub(super) fn infer_shapes(node: &mut Node, inputs: &[&OutputInfo]) -> Result<()> {
    node.op.infer(&node.attrs, inputs, &mut node.outputs)?;
    for (value, output) in fold(node, inputs).into_iter().flatten().zip(&mut node.outputs) {
        output.known = Some(Box::new(Known::Value(value)));
    }
    Ok(())
}

#[doc(hidden)]
impl Op {
    /// Fills in the shapes of `outputs`, and what the op knows of their values.
    pub fn infer(&self, attrs: &Attrs, inputs: &[&OutputInfo], outputs: &mut [OutputInfo]) -> Result<()> {
        let cx = ShapeContext { attrs, inputs, output_count: outputs.len() };
        catch_panic(|| {
            outputs.iter_mut().zip((self.shape)(&cx)?).for_each(|(output, shape)| output.shape = shape);
            if let Some(known) = self.known {
                for (index, output) in outputs.iter_mut().enumerate() {
                    output.known = settle(known(&cx, index), output).map(Box::new);
                }
            }
            Ok(())
        })
    }
}

/// Integers that are all known are a value.
fn settle(known: Known, output: &OutputInfo) -> Option<Known> {
    match known {
        Known::Nothing => None,
        Known::Ints(values) => {
            let shape = output.shape.to_shape().filter(|shape| shape.element_count() == Ok(values.len()))?;
            let Some(whole) = values.iter().copied().collect::<Option<Vec<i64>>>() else {
                return Some(Known::Ints(values));
            };
            Tensor::from_vec(shape, whole).and_then(|value| value.convert(output.dtype)).ok().map(Known::Value)
        }
        known => Some(known),
    }
}

fn fold(node: &Node, inputs: &[&OutputInfo]) -> Option<Vec<Tensor>> {
    let is_small = |shape: &PartialShape| shape.element_count().get().is_some_and(|n| n <= MOST_ELEMENTS_FOLDED);
    let is_open = |output: &OutputInfo| !matches!(output.known(), Known::Value(_));
    // A default value is there to be replaced by a feed.
    let is_foldable = !node.op.is_stateful() && !inputs.is_empty() && node.op.name() != "PlaceholderWithDefault";
    let is_wanted = |output: &OutputInfo| DTypes::INDEX.contains(output.dtype) && is_small(&output.shape);
    if !is_foldable || !node.outputs.iter().all(is_wanted) || !node.outputs.iter().any(is_open) {
        return None;
    }
    let value = |input: &&OutputInfo| match input.known() {
        Known::Value(tensor) if tensor.len() <= MOST_ELEMENTS_FOLDED => Some(tensor.clone()),
        _ => None,
    };
    // A failure is left for the run that needs the node.
    run_alone(node, inputs.iter().map(value).collect::<Option<_>>()?, &Device::new(DeviceSpec::ANY)).ok()
}
