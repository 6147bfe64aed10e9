//! Tensors whose rows differ in length.

mod bincount;
mod convert;
mod gather;
pub(crate) mod partition;
mod range;
mod tensor;
pub(crate) mod variant;

pub use convert::{to_sparse, to_tensor};
pub use gather::gather;
pub use range::range;
pub use tensor::{RaggedTensor, RaggedTensorValue};

pub(crate) static FAMILY: crate::Family = &[bincount::OPS, convert::OPS, gather::OPS, range::OPS, variant::OPS];
