//! Adding the nodes of a `GraphDef` to a graph.

mod copy;
mod library;
mod links;
mod unsupported;

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
pub(super) use library::Library;
pub use links::closes_a_loop;
use links::{Links, links_of, positions_by_name, topological_order};
use smallvec::SmallVec;
pub use unsupported::Unsupported;

use super::attr_proto::from_proto;
use super::infer::{infer_shapes, infer_types};
use super::node::{COLOCATION_ATTR, COLOCATION_PREFIX};
use super::scope::check_name;
use super::store::split_tensor_name;
use super::{Defect, Graph, GraphDef, Node, NodeId, Nodes, Origin, Output, OutputInfo, Port};
use crate::op::signature::{MOST_TENSORS_PER_NODE, expand};
use crate::op::{AttrValue, Attrs, Op, Registry};
use crate::proto::NodeDef;
use crate::wording::suggestion;
use crate::{DeviceSpec, Error, PartialShape, Result, bail, ensure, error};

static UNSUPPORTED: Op = Op::new("Unsupported").stateful();

/// Until this version of the format, a placeholder's empty shape meant that the shape is unknown.
const LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

/// How [`Graph::import_with`] joins a `GraphDef` to the graph.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions<'g> {
    prefix: String,
    replacements: Vec<(String, Output<'g>)>,
    /// Whether the nodes may use those that the graph has, and its functions.
    is_continuation: bool,
}

impl<'g> ImportOptions<'g> {
    /// Names stay as they are, and no tensor is replaced.
    pub fn new() -> ImportOptions<'g> {
        ImportOptions::default()
    }

    /// Puts `prefix/` before the names of the nodes, and of the variables and tables that they share by name.
    #[must_use]
    pub fn prefix(mut self, prefix: &str) -> ImportOptions<'g> {
        self.prefix = prefix.trim_end_matches('/').to_owned();
        self
    }

    /// Has the imported nodes use `with` wherever they would use their own tensor `name`.
    #[must_use]
    pub fn replace(mut self, name: &str, with: Output<'g>) -> ImportOptions<'g> {
        self.replacements.push((name.to_owned(), with));
        self
    }
}

impl GraphDef {
    /// Has errors about the nodes name this file.
    #[doc(hidden)]
    #[must_use]
    pub fn read_from(self, file: &std::path::Path) -> GraphDef {
        GraphDef { file: Some(file.display().to_string().into()), ..self }
    }

    #[doc(hidden)]
    pub fn into_proto(self) -> crate::proto::GraphProto {
        self.proto
    }
}

impl Graph {
    /// Adds the nodes of `graph_def` under their own names. If it fails, it adds none.
    ///
    /// An unsupported op, type or attribute is no obstacle here. It fails only the runs that need its node.
    pub fn import(&self, graph_def: &GraphDef) -> Result<()> {
        self.import_with(graph_def, &ImportOptions::new())
    }

    /// Adds the nodes that another program has added to its copy of this graph.
    #[doc(hidden)]
    pub fn import_continuation(&self, mut graph_def: GraphDef) -> Result<()> {
        let known = self.store.read().library.function.clone();
        graph_def.proto.library.get_or_insert_default().function.splice(..0, known);
        self.import_with(&graph_def, &ImportOptions { is_continuation: true, ..ImportOptions::new() })
    }

    /// Like [`import`](Graph::import), under a prefix or joined to tensors of this graph.
    pub fn import_with(&self, graph_def: &GraphDef, options: &ImportOptions<'_>) -> Result<()> {
        let in_file = |error: Error| if let Some(file) = &graph_def.file { error.context(file) } else { error };
        let mut library = Library::new(graph_def, Arc::clone(&self.registry.borrow())).map_err(in_file)?;
        let added = self.imported_nodes(graph_def, options, &mut library).map_err(in_file)?;
        let mut nodes = self.store.write();
        added.into_iter().for_each(|node| _ = nodes.push(node));
        if let Some(library) = graph_def.proto.library.clone() {
            let own = &mut nodes.library;
            let new_functions: Vec<_> = library.function.into_iter().filter(|f| !own.function.contains(f)).collect();
            own.function.extend(new_functions);
            own.gradient.extend(library.gradient);
            own.registered_gradients.extend(library.registered_gradients);
        }
        Ok(())
    }

