//! What all optimizers do around the update of one variable.

use tensorweir_core::graph::Input;
use tensorweir_core::op::{Grad, IndexedSlices};
use tensorweir_core::wording::listing;
use tensorweir_core::{NodeBuilder, Operation, Output, Result, bail, ensure};
use tensorweir_ops::state::Variable;
use tensorweir_ops::{array, basic, math};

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
    let present: Vec<_> = grads.iter().filter(|(grad, _)| !grad.is_absent()).collect();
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
    let update = |&&(grad, variable): &&(Grad<'g>, Variable<'g>)| {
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
                let slices = without_repeats(slices);
                vec![slices.values, slices.indices]
            }
            dense => dense.to_dense().into_iter().collect(),
        };
        let sparse = if gradient.len() > 1 { "Sparse" } else { "" };
        let node =
            self.variable.graph().node_of(&format!("Resource{sparse}Apply{rule}")).attr("T", self.variable.dtype());
        let handles = std::iter::once(&self.variable).chain(slots).map(|variable| variable.handle());
        handles.chain([before, &gradient, after].concat()).fold(node, NodeBuilder::input)
    }
}
