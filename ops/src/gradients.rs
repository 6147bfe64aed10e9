//! Reverse-mode differentiation, as the building of more graph.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tensorweir_core::graph::{NodeId, Nodes, OutputInfo, Port};
use tensorweir_core::op::{Differentiation, catch_panic};

use crate::state::Variable;
use crate::support::prelude::*;

/// What a gradient can be taken with respect to: a tensor or a variable.
pub trait Differentiable<'g> {
    /// The tensor at which the gradient is collected.
    fn source(&self) -> Output<'g>;
}

impl<'g> Differentiable<'g> for Output<'g> {
    fn source(&self) -> Output<'g> {
        *self
    }
}

impl<'g> Differentiable<'g> for Variable<'g> {
    fn source(&self) -> Output<'g> {
        self.handle()
    }
}

/// Builds the gradient of the sum of `y`'s elements with respect to each of `xs`.
///
/// It is [`Grad::Absent`] where `y` does not depend on `x` through floating-point tensors. The results are ordinary
/// tensors, so they can be differentiated again.
///
/// # Errors
/// If a handle is poisoned, or an op between `xs` and `y` has no gradient.
#[track_caller]
pub fn gradients<'g>(y: Output<'g>, xs: &[impl Differentiable<'g>]) -> Result<Vec<Grad<'g>>> {
    differentiate(&[(y, None)], xs.iter().map(Differentiable::source).collect())
}

/// Like [`gradients`], for the sum of several tensors, each multiplied by weights of its own shape.
#[track_caller]
pub fn weighted_gradients<'g>(
    ys: &[(Output<'g>, Output<'g>)],
    xs: &[impl Differentiable<'g>],
) -> Result<Vec<Grad<'g>>> {
    let ys: Vec<_> = ys.iter().map(|&(y, weights)| (y, Some(weights))).collect();
    differentiate(&ys, xs.iter().map(Differentiable::source).collect())
}

#[track_caller]
fn differentiate<'g>(ys: &[(Output<'g>, Option<Output<'g>>)], xs: Vec<Output<'g>>) -> Result<Vec<Grad<'g>>> {
    let Some(graph) = ys.first().map(|(y, _)| y.graph()) else { return Ok(vec![Grad::Absent; xs.len()]) };
    let port_of = |tensor: Output<'g>| tensor.endpoint()?.port_in(graph.store().id());
    let sources = xs.into_iter().map(port_of).collect::<Result<Vec<_>>>()?;
    let mut pass = BackwardPass { graph, varying: varying(&graph.store().read(), &sources), terms: HashMap::default() };
    let build = || {
        let mut last = 0;
        for &(y, weights) in ys {
            let port = port_of(y)?;
            last = last.max(port.node);
            pass.terms.entry(port).or_default().push(seed(y, weights)?.into());
        }
        let first = sources.iter().map(|port| port.node).min().unwrap_or(last);
        (first..=last).rev().try_for_each(|id| pass.step_back(id))?;
        sources.iter().map(|&port| checked(pass.total(port))).collect()
    };
    graph.as_caller(|| graph.name_scope("gradients", build))
}

fn seed<'g>(y: Output<'g>, weights: Option<Output<'g>>) -> Result<Output<'g>> {
    let is_weighted_variant = y.dtype() == DType::Variant && weights.is_some();
    ensure!(
        y.dtype().is_float() || is_weighted_variant,
        InvalidArgument,
        "cannot differentiate {y:?}, which is not floating-point"
    );
    let Some(weights) = weights else {
        let ones =
            || if y.shape().rank() == Some(0) { y.alike(1) } else { y.graph().node_of("OnesLike").input(y).output() };
        return y.graph().on_behalf_of(y.operation(), ones).check();
    };
    let weights = y.graph().operand(weights).check()?;
    let fits = weights.dtype() == y.dtype() && weights.shape().merge(&y.shape()).is_ok();
    ensure!(fits, InvalidArgument, "weights {weights:?} do not fit {y:?}");
    Ok(weights)
}

/// The tensors whose values change smoothly with the sources.
pub(crate) fn varying(nodes: &Nodes, sources: &[Port]) -> HashSet<Port> {
    let can_vary = |info: &OutputInfo| info.dtype.is_float() || matches!(info.dtype, DType::Resource | DType::Variant);
    let mut varying: HashSet<Port> = sources.iter().copied().filter(|&port| can_vary(nodes.output(port))).collect();
    let first = sources.iter().map(|port| port.node).min().unwrap_or(usize::MAX);
    for (id, node) in nodes.all().iter().enumerate().skip(first) {
        let is_blocked = matches!(node.op.differentiation(), Differentiation::Blocked);
        if !is_blocked && node.inputs.iter().any(|input| varying.contains(input)) {
            let outputs = node.outputs.iter().enumerate().filter(|(_, info)| can_vary(info));
            varying.extend(outputs.map(|(index, _)| Port { node: id, index }));
        }
    }
    varying
}