    fn imported_nodes(
        &self,
        graph_def: &GraphDef,
        options: &ImportOptions<'_>,
        library: &mut Library,
    ) -> Result<Vec<Node>> {
        let defs = &graph_def.proto.node;
        crate::Limit::Nodes.check(self.node_count() + defs.len())?;
        let positions = positions_by_name(defs)?;
        let existing = self.store.read();
        let earlier = Some(&*existing).filter(|_| options.is_continuation);
        let links = defs.iter().map(|def| links_of(def, &positions, earlier)).collect::<Result<Vec<_>>>()?;
        let order = topological_order(defs, &links)?;
        let mut replacements = HashMap::default();
        for (name, with) in &options.replacements {
            let (node, index) = split_tensor_name(name);
            let Some(&node) = positions.get(node) else {
                bail!(NotFound, "there is no {name:?} to replace{}", suggestion(node, positions.keys().copied()));
            };
            replacements.insert(Port { node, index }, with.endpoint()?.port_in(self.store.id())?);
        }
        if !options.prefix.is_empty() {
            check_name(&options.prefix)?;
        }
        let mut ids = vec![0; defs.len()];
        order.iter().enumerate().for_each(|(rank, &position)| ids[position] = existing.all().len() + rank);
        let mut importer = Importer {
            graph_def,
            library,
            registry: &self.registry.borrow(),
            prefix: if options.prefix.is_empty() { String::new() } else { format!("{}/", options.prefix) },
            outer_device: &self.scope.borrow().device,
            devices: HashMap::default(),
            ids,
            replacements,
        };
        let unlinked = order.iter().map(|&position| importer.node(&defs[position], &links[position]));
        let mut added = unlinked.collect::<Result<Vec<_>>>()?;
        if let Some(node) = added.iter().find(|node| existing.id_of(&node.name).is_some()) {
            bail!(AlreadyExists, "the graph has a node {:?} already; import under a prefix", node.name);
        }
        infer_all(&existing, &mut added)?;
        Ok(added)
    }
}

struct Importer<'a> {
    graph_def: &'a GraphDef,
    library: &'a mut Library,
    registry: &'a Registry,
    prefix: String,
    outer_device: &'a DeviceSpec,
    devices: HashMap<&'a str, Arc<DeviceSpec>>,
    /// The id that each node of the file gets.
    ids: Vec<NodeId>,
    replacements: HashMap<Port, Port>,
}

impl<'a> Importer<'a> {
    /// The node without its outputs.
    fn node(&mut self, def: &'a NodeDef, links: &Links) -> Result<Node> {
        let device = self.device(&def.device).map_err(|error| error.context(format_args!("node {:?}", def.name)))?;
        let call = self.library.rewrite_call(def);
        let def = call.as_ref().unwrap_or(def);
        let op = self.registry.get(&def.op);
        let attrs = self.attrs(def, op);
        let unsupported = || Defect { op_name: def.op.clone(), error: unknown_op(&def.op) };
        let id = |position: usize| self.ids.get(position).copied().unwrap_or_else(|| position - self.ids.len());
        let input = |port: &Port| self.replacements.get(port).copied().unwrap_or(Port { node: id(port.node), ..*port });
        Ok(Node {
            name: format!("{}{}", self.prefix, def.name).into(),
            op: op.unwrap_or(&UNSUPPORTED),
            attrs,
            inputs: links.inputs.iter().map(input).collect(),
            controls: links.controls.iter().copied().map(id).collect(),
            device,
            outputs: SmallVec::new(),
            origin: Origin::Import(self.graph_def.file.clone()),
            defect: op.is_none().then(|| Box::new(unsupported())),
            enclosure: 0,
            ref_inputs: 0,
        })
    }

    fn device(&mut self, name: &'a str) -> Result<Arc<DeviceSpec>> {
        if !self.devices.contains_key(name) {
            self.devices.insert(name, Arc::new(name.parse::<DeviceSpec>()?.within(self.outer_device)));
        }
        Ok(Arc::clone(&self.devices[name]))
    }

    fn attrs(&mut self, def: &NodeDef, op: Option<&'static Op>) -> Attrs {
        let key = |name: &String| match op.and_then(|op| op.attr_named(name)) {
            Some(attr) => Cow::Borrowed(attr.name()),
            None => Cow::Owned(name.clone()),
        };
        let mut attrs = Attrs::from_distinct(
            def.attr
                .iter()
                .map(|(name, value)| (key(name), from_proto(value, op.map(|_| &mut *self.library))))
                .filter(|(name, value)| !op.is_some_and(|op| is_unused_addition(op, name, value)))
                .collect(),
        );
        let producer = self.graph_def.proto.versions.as_ref().map_or(0, |versions| versions.producer);
        let is_old_placeholder = def.op == "Placeholder" && producer <= LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS;
        if is_old_placeholder && attrs.get("shape") == Ok(PartialShape::SCALAR) {
            attrs.set("shape", PartialShape::UNKNOWN);
        }
        if !self.prefix.is_empty() {
            if let Ok(frame) = attrs.get::<String>("frame_name") {
                attrs.set("frame_name", format!("{}{frame}", self.prefix));
            }
            if let Ok(classes) = attrs.get::<Vec<String>>(COLOCATION_ATTR) {
                let moved = format!("{COLOCATION_PREFIX}{}", self.prefix);
                let classes = classes.iter().map(|class| class.replacen(COLOCATION_PREFIX, &moved, 1));
                attrs.set(COLOCATION_ATTR, classes.collect::<Vec<_>>());
            }
            if let Some(shared) = attrs.get::<String>("shared_name").ok().filter(|shared| !shared.is_empty()) {
                attrs.set("shared_name", format!("{}{shared}", self.prefix));
            }
        }
        attrs
    }
}

