//! Writing nodes in TensorFlow's format, with the functions that they hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;

use super::FunctionBody;
use crate::graph::attr_proto::to_proto;
use crate::graph::node::COLOCATION_ATTR;
use crate::graph::{Node, Nodes, Port};
use crate::op::signature::Arg;
use crate::op::{AttrValue, Attrs};
use crate::proto::{ArgDef, AttrProto, FunctionDef, NameAttrList, NodeDef, OpDef};
use crate::{Result, error};

/// Collects the definitions of the functions that the exported nodes refer to.
#[derive(Default)]
pub struct Exporter {
    /// By the address of the function, which its node keeps alive.
    names: HashMap<usize, String>,
    definitions: BTreeMap<String, Bytes>,
}

impl Exporter {
    /// One node of a graph.
    pub fn node_def(&mut self, nodes: &Nodes, node: &Node) -> Result<NodeDef> {
        let controls = node.controls.iter().map(|&id| format!("^{}", nodes[id].name));
        let input = node.inputs.iter().map(|&port| nodes.tensor_name(port)).chain(controls).collect();
        self.with_inputs(nodes, node, input)
    }

    pub(in crate::graph) fn into_definitions(self) -> impl Iterator<Item = Bytes> {
        self.definitions.into_values()
    }

    /// A built function is named after its content, so that equal names mean equal functions in any file.
    pub(in crate::graph) fn reference(&mut self, function: &Arc<FunctionBody>) -> Result<NameAttrList> {
        if let Some(reference) = &function.imported_as {
            return Ok(reference.clone());
        }
        let address = Arc::as_ptr(function).addr();
        if !self.names.contains_key(&address) {
            let mut def = self.function_def(function)?;
            let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
            let hash = def.encode_to_vec().iter().fold(0xcbf2_9ce4_8422_2325, fnv);
            let name = format!("{}_{hash:016x}", function.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            def.signature.name = name.clone();
            self.definitions.insert(name.clone(), def.encode_to_vec().into());
            self.names.insert(address, name);
        }
        Ok(NameAttrList { name: self.names[&address].clone(), ..NameAttrList::default() })
    }

    /// A node's attributes. A variable that holds its own value is exported as an ordinary one.
    pub fn attrs(&mut self, attrs: &Attrs, output_count: usize) -> Result<BTreeMap<String, AttrProto>> {
        let portable = attrs.iter().filter(|(name, _)| *name != "_handle");
        // A gradient may have given an imported node more outputs than it has shapes for, which TensorFlow refuses.
        let is_stale = |name: &str, value: &AttrValue| {
            let is_short = matches!(value, AttrValue::List(shapes) if shapes.len() < output_count);
            is_short && name == "_output_shapes"
        };
        let portable = portable.filter(|(name, value)| !is_stale(name, value));
        portable.map(|(name, value)| Ok((name.to_owned(), to_proto(value, self)?))).collect()
    }

    fn with_inputs(&mut self, nodes: &Nodes, node: &Node, input: Vec<String>) -> Result<NodeDef> {
        Ok(NodeDef {
            attr: self.attrs(&node.attrs, node.outputs.len()).map_err(|error| nodes.blame(error, node))?,
            name: node.name.to_string(),
            op: node.op_name().to_owned(),
            input,
            device: node.device.to_string(),
        })
    }

    fn function_def(&mut self, function: &FunctionBody) -> Result<FunctionDef> {
        let nodes = function.store.read();
        let mut stem = String::from("arg_");
        while nodes.all()[function.arg_count..].iter().any(|node| node.name.starts_with(&stem)) {
            stem.push('a');
        }
        let reference = |&port: &Port| {
            if port.node < function.arg_count { Ok(format!("{stem}{}", port.node)) } else { output_name(&nodes, port) }
        };
        let arg_def =
            |name: String, port: Port| ArgDef { name, r#type: nodes.output(port).dtype.number(), ..ArgDef::default() };
        let mut def = FunctionDef {
            signature: OpDef { is_stateful: function.is_stateful, ..OpDef::default() },
            ..FunctionDef::default()
        };
        def.signature.input_arg =
            function.args().into_iter().map(|port| arg_def(format!("{stem}{}", port.node), port)).collect();
        for node in &nodes.all()[function.arg_count..] {
            let controls = node
                .controls
                .iter()
                .filter(|&&id| id >= function.arg_count)
                .map(|&id| Ok(format!("^{}", nodes[id].name)));
            let mut node_def = self.with_inputs(
                &nodes,
                node,
                node.inputs.iter().map(reference).chain(controls).collect::<Result<_>>()?,
            )?;
            // The node that it names is usually outside the function.
            node_def.attr.remove(COLOCATION_ATTR);
            def.node_def.push(node_def);
        }
        for (position, result) in function.results.iter().enumerate() {
            def.signature.output_arg.push(arg_def(format!("{stem}result_{position}"), *result));
            def.ret.insert(format!("{stem}result_{position}"), reference(result)?);
        }
        for (position, &effect) in function.effects.iter().enumerate() {
            def.signature.control_output.push(format!("{stem}effect_{position}"));
            def.control_ret.insert(format!("{stem}effect_{position}"), nodes[effect].name.to_string());
        }
        Ok(def)
    }
}

/// Inside a function, an output goes by its node, the name that the op gives it, and its position under that name.
fn output_name(nodes: &Nodes, port: Port) -> Result<String> {
    let (node, mut position) = (&nodes[port.node], port.index);
    for arg in node.op.outputs.iter().map(|output| Arg::parse(output)) {
        match position.checked_sub(arg.count(&node.attrs)?) {
            Some(rest) => position = rest,
            None => return Ok(format!("{}:{}:{position}", node.name, arg.name)),
        }
    }
    Err(nodes.blame(error!(Unimplemented, "a function with an unsupported op cannot be rewritten"), node))
}
