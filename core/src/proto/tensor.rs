//! `TensorProto` and `TensorShapeProto`.

use bytes::Bytes;
use half::{bf16, f16};
use prost::Message;

use super::PortableVariant;
use crate::{Complex, DType, Dim, Element, PartialShape, Result, Shape, Tensor, bail, ensure, error};

#[derive(Clone, PartialEq, Message)]
pub struct TensorShapeProto {
    #[prost(message, repeated, tag = "2")]
    pub dim: Vec<ShapeDim>,
    #[prost(bool, tag = "3")]
    pub unknown_rank: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ShapeDim {
    #[prost(int64, tag = "1")]
    pub size: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorProto {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub tensor_shape: Option<TensorShapeProto>,
    #[prost(bytes = "bytes", tag = "4")]
    pub tensor_content: Bytes,
    #[prost(float, repeated, tag = "5")]
    pub float_val: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    pub double_val: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    pub int_val: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = "8")]
    pub string_val: Vec<Bytes>,
    #[prost(float, repeated, tag = "9")]
    pub scomplex_val: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    pub int64_val: Vec<i64>,
    #[prost(bool, repeated, tag = "11")]
    pub bool_val: Vec<bool>,
    #[prost(double, repeated, tag = "12")]
    pub dcomplex_val: Vec<f64>,
    #[prost(int32, repeated, tag = "13")]
    pub half_val: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = "14")]
    pub resource_handle_val: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub variant_val: Vec<Bytes>,
    #[prost(uint32, repeated, tag = "16")]
    pub uint32_val: Vec<u32>,
    #[prost(uint64, repeated, tag = "17")]
    pub uint64_val: Vec<u64>,
}

/// The type with this number in TensorFlow's `DataType` enum, or an error that names the unsupported type.
pub fn dtype_from_number(number: i32) -> Result<DType> {
    // A reference to a type is numbered 100 above it.
    let base = if number > 100 { number - 100 } else { number };
    DType::from_number(base).ok_or_else(|| match base {
        0 => error!(InvalidArgument, "the dtype is not set"),
        11..=13 | 15 | 16 => error!(Unimplemented, "quantized types are not supported"),
        _ => error!(Unimplemented, "dtype number {number} is not supported"),
    })
}

impl From<&PartialShape> for TensorShapeProto {
    fn from(shape: &PartialShape) -> TensorShapeProto {
        let dim = shape.dims().unwrap_or_default().iter().map(|dim| ShapeDim { size: dim.to_signed() }).collect();
        TensorShapeProto { dim, unknown_rank: shape.rank().is_none() }
    }
}

impl From<&Shape> for TensorShapeProto {
    fn from(shape: &Shape) -> TensorShapeProto {
        (&PartialShape::from(shape)).into()
    }
}

impl TensorShapeProto {
    /// The shape, with negative sizes unknown.
    pub fn to_partial(&self) -> PartialShape {
        if self.unknown_rank {
            return PartialShape::UNKNOWN;
        }
        self.dim.iter().map(|dim| Dim::from_signed(dim.size)).collect()
    }

    /// The shape, all of which must be known.
    pub fn to_shape(&self) -> Result<Shape> {
        let partial = self.to_partial();
        partial.to_shape().ok_or_else(|| error!(InvalidArgument, "a tensor cannot have shape {partial}"))
    }
}

impl TensorProto {
    /// The message for a tensor of anything but resource handles and datasets.
    pub fn from_tensor(tensor: &Tensor) -> Result<TensorProto> {
        let mut proto = TensorProto {
            dtype: tensor.dtype().number(),
            tensor_shape: Some(tensor.shape().into()),
            ..TensorProto::default()
        };
        match tensor.dtype() {
            DType::String => proto.string_val = tensor.to_vec()?,
            DType::Resource => bail!(Unimplemented, "a resource handle cannot leave its session; read the variable"),
            DType::Variant => {
                proto.variant_val = tensor.as_slice()?.iter().map(PortableVariant::encode).collect::<Result<_>>()?;
            }
            _ => proto.tensor_content = tensor.to_shared_bytes()?,
        }
        Ok(proto)
    }

    /// The tensor that the message describes.
    pub fn to_tensor(&self) -> Result<Tensor> {
        let dtype = dtype_from_number(self.dtype)?;
        let shape = self.tensor_shape.as_ref().map_or(Ok(Shape::SCALAR), TensorShapeProto::to_shape)?;
        match dtype {
            DType::Resource => bail!(Unimplemented, "stored {dtype} tensors are not supported"),
            DType::Variant if !self.tensor_content.is_empty() => {
                let messages = packed_strings(shape.clone(), self.tensor_content.clone())?.to_vec()?;
                Tensor::from_vec(shape, messages.into_iter().map(PortableVariant::decode).collect::<Result<_>>()?)
            }
            DType::Variant => Tensor::from_vec(
                shape,
                self.variant_val.iter().cloned().map(PortableVariant::decode).collect::<Result<_>>()?,
            ),
            DType::String if !self.tensor_content.is_empty() => packed_strings(shape, self.tensor_content.clone()),
            _ if !self.tensor_content.is_empty() => Tensor::from_bytes(dtype, shape, &self.tensor_content),
            DType::F16 => listed(shape, &self.half_val, |&bits| f16::from_bits(bits as u16)),
            DType::BF16 => listed(shape, &self.half_val, |&bits| bf16::from_bits(bits as u16)),
            DType::F32 => listed(shape, &self.float_val, Clone::clone),
            DType::F64 => listed(shape, &self.double_val, Clone::clone),
            DType::I8 => listed(shape, &self.int_val, |&n| n as i8),
            DType::I16 => listed(shape, &self.int_val, |&n| n as i16),
            DType::I32 => listed(shape, &self.int_val, Clone::clone),
            DType::I64 => listed(shape, &self.int64_val, Clone::clone),
            DType::U8 => listed(shape, &self.int_val, |&n| n as u8),
            DType::U16 => listed(shape, &self.int_val, |&n| n as u16),
            DType::U32 => listed(shape, &self.uint32_val, Clone::clone),
            DType::U64 => listed(shape, &self.uint64_val, Clone::clone),
            DType::C64 => listed(shape, pairs(&self.scomplex_val)?, |&[re, im]| Complex::new(re, im)),
            DType::C128 => listed(shape, pairs(&self.dcomplex_val)?, |&[re, im]| Complex::new(re, im)),
            DType::Bool => listed(shape, &self.bool_val, Clone::clone),
            DType::String => listed(shape, &self.string_val, Clone::clone),
        }
    }
}

