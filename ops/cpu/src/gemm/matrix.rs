//! A strided view of a matrix.

use std::ops::Range;

/// A matrix whose element `(i, j)` is `values[i * row_stride + j * column_stride]`.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) row_stride: usize,
    pub(crate) column_stride: usize,
}

impl<'a, T> Matrix<'a, T> {
    /// A row-major matrix at the start of `values`, which may go on beyond it.
    #[inline]
    pub fn new(values: &'a [T], rows: usize, columns: usize) -> Self {
        Self::strided(values, rows, columns, columns, 1)
    }

    /// A matrix with any strides, all of whose elements lie within `values`.
    #[inline]
    pub fn strided(values: &'a [T], rows: usize, columns: usize, row_stride: usize, column_stride: usize) -> Self {
        if rows > 0 && columns > 0 {
            let last =
                (rows - 1).saturating_mul(row_stride).saturating_add((columns - 1).saturating_mul(column_stride));
            assert!(last < values.len(), "a matrix of {rows} by {columns} does not fit its values");
        }
        // A stride that is never taken may as well be the one that kernels like best.
        let (row_stride, column_stride) =
            (if rows == 1 { 1 } else { row_stride }, if columns == 1 { 1 } else { column_stride });
        Self { values, rows, columns, row_stride, column_stride }
    }

    /// The same elements with rows and columns exchanged.
    #[inline]
    #[must_use]
    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self { values, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    /// [`transposed`](Self::transposed) if `transpose` is set, and unchanged otherwise.
    #[inline]
    #[must_use]
    pub fn transposed_if(self, transpose: bool) -> Self {
        if transpose { self.transposed() } else { self }
    }

    /// The matrix of the same layout that starts `offset` elements further on.
    #[inline]
    pub(crate) fn shifted(self, offset: usize) -> Self {
        Self::strided(&self.values[offset..], self.rows, self.columns, self.row_stride, self.column_stride)
    }

    /// A non-empty block of the matrix.
    #[inline]
    pub(crate) fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let values = &self.values[rows.start * self.row_stride + columns.start * self.column_stride..];
        Self { values, rows: rows.len(), columns: columns.len(), ..self }
    }
}