/// Whether this is an attribute that a later TensorFlow has added, and that is switched off. Any other value may well
/// change the result, so it is a defect.
fn is_unused_addition(op: &Op, name: &str, value: &AttrValue) -> bool {
    let is_off = match value {
        AttrValue::Bool(flag) => !flag,
        AttrValue::Int(number) => *number == 0,
        AttrValue::String(text) => text.is_empty(),
        AttrValue::List(items) => items.is_empty(),
        _ => false,
    };
    is_off && !name.starts_with('_') && op.attr_named(name).is_none()
}

/// Gives each node its outputs. A node that breaks its op's rules gets a defect. A shape that does not fit is left for
/// the kernel to refuse, since only the runs that need the node should fail.
fn infer_all(existing: &Nodes, added: &mut [Node]) -> Result<()> {
    let first = existing.all().len();
    for position in 0..added.len() {
        let (earlier, rest) = added.split_at_mut(position);
        let node = &mut rest[0];
        node.op.fill_defaults(&mut node.attrs);
        let args = expand(node.op.inputs, &node.attrs).unwrap_or_default();
        for (index, port) in node.inputs.iter().enumerate() {
            if let Some(source) = existing.all().get(port.node).filter(|source| port.index >= source.outputs.len()) {
                let cause = error!(
                    InvalidArgument,
                    "node {:?} uses output {} of {:?}, which has none such", node.name, port.index, source.name
                );
                return Err(source
                    .defect
                    .as_ref()
                    .map_or(cause, |defect| existing.blame(defect.error.clone(), source)));
            }
            if let Some(source) = port.node.checked_sub(first).and_then(|source| earlier.get_mut(source)) {
                let output = require_output(source, port.index, &node.name)?;
                if let Some(arg) = args.get(index).filter(|_| !output.is_typed) {
                    *output = OutputInfo::new(arg.dtype, arg.is_ref);
                }
            }
        }
        if node.defect.is_some() {
            continue;
        }
        let back_edge = OutputInfo::UNTYPED;
        let info = |port: &Port| match port.node.checked_sub(first) {
            Some(source) => earlier.get(source).map_or(&back_edge, |source| &source.outputs[port.index]),
            None => existing.output(*port),
        };
        let inputs: SmallVec<[_; 4]> = node.inputs.iter().map(info).collect();
        match infer_types(node, &inputs) {
            Ok(()) => _ = infer_shapes(node, &inputs),
            Err(error) => node.defect = Some(Box::new(Defect { op_name: node.op.name().to_owned(), error })),
        }
    }
    for position in 0..added.len() {
        for port in added[position].inputs.clone().into_iter().filter(|port| port.node >= first + position) {
            let consumer = Arc::clone(&added[position].name);
            require_output(&mut added[port.node - first], port.index, &consumer)?;
        }
    }
    Ok(())
}

/// The outputs of an unsupported op are learnt from their consumers, so that they can be fed.
fn require_output<'n>(source: &'n mut Node, index: usize, consumer: &str) -> Result<&'n mut OutputInfo> {
    let count = source.outputs.len();
    let exists = index < if source.defect.is_some() { MOST_TENSORS_PER_NODE } else { count };
    ensure!(exists, InvalidArgument, "node {consumer:?} uses output {index} of {:?}, which has {count}", source.name);
    source.outputs.resize(count.max(index + 1), OutputInfo::UNTYPED);
    Ok(&mut source.outputs[index])
}

fn unknown_op(name: &str) -> crate::Error {
    if !matches!(name, "PyFunc" | "PyFuncStateless" | "EagerPyFunc" | "GeneratorDataset") {
        return error!(NotFound, "op {name} is not supported");
    }
    let remedy = "give the data through Dataset::from_iterator, or write the function as a custom op";
    error!(NotFound, "op {name} is not supported, since it runs Python code that is not in the graph; {remedy}")
}
