//! A graph's collections, from and to those of a MetaGraph.

use std::collections::{BTreeMap, BTreeSet};

use tensorweir_core::proto::{CollectionDef, CollectionKind, EncodedList, Message, NodeList, VariableDef};
use tensorweir_core::{Graph, Operation, Output};
use tensorweir_ops::state::{TRAINABLE_VARIABLES, Variable};

/// The collections whose entries TensorFlow writes as `VariableDef`s.
const OF_VARIABLES: [&str; 7] = [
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

/// A variable with the nodes that TensorFlow wants named to make a Python object of it.
pub(super) struct Described<'g> {
    variable: Variable<'g>,
    initializer: Operation<'g>,
    initial_value: Option<Output<'g>>,
    snapshot: Output<'g>,
}

impl<'g> Described<'g> {
    /// A variable from TensorFlow 2 may have no initializer, and then restoring is what initializes it.
    pub fn new(variable: Variable<'g>, restore: Option<Operation<'g>>) -> Described<'g> {
        let (graph, own) = (variable.graph(), variable.find_initializer());
        let snapshot = graph.init_scope(|| variable.read());
        let initializer = own.or(restore).unwrap_or(snapshot.operation());
        Described { variable, initializer, initial_value: own.and_then(|node| node.inputs().get(1).copied()), snapshot }
    }

    pub fn nodes(&self) -> [Operation<'g>; 2] {
        [self.initializer, self.snapshot.operation()]
    }

    fn def(&self, trainable: bool) -> VariableDef {
        VariableDef {
            variable_name: self.variable.handle().name(),
            initializer_name: self.initializer.name(),
            snapshot_name: self.snapshot.name(),
            is_resource: !self.variable.handle().is_ref(),
            initial_value_name: self.initial_value.map(Output::name).unwrap_or_default(),
            trainable,
        }
    }
}

pub(super) fn of_names(value: Vec<String>) -> CollectionDef {
    CollectionDef { kind: Some(CollectionKind::NodeList(NodeList { value })) }
}

/// The collections, as far as their nodes are kept. Those that described an imported SavedModel no longer hold.
pub(super) fn export(graph: &Graph, variables: &[Described<'_>], is_kept: &[bool]) -> BTreeMap<String, CollectionDef> {
    let members = |collection| graph.collection(collection).into_iter().map(Output::name).collect::<BTreeSet<_>>();
    let (trainable, local) = (members(TRAINABLE_VARIABLES), members("local_variables"));
    let defs: Vec<_> =
        variables.iter().map(|each| each.def(trainable.contains(&each.variable.handle().name()))).collect();
    let mut collections = BTreeMap::new();
    for collection in OF_VARIABLES {
        let own = members(collection);
        let belongs = |def: &&VariableDef| match collection {
            "variables" => !local.contains(&def.variable_name),
            "global_step" => {
                own.contains(&def.variable_name) || (own.is_empty() && def.variable_name == "global_step:0")
            }
            _ => own.contains(&def.variable_name),
        };
        let value: Vec<_> = defs.iter().filter(belongs).map(|def| def.encode_to_vec().into()).collect();
        if !value.is_empty() {
            let kind = Some(CollectionKind::BytesList(EncodedList { value }));
            collections.insert(collection.to_owned(), CollectionDef { kind });
        }
    }
    for (collection, mut names) in graph.collected_names() {
        let is_stale = collection.starts_with("saved_model_") || collection == "legacy_init_op";
        names.retain(|name| graph.operation(name).and_then(Operation::id).is_ok_and(|id| is_kept[id]));
        if !(is_stale || names.is_empty() || OF_VARIABLES.contains(&&*collection)) {
            collections.insert(collection, of_names(names));
        }
    }
    collections
}
