//! A graph in TensorFlow's file format, and exporting to it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::{Exporter, Graph, Nodes};
use crate::proto::{GraphProto, NodeDef};
use crate::storage::write_atomically;
use crate::{Result, error};

/// A serialisable graph, as TensorFlow reads and writes it.
#[derive(Clone)]
pub struct GraphDef {
    pub(super) proto: GraphProto,
    pub(super) file: Option<Arc<str>>,
}

impl GraphDef {
    /// Reads a binary `GraphDef` file. Errors about its nodes will name the file.
    pub fn read(path: impl AsRef<Path>) -> Result<GraphDef> {
        let path = path.as_ref();
        let bytes = crate::storage::read(path)?;
        let graph_def = GraphDef::from_bytes(bytes).map_err(|error| error.context(path.display()))?;
        Ok(GraphDef { file: Some(path.display().to_string().into()), ..graph_def })
    }

    /// Reads a binary `GraphDef`.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<GraphDef> {
        let proto = GraphProto::decode(bytes.into());
        Ok(GraphDef::from_proto(proto.map_err(|cause| error!(InvalidArgument, "not a binary GraphDef: {cause}"))?))
    }

    /// Writes the binary form. A failure leaves any earlier file at `path` as it was.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), |file| file.write_all(&self.to_bytes()))
    }

    /// The binary form.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.proto.encode_to_vec()
    }

    /// The name and op type of each node.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.proto.node.iter().map(|node| (&*node.name, &*node.op))
    }

    #[doc(hidden)]
    pub fn from_proto(proto: GraphProto) -> GraphDef {
        GraphDef { proto, file: None }
    }
}

impl fmt::Debug for GraphDef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GraphDef of {} nodes", self.proto.node.len())
    }
}

impl Graph {
    /// The whole graph in TensorFlow's format. It fails on a building mistake that has not been reported yet.
    pub fn to_graph_def(&self) -> Result<GraphDef> {
        self.check()?;
        let (nodes, mut exporter) = (self.store.read(), Exporter::default());
        let visible = nodes.all().iter().filter(|node| node.enclosure == 0);
        let defs = visible.map(|node| exporter.node_def(&nodes, node)).collect::<Result<_>>()?;
        Ok(nodes.graph_def_of(defs, exporter))
    }
}

impl Nodes {
    /// A `GraphDef` of these nodes, with the functions that were imported and those that `exporter` has met.
    pub fn graph_def_of(&self, node: Vec<NodeDef>, exporter: Exporter) -> GraphDef {
        let mut library = self.library.clone();
        library.function.extend(exporter.into_definitions().filter(|built| !self.library.function.contains(built)));
        GraphDef::from_proto(GraphProto { node, library: Some(library), ..GraphProto::current() })
    }
}
