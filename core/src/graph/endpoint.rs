//! Handles that outlive the borrow of their graph, and feeds.

use super::{Graph, NodeId, Operation, Output, Port};
use crate::{Error, Result, Tensor, ensure};

/// An [`Output`] without the borrow: for structs, threads and sessions that outlive the [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    graph: u64,
    port: Port,
}

/// An [`Operation`] without the borrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    graph: u64,
    node: NodeId,
}

#[inline]
fn ensure_same_graph(owner: u64, graph: u64) -> Result<()> {
    ensure!(owner == graph, InvalidArgument, "the handle belongs to another graph");
    Ok(())
}

impl Endpoint {
    /// A value for this tensor in one run.
    pub fn feed(self, value: impl Into<Tensor>) -> Feed {
        Feed { key: TensorKey::Endpoint(self), value: value.into() }
    }

    /// The handle to build on. It fails if the endpoint is another graph's.
    pub fn in_graph(self, graph: &Graph) -> Result<Output<'_>> {
        Ok(graph.output_at(self.port_in(graph.store.id())?))
    }

    #[doc(hidden)]
    #[inline]
    pub fn port_in(self, graph: u64) -> Result<Port> {
        ensure_same_graph(self.graph, graph).map(|()| self.port)
    }
}

impl Target {
    /// The handle to build on. It fails if the target is another graph's.
    pub fn in_graph(self, graph: &Graph) -> Result<Operation<'_>> {
        Ok(graph.operation_at(self.node_in(graph.store.id())?))
    }

    #[doc(hidden)]
    #[inline]
    pub fn node_in(self, graph: u64) -> Result<NodeId> {
        ensure_same_graph(self.graph, graph).map(|()| self.node)
    }
}

impl Output<'_> {
    /// The tensor without the borrow of its graph, or the mistake that poisoned it.
    #[inline]
    pub fn endpoint(self) -> Result<Endpoint> {
        Ok(Endpoint { graph: self.graph.store.id(), port: self.port()? })
    }

    /// A value for this tensor in one run. Whatever would have produced it is cut off.
    pub fn feed(self, value: impl Into<Tensor>) -> Feed {
        Feed { key: self.endpoint().map_or_else(TensorKey::Poisoned, TensorKey::Endpoint), value: value.into() }
    }
}

impl Operation<'_> {
    /// The node without the borrow of its graph, or the mistake that poisoned it.
    #[inline]
    pub fn target(self) -> Result<Target> {
        Ok(Target { graph: self.graph.store.id(), node: self.id()? })
    }
}

/// A tensor of the graph, and the value it takes in one run.
#[derive(Clone, Debug)]
pub struct Feed {
    key: TensorKey,
    value: Tensor,
}

#[doc(hidden)]
#[derive(Clone, Debug)]
pub enum TensorKey {
    Endpoint(Endpoint),
    Name(String),
    Poisoned(Error),
}

impl Feed {
    /// A value for the tensor with a name such as `images` or `split:1`.
    pub fn named(name: impl Into<String>, value: impl Into<Tensor>) -> Feed {
        Feed { key: TensorKey::Name(name.into()), value: value.into() }
    }

    /// The value.
    #[inline]
    pub fn value(&self) -> &Tensor {
        &self.value
    }

    #[doc(hidden)]
    #[inline]
    pub fn key(&self) -> &TensorKey {
        &self.key
    }
}
