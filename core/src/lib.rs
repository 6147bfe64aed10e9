//! Tensors, graphs, op descriptors and file formats: the part of tensorweir that knows no particular op.

mod device;
mod dtype;
mod error;
pub mod formats;
pub mod graph;
pub mod hlo;
mod limits;
pub mod op;
mod partial_shape;
pub mod proto;
pub mod runtime;
mod shape;
pub mod storage;
pub mod tensor;
pub mod wording;

pub use bytes::Bytes;
pub use device::DeviceSpec;
pub use dtype::{DType, DTypes};
pub use error::{Code, Error, Result};
pub use graph::{Endpoint, Feed, Graph, GraphDef, ImportOptions, NodeBuilder, Operand, Operation, Output, Target};
pub use half::{bf16, f16};
pub use limits::Limit;
pub use num_complex::Complex;
pub use partial_shape::{Dim, PartialShape};
pub use shape::Shape;
pub use tensor::{Element, Tensor, Variant};
