//! The count of training steps.

use tensorweir_core::{Graph, Operation};
use tensorweir_ops::state::{Variable, Variables};

use crate::saver::global_variables;
use crate::slots::companion;

const NAME: &str = "global_step";

/// The collection of the variables through which workers keep in step. They are not saved, and the chief sets them.
pub(crate) const COORDINATION: &str = "_coordination";

/// The collection of the updates that count their own steps.
pub(crate) const COUNTED: &str = "_counted_updates";

/// The graph's `int64` variable `global_step`, made if there is none. Checkpoints keep it like any other.
#[track_caller]
pub fn global_step(graph: &Graph) -> Variable<'_> {
    let existing = graph.variables().into_iter().find(|variable| variable.name() == NAME);
    graph.as_caller(|| existing.unwrap_or_else(|| graph.name_scope("", || graph.untrained_variable(NAME, 0_i64))))
}

/// Like [`global_step`], but a new one goes with the model's variables even outside their device scope.
pub(crate) fn shared_step(graph: &Graph) -> Variable<'_> {
    let first = global_variables(graph).into_iter().next();
    first.map_or_else(|| global_step(graph), |first| graph.colocate_with(first.handle(), || global_step(graph)))
}

/// The `int64` variable with this name in the collection [`COORDINATION`], beside the global step.
pub(crate) fn coordination_variable<'g>(graph: &'g Graph, name: &str) -> Variable<'g> {
    graph.variables().into_iter().find(|variable| variable.name() == name).unwrap_or_else(|| {
        let variable = companion(shared_step(graph), name, || graph.constant(0_i64));
        graph.add_to_collection(COORDINATION, variable.handle());
        variable
    })
}

/// A node that runs `update` and then adds one to the [`global_step`]. The update of
/// [`SyncReplicas`](crate::SyncReplicas) counts its own steps, and is returned as it is.
#[track_caller]
pub fn count_step(update: Operation<'_>) -> Operation<'_> {
    let graph = update.graph();
    if graph.collected_operations(COUNTED).contains(&update) {
        return update;
    }
    let step = global_step(graph);
    graph.as_caller(|| graph.control_dependencies([update], || graph.name_scope("count_step", || step.assign_add(1))))
}
