//! Tensors from Rust values.

use bytes::Bytes;
use half::{bf16, f16};

use crate::runtime::ResourceHandle;
use crate::{DType, Element, Error, Result, Shape, Tensor, Variant, dispatch, ensure};

/// A Rust value that reads as a tensor: a number, a boolean, a string, or arrays of them nested to any depth.
///
/// Rust's own types are kept, so `1.0` is `float64` and `1.0f32` is `float32`. `usize` becomes `int64`.
pub trait Literal: Nested {}

impl<L: Nested> Literal for L {}

pub trait Nested {
    type Cell: Element;
    fn push_sizes(shape: &mut Shape);
    fn write(&self, cells: &mut std::slice::IterMut<'_, Self::Cell>);
}

macro_rules! scalars {
    ($($type:ty => $cell:ty, $convert:expr;)*) => {$(
        impl Nested for $type {
            type Cell = $cell;

            fn push_sizes(_: &mut Shape) {}

            fn write(&self, cells: &mut std::slice::IterMut<'_, $cell>) {
                if let Some(cell) = cells.next() {
                    *cell = $convert(self);
                }
            }
        }
    )*};
    ($($type:ty),*) => { scalars! { $($type => $type, Clone::clone;)* } };
}

scalars!(f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool, Bytes, ResourceHandle, Variant);
scalars! {
    usize => i64, |size: &usize| i64::try_from(*size).unwrap_or(i64::MAX);
    &str => Bytes, |text: &&str| Bytes::copy_from_slice(text.as_bytes());
    String => Bytes, |text: &String| Bytes::copy_from_slice(text.as_bytes());
}

impl<L: Nested, const N: usize> Nested for [L; N] {
    type Cell = L::Cell;

    fn push_sizes(shape: &mut Shape) {
        shape.push(N);
        L::push_sizes(shape);
    }

    fn write(&self, cells: &mut std::slice::IterMut<'_, L::Cell>) {
        self.iter().for_each(|item| item.write(cells));
    }
}

fn gather<L: Nested>(mut shape: Shape, items: &[L]) -> Tensor {
    L::push_sizes(&mut shape);
    let fill = |cells: &mut [L::Cell]| {
        let mut cells = cells.iter_mut();
        items.iter().for_each(|item| item.write(&mut cells));
    };
    Tensor::build(shape, fill).unwrap_or_else(|error| panic!("{error}"))
}

impl<L: Literal> From<L> for Tensor {
    fn from(value: L) -> Tensor {
        gather(Shape::SCALAR, &[value])
    }
}

impl<L: Literal> From<&[L]> for Tensor {
    fn from(rows: &[L]) -> Tensor {
        gather([rows.len()].into(), rows)
    }
}

impl<L: Literal> From<Vec<L>> for Tensor {
    fn from(rows: Vec<L>) -> Tensor {
        Tensor::from(&rows[..])
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Tensor {
        tensor.clone()
    }
}

/// The elements in row-major order, whatever the rank.
impl<T: Element> TryFrom<Tensor> for Vec<T> {
    type Error = Error;

    fn try_from(tensor: Tensor) -> Result<Vec<T>> {
        tensor.to_vec()
    }
}

/// Any number, without loss.
#[derive(Clone, Copy)]
enum Wide {
    Integer(i128),
    Float(f64),
}

trait Widened: Sized {
    fn widen(self) -> Wide;
    fn narrow(wide: Wide) -> Option<Self>;
}

macro_rules! widened {
    (integers $($type:ty),*) => {$(
        impl Widened for $type {
            fn widen(self) -> Wide {
                Wide::Integer(self.into())
            }

            fn narrow(wide: Wide) -> Option<Self> {
                match wide {
                    Wide::Integer(n) => n.try_into().ok(),
                    Wide::Float(x) => (x as i128).try_into().ok().filter(|_| x.fract() == 0.0),
                }
            }
        }
    )*};
    (floats $($type:ty = $round:expr),*) => {$(
        impl Widened for $type {
            fn widen(self) -> Wide {
                Wide::Float(self.into())
            }

            fn narrow(wide: Wide) -> Option<Self> {
                Some($round(match wide {
                    Wide::Integer(n) => n as f64,
                    Wide::Float(x) => x,
                }))
            }
        }
    )*};
}

widened!(integers i8, i16, i32, i64, u8, u16, u32, u64);
widened!(floats f16 = f16::from_f64, bf16 = bf16::from_f64, f32 = |x| x as f32, f64 = |x| x);

impl Tensor {
    /// The same numbers as another numeric type. Floating-point results are rounded; integer results must be exact.
    pub fn convert(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype {
            return Ok(self.clone());
        }
        let numeric = |dtype: DType| dtype.is_float() || dtype.is_integer();
        ensure!(numeric(dtype) && numeric(self.dtype), InvalidArgument, "cannot convert {} to {dtype}", self.dtype);
        let wide: Vec<Wide> =
            dispatch!(number, self.dtype, T => self.as_slice::<T>()?.iter().map(|x| x.widen()).collect());
        let mut result = Tensor::for_overwrite(dtype, &self.shape)?;
        let exact = dispatch!(number, dtype, T => {
            let mut cells = result.as_mut_slice::<T>()?.iter_mut().zip(wide);
            cells.all(|(cell, wide)| T::narrow(wide).map(|value| *cell = value).is_some())
        });
        ensure!(exact, InvalidArgument, "{} does not fit {dtype}", self.summary(8));
        Ok(result)
    }
}
