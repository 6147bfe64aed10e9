//! The handles that building code passes around.

use std::fmt;
use std::sync::Arc;

use super::{Graph, Node, NodeBuilder, NodeId, OutputInfo, Port};
use crate::op::{Attrs, FromAttr, Known, Op};
use crate::{DType, DeviceSpec, PartialShape, Result, Tensor, error};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handle {
    Tensor {
        node: u32,
        index: u32,
    },
    Node(u32),
    /// The position of the cause among the graph's mistakes.
    Poisoned(u32),
}

impl Handle {
    pub fn tensor(port: Port) -> Handle {
        Handle::Tensor { node: port.node as u32, index: port.index as u32 }
    }

    /// The output, or the first output of the node; for a poisoned handle, the position of its cause.
    pub fn port(self) -> Result<Port, usize> {
        match self {
            Handle::Tensor { node, index } => Ok(Port { node: node as usize, index: index as usize }),
            Handle::Node(node) => Ok(Port { node: node as usize, index: 0 }),
            Handle::Poisoned(mistake) => Err(mistake as usize),
        }
    }
}

/// A symbolic tensor: one output of a node. The arithmetic operators work on it, with literals on either side.
///
/// It borrows its graph. To keep one in a struct or send it to a thread, take its [`endpoint`](Output::endpoint).
#[derive(Clone, Copy)]
pub struct Output<'g> {
    pub(super) graph: &'g Graph,
    pub(super) handle: Handle,
}

/// A node of a graph.
#[derive(Clone, Copy)]
pub struct Operation<'g> {
    pub(super) graph: &'g Graph,
    pub(super) handle: Handle,
}

impl<'g> Output<'g> {
    /// The graph that the tensor belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The node that produces the tensor.
    pub fn operation(self) -> Operation<'g> {
        self.handle
            .port()
            .map_or(Operation { graph: self.graph, handle: self.handle }, |port| self.graph.operation_at(port.node))
    }

    /// The name, such as `logits:0`.
    pub fn name(self) -> String {
        format!("{}:{}", self.operation().name(), self.handle.port().map_or(0, |port| port.index))
    }

    /// The element type. It means nothing for a poisoned handle.
    pub fn dtype(self) -> DType {
        self.info(|info| info.dtype)
    }

    /// What is known of the shape before the graph runs.
    pub fn shape(self) -> PartialShape {
        self.info(|info| info.shape.clone())
    }

    /// Whether this is a reference variable, which only imported graphs have.
    pub fn is_ref(self) -> bool {
        self.info(|info| info.is_ref)
    }

    /// What is known of the value before the graph runs.
    pub fn known(self) -> Known {
        self.info(|info| info.known().clone())
    }

    /// The value, for a constant or a small integer result of constants and static shapes.
    pub fn static_value(self) -> Option<Tensor> {
        if let Known::Value(tensor) = self.known() { Some(tensor) } else { None }
    }

    /// The same value under a name of your choice, for fetching or feeding by name.
    #[track_caller]
    pub fn named(self, name: &str) -> Output<'g> {
        self.graph.node_of("Identity").named(name).input(self).output()
    }

    /// Starts a node with this tensor as its first input.
    #[track_caller]
    pub fn apply(self, op: &'static Op) -> NodeBuilder<'g> {
        self.graph.node(op).input(self)
    }

    /// Whether the handle stems from a building mistake. Asking does not count as reporting the mistake.
    pub fn is_poisoned(self) -> bool {
        self.handle.port().is_err()
    }

    /// The handle, or the mistake that poisoned it.
    pub fn check(self) -> Result<Output<'g>> {
        self.port().map(|_| self)
    }

    #[doc(hidden)]
    #[inline]
    pub fn port(self) -> Result<Port> {
        self.handle.port().map_err(|mistake| self.graph.report(mistake))
    }

    fn info<T>(self, read: impl FnOnce(&OutputInfo) -> T) -> T {
        match self.handle.port() {
            Ok(port) => read(self.graph.store.read().output(port)),
            Err(_) => read(&OutputInfo::UNTYPED),
        }
    }
}

