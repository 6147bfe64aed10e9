//! Turning a trained graph into one that needs no checkpoint.

use tensorweir_core::graph::{Exporter, Node, NodeId, Nodes, Port};
use tensorweir_core::op::Known;
use tensorweir_core::proto::{AttrProto, AttrProtoValue, NodeDef, TensorProto};
use tensorweir_core::{DType, GraphDef, Output, Result, Tensor, bail, error};
use tensorweir_ops::state::Variable;
use tensorweir_session::Session;

use crate::tables::{contents, is_table};

/// The part of the graph that `outputs` need, with each variable replaced by a constant of its value in `session`.
/// Names stay as they are, and device requests are dropped. A branch, loop or function still takes its variables by
/// handle, so it gets private ones that each run fills from the constants. A lookup table gets its entries as
/// constants too, and needs no initializer.
///
/// # Errors
/// If that part changes a variable, or one of its variables is uninitialized.
pub fn freeze(session: &Session, outputs: &[Output<'_>]) -> Result<GraphDef> {
    let Some(graph) = outputs.first().map(|output| output.graph()) else {
        bail!(InvalidArgument, "there are no outputs to freeze")
    };
    let root = |output: &Output<'_>| Ok(output.endpoint()?.port_in(session.store().id())?.node);
    let roots = outputs.iter().map(root).collect::<Result<Vec<_>>>()?;
    let is_needed = session.store().read().ancestors(roots, |_| true, |_| true);
    let needed: Vec<NodeId> = (0..is_needed.len()).filter(|&id| is_needed[id]).collect();
    let variable =
        |&id: &NodeId| graph.operation_at(id).outputs().pop().and_then(|handle| Variable::from_handle(handle).ok());
    let values = session.run(&[], needed.iter().map(variable).collect::<Vec<_>>())?;
    let tables = needed.iter().map(|&id| Some(graph.operation_at(id)).filter(|node| is_table(&node.op_type())));
    let entries = session.run(&[], tables.map(|table| table.map(contents).transpose()).collect::<Result<Vec<_>>>()?)?;
    let nodes = session.store().read();
    let (mut frozen, mut exporter) = (Vec::new(), Exporter::default());
    for ((&id, value), entries) in needed.iter().zip(values).zip(entries) {
        match (value, entries) {
            (Some(value), _) => frozen.push(constant(&nodes[id].name, &value)?),
            (_, Some(entries)) => frozen.extend(filled_table(&nodes, &nodes[id], &entries, &mut exporter)?),
            _ => frozen.extend(
                without_variables(&nodes, &nodes[id], &mut exporter).map_err(|error| nodes.blame(error, &nodes[id]))?,
            ),
        }
    }
    Ok(nodes.graph_def_of(frozen, exporter))
}

/// The table under another name, and under its own a handle that waits for it to be filled.
fn filled_table(nodes: &Nodes, node: &Node, entries: &[Tensor; 2], exporter: &mut Exporter) -> Result<Vec<NodeDef>> {
    let [table, keys, values, fill] =
        ["table", "keys", "values", "fill"].map(|role| free_name(nodes, format!("{}/frozen/{role}", node.name)));
    let (import, identity) =
        if node.outputs[0].is_ref { ("LookupTableImport", "RefIdentity") } else { ("LookupTableImportV2", "Identity") };
    let mut maker = NodeDef { name: table.clone(), device: String::new(), ..exporter.node_def(nodes, node)? };
    maker.attr.remove("_class");
    let mut defs = vec![maker, constant(&keys, &entries[0])?, constant(&values, &entries[1])?];
    let attr = [("Tin".into(), type_attr(entries[0].dtype())), ("Tout".into(), type_attr(entries[1].dtype()))].into();
    defs.push(NodeDef {
        name: fill.clone(),
        op: import.into(),
        input: vec![table.clone(), keys, values],
        attr,
        ..NodeDef::default()
    });
    let (input, attr) = (vec![table, format!("^{fill}")], [("T".into(), type_attr(node.outputs[0].dtype))].into());
    defs.push(NodeDef { name: node.name.to_string(), op: identity.into(), input, attr, ..NodeDef::default() });
    Ok(defs)
}

/// Whether a handle is a table's, be it one that has been passed into a branch or a loop.
fn leads_to_table(nodes: &Nodes, mut port: Port) -> bool {
    while let ("Identity" | "Enter" | "Switch", Some(&input)) =
        (nodes[port.node].op.name().trim_start_matches("Ref"), nodes[port.node].inputs.first())
    {
        port = input;
    }
    is_table(nodes[port.node].op.name())
}

/// The node as it must be once its variable inputs are plain tensors, and any constant that it then needs.
fn without_variables(nodes: &Nodes, node: &Node, exporter: &mut Exporter) -> Result<Vec<NodeDef>> {
    let mut def = exporter.node_def(nodes, node)?;
    def.device.clear();
    def.attr.remove("_class");
    let variable_dtype = |(index, &port): (usize, &Port)| match nodes.output(port).known() {
        _ if (node.takes_ref(index) || nodes.output(port).dtype == DType::Resource) && leads_to_table(nodes, port) => {
            None
        }
        Known::Contents(dtype, _) if nodes.output(port).dtype == DType::Resource => Some(*dtype),
        _ => node.takes_ref(index).then_some(nodes.output(port).dtype),
    };
    let Some(dtype) = node.inputs.iter().enumerate().find_map(variable_dtype) else { return Ok(vec![def]) };
    if node.functions().next().is_some() && !changes_a_resource(nodes, node) {
        return Ok(with_private_variables(nodes, node, def));
    }
    let (op, dtype_attr, kept): (_, _, &[&str]) = match node.op_name() {
        "ReadVariableOp" | "Identity" | "RefIdentity" => ("Identity", "T", &[]),
        "Enter" | "RefEnter" => ("Enter", "T", &["frame_name", "is_constant", "parallel_iterations"]),
        "Switch" | "RefSwitch" => ("Switch", "T", &[]),
        "VariableShape" => ("Shape", "T", &["out_type"]),
        "ResourceGather" => ("GatherV2", "Tparams", &["Tindices", "batch_dims"]),
        "ResourceGatherNd" => ("GatherNd", "Tparams", &["Tindices"]),
        "VarIsInitializedOp" | "IsVariableInitialized" => return Ok(vec![constant(&node.name, &true.into())?]),
        _ => return Err(error!(InvalidArgument, "cannot freeze a graph that changes a variable")),
    };
    def.op = op.into();
    def.attr.retain(|name, _| kept.contains(&&**name));
    def.attr.insert(dtype_attr.into(), type_attr(dtype));
    if op != "GatherV2" {
        return Ok(vec![def]);
    }
    let name = free_name(nodes, format!("{}/axis", node.name));
    let axis = constant(&name, &node.attrs.get::<i64>("batch_dims")?.into())?;
    def.input.insert(2, name);
    def.attr.insert("Taxis".into(), type_attr(DType::I64));
    Ok(vec![axis, def])
}

fn changes_a_resource(nodes: &Nodes, node: &Node) -> bool {
    if node.functions().next().is_none() {
        return node.has_effects() && node.inputs.iter().any(|&port| nodes.output(port).dtype == DType::Resource);
    }
    node.functions().any(|function| {
        let inner = function.store().read();
        inner.all().iter().any(|node| changes_a_resource(&inner, node))
    })
}

fn with_private_variables(nodes: &Nodes, node: &Node, mut def: NodeDef) -> Vec<NodeDef> {
    let mut defs = Vec::new();
    for (index, &port) in node.inputs.iter().enumerate().filter(|(_, port)| !leads_to_table(nodes, **port)) {
        let (DType::Resource, Known::Contents(dtype, shape)) = (nodes.output(port).dtype, nodes.output(port).known())
        else {
            continue;
        };
        let [handle, assign] =
            ["handle", "assign"].map(|role| free_name(nodes, format!("{}/frozen_{index}/{role}", node.name)));
        let plain = |value| AttrProto { value: Some(value) };
        let (shape, shared_name) =
            (plain(AttrProtoValue::Shape(shape.into())), plain(AttrProtoValue::S(handle.clone().into())));
        let attr =
            [("dtype".into(), type_attr(*dtype)), ("shape".into(), shape), ("shared_name".into(), shared_name)].into();
        defs.push(NodeDef { name: handle.clone(), op: "VarHandleOp".into(), attr, ..NodeDef::default() });
        let (input, attr) = (
            vec![handle.clone(), std::mem::replace(&mut def.input[index], handle)],
            [("dtype".into(), type_attr(*dtype))].into(),
        );
        def.input.push(format!("^{assign}"));
        defs.push(NodeDef { name: assign, op: "AssignVariableOp".into(), input, attr, ..NodeDef::default() });
    }
    defs.push(def);
    defs
}

fn free_name(nodes: &Nodes, mut name: String) -> String {
    while nodes.id_of(&name).is_some() {
        name.push('_');
    }
    name
}

fn constant(name: &str, value: &Tensor) -> Result<NodeDef> {
    let tensor = AttrProto { value: Some(AttrProtoValue::Tensor(Box::new(TensorProto::from_tensor(value)?))) };
    let attr = [("dtype".into(), type_attr(value.dtype())), ("value".into(), tensor)].into();
    Ok(NodeDef { name: name.into(), op: "Const".into(), attr, ..NodeDef::default() })
}

fn type_attr(dtype: DType) -> AttrProto {
    AttrProto { value: Some(AttrProtoValue::Type(dtype.number())) }
}