fn pairs<T>(parts: &[T]) -> Result<&[[T; 2]]> {
    let (pairs, rest) = parts.as_chunks();
    ensure!(rest.is_empty(), InvalidArgument, "the last complex number lacks its imaginary part");
    Ok(pairs)
}

/// A list may be shorter than its tensor: the last value repeats, and no value at all means zeros.
fn listed<S, T: Element>(shape: Shape, values: &[S], convert: fn(&S) -> T) -> Result<Tensor> {
    let fits = values.len() <= shape.element_count()?;
    ensure!(fits, InvalidArgument, "{} values are too many for shape {shape}", values.len());
    Tensor::build(shape, |cells: &mut [T]| {
        let (given, rest) = cells.split_at_mut(values.len());
        given.iter_mut().zip(values).for_each(|(cell, value)| *cell = convert(value));
        rest.fill(values.last().map(convert).unwrap_or_default());
    })
}

/// All the lengths as varints, then all the bytes.
fn packed_strings(shape: Shape, mut content: Bytes) -> Result<Tensor> {
    let damaged = || error!(InvalidArgument, "the content is not that of a string{shape} tensor");
    let lengths: Result<Vec<_>, _> =
        (0..shape.element_count()?).map(|_| prost::decode_length_delimiter(&mut content)).collect();
    let next = |length| if length <= content.len() { Ok(content.split_to(length)) } else { Err(damaged()) };
    let strings = lengths.map_err(|_| damaged())?.into_iter().map(next).collect::<Result<Vec<_>>>()?;
    if content.is_empty() { Tensor::from_vec(&shape, strings) } else { Err(damaged()) }
}

impl Tensor {
    /// Reads a serialised `TensorProto`.
    pub fn from_proto_bytes(bytes: impl Into<Bytes>) -> Result<Tensor> {
        TensorProto::decode(bytes.into())
            .map_err(|cause| error!(InvalidArgument, "not a TensorProto: {cause}"))?
            .to_tensor()
    }

    /// The tensor as a serialised `TensorProto`.
    pub fn to_proto_bytes(&self) -> Result<Vec<u8>> {
        Ok(TensorProto::from_tensor(self)?.encode_to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, DTypes};

    fn of_shape(dtype: DType, sizes: &[i64]) -> TensorProto {
        TensorProto {
            dtype: dtype.number(),
            tensor_shape: Some((&PartialShape::from(sizes)).into()),
            ..Default::default()
        }
    }

    #[test]
    fn every_dtype_survives_a_round_trip() {
        let numbers = DTypes::NUMBER.iter().map(|dtype| Tensor::from([[0, 1, 2], [3, 4, 100]]).convert(dtype).unwrap());
        for tensor in numbers.chain([[true, false].into(), ["", "雨"].into(), Tensor::zeros::<f32>([3, 0]), 7.into()])
        {
            assert_eq!(Tensor::from_proto_bytes(tensor.to_proto_bytes().unwrap()).unwrap(), tensor);
        }
    }

    #[test]
    fn short_lists_repeat_their_last_value() {
        let proto = TensorProto { int_val: vec![5, 6], ..of_shape(DType::I32, &[4]) };
        assert_eq!(proto.to_tensor().unwrap(), [5, 6, 6, 6].into());
        assert_eq!(of_shape(DType::F32, &[2]).to_tensor().unwrap(), [0f32, 0.0].into());
    }

    #[test]
    fn complex_numbers_are_listed_in_pairs() {
        let listing = |scomplex_val| TensorProto { scomplex_val, ..of_shape(DType::C64, &[2]) }.to_tensor();
        assert_eq!(listing(vec![1.0, -2.0]).unwrap().to_string(), "[1.0-2.0j, 1.0-2.0j]");
        assert_eq!(listing(vec![1.0, 2.0, 3.0]).unwrap_err().code(), Code::InvalidArgument);
    }

    #[test]
    fn packed_strings_are_read_and_checked() {
        let packed =
            |content| TensorProto { tensor_content: Bytes::from_static(content), ..of_shape(DType::String, &[2]) };
        assert_eq!(packed(b"\x02\x03abcde").to_tensor().unwrap(), ["ab", "cde"].into());
        for damaged in [&b"\x02"[..], b"\x02\x09abcde", b"\x02\x01abcde"] {
            assert_eq!(packed(damaged).to_tensor().unwrap_err().code(), Code::InvalidArgument);
        }
    }

    #[test]
    fn impossible_sizes_are_errors() {
        assert_eq!(of_shape(DType::F32, &[1 << 55]).to_tensor().unwrap_err().code(), Code::ResourceExhausted);
        assert_eq!(of_shape(DType::F32, &[1 << 40, 1 << 40]).to_tensor().unwrap_err().code(), Code::InvalidArgument);
        assert_eq!(of_shape(DType::F32, &[-1]).to_tensor().unwrap_err().code(), Code::InvalidArgument);
    }
}
