//! TensorFlow's protocol buffer messages, declared by field number, and their conversions.
//!
//! Fields keep TensorFlow's names, which is why they carry no documentation of their own.
#![allow(missing_docs)]

pub(crate) mod bundle;
mod dataset;
mod event;
mod function;
mod graph;
pub mod hparams;
mod meta_graph;
mod object_graph;
pub mod projector;
mod step_stats;
mod tensor;
pub(crate) mod text;
mod variant;
pub(crate) mod wire;

pub use dataset::{AutotuneOptions, DatasetOptionsProto, OptimizationOptions};
pub use event::{
    Event, EventPayload, HistogramProto, PluginData, SessionLog, SessionStatus, Summary, SummaryAudio, SummaryImage,
    SummaryMetadata, SummaryPayload, SummaryValue, TaggedRunMetadata,
};
pub use function::{ArgAttrs, ArgDef, FunctionDef, FunctionHeading, OpDef};
pub use graph::{
    AttrProto, AttrProtoList, AttrProtoValue, FunctionLibrary, GraphProto, NameAttrList, NodeDef, VersionDef,
};
pub use meta_graph::*;
pub use object_graph::{SavedObjectGraph, TrackableObjectGraph};
pub use prost::Message;
pub use prost::encoding::{decode_varint, encode_varint};
pub use step_stats::{
    AllocationDescription, AllocatorMemoryUsed, DeviceStepStats, NodeExecStats, NodeOutput, RunMetadata, StepStats,
    TensorDescription,
};
pub use tensor::{ShapeDim, TensorProto, TensorShapeProto, dtype_from_number};
pub use variant::{PortableVariant, VariantCodec};
