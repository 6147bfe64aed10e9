//! Tensors: the values that flow through a graph.

mod block;
mod convert;
mod display;
mod element;
#[cfg(feature = "ndarray")]
mod ndarray;
mod shared_block;
mod storage;
mod variant;

use std::ops::Range;

pub use block::release_cached_memory;
pub use convert::Literal;
pub use element::{Element, cell_dtype, unsupported_dtype};
use storage::Storage;
pub use variant::Variant;

use crate::{DType, Error, Limit, Result, Shape, dispatch, dispatch_cells, ensure, error};

/// A dense array in row-major order, with its element type known at run time.
///
/// Cloning is cheap: clones share their elements until one of them is written to.
///
/// ```
/// use tensorweir_core::Tensor;
///
/// let matrix = Tensor::from([[1.0f32, 2.0], [3.0, 4.5]]);
/// assert_eq!(matrix, Tensor::from_vec([2, 2], vec![1.0f32, 2.0, 3.0, 4.5])?);
/// assert_eq!(matrix.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.5]);
/// assert_eq!(format!("{matrix:.1}"), "[[1.0, 2.0],\n [3.0, 4.5]]");
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    count: usize,
    shape: Shape,
    storage: Storage,
}

impl Tensor {
    /// A tensor for the caller to fill. Until then its numbers are arbitrary, its booleans false and its strings empty.
    ///
    /// # Errors
    /// `ResourceExhausted` if the memory cannot be had, `InvalidArgument` if the size overflows.
    #[inline]
    pub fn for_overwrite(dtype: DType, shape: impl Into<Shape>) -> Result<Tensor> {
        let shape = shape.into();
        let count = shape.element_count()?;
        match Storage::new(dtype, count) {
            Some(storage) => Ok(Tensor { dtype, count, shape, storage }),
            None => Err(out_of_memory(dtype, &shape)),
        }
    }

    /// A tensor of zeros, `false` or empty strings. It fails as [`for_overwrite`](Tensor::for_overwrite) does.
    pub fn try_zeros(dtype: DType, shape: impl Into<Shape>) -> Result<Tensor> {
        let mut tensor = Tensor::for_overwrite(dtype, shape)?;
        if dtype.width().is_some() {
            tensor.as_bytes_mut()?.fill(0);
        }
        Ok(tensor)
    }

    /// A tensor of zeros, `false` or empty strings.
    ///
    /// # Panics
    /// If the memory cannot be had, as `vec!` does. [`try_zeros`](Tensor::try_zeros) returns an error instead.
    pub fn zeros<T: Element>(shape: impl Into<Shape>) -> Tensor {
        Tensor::full(shape, T::default())
    }

    /// A tensor with `value` in every cell.
    ///
    /// # Panics
    /// If the memory cannot be had, as `vec!` does.
    pub fn full<T: Element>(shape: impl Into<Shape>, value: T) -> Tensor {
        Tensor::build(shape, |cells: &mut [T]| cells.fill(value)).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A tensor whose cells are all written by `fill`.
    #[inline]
    pub fn build<T: Element>(shape: impl Into<Shape>, fill: impl FnOnce(&mut [T])) -> Result<Tensor> {
        let mut tensor = Tensor::for_overwrite(T::DTYPE, shape)?;
        fill(T::view_mut(&mut tensor.storage, tensor.count));
        Ok(tensor)
    }

    /// A tensor with a copy of `values`, which are in row-major order and must fill `shape` exactly.
    pub fn from_slice<T: Element>(shape: impl Into<Shape>, values: &[T]) -> Result<Tensor> {
        let shape = shape.into();
        let (count, given) = (shape.element_count()?, values.len());
        ensure!(count == given, InvalidArgument, "shape {shape} holds {count} values, but {given} were given");
        Tensor::build(shape, |cells| cells.clone_from_slice(values))
    }

    /// A tensor of `values`, which are in row-major order and must fill `shape` exactly.
    pub fn from_vec<T: Element>(shape: impl Into<Shape>, values: Vec<T>) -> Result<Tensor> {
        Tensor::from_slice(shape, &values)
    }

    /// A tensor of numbers or booleans from their little-endian bytes. Any byte but zero is `true`.
    pub fn from_bytes(dtype: DType, shape: impl Into<Shape>, bytes: &[u8]) -> Result<Tensor> {
        let shape = shape.into();
        let width = dtype.width().ok_or_else(|| not_plain(dtype))?;
        let fits = shape.element_count()?.checked_mul(width) == Some(bytes.len());
        ensure!(fits, InvalidArgument, "{} bytes are not a {dtype}{shape} tensor", bytes.len());
        let mut tensor = Tensor::for_overwrite(dtype, shape)?;
        let cells = tensor.as_bytes_mut()?;
        cells.copy_from_slice(bytes);
        if dtype == DType::Bool {
            cells.iter_mut().for_each(|cell| *cell = u8::from(*cell != 0));
        }
        Ok(tensor)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The sizes of the dimensions.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether some dimension has size zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether another tensor shares the elements, so that a write would first copy them.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.storage.is_shared()
    }

    /// The elements in row-major order. `T` must be the tensor's own type.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.require(self.dtype == T::DTYPE, T::DTYPE)?;
        Ok(T::view(&self.storage, self.count))
    }

