//! A graph's collections, from and to those of a MetaGraph.

use std::collections::BTreeMap;

use tensorweir_core::Graph;
use tensorweir_core::proto::{CollectionDef, CollectionKind, Message, VariableDef};
use tensorweir_ops::state::Variable;

/// The collections whose entries TensorFlow writes as `VariableDef`s.
pub(super) const OF_VARIABLES: [&str; 7] = [
    "variables",
    "trainable_variables",
    "local_variables",
    "model_variables",
    "metric_variables",
    "moving_average_variables",
    "global_step",
];

/// Entries that name no node are left out, as are Python's own records, such as those of loops: tools that cut a graph
/// down leave such entries behind.
pub(super) fn import(graph: &Graph, collections: &BTreeMap<String, CollectionDef>) {
    let exists = |name: &str| graph.store().read().id_of(name.split(':').next().unwrap_or(name)).is_some();
    for (collection, def) in collections {
        let holds_variables = OF_VARIABLES.contains(&&**collection);
        let names = match &def.kind {
            Some(CollectionKind::NodeList(list)) => list.value.clone(),
            Some(CollectionKind::BytesList(list)) if holds_variables => list
                .value
                .iter()
                .flat_map(|def| VariableDef::decode(def.clone()))
                .map(|def| def.variable_name)
                .collect(),
            _ => continue,
        };
        for name in names.iter().filter(|name| exists(name)) {
            match (graph.tensor(name), graph.operation(name)) {
                (tensor, _) if holds_variables => {
                    if let Ok(variable) = tensor.and_then(Variable::from_handle) {
                        graph.add_to_collection(collection, variable.handle());
                    }
                }
                (Ok(tensor), _) if name.contains(':') => graph.add_to_collection(collection, tensor),
                (_, Ok(operation)) => graph.add_operation_to_collection(collection, operation),
                _ => {}
            }
        }
    }
}