impl<'g> Operation<'g> {
    /// The graph that the node belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The full name.
    pub fn name(self) -> String {
        self.node().map_or("<mistake>".into(), |node| node.name.to_string())
    }

    /// The op type, such as `MatMul`.
    pub fn op_type(self) -> String {
        self.node().map(|node| node.op_name().to_owned()).unwrap_or_default()
    }

    /// The requested device.
    pub fn device(self) -> DeviceSpec {
        self.node().map(|node| DeviceSpec::clone(&node.device)).unwrap_or_default()
    }

    /// One attribute, as [`Attrs::get`] reads it.
    pub fn attr<T: FromAttr>(self, name: &str) -> Result<T> {
        self.graph.store.read()[self.id()?].attrs.get(name)
    }

    /// All attributes.
    pub fn attrs(self) -> Attrs {
        self.node().map(|node| node.attrs.clone()).unwrap_or_default()
    }

    /// The data inputs.
    pub fn inputs(self) -> Vec<Output<'g>> {
        self.node().map(|node| node.inputs.iter().map(|&port| self.graph.output_at(port)).collect()).unwrap_or_default()
    }

    /// The nodes that must end before this one starts.
    pub fn control_inputs(self) -> Vec<Operation<'g>> {
        self.node()
            .map(|node| node.controls.iter().map(|&id| self.graph.operation_at(id)).collect())
            .unwrap_or_default()
    }

    /// The outputs.
    pub fn outputs(self) -> Vec<Output<'g>> {
        (0..self.node().map_or(0, |node| node.outputs.len())).map(|index| self.output(index)).collect()
    }

    /// One data input; a poisoned handle if there is no such input.
    #[track_caller]
    pub fn input(self, index: usize) -> Output<'g> {
        self.pick("input", index, |_, node| node.inputs.get(index).copied())
    }

    /// One output; a poisoned handle if there is no such output.
    #[track_caller]
    pub fn output(self, index: usize) -> Output<'g> {
        self.pick("output", index, |id, node| (index < node.outputs.len()).then_some(Port { node: id, index }))
    }

    /// The handle, or the mistake that poisoned it.
    pub fn check(self) -> Result<Operation<'g>> {
        self.id().map(|_| self)
    }

    #[doc(hidden)]
    #[inline]
    pub fn id(self) -> Result<NodeId> {
        self.handle.port().map(|port| port.node).map_err(|mistake| self.graph.report(mistake))
    }

    pub(super) fn node(self) -> Option<Arc<Node>> {
        Some(Arc::clone(&self.graph.store.read()[self.handle.port().ok()?.node]))
    }

    #[track_caller]
    fn pick(self, side: &str, index: usize, find: impl FnOnce(NodeId, &Node) -> Option<Port>) -> Output<'g> {
        let (Ok(own), Some(node)) = (self.handle.port(), self.node()) else {
            return Output { graph: self.graph, handle: self.handle };
        };
        match find(own.node, &node) {
            Some(port) => self.graph.output_at(port),
            None => self.graph.mistake(error!(InvalidArgument, "node {:?} has no {side} {index}", node.name)),
        }
    }
}

impl<'g> From<Output<'g>> for Operation<'g> {
    fn from(tensor: Output<'g>) -> Operation<'g> {
        tensor.operation()
    }
}

macro_rules! identity {
    ($($type:ident),*) => {$(
        /// Whether the two are the same part of the same graph.
        impl PartialEq for $type<'_> {
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self.graph, other.graph) && self.handle == other.handle
            }
        }

        impl Eq for $type<'_> {}
    )*};
}

identity!(Output, Operation);

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}{}", self.name(), self.dtype(), self.shape())
    }
}

impl fmt::Debug for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({})", self.name(), self.op_type())
    }
}
