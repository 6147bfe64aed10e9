//! Adding one node to a graph.

use std::sync::Arc;

use smallvec::SmallVec;

use super::infer::{infer_shapes, infer_types};
use super::node::{COLOCATION_ATTR, COLOCATION_PREFIX, JIT_ATTR};
use super::scope::check_name;
use super::{Graph, Handle, Input, Node, NodeId, Operand, Operation, Origin, Output, Port};
use crate::op::signature::Arg;
use crate::op::{AttrValue, Attrs, Op};
use crate::{DType, Result, Tensor, ensure};

static UNREGISTERED: Op = Op::new("Unregistered");

/// A node in the making. Each call of [`input`](NodeBuilder::input) or [`inputs`](NodeBuilder::inputs) fills the op's
/// next declared input. Attributes that give the types and numbers of inputs are worked out from them.
#[must_use = "the node is added by output(), outputs() or operation()"]
pub struct NodeBuilder<'g> {
    graph: &'g Graph,
    op: &'static Op,
    name: Option<String>,
    args: Vec<Vec<Input<'g>>>,
    attrs: Attrs,
    controls: Vec<Handle>,
    origin: Origin,
    poison: Option<Handle>,
}

impl Graph {
    /// Starts a node of `op`, which need not be registered.
    #[track_caller]
    pub fn node(&self, op: &'static Op) -> NodeBuilder<'_> {
        let (origin, scope) = (self.origin(), self.scope.borrow());
        let (controls, poison) = (scope.controls.clone(), scope.poison);
        NodeBuilder { graph: self, op, name: None, args: Vec::new(), attrs: Attrs::new(), controls, origin, poison }
    }

    /// Starts a node of the registered op with this name.
    #[track_caller]
    pub fn node_of(&self, op_type: &str) -> NodeBuilder<'_> {
        let op = self.registry.borrow().find(op_type);
        match op {
            Ok(op) => self.node(op),
            Err(error) => NodeBuilder { poison: Some(self.mistake(error).handle), ..self.node(&UNREGISTERED) },
        }
    }
}

impl<'g> NodeBuilder<'g> {
    /// Gives the next input.
    #[track_caller]
    pub fn input(self, operand: impl Operand<'g>) -> Self {
        self.push(vec![operand.into_input()])
    }

    /// Gives the next input, which is a list of tensors.
    #[track_caller]
    pub fn inputs(self, operands: impl IntoIterator<Item = impl Operand<'g>>) -> Self {
        let mut arg = Vec::new();
        for operand in operands {
            arg.push(operand.into_input());
        }
        self.push(arg)
    }

    /// Sets an attribute.
    pub fn attr(mut self, name: &'static str, value: impl Into<AttrValue>) -> Self {
        self.attrs.set(name, value.into());
        self
    }

    /// Copies the attributes of `other` that this op declares too, but for the types of inputs and those already set.
    pub fn attrs_like(mut self, other: Operation<'g>) -> Self {
        let Some(other) = other.node() else { return self };
        let args: Vec<_> = self.op.inputs.iter().map(|input| Arg::parse(input)).collect();
        for name in self.op.attrs.iter().map(|attr| attr.name()) {
            let is_inferred = args.iter().any(|arg| arg.dtype == name || arg.count_attr == Some(name));
            if let Some(value) = other.attrs.value(name).filter(|_| !is_inferred && self.attrs.value(name).is_none()) {
                self.attrs.set(name, value.clone());
            }
        }
        self
    }

    /// Sets the name within the current name scope. A name that is taken gets a suffix.
    pub fn named(self, name: &str) -> Self {
        NodeBuilder { name: Some(name.to_owned()), ..self }
    }

    /// Makes the node start only after `earlier` has ended.
    #[track_caller]
    pub fn after(mut self, earlier: impl Into<Operation<'g>>) -> Self {
        let earlier = earlier.into();
        self.controls.push(self.graph.adopt(earlier.graph, earlier.handle));
        self
    }

