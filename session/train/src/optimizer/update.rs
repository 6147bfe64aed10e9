//! What all optimizers do around the update of one variable.

use std::collections::HashMap;

use tensorweir_core::graph::{Input, NodeId};
use tensorweir_core::op::{Grad, IndexedSlices};
use tensorweir_core::wording::listing;
use tensorweir_core::{NodeBuilder, Operation, Output, Result, bail, ensure};
use tensorweir_ops::state::Variable;
use tensorweir_ops::{REPEATS_ARE_COPIES, array, basic, math};

use crate::strategy::{Context, Phase, Replica};

pub(super) trait Rule<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g>;

    /// Nodes to run after every variable is updated.
    fn finish(&self, _variables: &[Variable<'g>]) -> Vec<Operation<'g>> {
        Vec::new()
    }
}

/// One variable, with a gradient that is present and the learning rate in its own type.
#[derive(Clone, Copy)]
pub(super) struct Update<'g> {
    pub variable: Variable<'g>,
    pub grad: Grad<'g>,
    pub rate: Output<'g>,
}

#[track_caller]
pub(super) fn apply_all<'g>(
    rule: &dyn Rule<'g>,
    name: &str,
    learning_rate: &Input<'g>,
    grads: &[(Grad<'g>, Variable<'g>)],
) -> Result<Operation<'g>> {
    let mut present: Vec<_> = grads.iter().copied().filter(|(grad, _)| !grad.is_absent()).collect();
    let variables: Vec<_> = present.iter().map(|(_, variable)| *variable).collect();
    let Some(graph) = variables.first().map(|variable| variable.graph()) else {
        let names = listing(grads.iter().map(|(_, variable)| format!("{:?}", variable.name())), 5);
        bail!(InvalidArgument, "no gradient reaches any of the variables [{names}]; does the loss depend on them?");
    };
    for (position, variable) in variables.iter().enumerate() {
        let (name, dtype) = (variable.handle().check()?.operation().name(), variable.dtype());
        ensure!(dtype.is_float(), InvalidArgument, "variable {name:?} is {dtype}, and cannot be trained");
        ensure!(!variables[..position].contains(variable), InvalidArgument, "variable {name:?} is listed twice");
    }
    let phase = Context::of(graph).phase;
    if phase == Phase::Replica {
        present = Replica::current(graph).sum_gradients(&present);
    }
    let learning_rate = &match learning_rate {
        Input::Output(rate) if phase != Phase::Across => Input::Output(recomputed(*rate, &mut HashMap::new())?),
        rate => rate.clone(),
    };
    let update = |&(grad, variable): &(Grad<'g>, Variable<'g>)| {
        let scope = format!("update_{}", variable.name());
        let build = || {
            let rate = match learning_rate {
                Input::Literal(rate) => {
                    rate.convert(variable.dtype()).map_or_else(|e| graph.mistake(e), |r| graph.constant(r))
                }
                rate => math::cast(graph.operand(rate.clone()), variable.dtype()),
            };
            rule.update(Update { variable, grad, rate })
        };
        graph.colocate_with(variable.handle(), || graph.name_scope(&scope, build))
    };
    let build = || {
        let updates: Vec<_> = present.iter().map(update).collect();
        let last = graph.control_dependencies(updates.clone(), || rule.finish(&variables));
        basic::group(graph, updates.into_iter().chain(last))
    };
    graph.as_caller(|| graph.name_scope(name, build)).check()
}

/// `value` from reads that are part of the current step. One built outside would be the same for a whole loop of steps.
fn recomputed<'g>(value: Output<'g>, copies: &mut HashMap<NodeId, Operation<'g>>) -> Result<Output<'g>> {
    let (graph, node, port) = (value.graph(), value.operation(), value.port()?);
    if !copies.contains_key(&port.node) {
        let is_outside = graph.store().read()[port.node].check_not_enclosed().is_ok();
        let old = if is_outside { node.inputs() } else { Vec::new() };
        // A back edge of an imported loop then finds the node itself.
        copies.insert(port.node, node);
        let new = old.iter().map(|&input| recomputed(input, copies)).collect::<Result<Vec<_>>>()?;
        if new != old || (is_outside && node.op_type() == "ReadVariableOp") {
            copies.insert(port.node, graph.copy_node(node, &new)?);
        }
    }
    Ok(copies[&port.node].output(port.index))
}

/// Gives each index the sum of its rows. For XLA, repeats stay as copies of that sum, so no shape depends on them.
pub(super) fn summed_by_index(slices: IndexedSlices<'_>) -> IndexedSlices<'_> {
    let IndexedSlices { values, indices, dense_shape, .. } = slices;
    if !is_compiled(values) {
        return without_repeats(slices);
    }
    let first = math::searchsorted(math::sort(indices, 0, math::Order::Ascending), indices, math::Side::Left);
    let sums = math::unsorted_segment_sum(values, first, array::size(indices));
    IndexedSlices::new(array::gather(sums, first), indices, dense_shape)
}

fn is_compiled(value: Output<'_>) -> bool {
    let context = Context::of(value.graph());
    context.is_compiled && context.phase != Phase::Across
}

/// Adds up the rows that have the same index, which rules that square a gradient need.
pub(crate) fn without_repeats(slices: IndexedSlices<'_>) -> IndexedSlices<'_> {
    let (indices, positions) = array::unique(slices.indices);
    let values = math::unsorted_segment_sum(slices.values, positions, array::size(indices));
    IndexedSlices::new(values, indices, slices.dense_shape)
}

impl<'g> Update<'g> {
    /// A number as an input of the update.
    pub fn scalar(self, value: f64) -> Output<'g> {
        self.rate.alike(value)
    }

    /// The node of the op `Apply{rule}`, in the form for this variable and gradient. Its inputs are the variable, the
    /// slots, `before`, the gradient and `after`.
    pub fn apply(
        self,
        rule: &str,
        slots: &[Variable<'g>],
        before: &[Output<'g>],
        after: &[Output<'g>],
    ) -> NodeBuilder<'g> {
        let gradient = match self.grad {
            Grad::Slices(slices) => {
                let slices = summed_by_index(slices);
                vec![slices.values, slices.indices]
            }
            dense => dense.to_dense().into_iter().collect(),
        };
        let sparse = if gradient.len() > 1 { "Sparse" } else { "" };
        let node =
            self.variable.graph().node_of(&format!("Resource{sparse}Apply{rule}")).attr("T", self.variable.dtype());
        let node =
            if gradient.len() > 1 && is_compiled(self.rate) { node.attr(REPEATS_ARE_COPIES, true) } else { node };
        let handles = std::iter::once(&self.variable).chain(slots).map(|variable| variable.handle());
        handles.chain([before, &gradient, after].concat()).fold(node, NodeBuilder::input)
    }
}
