//! `GraphDef` and the messages inside it.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Message, Oneof};

use super::{TensorProto, TensorShapeProto};

/// TensorFlow's `GraphDef`.
#[derive(Clone, PartialEq, Message)]
pub struct GraphProto {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<NodeDef>,
    #[prost(message, optional, tag = "2")]
    pub library: Option<FunctionLibrary>,
    #[prost(message, optional, tag = "4")]
    pub versions: Option<VersionDef>,
}

impl GraphProto {
    /// An empty graph in the version of the format that we write: that of TensorFlow 2.17.
    pub fn current() -> GraphProto {
        GraphProto { versions: Some(VersionDef { producer: 1882, ..VersionDef::default() }), ..GraphProto::default() }
    }
}

/// TensorFlow's `FunctionDefLibrary`. Its entries stay encoded, so that they pass through unchanged.
#[derive(Clone, PartialEq, Message)]
pub struct FunctionLibrary {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub function: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub gradient: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub registered_gradients: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct VersionDef {
    #[prost(int32, tag = "1")]
    pub producer: i32,
    #[prost(int32, tag = "2")]
    pub min_consumer: i32,
    #[prost(int32, repeated, tag = "3")]
    pub bad_consumers: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    #[prost(string, repeated, tag = "3")]
    pub input: Vec<String>,
    #[prost(string, tag = "4")]
    pub device: String,
    #[prost(btree_map = "string, message", tag = "5")]
    pub attr: BTreeMap<String, AttrProto>,
}

/// TensorFlow's `AttrValue`.
#[derive(Clone, PartialEq, Message)]
pub struct AttrProto {
    #[prost(oneof = "AttrProtoValue", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10")]
    pub value: Option<AttrProtoValue>,
}

// The large variants are boxed because each node's map reserves room for eleven values.
#[derive(Clone, PartialEq, Oneof)]
pub enum AttrProtoValue {
    #[prost(message, boxed, tag = "1")]
    List(Box<AttrProtoList>),
    #[prost(bytes = "bytes", tag = "2")]
    S(Bytes),
    #[prost(int64, tag = "3")]
    I(i64),
    #[prost(float, tag = "4")]
    F(f32),
    #[prost(bool, tag = "5")]
    B(bool),
    #[prost(int32, tag = "6")]
    Type(i32),
    #[prost(message, tag = "7")]
    Shape(TensorShapeProto),
    #[prost(message, boxed, tag = "8")]
    Tensor(Box<TensorProto>),
    #[prost(string, tag = "9")]
    Placeholder(String),
    #[prost(message, boxed, tag = "10")]
    Func(Box<NameAttrList>),
}

/// TensorFlow's `AttrValue.ListValue`.
#[derive(Clone, PartialEq, Message)]
pub struct AttrProtoList {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub s: Vec<Bytes>,
    #[prost(int64, repeated, tag = "3")]
    pub i: Vec<i64>,
    #[prost(float, repeated, tag = "4")]
    pub f: Vec<f32>,
    #[prost(bool, repeated, tag = "5")]
    pub b: Vec<bool>,
    #[prost(int32, repeated, tag = "6")]
    pub r#type: Vec<i32>,
    #[prost(message, repeated, tag = "7")]
    pub shape: Vec<TensorShapeProto>,
    #[prost(message, repeated, tag = "8")]
    pub tensor: Vec<TensorProto>,
    #[prost(message, repeated, tag = "9")]
    pub func: Vec<NameAttrList>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NameAttrList {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(btree_map = "string, message", tag = "2")]
    pub attr: BTreeMap<String, AttrProto>,
}