    /// The elements for writing, which are copied first if they are shared.
    #[inline]
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.require(self.dtype == T::DTYPE, T::DTYPE)?;
        self.make_unique()?;
        Ok(T::view_mut(&mut self.storage, self.count))
    }

    /// The elements as the stand-in type that [`dispatch_cells!`](crate::dispatch_cells) picks.
    #[inline]
    #[doc(hidden)]
    pub fn cells<T: Element>(&self) -> Result<&[T]> {
        self.require(cell_dtype(self.dtype) == T::DTYPE, T::DTYPE)?;
        Ok(T::view(&self.storage, self.count))
    }

    /// Like [`cells`](Tensor::cells), for writing. The cells of a boolean tensor must stay 0 or 1.
    #[inline]
    #[doc(hidden)]
    pub fn cells_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.require(cell_dtype(self.dtype) == T::DTYPE, T::DTYPE)?;
        self.make_unique()?;
        Ok(T::view_mut(&mut self.storage, self.count))
    }

    /// The little-endian bytes of a tensor of numbers or booleans.
    #[inline]
    pub fn as_bytes(&self) -> Result<&[u8]> {
        let width = self.dtype.width().ok_or_else(|| not_plain(self.dtype))?;
        Ok(&self.storage.bytes()[..self.count * width])
    }

    /// Like [`as_bytes`](Tensor::as_bytes), for writing. The bytes of a boolean tensor must stay 0 or 1.
    #[inline]
    pub fn as_bytes_mut(&mut self) -> Result<&mut [u8]> {
        let width = self.dtype.width().ok_or_else(|| not_plain(self.dtype))?;
        self.make_unique()?;
        Ok(&mut self.storage.bytes_mut()[..self.count * width])
    }

    /// Like [`as_bytes`](Tensor::as_bytes), but owned. Those of a large tensor share its memory.
    #[doc(hidden)]
    pub fn to_shared_bytes(&self) -> Result<bytes::Bytes> {
        struct Owner(Tensor);

        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes().unwrap_or_default()
            }
        }

        let own = self.as_bytes()?;
        Ok(if own.len() < 4096 {
            bytes::Bytes::copy_from_slice(own)
        } else {
            bytes::Bytes::from_owner(Owner(self.clone()))
        })
    }

    /// A clone whose own clones leave this tensor's reference count alone, so that threads do not contend for it.
    #[doc(hidden)]
    pub fn counted_apart(&self) -> Tensor {
        Tensor { storage: self.storage.counted_apart(), shape: self.shape.clone(), ..*self }
    }

    /// The numbers that lie in `part`, without a copy, if that is an aligned part of this tensor's own memory.
    #[doc(hidden)]
    pub fn viewing(&self, part: &[u8], dtype: DType, shape: Shape) -> Option<Tensor> {
        let (whole, width) = (self.as_bytes().ok()?, dtype.width().filter(|_| dtype != DType::Bool)?);
        let (offset, count) = (part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?, shape.element_count().ok()?);
        let fits = count.checked_mul(width)? == part.len() && offset + part.len() <= whole.len();
        let storage = self.storage.advanced(offset).filter(|_| fits && part.as_ptr().addr().is_multiple_of(width))?;
        Some(Tensor { dtype, count, shape, storage })
    }

    /// A copy of the elements in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.as_slice().map(<[T]>::to_vec)
    }

    /// The value of a tensor that has exactly one element.
    #[inline]
    pub fn scalar<T: Element>(&self) -> Result<T> {
        match self.as_slice::<T>()? {
            [value] => Ok(value.clone()),
            _ => Err(error!(InvalidArgument, "expected a single value, but the shape is {}", self.shape)),
        }
    }

    /// The elements of a tensor of any integer type, widened. `uint64` values above `i64::MAX` wrap.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        ensure!(self.dtype.is_integer(), InvalidArgument, "expected integers, but the tensor is {}", self.dtype);
        #[allow(clippy::unnecessary_cast)]
        Ok(dispatch!(integer, self.dtype, T => self.as_slice::<T>()?.iter().map(|&n| n as i64).collect()))
    }

    /// The same elements under another shape of the same size, without copying.
    #[inline]
    pub fn reshape(mut self, shape: impl Into<Shape>) -> Result<Tensor> {
        let shape = shape.into();
        let fits = shape.element_count()? == self.count;
        ensure!(fits, InvalidArgument, "cannot reshape {} ({} values) to {shape}", self.shape, self.count);
        self.shape = shape;
        Ok(self)
    }

    /// The same bits as another type of the same width, without copying. Neither type may be `bool`.
    #[inline]
    pub fn bitcast(mut self, dtype: DType) -> Result<Tensor> {
        let numeric = |dtype: DType| dtype.is_float() || dtype.is_integer();
        let fits = numeric(dtype) && numeric(self.dtype) && dtype.width() == self.dtype.width();
        ensure!(fits, InvalidArgument, "cannot view {} as {dtype}", self.dtype);
        self.dtype = dtype;
        Ok(self)
    }

    /// A range of the first dimension. Large numeric results share this tensor's memory.
    pub fn rows(&self, rows: Range<usize>) -> Result<Tensor> {
        let fits = rows.start <= rows.end && self.shape.first().is_some_and(|&count| rows.end <= count);
        ensure!(fits, InvalidArgument, "rows {rows:?} are outside shape {}", self.shape);
        let row: usize = self.shape[1..].iter().product();
        let (mut shape, first, count) = (self.shape.clone(), rows.start * row, rows.len() * row);
        shape[0] = rows.len();
        // A sliver is copied, so that it does not keep a large block alive.
        let width = self.dtype.width().filter(|width| count * width > 256);
        match width.and_then(|width| self.storage.advanced(first * width)) {
            Some(storage) => Ok(Tensor { dtype: self.dtype, count, shape, storage }),
            None => self.copy_from(first, shape),
        }
    }

    #[inline]
    fn make_unique(&mut self) -> Result<()> {
        if self.is_shared() {
            *self = self.copy_from(0, self.shape.clone())?;
        }
        Ok(())
    }

    #[inline(never)]
    fn copy_from(&self, first: usize, shape: Shape) -> Result<Tensor> {
        let mut copy = Tensor::for_overwrite(self.dtype, shape)?;
        let range = first..first + copy.count;
        dispatch_cells!(self.dtype, T => copy.cells_mut::<T>()?.clone_from_slice(&self.cells::<T>()?[range]));
        Ok(copy)
    }

    #[inline]
    fn require(&self, holds: bool, wanted: DType) -> Result<()> {
        if holds { Ok(()) } else { Err(wrong_dtype(self.dtype, wanted)) }
    }
}

