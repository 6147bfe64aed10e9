//! A graph in TensorFlow's file format, and exporting to it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::attr_proto::to_proto;
use super::{Graph, Node, Nodes};
use crate::formats::write_atomically;
use crate::proto::{GraphProto, NodeDef, VersionDef};
use crate::{Error, Result, error};

/// The version of the format that exported graphs claim: that of TensorFlow 2.17.
const PRODUCER: i32 = 1882;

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
        let bytes = std::fs::read(path).map_err(|cause| Error::io(path, &cause))?;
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
        let nodes = self.store.read();
        Ok(nodes.graph_def_of(nodes.all().iter().map(|node| nodes.node_def(node)).collect::<Result<_>>()?))
    }
}

impl Nodes {
    /// One node in TensorFlow's format.
    pub fn node_def(&self, node: &Node) -> Result<NodeDef> {
        let controls = node.controls.iter().map(|&id| format!("^{}", self[id].name));
        let attr = node.attrs.iter().map(|(name, value)| Ok((name.to_owned(), to_proto(value)?)));
        Ok(NodeDef {
            name: node.name.to_string(),
            op: node.op_name().to_owned(),
            input: node.inputs.iter().map(|&port| self.tensor_name(port)).chain(controls).collect(),
            device: node.device.to_string(),
            attr: attr.collect::<Result<_>>().map_err(|error| self.blame(error, node))?,
        })
    }

    /// A `GraphDef` of these nodes, with this graph's functions.
    pub fn graph_def_of(&self, node: Vec<NodeDef>) -> GraphDef {
        let versions = Some(VersionDef { producer: PRODUCER, ..VersionDef::default() });
        GraphDef::from_proto(GraphProto { node, library: Some(self.library.clone()), versions })
    }
}
