//! Builders whose only tensors come in a list, which may be empty.

use tensorweir_core::NodeBuilder;

use super::prelude::*;

thread_local! {
    /// Holds the mistakes that have no graph of their own. Handles borrow it, so it is never freed.
    static STRAYS: &'static Graph = Box::leak(Box::new(crate::graph()));
}

/// Starts a node in the graph of the `first` tensor of a list. Without one, the node is poisoned.
#[track_caller]
pub(crate) fn list_node<'g>(op: &'static Op, first: Option<&Output<'g>>) -> NodeBuilder<'g> {
    if let Some(first) = first {
        return first.graph().node(op);
    }
    let graph = STRAYS.with(|graph| *graph);
    graph.node(op).after(graph.mistake(error!(InvalidArgument, "{} needs at least one tensor", op.name())))
}
