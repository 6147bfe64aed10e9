//! The values of a node's attributes.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::graph::FunctionBody;
use crate::proto::AttrProto;
use crate::wording::listing;
use crate::{DType, Error, PartialShape, Result, Shape, Tensor, error};

/// The value of one attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AttrValue {
    /// An integer.
    Int(i64),
    /// A number.
    Float(f32),
    /// A flag.
    Bool(bool),
    /// A byte string.
    String(Bytes),
    /// An element type.
    DType(DType),
    /// A shape.
    Shape(PartialShape),
    /// A tensor.
    Tensor(Box<Tensor>),
    /// The body of a call, a branch or a loop.
    Function(Arc<FunctionBody>),
    /// Several values of one of the kinds above.
    List(Vec<AttrValue>),
    /// An imported value that cannot be used here. It is exported unchanged.
    Opaque(Box<OpaqueAttr>),
}

/// See [`AttrValue::Opaque`].
#[derive(Clone, Debug, PartialEq)]
pub struct OpaqueAttr {
    pub(crate) proto: AttrProto,
    pub(crate) reason: Error,
}

impl fmt::Display for AttrValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AttrValue::Int(value) => write!(f, "{value}"),
            AttrValue::Float(value) => write!(f, "{value:?}"),
            AttrValue::Bool(value) => write!(f, "{value}"),
            AttrValue::String(text) if text.len() > 80 => write!(f, "{:?}...", String::from_utf8_lossy(&text[..80])),
            AttrValue::String(text) => write!(f, "{:?}", String::from_utf8_lossy(text)),
            AttrValue::DType(dtype) => write!(f, "{dtype}"),
            AttrValue::Shape(shape) => write!(f, "{shape}"),
            AttrValue::Tensor(tensor) => write!(f, "{}{}", tensor.dtype(), tensor.shape()),
            AttrValue::Function(function) => f.write_str(function.name()),
            AttrValue::List(items) => write!(f, "[{}]", listing(items, 10)),
            AttrValue::Opaque(_) => f.write_str("<unsupported>"),
        }
    }
}

macro_rules! into_attr {
    ($($type:ty => $convert:expr,)*) => {$(
        impl From<$type> for AttrValue {
            fn from(value: $type) -> AttrValue {
                $convert(value)
            }
        }
    )*};
}

into_attr! {
    i64 => AttrValue::Int,
    i32 => |value| AttrValue::Int(i64::from(value)),
    usize => |value| AttrValue::Int(i64::try_from(value).unwrap_or(i64::MAX)),
    f32 => AttrValue::Float,
    bool => AttrValue::Bool,
    Bytes => AttrValue::String,
    String => |text: String| AttrValue::String(text.into()),
    &str => |text: &str| AttrValue::from(text.to_owned()),
    DType => AttrValue::DType,
    Arc<FunctionBody> => AttrValue::Function,
    PartialShape => AttrValue::Shape,
    Shape => |shape: Shape| AttrValue::Shape(shape.into()),
    Tensor => |tensor| AttrValue::Tensor(Box::new(tensor)),
}

impl<T: Into<AttrValue>> From<Vec<T>> for AttrValue {
    fn from(items: Vec<T>) -> AttrValue {
        AttrValue::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<AttrValue> + Clone> From<&[T]> for AttrValue {
    fn from(items: &[T]) -> AttrValue {
        items.to_vec().into()
    }
}

impl<T: Into<AttrValue>, const N: usize> From<[T; N]> for AttrValue {
    fn from(items: [T; N]) -> AttrValue {
        Vec::from(items).into()
    }
}

/// A Rust type that an attribute can be read as.
pub trait FromAttr: Sized {
    /// The value as this type, if it is of the right kind and fits.
    fn from_attr(value: &AttrValue) -> Option<Self>;
}

macro_rules! from_attr {
    ($($type:ty: $pattern:pat => $value:expr,)*) => {$(
        impl FromAttr for $type {
            fn from_attr(value: &AttrValue) -> Option<Self> {
                if let $pattern = value { $value } else { None }
            }
        }
    )*};
}

from_attr! {
    i64: AttrValue::Int(value) => Some(*value),
    usize: AttrValue::Int(value) => usize::try_from(*value).ok(),
    f32: AttrValue::Float(value) => Some(*value),
    bool: AttrValue::Bool(value) => Some(*value),
    Bytes: AttrValue::String(text) => Some(text.clone()),
    String: AttrValue::String(text) => String::from_utf8(text.to_vec()).ok(),
    Arc<FunctionBody>: AttrValue::Function(function) => Some(Arc::clone(function)),
    DType: AttrValue::DType(dtype) => Some(*dtype),
    PartialShape: AttrValue::Shape(shape) => Some(shape.clone()),
    Tensor: AttrValue::Tensor(tensor) => Some(Tensor::clone(tensor)),
}

impl FromAttr for AttrValue {
    fn from_attr(value: &AttrValue) -> Option<Self> {
        Some(value.clone())
    }
}

impl<T: FromAttr> FromAttr for Vec<T> {
    fn from_attr(value: &AttrValue) -> Option<Self> {
        if let AttrValue::List(items) = value { items.iter().map(T::from_attr).collect() } else { None }
    }
}

/// A node's attributes, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attrs(Vec<(Cow<'static, str>, AttrValue)>);

impl Attrs {
    /// No attributes.
    pub fn new() -> Attrs {
        Attrs::default()
    }

    /// Reads an attribute as `i64`, `usize`, `f32`, `bool`, `String`, `Bytes`, `DType`, `PartialShape`, `Tensor`,
    /// or a `Vec` of one of them.
    pub fn get<T: FromAttr>(&self, name: &str) -> Result<T> {
        let value = self.value(name);
        value.and_then(T::from_attr).ok_or_else(|| unusable(name, value))
    }

    /// The attribute as it is stored.
    pub fn value(&self, name: &str) -> Option<&AttrValue> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Adds an attribute, or replaces its value.
    pub fn set(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<AttrValue>) {
        self.insert(name.into(), value.into());
    }

    /// All names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &AttrValue)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    #[doc(hidden)]
    pub fn functions(&self) -> impl Iterator<Item = &Arc<FunctionBody>> {
        let items = self.0.iter().flat_map(|(_, value)| {
            if let AttrValue::List(items) = value { items } else { std::slice::from_ref(value) }
        });
        items.filter_map(|item| if let AttrValue::Function(function) = item { Some(function) } else { None })
    }

    /// For names known to be distinct, where `set` would take quadratic time on a file with very many.
    pub(crate) fn from_distinct(entries: Vec<(Cow<'static, str>, AttrValue)>) -> Attrs {
        Attrs(entries)
    }

    fn insert(&mut self, name: Cow<'static, str>, value: AttrValue) {
        match self.0.iter_mut().find(|(key, _)| *key == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name, value)),
        }
    }
}

#[cold]
fn unusable(name: &str, value: Option<&AttrValue>) -> Error {
    match value {
        None => error!(InvalidArgument, "attribute {name} is missing"),
        Some(AttrValue::Opaque(opaque)) => opaque.reason.clone().context(format_args!("attribute {name}")),
        Some(value) => error!(InvalidArgument, "attribute {name} cannot be {value}"),
    }
}