/// Equal type, shape and elements. As for floats themselves, NaN differs from NaN.
impl PartialEq for Tensor {
    fn eq(&self, other: &Tensor) -> bool {
        let same_elements = || dispatch!(any, self.dtype, T => Ok(self.as_slice::<T>()? == other.as_slice::<T>()?));
        self.dtype == other.dtype && self.shape == other.shape && same_elements() == Ok(true)
    }
}

#[cold]
fn out_of_memory(dtype: DType, shape: &Shape) -> Error {
    let cause = format!("not enough memory for a {dtype}{shape} tensor");
    let size = shape.iter().fold(dtype.width().unwrap_or(size_of::<bytes::Bytes>()), |size, &n| size.saturating_mul(n));
    match Limit::TensorMemory.check(size.saturating_add(block::lent_bytes())) {
        Ok(()) => error!(ResourceExhausted, "{cause}"),
        Err(refusal) => refusal.context(cause),
    }
}

#[cold]
fn wrong_dtype(actual: DType, wanted: DType) -> Error {
    error!(InvalidArgument, "the tensor holds {actual}, not {wanted}")
}

#[cold]
fn not_plain(dtype: DType) -> Error {
    error!(InvalidArgument, "a {dtype} tensor is not a plain run of bytes")
}

const _: () = assert!(cfg!(target_endian = "little"), "tensors are stored and exchanged as little-endian bytes");
