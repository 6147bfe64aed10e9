//! Conversions to and from `ndarray` arrays.

use ndarray::{Array, ArrayBase, ArrayView, ArrayViewD, Data, Dimension};

use crate::{Element, Error, Result, Tensor, error};

/// Copies the elements in logical order, whatever the array's memory layout.
impl<T: Element, S: Data<Elem = T>, D: Dimension> From<&ArrayBase<S, D>> for Tensor {
    fn from(array: &ArrayBase<S, D>) -> Tensor {
        let copy = |cells: &mut [T]| cells.iter_mut().zip(array).for_each(|(cell, value)| cell.clone_from(value));
        Tensor::build(array.shape(), copy).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> From<ArrayBase<S, D>> for Tensor {
    fn from(array: ArrayBase<S, D>) -> Tensor {
        Tensor::from(&array)
    }
}

/// Borrows the elements. The element type and the rank must be the tensor's.
impl<'a, T: Element, D: Dimension> TryFrom<&'a Tensor> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: &'a Tensor) -> Result<Self> {
        ArrayViewD::from_shape(&tensor.shape()[..], tensor.as_slice()?)
            .and_then(ArrayView::into_dimensionality)
            .map_err(|_| error!(InvalidArgument, "shape {} does not have the array's rank", tensor.shape()))
    }
}

/// Copies the elements. The element type and the rank must be the tensor's.
impl<T: Element, D: Dimension> TryFrom<Tensor> for Array<T, D> {
    type Error = Error;

    fn try_from(tensor: Tensor) -> Result<Self> {
        ArrayView::<T, D>::try_from(&tensor).map(|view| view.to_owned())
    }
}