struct BackwardPass<'g> {
    graph: &'g Graph,
    varying: HashSet<Port>,
    /// The contributions to each tensor's gradient so far.
    terms: HashMap<Port, Vec<Grad<'g>>>,
}

impl<'g> BackwardPass<'g> {
    /// Turns the gradients of a node's outputs, all of whose consumers have been visited, into those of its inputs.
    fn step_back(&mut self, id: NodeId) -> Result<()> {
        let graph = self.graph;
        let node = Arc::clone(&graph.store().read()[id]);
        let outputs = (0..node.outputs.len()).map(|index| Port { node: id, index });
        let wanted: Vec<bool> = node.inputs.iter().map(|input| self.varying.contains(input)).collect();
        if !wanted.contains(&true) || !outputs.clone().any(|port| self.terms.contains_key(&port)) {
            return Ok(());
        }
        let blame = |error| graph.store().read().blame(error, &node);
        let rule = match (&node.defect, node.op.differentiation()) {
            (Some(defect), _) => return Err(blame(defect.error.clone())),
            (None, Differentiation::By(rule)) => rule,
            (None, Differentiation::Blocked) => return Ok(()),
            (None, _) => {
                let remedy = "put stop_gradient after it if it is to count as a constant";
                return Err(blame(error!(Unimplemented, "op {} has no gradient; {remedy}", node.op_name())));
            }
        };
        let upstream = outputs.map(|port| self.total(port)).collect();
        let cx = GradientContext::new(graph.operation_at(id), upstream, wanted);
        let scope = format!("{}_grad", node.name);
        let build = || graph.name_scope(&scope, || catch_panic(|| rule(&cx)));
        let grads = graph.on_behalf_of(cx.node(), build).map_err(blame)?;
        for (index, (&input, grad)) in node.inputs.iter().zip(grads).enumerate() {
            if cx.wants(index) && !checked(grad)?.is_absent() {
                check_fit(grad, graph.output_at(input)).map_err(blame)?;
                self.terms.entry(input).or_default().push(grad);
            }
        }
        Ok(())
    }

    fn total(&mut self, port: Port) -> Grad<'g> {
        let Some(terms) = self.terms.get_mut(&port) else { return Grad::Absent };
        if terms.len() > 1 {
            *terms = vec![self.graph.on_behalf_of(self.graph.operation_at(port.node), || sum(self.graph, terms))];
        }
        terms[0]
    }
}

/// Slices stay slices, so that a table that is looked up twice is still updated row by row.
fn sum<'g>(graph: &'g Graph, terms: &[Grad<'g>]) -> Grad<'g> {
    let slices = terms.iter().map(|term| if let Grad::Slices(slices) = term { Some(*slices) } else { None });
    let Some(slices) = slices.collect::<Option<Vec<_>>>() else {
        return graph.node_of("AddN").inputs(terms.iter().filter_map(|term| term.to_dense())).output().into();
    };
    let is_mixed = slices.iter().any(|part| part.indices.dtype() != slices[0].indices.dtype());
    let widened = |indices| graph.node_of("Cast").input(indices).attr("DstT", DType::I64).output();
    let indices = slices.iter().map(|part| if is_mixed { widened(part.indices) } else { part.indices });
    let join = |parts: Vec<Output<'g>>| graph.node_of("ConcatV2").inputs(parts).input(0).output();
    let values = join(slices.iter().map(|part| part.values).collect());
    IndexedSlices::new(values, join(indices.collect()), slices[0].dense_shape).into()
}

fn checked(grad: Grad<'_>) -> Result<Grad<'_>> {
    match grad {
        Grad::Dense(tensor) => _ = tensor.check()?,
        Grad::Slices(slices) => _ = (slices.values.check()?, slices.indices.check()?, slices.dense_shape.check()?),
        _ => {}
    }
    Ok(grad)
}

fn check_fit(grad: Grad<'_>, input: Output<'_>) -> Result<()> {
    if let (Grad::Dense(grad), true) = (grad, input.dtype().is_float()) {
        let fits = grad.dtype() == input.dtype() && grad.shape().merge(&input.shape()).is_ok();
        ensure!(fits, Internal, "the op's gradient {grad:?} does not fit its input {input:?}");
    }
    Ok(())
}
