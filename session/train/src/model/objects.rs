//! TensorFlow 2's object-based checkpoints, whose keys are paths through Python's objects and not names of variables.

use std::collections::BTreeMap;

use tensorweir_core::formats::checkpoint::CheckpointReader;
use tensorweir_core::graph::{Node, Nodes};
use tensorweir_core::op::Known;
use tensorweir_core::{Bytes, Graph, Output, Result};
use tensorweir_ops::state::{TRAINABLE_VARIABLES, Variable};

use super::MetaGraph;

/// The keys under which the variables of each name are stored. Python does not keep names unique.
pub(crate) fn keys_by_name(reader: &CheckpointReader) -> Result<BTreeMap<String, Vec<String>>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for tensor in reader.object_graph()?.nodes.into_iter().flat_map(|object| object.attributes) {
        keys.entry(tensor.full_name).or_default().push(tensor.checkpoint_key);
    }
    Ok(keys)
}

/// Fills the collection of trainable variables, which TensorFlow 2 does not write. An object leads to its key in the
/// checkpoint, and the restoring function from there to the node.
pub(super) fn mark_trainable(graph: &Graph, model: &MetaGraph) -> Result<()> {
    let (Some(saved), Some(saver), Some(prefix)) =
        (&model.def.object_graph_def, &model.def.saver_def, model.checkpoint())
    else {
        return Ok(());
    };
    let (handles, marked) = (restored_by(graph, &saver.restore_op_name), graph.collection(TRAINABLE_VARIABLES));
    for (object, stored) in saved.nodes.iter().zip(CheckpointReader::open(prefix)?.object_graph()?.nodes) {
        if object.variable.as_ref().is_some_and(|variable| variable.trainable) {
            let own = stored.attributes.iter().filter_map(|tensor| handles.get(tensor.checkpoint_key.as_bytes()));
            own.filter(|&&handle| Variable::from_handle(handle).is_ok() && !marked.contains(&handle))
                .for_each(|&handle| graph.add_to_collection(TRAINABLE_VARIABLES, handle));
        }
    }
    Ok(())
}

/// The handle to which a call of the restoring function assigns each key.
fn restored_by<'g>(graph: &'g Graph, call: &str) -> BTreeMap<Bytes, Output<'g>> {
    let nodes = graph.store().read();
    let Some(call) = nodes.id_of(call).map(|id| &nodes[id]) else { return BTreeMap::new() };
    let mut handles = BTreeMap::new();
    for function in call.functions() {
        let inner = function.store().read();
        for assign in inner.all().iter().filter(|node| node.op.name() == "AssignVariableOp") {
            // A function's first nodes are its arguments.
            let handle = assign.inputs.first().and_then(|argument| call.inputs.get(argument.node));
            handles.extend(restored_key(&inner, assign).zip(handle.map(|&port| graph.output_at(port))));
        }
    }
    handles
}

fn restored_key(nodes: &Nodes, assign: &Node) -> Option<Bytes> {
    let mut value = *assign.inputs.get(1)?;
    while nodes[value.node].op.name() == "Identity" {
        value = *nodes[value.node].inputs.first()?;
    }
    let restore = Some(&nodes[value.node]).filter(|node| node.op.name() == "RestoreV2")?;
    let Known::Value(keys) = nodes.output(*restore.inputs.get(1)?).known() else { return None };
    keys.as_slice::<Bytes>().ok()?.get(value.index).cloned()
}
