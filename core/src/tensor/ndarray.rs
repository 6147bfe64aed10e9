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

#[cfg(test)]
mod tests {
    use ::ndarray::{Array1, Array2, ArrayView2, array};

    use super::*;

    #[test]
    fn arrays_convert_in_logical_order_whatever_their_layout() {
        let tensor = Tensor::from(array![[1, 2, 3], [4, 5, 6]].reversed_axes());
        assert_eq!(tensor, [[1, 4], [2, 5], [3, 6]].into());
        assert_eq!(ArrayView2::<i32>::try_from(&tensor).unwrap()[[2, 0]], 3);
        assert!(Array2::<f32>::try_from(tensor.clone()).is_err() && Array1::<i32>::try_from(tensor).is_err());
    }
}
