//! Types, literals and lists of numbers as StableHLO spells them.

use std::fmt::{self, Display, Write};

use crate::{DType, Result, Shape, Tensor, error};

/// An element type and a shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The element type.
    pub dtype: DType,
    /// The shape.
    pub shape: Shape,
}

impl Type {
    /// A type from its parts.
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Type {
        Type { dtype, shape: shape.into() }
    }

    /// The type of a tensor.
    pub fn of(tensor: &Tensor) -> Type {
        Type::new(tensor.dtype(), tensor.shape())
    }

    /// Whether programs can hold elements of this type.
    pub fn supports(dtype: DType) -> bool {
        element_name(dtype).is_some()
    }
}

fn element_name(dtype: DType) -> Option<&'static str> {
    Some(match dtype {
        DType::Bool => "i1",
        DType::F16 => "f16",
        DType::BF16 => "bf16",
        DType::F32 => "f32",
        DType::F64 => "f64",
        DType::I8 => "i8",
        DType::I16 => "i16",
        DType::I32 => "i32",
        DType::I64 => "i64",
        DType::U8 => "ui8",
        DType::U16 => "ui16",
        DType::U32 => "ui32",
        DType::U64 => "ui64",
        _ => return None,
    })
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tensor<")?;
        self.shape.iter().try_for_each(|size| write!(f, "{size}x"))?;
        write!(f, "{}>", element_name(self.dtype).unwrap_or("none"))
    }
}

pub(super) fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut text = String::new();
    for (position, item) in items.into_iter().enumerate() {
        let _ = write!(text, "{}{item}", if position == 0 { "" } else { ", " });
    }
    text
}

/// An attribute that is a list of integers.
pub(super) fn array<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    match joined(items) {
        text if text.is_empty() => "array<i64>".to_owned(),
        text => format!("array<i64: {text}>"),
    }
}

/// An attribute with the padding before and after each axis.
pub(super) fn pairs(padding: &[[i64; 2]]) -> String {
    let rows = joined(padding.iter().map(|[low, high]| format!("[{low}, {high}]")));
    let rows = if padding.is_empty() { rows } else { format!("[{rows}]") };
    format!("dense<{rows}> : tensor<{}x2xi64>", padding.len())
}

/// The exact elements of a scalar or vector.
pub(super) fn literal(tensor: &Tensor) -> Result<String> {
    element_name(tensor.dtype()).ok_or_else(|| error!(Unimplemented, "XLA has no {} tensors", tensor.dtype()))?;
    Ok(match tensor.dtype() {
        _ if tensor.is_empty() => String::new(),
        DType::Bool if tensor.rank() == 0 => tensor.scalar::<bool>()?.to_string(),
        DType::Bool => format!("[{}]", joined(tensor.as_slice::<bool>()?)),
        _ => {
            let mut text = "\"0x".to_owned();
            tensor.as_bytes()?.iter().for_each(|byte| _ = write!(text, "{byte:02X}"));
            text + "\""
        }
    })
}
