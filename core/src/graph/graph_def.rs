//! A graph in TensorFlow's file format, and exporting to it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::{Exporter, Graph, Nodes};
use crate::Result;
use crate::formats::FileKind;
use crate::proto::{FunctionDef, GraphProto, NodeDef, text};
use crate::storage::write_atomically;

/// A serialisable graph, as TensorFlow reads and writes it.
#[derive(Clone)]
pub struct GraphDef {
    pub(super) proto: GraphProto,
    pub(super) file: Option<Arc<str>>,
}

impl GraphDef {
    /// Reads a `GraphDef` file, which may be binary or text whatever its name. Errors about its nodes will name the
    /// file.
    ///
    /// # Errors
    /// `InvalidArgument` for another kind of file, which the message names, or with the line and column of bad text.
    pub fn read(path: impl AsRef<Path>) -> Result<GraphDef> {
        let path = path.as_ref();
        let read = || GraphDef::from_bytes(crate::storage::read(path)?).map_err(|error| error.context(path.display()));
        let graph_def = read().map_err(|error| FileKind::GraphDef.mistaken_for(path).unwrap_or(error))?;
        Ok(GraphDef { file: Some(path.display().to_string().into()), ..graph_def })
    }

    /// Reads a `GraphDef` in binary or text form.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<GraphDef> {
        FileKind::GraphDef.decode(bytes.into()).map(GraphDef::from_proto)
    }

    /// Writes the binary form. A failure leaves any earlier file at `path` as it was.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), |file| file.write_all(&self.to_bytes()))
    }

    /// Like [`write`](GraphDef::write), in the text form of a `.pbtxt` file.
    pub fn write_text(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), |file| file.write_all(self.to_string().as_bytes()))
    }

    /// The binary form.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.proto.encode_to_vec()
    }

    /// The name and op type of each node.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.proto.node.iter().map(|node| (&*node.name, &*node.op))
    }

    /// How many nodes have each op type, counting those of each function once.
    pub fn op_counts(&self) -> BTreeMap<String, usize> {
        let encoded = self.proto.library.iter().flat_map(|library| &library.function);
        let functions: Vec<_> = encoded.flat_map(|bytes| FunctionDef::decode(bytes.clone())).collect();
        let mut counts = BTreeMap::new();
        for node in self.proto.node.iter().chain(functions.iter().flat_map(|function| &function.node_def)) {
            *counts.entry(node.op.clone()).or_default() += 1;
        }
        counts
    }

    #[doc(hidden)]
    pub fn from_proto(proto: GraphProto) -> GraphDef {
        GraphDef { proto, file: None }
    }
}

/// The text form, which TensorFlow reads as a `.pbtxt` file.
impl fmt::Display for GraphDef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::print(&self.to_bytes(), &text::GRAPH_DEF, f)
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
