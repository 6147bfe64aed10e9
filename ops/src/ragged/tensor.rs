//! The two tensors that make a ragged one.

use crate::array::gather;
use crate::math::{Side, cast, range, searchsorted};
use crate::sparse::SparseTensor;
use crate::support::prelude::*;

/// Rows of different lengths. Row `i` is `values[row_splits[i]..row_splits[i + 1]]`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RaggedTensor<'g> {
    /// All rows, joined along the first axis.
    pub values: Output<'g>,
    /// An `int64` vector that rises from zero to the number of values.
    pub row_splits: Output<'g>,
}

impl<'g> RaggedTensor<'g> {
    /// A ragged tensor from its parts. Splits of any integer type are cast to `int64`.
    #[track_caller]
    pub fn new(values: Output<'g>, row_splits: impl Operand<'g>) -> RaggedTensor<'g> {
        RaggedTensor { values, row_splits: cast(values.graph().operand(row_splits), DType::I64) }
    }

    /// The stored cells of each row of a sparse matrix, which must be in row-major order.
    #[track_caller]
    pub fn from_sparse(matrix: SparseTensor<'g>) -> RaggedTensor<'g> {
        let rows = range(matrix.values.graph(), 0, gather(matrix.dense_shape, 0) + 1, 1);
        RaggedTensor::new(matrix.values, searchsorted(matrix.coordinates(0), rows, Side::Left))
    }

    /// The same rows with other values.
    #[must_use]
    pub fn with_values(self, values: Output<'g>) -> RaggedTensor<'g> {
        RaggedTensor { values, ..self }
    }
}

/// What fetching a [`RaggedTensor`] gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RaggedTensorValue {
    /// All rows, joined along the first axis.
    pub values: Tensor,
    /// An `int64` vector that rises from zero to the number of values.
    pub row_splits: Tensor,
}

impl RaggedTensorValue {
    /// A value from its parts.
    pub fn new(values: impl Into<Tensor>, row_splits: impl Into<Tensor>) -> Self {
        RaggedTensorValue { values: values.into(), row_splits: row_splits.into() }
    }
}
