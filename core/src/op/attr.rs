//! The attributes that an op declares.

use super::{AttrValue, Attrs, Op};
use crate::wording::{listing, suggestion};
use crate::{DType, DTypes, PartialShape, Result, bail, ensure};

/// The name, kind, allowed values and default of one attribute. Constructors that end in `_or` take a default.
#[derive(Clone, Copy, Debug)]
pub struct Attr {
    name: &'static str,
    kind: Kind,
    is_list: bool,
    default: Preset,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Int { least: i64 },
    Float,
    Bool,
    String,
    Choice(&'static [&'static str]),
    DType(DTypes),
    Shape,
    Tensor,
    Function,
}

#[derive(Clone, Copy, Debug)]
enum Preset {
    Required,
    Int(i64),
    Float(f32),
    Bool(bool),
    String(&'static str),
    DType(DType),
    UnknownShape,
    ScalarShape,
    Ints(&'static [i64]),
    ByteVector(&'static [u8]),
    Empty,
}

const ANY_INT: Kind = Kind::Int { least: i64::MIN };

macro_rules! constructors {
    ($($(#[$doc:meta])* $function:ident($($parameter:ident: $type:ty),*) => $kind:expr, $is_list:expr, $default:expr;)*) => {
        impl Attr {$(
            $(#[$doc])*
            pub const fn $function(name: &'static str, $($parameter: $type),*) -> Attr {
                Attr { name, kind: $kind, is_list: $is_list, default: $default }
            }
        )*}
    };
}

constructors! {
    /// An element type out of `allowed`.
    dtype(allowed: DTypes) => Kind::DType(allowed), false, Preset::Required;
    /// An element type out of `allowed`.
    dtype_or(allowed: DTypes, default: DType) => Kind::DType(allowed), false, Preset::DType(default);
    /// A list of element types out of `allowed`.
    dtypes(allowed: DTypes) => Kind::DType(allowed), true, Preset::Required;
    /// An integer.
    int() => ANY_INT, false, Preset::Required;
    /// An integer.
    int_or(default: i64) => ANY_INT, false, Preset::Int(default);
    /// A list of integers.
    ints() => ANY_INT, true, Preset::Required;
    /// A list of integers.
    ints_or(default: &'static [i64]) => ANY_INT, true, Preset::Ints(default);
    /// A number.
    float() => Kind::Float, false, Preset::Required;
    /// A number.
    float_or(default: f32) => Kind::Float, false, Preset::Float(default);
    /// A list of numbers.
    floats() => Kind::Float, true, Preset::Required;
    /// A flag with a default.
    flag(default: bool) => Kind::Bool, false, Preset::Bool(default);
    /// A flag that must be given.
    required_flag() => Kind::Bool, false, Preset::Required;
    /// A string.
    string() => Kind::String, false, Preset::Required;
    /// A string.
    string_or(default: &'static str) => Kind::String, false, Preset::String(default);
    /// A list of strings.
    strings() => Kind::String, true, Preset::Required;
    /// One of the strings in `allowed`.
    choice(allowed: &'static [&'static str]) => Kind::Choice(allowed), false, Preset::Required;
    /// One of the strings in `allowed`.
    choice_or(allowed: &'static [&'static str], default: &'static str)
        => Kind::Choice(allowed), false, Preset::String(default);
    /// A shape.
    shape() => Kind::Shape, false, Preset::Required;
    /// A shape, of unknown rank by default.
    shape_or_unknown() => Kind::Shape, false, Preset::UnknownShape;
    /// A shape, that of a scalar by default.
    shape_or_scalar() => Kind::Shape, false, Preset::ScalarShape;
    /// A list of shapes.
    shapes() => Kind::Shape, true, Preset::Required;
    /// A function.
    function() => Kind::Function, false, Preset::Required;
    /// A list of functions.
    functions() => Kind::Function, true, Preset::Required;
    /// A tensor.
    tensor() => Kind::Tensor, false, Preset::Required;
    /// A tensor, a `uint8` vector by default.
    tensor_or_bytes(default: &'static [u8]) => Kind::Tensor, false, Preset::ByteVector(default);
}

impl Attr {
    /// Sets the least value of an integer, or of each integer in a list.
    #[must_use]
    pub const fn at_least(self, least: i64) -> Attr {
        Attr { kind: Kind::Int { least }, ..self }
    }

    /// Makes a list empty by default.
    #[must_use]
    pub const fn or_empty(self) -> Attr {
        Attr { default: Preset::Empty, ..self }
    }

    /// The attribute's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Whether the value is a list.
    pub const fn is_list(&self) -> bool {
        self.is_list
    }

    /// The kind of the value, or of each item of a list, in TensorFlow's words: `int`, `float`, `bool`, `string`,
    /// `type`, `shape`, `tensor` or `func`.
    pub const fn kind(&self) -> &'static str {
        match self.kind {
            Kind::Int { .. } => "int",
            Kind::Float => "float",
            Kind::Bool => "bool",
            Kind::String | Kind::Choice(_) => "string",
            Kind::DType(_) => "type",
            Kind::Shape => "shape",
            Kind::Tensor => "tensor",
            Kind::Function => "func",
        }
    }

    /// The allowed types, for a type or a list of types.
    pub const fn allowed_dtypes(&self) -> Option<DTypes> {
        if let Kind::DType(allowed) = self.kind { Some(allowed) } else { None }
    }

    /// The allowed strings, for a choice.
    pub const fn choices(&self) -> Option<&'static [&'static str]> {
        if let Kind::Choice(allowed) = self.kind { Some(allowed) } else { None }
    }

    /// The value of the attribute on a node that leaves it out.
    pub fn default_value(&self) -> Option<AttrValue> {
        Some(match self.default {
            Preset::Required => return None,
            Preset::Int(value) => value.into(),
            Preset::Float(value) => value.into(),
            Preset::Bool(value) => value.into(),
            Preset::String(text) => bytes::Bytes::from_static(text.as_bytes()).into(),
            Preset::DType(dtype) => dtype.into(),
            Preset::UnknownShape => PartialShape::UNKNOWN.into(),
            Preset::ScalarShape => PartialShape::SCALAR.into(),
            Preset::ByteVector(bytes) => crate::Tensor::from(bytes).into(),
            Preset::Ints(values) => values.into(),
            Preset::Empty => AttrValue::List(Vec::new()),
        })
    }

    fn check(&self, value: &AttrValue) -> Result<()> {
        match value {
            AttrValue::Opaque(opaque) => Err(opaque.reason.clone().context(format_args!("attribute {}", self.name))),
            AttrValue::List(items) if self.is_list => items.iter().try_for_each(|item| self.check_item(item)),
            _ if self.is_list => bail!(InvalidArgument, "attribute {} must be a list, not {value}", self.name),
            _ => self.check_item(value),
        }
    }

    fn check_item(&self, value: &AttrValue) -> Result<()> {
        let name = self.name;
        match (self.kind, value) {
            (Kind::Int { least }, &AttrValue::Int(given)) => {
                ensure!(given >= least, InvalidArgument, "attribute {name} must be at least {least}, not {given}");
            }
            (Kind::DType(allowed), &AttrValue::DType(given)) => {
                let is_carried = allowed.contains(given) || !given.is_complex();
                ensure!(
                    is_carried,
                    Unimplemented,
                    "{name} is {given}, but complex numbers can only be moved and stored"
                );
                ensure!(allowed.contains(given), InvalidArgument, "{name} is {given}, but the op takes {allowed}");
            }
            (Kind::Choice(allowed), AttrValue::String(given)) => {
                let is_allowed = allowed.iter().any(|choice| choice.as_bytes() == given);
                ensure!(
                    is_allowed,
                    InvalidArgument,
                    "attribute {name} is {value}, not one of {}",
                    listing(allowed, 20)
                );
            }
            (Kind::Float, AttrValue::Float(_))
            | (Kind::Bool, AttrValue::Bool(_))
            | (Kind::String, AttrValue::String(_))
            | (Kind::Shape, AttrValue::Shape(_))
            | (Kind::Function, AttrValue::Function(_))
            | (Kind::Tensor, AttrValue::Tensor(_)) => {}
            _ => bail!(InvalidArgument, "attribute {name} must be of kind {}, not {value}", self.kind()),
        }
        Ok(())
    }
}

impl Op {
    pub(crate) fn attr_named(&self, name: &str) -> Option<&'static Attr> {
        self.attrs.iter().find(|attr| attr.name == name)
    }

    pub(crate) fn fill_defaults(&self, attrs: &mut Attrs) {
        for attr in self.attrs {
            if attrs.value(attr.name).is_none()
                && let Some(default) = attr.default_value()
            {
                attrs.set(attr.name, default);
            }
        }
    }

    pub(crate) fn check_attrs(&self, attrs: &Attrs) -> Result<()> {
        for (name, value) in attrs.iter().filter(|(name, _)| !name.starts_with('_')) {
            let Some(attr) = self.attr_named(name) else {
                let hint = suggestion(name, self.attrs.iter().map(Attr::name));
                bail!(InvalidArgument, "{} has no attribute {name:?}{hint}", self.name());
            };
            attr.check(value)?;
        }
        match self.attrs.iter().find(|attr| attrs.value(attr.name).is_none()) {
            Some(attr) => bail!(InvalidArgument, "attribute {} is missing", attr.name),
            None => Ok(()),
        }
    }
}
