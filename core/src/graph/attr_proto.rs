//! Attribute values to and from their protocol buffer form.

use super::Exporter;
use super::import::Library;
use crate::op::{AttrValue, OpaqueAttr};
use crate::proto::{AttrProto, AttrProtoList, AttrProtoValue as Wire, TensorProto, dtype_from_number};
use crate::{Result, bail};

/// A value that cannot be used is kept, with the reason, so that it fails only the runs that need it.
pub(super) fn from_proto(proto: &AttrProto, library: Option<&mut Library>) -> AttrValue {
    decode(proto, library)
        .unwrap_or_else(|reason| AttrValue::Opaque(Box::new(OpaqueAttr { proto: proto.clone(), reason })))
}

fn decode(proto: &AttrProto, library: Option<&mut Library>) -> Result<AttrValue> {
    Ok(match (&proto.value, library) {
        // Writers leave out an empty list altogether.
        (None, _) => AttrValue::List(Vec::new()),
        (Some(Wire::S(text)), _) => text.clone().into(),
        (Some(Wire::I(value)), _) => (*value).into(),
        (Some(Wire::F(value)), _) => (*value).into(),
        (Some(Wire::B(value)), _) => (*value).into(),
        (Some(Wire::Type(number)), _) => dtype_from_number(*number)?.into(),
        (Some(Wire::Shape(shape)), _) => shape.to_partial().into(),
        (Some(Wire::Tensor(tensor)), _) => tensor.to_tensor()?.into(),
        (Some(Wire::List(list)), _) if list.func.is_empty() => AttrValue::List(decode_list(list)?),
        (Some(Wire::List(list)), Some(library)) => {
            list.func.iter().map(|name| library.function(name)).collect::<Result<Vec<_>>>()?.into()
        }
        (Some(Wire::Func(name)), Some(library)) => library.function(name)?.into(),
        (Some(Wire::List(_) | Wire::Func(_) | Wire::Placeholder(_)), _) => {
            bail!(InvalidArgument, "it has no value here")
        }
    })
}

fn decode_list(list: &AttrProtoList) -> Result<Vec<AttrValue>> {
    let mut items: Vec<AttrValue> = list.s.iter().cloned().map(Into::into).collect();
    items.extend(list.i.iter().copied().map(AttrValue::Int));
    items.extend(list.f.iter().copied().map(AttrValue::Float));
    items.extend(list.b.iter().copied().map(AttrValue::Bool));
    items.extend(list.shape.iter().map(|shape| AttrValue::Shape(shape.to_partial())));
    for &number in &list.r#type {
        items.push(dtype_from_number(number)?.into());
    }
    for tensor in &list.tensor {
        items.push(tensor.to_tensor()?.into());
    }
    Ok(items)
}

pub(super) fn to_proto(value: &AttrValue, exporter: &mut Exporter) -> Result<AttrProto> {
    let wire = match value {
        AttrValue::Int(value) => Wire::I(*value),
        AttrValue::Float(value) => Wire::F(*value),
        AttrValue::Bool(value) => Wire::B(*value),
        AttrValue::String(text) => Wire::S(text.clone()),
        AttrValue::DType(dtype) => Wire::Type(dtype.number()),
        AttrValue::Shape(shape) => Wire::Shape(shape.into()),
        AttrValue::Tensor(tensor) => Wire::Tensor(Box::new(TensorProto::from_tensor(tensor)?)),
        AttrValue::List(items) => Wire::List(Box::new(encode_list(items, exporter)?)),
        AttrValue::Function(function) => Wire::Func(Box::new(exporter.reference(function)?)),
        AttrValue::Opaque(opaque) => return Ok(opaque.proto.clone()),
    };
    Ok(AttrProto { value: Some(wire) })
}

fn encode_list(items: &[AttrValue], exporter: &mut Exporter) -> Result<AttrProtoList> {
    let mut list = AttrProtoList::default();
    for item in items {
        match to_proto(item, exporter)?.value {
            Some(Wire::I(value)) => list.i.push(value),
            Some(Wire::F(value)) => list.f.push(value),
            Some(Wire::B(value)) => list.b.push(value),
            Some(Wire::S(text)) => list.s.push(text),
            Some(Wire::Type(number)) => list.r#type.push(number),
            Some(Wire::Shape(shape)) => list.shape.push(shape),
            Some(Wire::Tensor(tensor)) => list.tensor.push(*tensor),
            Some(Wire::Func(function)) => list.func.push(*function),
            _ => bail!(InvalidArgument, "a list attribute cannot hold {item}"),
        }
    }
    Ok(list)
}
