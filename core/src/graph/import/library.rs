//! The functions of an imported `GraphDef`. Each is read when a node first refers to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::ImportOptions;
use crate::graph::attr_proto::from_proto;
use crate::graph::{FunctionBody, Graph, GraphDef};
use crate::op::signature::Arg;
use crate::op::{Attrs, Registry};
use crate::proto::{
    ArgDef, AttrProto, AttrProtoList, AttrProtoValue as Wire, FunctionDef, FunctionHeading, GraphProto, NameAttrList,
    NodeDef, OpDef,
};
use crate::{Limit, Result, bail, ensure, error};

pub(in crate::graph) struct Library {
    registry: Arc<Registry>,
    file: Option<Arc<str>>,
    encoded: HashMap<String, (OpDef, Bytes)>,
    /// By the encoded reference, since a function may be used with several values of its attributes.
    read: HashMap<Vec<u8>, Result<Arc<FunctionBody>>>,
    being_read: Vec<String>,
    /// The functions that are used as ops.
    called_by_name: HashSet<String>,
}

type AttrMap = BTreeMap<String, AttrProto>;

fn attr(value: Wire) -> AttrProto {
    AttrProto { value: Some(value) }
}

impl Library {
    pub(super) fn new(graph_def: &GraphDef, registry: Arc<Registry>) -> Result<Library> {
        let mut encoded = HashMap::default();
        for bytes in graph_def.proto.library.iter().flat_map(|library| &library.function) {
            let heading = FunctionHeading::decode(bytes.clone())
                .map_err(|cause| error!(InvalidArgument, "a function is damaged: {cause}"))?;
            encoded.insert(heading.signature.name.clone(), (heading.signature, bytes.clone()));
        }
        Ok(Library {
            registry,
            file: graph_def.file.clone(),
            encoded,
            read: HashMap::default(),
            being_read: Vec::new(),
            called_by_name: HashSet::default(),
        })
    }

    pub fn function(&mut self, reference: &NameAttrList) -> Result<Arc<FunctionBody>> {
        let (key, name) = (reference.encode_to_vec(), &reference.name);
        if let Some(known) = self.read.get(&key) {
            return known.clone();
        }
        ensure!(
            !self.being_read.contains(name),
            Unimplemented,
            "function {name:?} calls itself, which is not supported"
        );
        Limit::FunctionDepth.check(self.being_read.len() + 1)?;
        self.being_read.push(name.clone());
        let outcome =
            self.read_function(reference).map(Arc::new).map_err(|error| error.context(format!("function {name:?}")));
        self.being_read.pop();
        self.read.insert(key, outcome.clone());
        outcome
    }

