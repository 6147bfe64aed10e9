//! `SavedModel`, `MetaGraphDef` and the messages inside them.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Message, Oneof};

use super::{GraphProto, SavedObjectGraph, TensorProto, TensorShapeProto};

/// TensorFlow's `SavedModel`.
#[derive(Clone, PartialEq, Message)]
pub struct SavedModelProto {
    #[prost(int64, tag = "1")]
    pub saved_model_schema_version: i64,
    #[prost(message, repeated, tag = "2")]
    pub meta_graphs: Vec<MetaGraphDef>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetaGraphDef {
    #[prost(message, required, tag = "1")]
    pub meta_info_def: MetaInfoDef,
    #[prost(message, required, tag = "2")]
    pub graph_def: GraphProto,
    #[prost(message, optional, tag = "3")]
    pub saver_def: Option<SaverDef>,
    #[prost(btree_map = "string, message", tag = "4")]
    pub collection_def: BTreeMap<String, CollectionDef>,
    #[prost(btree_map = "string, message", tag = "5")]
    pub signature_def: BTreeMap<String, SignatureDef>,
    #[prost(message, repeated, tag = "6")]
    pub asset_file_def: Vec<AssetFileDef>,
    #[prost(message, optional, tag = "7")]
    pub object_graph_def: Option<SavedObjectGraph>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetaInfoDef {
    #[prost(string, repeated, tag = "4")]
    pub tags: Vec<String>,
    #[prost(string, tag = "5")]
    pub tensorflow_version: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SaverDef {
    #[prost(string, tag = "1")]
    pub filename_tensor_name: String,
    #[prost(string, tag = "2")]
    pub save_tensor_name: String,
    #[prost(string, tag = "3")]
    pub restore_op_name: String,
    #[prost(int32, tag = "4")]
    pub max_to_keep: i32,
    #[prost(float, tag = "6")]
    pub keep_checkpoint_every_n_hours: f32,
    #[prost(int32, tag = "7")]
    pub version: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct CollectionDef {
    #[prost(oneof = "CollectionKind", tags = "1, 2, 5")]
    pub kind: Option<CollectionKind>,
}

/// Lists of numbers are left out, since a graph's collections cannot hold them.
#[derive(Clone, PartialEq, Oneof)]
pub enum CollectionKind {
    #[prost(message, tag = "1")]
    NodeList(NodeList),
    #[prost(message, tag = "2")]
    BytesList(EncodedList),
    #[prost(message, tag = "5")]
    AnyList(EncodedList),
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeList {
    #[prost(string, repeated, tag = "1")]
    pub value: Vec<String>,
}

/// Any message's field 1, left encoded.
#[derive(Clone, PartialEq, Message)]
pub struct EncodedList {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub value: Vec<Bytes>,
}

/// Any message's field 2, left encoded. That is the value of an `Any`, the op of a node, the graph of a MetaGraph and
/// the MetaGraphs of a SavedModel.
#[derive(Clone, PartialEq, Message)]
pub struct SecondField {
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct VariableDef {
    #[prost(string, tag = "1")]
    pub variable_name: String,
    #[prost(string, tag = "2")]
    pub initializer_name: String,
    #[prost(string, tag = "3")]
    pub snapshot_name: String,
    #[prost(bool, tag = "5")]
    pub is_resource: bool,
    #[prost(string, tag = "6")]
    pub initial_value_name: String,
    #[prost(bool, tag = "7")]
    pub trainable: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct SignatureDef {
    #[prost(btree_map = "string, message", tag = "1")]
    pub inputs: BTreeMap<String, TensorInfoProto>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub outputs: BTreeMap<String, TensorInfoProto>,
    #[prost(string, tag = "3")]
    pub method_name: String,
    #[prost(btree_map = "string, message", tag = "4")]
    pub defaults: BTreeMap<String, TensorProto>,
}

/// TensorFlow's `TensorInfo`, which has one of `name`, `coo_sparse` and `composite_tensor`.
#[derive(Clone, PartialEq, Message)]
pub struct TensorInfoProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, tag = "2")]
    pub dtype: i32,
    #[prost(message, optional, tag = "3")]
    pub tensor_shape: Option<TensorShapeProto>,
    #[prost(message, optional, tag = "4")]
    pub coo_sparse: Option<CooSparse>,
    #[prost(message, optional, tag = "5")]
    pub composite_tensor: Option<CompositeTensor>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CooSparse {
    #[prost(string, tag = "1")]
    pub values_tensor_name: String,
    #[prost(string, tag = "2")]
    pub indices_tensor_name: String,
    #[prost(string, tag = "3")]
    pub dense_shape_tensor_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CompositeTensor {
    #[prost(bytes = "bytes", tag = "1")]
    pub type_spec: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub components: Vec<TensorInfoProto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AssetFileDef {
    #[prost(message, required, tag = "1")]
    pub tensor_info: TensorInfoProto,
    #[prost(string, tag = "2")]
    pub filename: String,
}
