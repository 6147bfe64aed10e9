//! Element types, and sets of them.

use std::fmt;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $number:literal $name:literal $width:expr,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant = $number,)*
        }

        impl DType {
            const ALL: &[DType] = &[$(DType::$variant,)*];

            /// TensorFlow's name for the type, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(DType::$variant => $name,)*
                }
            }

            /// The bytes in one element, for numbers and booleans.
            #[inline]
            pub const fn width(self) -> Option<usize> {
                match self {
                    $(DType::$variant => $width,)*
                }
            }
        }
    };
}

dtypes! {
    /// [`f16`](half::f16), IEEE half precision.
    F16 = 19 "float16" Some(2),
    /// [`bf16`](half::bf16), the upper half of an `f32`.
    BF16 = 14 "bfloat16" Some(2),
    /// `f32`.
    F32 = 1 "float32" Some(4),
    /// `f64`.
    F64 = 2 "float64" Some(8),
    /// `i8`.
    I8 = 6 "int8" Some(1),
    /// `i16`.
    I16 = 5 "int16" Some(2),
    /// `i32`.
    I32 = 3 "int32" Some(4),
    /// `i64`.
    I64 = 9 "int64" Some(8),
    /// `u8`.
    U8 = 4 "uint8" Some(1),
    /// `u16`.
    U16 = 17 "uint16" Some(2),
    /// `u32`.
    U32 = 22 "uint32" Some(4),
    /// `u64`.
    U64 = 23 "uint64" Some(8),
    /// [`Complex<f32>`](crate::Complex). Ops move complex numbers, but none computes with them.
    C64 = 8 "complex64" Some(8),
    /// [`Complex<f64>`](crate::Complex).
    C128 = 18 "complex128" Some(16),
    /// `bool`.
    Bool = 10 "bool" Some(1),
    /// [`Bytes`](bytes::Bytes): byte strings of any length, not necessarily UTF-8.
    String = 7 "string" None,
    /// Handles to state in a session, such as variables.
    Resource = 20 "resource" None,
    /// [`Variant`](crate::Variant): values such as lists of tensors.
    Variant = 21 "variant" None,
}

impl DType {
    /// The type with this name, such as `float32`.
    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The type with this number in TensorFlow's `DataType` enum.
    pub fn from_number(number: i32) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.number() == number)
    }

    /// The number in TensorFlow's `DataType` enum.
    pub const fn number(self) -> i32 {
        self as i32
    }

    /// Whether this is a floating-point type of any width.
    pub const fn is_float(self) -> bool {
        DTypes::FLOAT.contains(self)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, DType::C64 | DType::C128)
    }

    /// Whether this is an integer type, signed or not.
    pub const fn is_integer(self) -> bool {
        DTypes::INTEGER.contains(self)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of element types, such as those an op accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DTypes(u64);

impl DTypes {
    /// Every type.
    pub const ANY: DTypes = DTypes::of(DType::ALL);
    /// `float32` and `float64`.
    pub const REAL: DTypes = DTypes::of(&[DType::F32, DType::F64]);
    /// The four floating-point types.
    pub const FLOAT: DTypes = DTypes::REAL.with(DType::F16).with(DType::BF16);
    /// `int32` and `int64`.
    pub const INDEX: DTypes = DTypes::of(&[DType::I32, DType::I64]);
    /// The signed integers.
    pub const SIGNED: DTypes = DTypes::INDEX.with(DType::I8).with(DType::I16);
    /// The signed and unsigned integers.
    pub const INTEGER: DTypes = DTypes::SIGNED.union(DTypes::of(&[DType::U8, DType::U16, DType::U32, DType::U64]));
    /// The floating-point and integer types.
    pub const NUMBER: DTypes = DTypes::FLOAT.union(DTypes::INTEGER);

    /// The set of the listed types.
    pub const fn of(dtypes: &[DType]) -> DTypes {
        match dtypes {
            [] => DTypes(0),
            [first, rest @ ..] => DTypes::of(rest).with(*first),
        }
    }

    /// This set and one more type.
    #[must_use]
    pub const fn with(self, dtype: DType) -> DTypes {
        DTypes(self.0 | 1 << dtype.number())
    }

    /// The types in either set.
    #[must_use]
    pub const fn union(self, other: DTypes) -> DTypes {
        DTypes(self.0 | other.0)
    }

    /// Whether the set holds `dtype`.
    pub const fn contains(self, dtype: DType) -> bool {
        self.0 >> dtype.number() & 1 == 1
    }

    /// The members, floating-point types first.
    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::ALL.iter().copied().filter(move |&dtype| self.contains(dtype))
    }
}

impl fmt::Display for DTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::wording::listing(self.iter(), usize::MAX))
    }
}
