//! The gradient of a function, as another function.

use std::collections::BTreeSet;
use std::sync::Arc;

use tensorweir_core::graph::{FunctionBody, Nodes, OpenFunction, Port};

use crate::support::prelude::*;
use crate::{array, weighted_gradients};

/// It takes the gradients of some results and then the `saved` tensors of the forward function.
pub(super) struct Backward<'o> {
    pub function: Arc<FunctionBody>,
    /// The forward arguments whose gradients it gives, in order.
    pub args: Vec<usize>,
    pub saved: Vec<Output<'o>>,
}

impl<'o> Backward<'o> {
    /// Differentiates `results` with respect to `args`. One that no gradient reaches is left out, unless it is also
    /// in `required`, which gets zeros.
    pub fn new(open: &'o OpenFunction, results: &[usize], args: &[usize], required: &[usize]) -> Result<Backward<'o>> {
        let (graph, all_args, all_results) = (open.graph(), open.args(), open.results());
        let forward_count = graph.node_count();
        let with_weights = |&position: &usize| {
            Ok((all_results[position], graph.parameter(all_results[position], &all_results[position].shape())?))
        };
        let ys = results.iter().map(with_weights).collect::<Result<Vec<_>>>()?;
        let grads = weighted_gradients(&ys, &args.iter().map(|&position| all_args[position]).collect::<Vec<_>>())?;
        let present = args.iter().zip(grads).filter_map(|(&position, grad)| {
            let zeros = || required.contains(&position).then(|| zeros_for(all_args[position]));
            Some((position, grad.to_dense().or_else(zeros)?))
        });
        let (args, grads): (Vec<_>, Vec<_>) = present.unzip();
        let roots = grads.iter().map(|grad| grad.port()).collect::<Result<_>>()?;
        let saved: Vec<_> = saved_ports(&graph.store().read(), roots, forward_count)
            .into_iter()
            .map(|port| graph.output_at(port))
            .collect();
        let inputs: Vec<_> = ys.iter().map(|(_, weights)| *weights).chain(saved.iter().copied()).collect();
        let function = graph.extract(&format!("{}_grad", open.original().name()), &inputs, &grads, &[])?;
        Ok(Backward { function, args, saved })
    }
}

/// The forward tensors that the gradient uses. Nothing is computed twice, since a variable may have changed and a
/// random draw would differ; only constants and identities are repeated. Where only a size is needed, that is saved
/// instead of the tensor or the list.
fn saved_ports(nodes: &Nodes, mut unvisited: Vec<Port>, forward_count: usize) -> BTreeSet<Port> {
    let (mut saved, mut visited) = (BTreeSet::new(), BTreeSet::new());
    while let Some(port) = unvisited.pop() {
        let node = &nodes[port.node];
        let is_repeatable = matches!(node.op.name(), "Const" | "Identity") && node.controls.is_empty();
        let is_size = matches!(node.op.name(), "Shape" | "Size" | "TensorListLength" | "TensorListElementShape");
        if (port.node < forward_count && !is_repeatable) || (is_size && node.inputs[0].node < forward_count) {
            saved.insert(port);
        } else if visited.insert(port.node) {
            unvisited.extend(node.inputs.iter().copied());
        }
    }
    saved
}

/// The gradient of zero for a tensor, a list or a variable's handle.
pub(super) fn zeros_for(value: Output<'_>) -> Output<'_> {
    let graph = value.graph();
    match (value.dtype(), value.known()) {
        (DType::Resource, Known::Contents(dtype, _)) => zeros_for_variable(value, dtype),
        (dtype, _) => match value.shape().to_shape().filter(|_| dtype.is_float()) {
            Some(shape) => array::fill(graph, &shape[..], value.alike(0)),
            None => array::zeros_like(value),
        },
    }
}

pub(super) fn zeros_for_variable(handle: Output<'_>, dtype: DType) -> Output<'_> {
    let graph = handle.graph();
    let zero =
        Tensor::try_zeros(dtype, Shape::SCALAR).map_or_else(|error| graph.mistake(error), |zero| graph.constant(zero));
    array::fill(graph, graph.node_of("VariableShape").input(handle).output(), zero)
}

impl Backward<'_> {
    /// Zeros that can be added to the gradient at `position` among the function's results, for the input `value`.
    pub fn zeros_like_result<'g>(&self, position: usize, value: Output<'g>) -> Output<'g> {
        let dtype = self.function.infos(&[self.function.results()[position]])[0].dtype;
        if value.dtype() == DType::Resource { zeros_for_variable(value, dtype) } else { zeros_for(value) }
    }
}

/// The outputs that a gradient has reached. A variable's handle that comes back out carries none.
pub(super) fn reached_outputs(cx: &GradientContext<'_>) -> Vec<usize> {
    let outputs = cx.node().outputs().into_iter().enumerate();
    outputs
        .filter(|(index, output)| !cx.upstream_grad(*index).is_absent() && output.dtype() != DType::Resource)
        .map(|(index, _)| index)
        .collect()
}

/// The node's declared output shapes, made up to `count`.
pub(super) fn output_shapes(node: Operation<'_>, count: usize) -> Vec<PartialShape> {
    let mut shapes: Vec<_> = node.outputs().into_iter().map(Output::shape).collect();
    shapes.resize(count, PartialShape::UNKNOWN);
    shapes
}
