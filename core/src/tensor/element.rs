//! The Rust types that tensors hold, and the macros that pick one from a [`DType`].

use std::fmt::Debug;

use bytes::Bytes;
use half::{bf16, f16};

use super::storage::Storage;
use crate::runtime::ResourceHandle;
use crate::{Complex, DType, Variant};

/// A Rust type that a [`Tensor`](crate::Tensor) can hold. The set is closed.
pub trait Element: Stored + Clone + Default + Debug + PartialEq + Send + Sync + 'static {
    /// The tensor type of this Rust type.
    const DTYPE: DType;
}

pub trait Stored: Sized {
    fn view(storage: &Storage, count: usize) -> &[Self];
    fn view_mut(storage: &mut Storage, count: usize) -> &mut [Self];
}

macro_rules! plain {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        // The checked casts cost nothing for numbers. For booleans they make sure that every byte is 0 or 1.
        impl Stored for $type {
            #[inline]
            fn view(storage: &Storage, count: usize) -> &[Self] {
                bytemuck::checked::cast_slice(&storage.bytes()[..count * size_of::<Self>()])
            }

            #[inline]
            fn view_mut(storage: &mut Storage, count: usize) -> &mut [Self] {
                bytemuck::checked::cast_slice_mut(&mut storage.bytes_mut()[..count * size_of::<Self>()])
            }
        }
    )*};
}

plain!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, i8 => I8, i16 => I16, i32 => I32, i64 => I64);
plain!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, bool => Bool, Complex<f32> => C64, Complex<f64> => C128);

macro_rules! boxed {
    ($type:ty => $dtype:ident, $view:ident, $view_mut:ident) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $type {
            #[inline]
            fn view(storage: &Storage, _: usize) -> &[Self] {
                storage.$view()
            }

            fn view_mut(storage: &mut Storage, _: usize) -> &mut [Self] {
                storage.$view_mut()
            }
        }
    };
}

boxed!(Bytes => String, strings, strings_mut);
boxed!(ResourceHandle => Resource, handles, handles_mut);
boxed!(Variant => Variant, variants, variants_mut);

/// Evaluates an expression with `T` standing for the Rust type of a [`DType`].
///
/// The first argument says which types to compile the expression for: a list such as `[f32, i32]`, or one of `real`,
/// `float`, `index`, `signed`, `integer`, `number` (as in [`DTypes`](crate::DTypes)) and `any`. For any other dtype
/// the enclosing function returns `Unimplemented`.
///
/// ```
/// use tensorweir_core::{Result, Tensor, dispatch};
///
/// fn is_sorted(tensor: &Tensor) -> Result<bool> {
///     dispatch!(number, tensor.dtype(), T => Ok(tensor.as_slice::<T>()?.is_sorted()))
/// }
/// assert!(is_sorted(&Tensor::from([1, 2, 3])).unwrap());
/// assert!(is_sorted(&Tensor::from("text")).is_err());
/// ```
#[macro_export]
macro_rules! dispatch {
    (real, $($rest:tt)*) => { $crate::dispatch!([f32, f64], $($rest)*) };
    (float, $($rest:tt)*) => { $crate::dispatch!([f32, f64, $crate::f16, $crate::bf16], $($rest)*) };
    (index, $($rest:tt)*) => { $crate::dispatch!([i32, i64], $($rest)*) };
    (signed, $($rest:tt)*) => { $crate::dispatch!([i32, i64, i8, i16], $($rest)*) };
    (integer, $($rest:tt)*) => { $crate::dispatch!([i32, i64, i8, i16, u8, u16, u32, u64], $($rest)*) };
    (number, $($rest:tt)*) => {
        $crate::dispatch!([f32, f64, $crate::f16, $crate::bf16, i32, i64, i8, i16, u8, u16, u32, u64], $($rest)*)
    };
    (any, $($rest:tt)*) => {
        $crate::dispatch!(
            [f32, f64, $crate::f16, $crate::bf16, i32, i64, i8, i16, u8, u16, u32, u64, bool, $crate::Bytes,
                $crate::Complex<f32>, $crate::Complex<f64>,
                $crate::runtime::ResourceHandle, $crate::Variant],
            $($rest)*
        )
    };
    ([$($type:ty),+ $(,)?], $dtype:expr, $T:ident => $body:expr) => {{
        let dtype: $crate::DType = $dtype;
        match dtype {
            $(<$type as $crate::Element>::DTYPE => {
                type $T = $type;
                $body
            })+
            #[allow(unreachable_patterns)]
            _ => return ::std::result::Result::Err($crate::tensor::unsupported_dtype(dtype)),
        }
    }};
}

/// Like [`dispatch!`], for code that only moves elements: `T` is one type per element width, to be used with
/// [`Tensor::cells`](crate::Tensor::cells). It compiles the expression eight times instead of eighteen.
#[macro_export]
macro_rules! dispatch_cells {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dispatch!(
            [u32, u64, u8, u16, $crate::Complex<f64>, $crate::Bytes, $crate::runtime::ResourceHandle, $crate::Variant],
            $crate::tensor::cell_dtype($dtype),
            $T => $body
        )
    };
}

/// The type whose elements stand in for those of `dtype` when they are only moved.
#[inline]
pub fn cell_dtype(dtype: DType) -> DType {
    match dtype.width() {
        Some(1) => DType::U8,
        Some(2) => DType::U16,
        Some(4) => DType::U32,
        Some(8) => DType::U64,
        _ => dtype,
    }
}

/// The error of [`dispatch!`](crate::dispatch) for a type that is not in its list.
#[cold]
pub fn unsupported_dtype(dtype: DType) -> crate::Error {
    crate::error!(Unimplemented, "{dtype} is not supported here")
}