    /// Adds the node.
    pub fn operation(self) -> Operation<'g> {
        self.finish().0
    }

    /// Adds the node and returns its first output.
    #[track_caller]
    pub fn output(self) -> Output<'g> {
        self.operation().output(0)
    }

    /// Adds the node and returns its first `N` outputs.
    #[track_caller]
    pub fn outputs<const N: usize>(self) -> [Output<'g>; N] {
        let operation = self.operation();
        operation.graph.as_caller(|| std::array::from_fn(|index| operation.output(index)))
    }

    /// Adds the node and returns all its outputs. After a mistake they are poisoned, and as many as can be told.
    pub fn all_outputs(self) -> Vec<Output<'g>> {
        let (operation, count) = self.finish();
        (0..count).map(|index| operation.output(index)).collect()
    }

    #[track_caller]
    fn push(mut self, mut arg: Vec<Input<'g>>) -> Self {
        for input in &mut arg {
            if let Input::Output(output) = input {
                *output = self.graph.operand(*output);
                self.poison = self.poison.or(output.is_poisoned().then_some(output.handle));
            }
        }
        self.args.push(arg);
        self
    }

    fn finish(mut self) -> (Operation<'g>, usize) {
        self.infer_attrs();
        let count = self.op.outputs.iter().map(|output| Arg::parse(output).count(&self.attrs).unwrap_or(1)).sum();
        let graph = self.graph;
        let inherited = self.poison.or(self.controls.iter().copied().find(|handle| handle.port().is_err()));
        let handle = inherited.unwrap_or_else(|| {
            let wish =
                format!("{}{}", graph.scope.borrow().name_prefix, self.name.as_deref().unwrap_or(self.op.name()));
            self.publish(wish).map_or_else(|error| graph.poison(error), |id| Handle::Node(id as u32))
        });
        (Operation { graph, handle }, count)
    }

    /// Tensors of the graph decide types first, so that literals follow them.
    fn infer_attrs(&mut self) {
        for by_literals in [false, true] {
            for (declaration, given) in self.op.inputs.iter().zip(&self.args) {
                let arg = Arg::parse(declaration);
                if let Some(count) = arg.count_attr.filter(|count| self.attrs.value(count).is_none()) {
                    self.attrs.set(count, given.len());
                }
                let Some(attr) = self.op.attr_named(arg.dtype).filter(|_| self.attrs.value(arg.dtype).is_none()) else {
                    continue;
                };
                let dtype_of = |input: &Input<'_>| match input {
                    Input::Output(output) => output.dtype(),
                    Input::Literal(value) => value.dtype(),
                };
                if attr.is_list() {
                    self.attrs.set(arg.dtype, given.iter().map(dtype_of).collect::<Vec<_>>());
                } else if let Some(input) = given.iter().find(|input| by_literals == matches!(input, Input::Literal(_)))
                {
                    self.attrs.set(arg.dtype, dtype_of(input));
                }
            }
        }
    }

    fn publish(self, wish: String) -> Result<NodeId> {
        let NodeBuilder { graph, op, args, attrs, controls, origin, .. } = self;
        let mut controls: Vec<_> = controls.iter().filter_map(|handle| Some(handle.port().ok()?.node)).collect();
        controls.sort_unstable();
        controls.dedup();
        let mut node = Node {
            name: graph.free_node_name(wish).into(),
            op,
            attrs,
            inputs: SmallVec::new(),
            controls,
            device: Arc::clone(&graph.scope.borrow().device),
            outputs: SmallVec::new(),
            origin,
            defect: None,
            enclosure: graph.scope.borrow().enclosure(),
            ref_inputs: 0,
        };
        let _home = graph.follow_resource(&node, &args);
        let scope = graph.scope.borrow();
        node.device = Arc::clone(&scope.device);
        if !scope.colocated_with.is_empty() {
            let classes = scope.colocated_with.iter().map(|name| format!("{COLOCATION_PREFIX}{name}"));
            node.attrs.set(COLOCATION_ATTR, classes.collect::<Vec<_>>());
        }
        scope.jit.into_iter().for_each(|compiles| node.attrs.set(JIT_ATTR, compiles));
        drop(scope);
        match complete(graph, &mut node, args).and_then(|()| graph.run_if_eager(graph.node_count(), &mut node)) {
            Ok(()) => Ok(graph.store.write().push(node)),
            Err(error) => Err(graph.store.read().blame(error, &node)),
        }
    }
}

fn complete<'g>(graph: &'g Graph, node: &mut Node, args: Vec<Vec<Input<'g>>>) -> Result<()> {
    check_name(&node.name)?;
    let declared = node.op.inputs;
    ensure!(declared.len() == args.len(), InvalidArgument, "{:?} was given {} inputs", node.op, args.len());
    for (declaration, given) in declared.iter().zip(args) {
        let arg = Arg::parse(declaration);
        for (position, input) in given.into_iter().enumerate() {
            let port = match input {
                Input::Output(output) => output.port()?,
                Input::Literal(value) => literal(graph, node, arg.name, value, arg.dtype_at(position, &node.attrs))?,
            };
            node.inputs.push(port);
        }
    }
    let nodes = graph.store.read();
    let sources = node.inputs.iter().map(|port| port.node).chain(node.controls.iter().copied());
    sources.into_iter().try_for_each(|source| graph.check_visible(&nodes[source]))?;
    let inputs: SmallVec<[_; 4]> = node.inputs.iter().map(|&port| nodes.output(port)).collect();
    infer_types(node, &inputs)?;
    infer_shapes(node, &inputs)
}

fn literal(graph: &Graph, consumer: &Node, arg: &str, value: Tensor, dtype: Option<DType>) -> Result<Port> {
    let value = value.convert(dtype.unwrap_or(value.dtype())).map_err(|error| error.context(format!("input {arg}")))?;
    let constant = graph.node(graph.registry.borrow().find("Const")?).attr("dtype", value.dtype()).attr("value", value);
    let constant = NodeBuilder { controls: Vec::new(), origin: consumer.origin.clone(), ..constant };
    Ok(Port { node: constant.publish(format!("{}/{arg}", consumer.name))?, index: 0 })
}
