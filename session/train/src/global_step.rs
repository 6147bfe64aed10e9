//! The count of training steps.

use tensorweir_core::{Graph, Operation};
use tensorweir_ops::state::{Variable, Variables};

const NAME: &str = "global_step";

/// The graph's `int64` variable `global_step`, made if there is none. Checkpoints keep it like any other.
#[track_caller]
pub fn global_step(graph: &Graph) -> Variable<'_> {
    let existing = graph.variables().into_iter().find(|variable| variable.name() == NAME);
    graph.as_caller(|| existing.unwrap_or_else(|| graph.name_scope("", || graph.untrained_variable(NAME, 0_i64))))
}

/// A node that runs `update` and then adds one to the [`global_step`].
#[track_caller]
pub fn count_step(update: Operation<'_>) -> Operation<'_> {
    let graph = update.graph();
    let step = global_step(graph);
    graph.as_caller(|| graph.control_dependencies([update], || graph.name_scope("count_step", || step.assign_add(1))))
}
