//! The variants that can be stored and sent.

use std::cell::Cell;

use bytes::Bytes;
use parking_lot::RwLock;
use prost::Message;

use super::TensorProto;
use crate::{Result, Tensor, Variant, ensure, error};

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

    /// Has a type of another crate take this form whenever it is sent or stored, in the whole process.
    pub fn register(codec: VariantCodec) {
        CODECS.write().push(codec);
    }

    /// Whether the variant is of a type that has this form.
    pub fn can_encode(variant: &Variant) -> bool {
        variant.is::<PortableVariant>() || find_codec(|codec| (codec.holds)(variant)).is_some()
    }

    pub fn encode(variant: &Variant) -> Result<Bytes> {
        let _level = Level::enter()?;
        let PortableVariant { type_name, metadata, tensors } = match find_codec(|codec| (codec.holds)(variant)) {
            Some(codec) => {
                let (metadata, tensors) = (codec.split)(variant)?;
                PortableVariant { type_name: codec.type_name.to_owned(), metadata, tensors }
            }
            None => variant
                .get()
                .cloned()
                .map_err(|_| error!(Unimplemented, "a dataset or an empty variant cannot be serialized"))?,
        };
        let tensors = tensors.iter().map(TensorProto::from_tensor).collect::<Result<_>>()?;
        Ok(VariantProto { type_name, metadata, tensors }.encode_to_vec().into())
    }

    pub fn decode(bytes: Bytes) -> Result<Variant> {
        let _level = Level::enter()?;
        let VariantProto { type_name, metadata, tensors } =
            VariantProto::decode(bytes).map_err(|cause| error!(InvalidArgument, "not a stored variant: {cause}"))?;
        let tensors = tensors.iter().map(TensorProto::to_tensor).collect::<Result<_>>()?;
        match find_codec(|codec| codec.type_name == type_name) {
            Some(codec) => (codec.join)(metadata, tensors),
            None => Ok(Variant::new(PortableVariant { type_name, metadata, tensors })),
        }
    }
}

/// How the values of one Rust type become the metadata and tensors of a [`PortableVariant`], and back.
#[derive(Clone, Copy)]
pub struct VariantCodec {
    pub type_name: &'static str,
    pub holds: fn(&Variant) -> bool,
    pub split: fn(&Variant) -> Result<Contents>,
    pub join: fn(Bytes, Vec<Tensor>) -> Result<Variant>,
}

type Contents = (Bytes, Vec<Tensor>);

static CODECS: RwLock<Vec<VariantCodec>> = RwLock::new(Vec::new());

fn find_codec(is_wanted: impl Fn(&VariantCodec) -> bool) -> Option<VariantCodec> {
    CODECS.read().iter().copied().find(is_wanted)
}

const MOST_NESTED: usize = 16;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// One level of variants inside variants. They are converted by recursion, which must not overflow the stack.
struct Level;

impl Level {
    fn enter() -> Result<Level> {
        ensure!(DEPTH.get() < MOST_NESTED, InvalidArgument, "variants nest more than {MOST_NESTED} deep");
        DEPTH.set(DEPTH.get() + 1);
        Ok(Level)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}
