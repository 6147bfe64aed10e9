//! The variants that can be stored and sent.

use bytes::Bytes;
use prost::Message;

use super::TensorProto;
use crate::{DType, Result, Tensor, Variant, ensure, error};

#[derive(Clone, PartialEq, prost::Message)]
struct VariantProto {
    #[prost(string, tag = "1")]
    type_name: String,
    #[prost(bytes = "bytes", tag = "2")]
    metadata: Bytes,
    #[prost(message, repeated, tag = "3")]
    tensors: Vec<TensorProto>,
}

/// A variant's value in the form in which TensorFlow stores it: the name of its type, bytes and tensors.
#[derive(Clone, Debug)]
pub struct PortableVariant {
    pub type_name: String,
    pub metadata: Bytes,
    pub tensors: Vec<Tensor>,
}

impl PortableVariant {
    /// The value of a variant, which must be of the type with this name.
    pub fn of<'a>(variant: &'a Variant, type_name: &str) -> Result<&'a PortableVariant> {
        let value = variant.get::<PortableVariant>().ok().filter(|value| value.type_name == type_name);
        value.ok_or_else(|| error!(InvalidArgument, "the variant holds no {type_name}"))
    }

    pub fn encode(variant: &Variant) -> Result<Bytes> {
        let PortableVariant { type_name, metadata, tensors } = variant
            .get()
            .map_err(|_| error!(Unimplemented, "a list or a dataset cannot be serialized; stack a list first"))?;
        let tensors = tensors.iter().map(TensorProto::from_tensor).collect::<Result<_>>()?;
        Ok(VariantProto { type_name: type_name.clone(), metadata: metadata.clone(), tensors }.encode_to_vec().into())
    }

    pub fn decode(bytes: Bytes) -> Result<Variant> {
        let VariantProto { type_name, metadata, tensors } =
            VariantProto::decode(bytes).map_err(|cause| error!(InvalidArgument, "not a stored variant: {cause}"))?;
        let is_flat = tensors.iter().all(|tensor| tensor.dtype != DType::Variant.number());
        ensure!(is_flat, Unimplemented, "stored variants inside variants are not supported");
        let tensors = tensors.iter().map(TensorProto::to_tensor).collect::<Result<_>>()?;
        Ok(Variant::new(PortableVariant { type_name, metadata, tensors }))
    }
}