    /// A node whose op is the name of a function, rewritten as an ordinary call.
    pub(super) fn rewrite_call(&mut self, def: &NodeDef) -> Option<NodeDef> {
        let (signature, _) = self.encoded.get(&def.op).filter(|_| self.registry.get(&def.op).is_none())?;
        self.called_by_name.insert(def.op.clone());
        let types = |args: &[ArgDef]| {
            let r#type = args.iter().map(|arg| dtype_of(arg, &def.attr).unwrap_or(0)).collect();
            attr(Wire::List(Box::new(AttrProtoList { r#type, ..AttrProtoList::default() })))
        };
        let (hints, own): (AttrMap, AttrMap) =
            def.attr.clone().into_iter().partition(|(name, _)| name.starts_with('_'));
        let function = attr(Wire::Func(Box::new(NameAttrList { name: def.op.clone(), attr: own })));
        let call = [("Tin", types(&signature.input_arg)), ("Tout", types(&signature.output_arg)), ("f", function)];
        let attr = call.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(hints).collect();
        Some(NodeDef { op: "StatefulPartitionedCall".into(), attr, ..def.clone() })
    }

    /// Rewrites the function as a graph that starts with placeholders, and imports that.
    fn read_function(&mut self, reference: &NameAttrList) -> Result<FunctionBody> {
        let Some((_, bytes)) = self.encoded.get(&reference.name) else {
            bail!(NotFound, "it is not in the graph's library")
        };
        let mut def =
            FunctionDef::decode(bytes.clone()).map_err(|cause| error!(InvalidArgument, "it is damaged: {cause}"))?;
        def.node_def.iter_mut().try_for_each(|node| fill_in(&mut node.attr, &reference.attr))?;
        let by_name: HashMap<&str, &NodeDef> = def.node_def.iter().map(|node| (&*node.name, node)).collect();
        let mut nodes = (0..)
            .zip(&def.signature.input_arg)
            .map(|(position, arg)| placeholder(&def, position, arg, reference))
            .collect::<Result<Vec<_>>>()?;
        for node in &def.node_def {
            let input = node.input.iter().map(|input| self.tensor_name(input, &by_name)).collect::<Result<_>>()?;
            nodes.push(NodeDef { input, ..node.clone() });
        }
        let graph = Graph::new(Arc::clone(&self.registry));
        let graph_def =
            GraphDef { proto: GraphProto { node: nodes, ..GraphProto::current() }, file: self.file.clone() };
        let added = graph.imported_nodes(&graph_def, &ImportOptions::new(), self)?;
        let mut nodes = graph.store.write();
        added.into_iter().for_each(|node| _ = nodes.push(node));
        let mut results = Vec::new();
        for arg in &def.signature.output_arg {
            let Some(source) = def.ret.get(&arg.name) else {
                bail!(InvalidArgument, "result {:?} has no value", arg.name)
            };
            results.push(nodes.declare_result(&self.tensor_name(source, &by_name)?, dtype_of(arg, &reference.attr)?)?);
        }
        let mut effects = def.control_ret.values().map(|name| nodes.find_node(name)).collect::<Result<Vec<_>>>()?;
        // That older kind of function runs all its stateful nodes. The others run only what is asked for.
        if effects.is_empty() && self.called_by_name.contains(&reference.name) {
            effects.extend((0..nodes.all().len()).filter(|&id| nodes[id].defect.is_none() && nodes[id].has_effects()));
        }
        drop(nodes);
        let function = FunctionBody::new(
            &reference.name,
            Arc::clone(&graph.store),
            def.signature.input_arg.len(),
            results,
            effects,
        );
        // A few functions that each call the next twice would otherwise never finish planning.
        Limit::Nodes.check(function.expanded_size).map_err(|error| error.context("with its calls written out"))?;
        Ok(function.imported(reference))
    }

    /// Turns `node:output_name:position`, as functions write it, into `node:index`.
    fn tensor_name(&self, input: &str, nodes: &HashMap<&str, &NodeDef>) -> Result<String> {
        let mut parts = input.split(':');
        let (Some(node), Some(output)) = (parts.next().and_then(|name| nodes.get(name)), parts.next()) else {
            return Ok(input.into());
        };
        let position: usize = parts
            .next()
            .unwrap_or("0")
            .parse()
            .map_err(|_| error!(InvalidArgument, "{input:?} is not a tensor's name"))?;
        let first = match (self.registry.get(&node.op), self.encoded.get(&node.op)) {
            (Some(op), _) if op.outputs.len() > 1 => {
                let plain = node.attr.iter().map(|(name, value)| (name.clone().into(), from_proto(value, None)));
                let mut attrs = Attrs::from_distinct(plain.collect());
                op.fill_defaults(&mut attrs);
                let args: Vec<_> = op.outputs.iter().map(|declaration| Arg::parse(declaration)).collect();
                let before = args.iter().position(|arg| arg.name == output);
                before.map(|before| args[..before].iter().map(|arg| arg.count(&attrs)).sum()).transpose()?
            }
            (None, Some((signature, _))) => signature.output_arg.iter().position(|arg| arg.name == output),
            // An unsupported op cannot run, so it does not matter which of its outputs is meant.
            _ => Some(0),
        };
        let first = first.ok_or_else(|| error!(InvalidArgument, "op {} has no output {output:?}", node.op))?;
        Ok(format!("{}:{}", node.name, first.saturating_add(position)))
    }
}

fn dtype_of(arg: &ArgDef, attrs: &AttrMap) -> Result<i32> {
    let is_single = arg.number_attr.is_empty() && arg.type_list_attr.is_empty();
    ensure!(is_single, Unimplemented, "argument {:?} is a list of tensors, which is not supported", arg.name);
    Ok(if let Some(Wire::Type(number)) = attrs.get(&arg.type_attr).and_then(|attr| attr.value.as_ref()) {
        *number
    } else {
        arg.r#type
    })
}

fn placeholder(def: &FunctionDef, position: u32, arg: &ArgDef, reference: &NameAttrList) -> Result<NodeDef> {
    let mut attrs = AttrMap::from([("dtype".into(), attr(Wire::Type(dtype_of(arg, &reference.attr)?)))]);
    if let Some(Wire::List(list)) =
        def.arg_attr.get(&position).and_then(|hints| hints.attr.get("_output_shapes")?.value.as_ref())
    {
        attrs.extend(list.shape.first().map(|shape| ("shape".into(), attr(Wire::Shape(shape.clone())))));
    }
    Ok(NodeDef { name: arg.name.clone(), op: "Placeholder".into(), attr: attrs, ..NodeDef::default() })
}

/// Replaces the attributes that stand for one of the function's own by the caller's value.
fn fill_in(attrs: &mut AttrMap, given: &AttrMap) -> Result<()> {
    for attr in attrs.values_mut() {
        match &mut attr.value {
            Some(Wire::Placeholder(name)) => {
                *attr = given.get(name).ok_or_else(|| error!(InvalidArgument, "attribute {name} is missing"))?.clone()
            }
            Some(Wire::Func(reference)) => fill_in(&mut reference.attr, given)?,
            Some(Wire::List(list)) => {
                list.func.iter_mut().try_for_each(|reference| fill_in(&mut reference.attr, given))?
            }
            _ => {}
        }
    }
    Ok(())
}
