//! Matrix multiplication.
#![allow(unsafe_code)]

mod axis;
mod dot;
mod kernels;
mod matrix;
mod pack;
mod prepared;
mod product;
mod strip;

pub(crate) use axis::Axis;
use kernels::Kernels;
pub use matrix::Matrix;
pub(crate) use prepared::PackedMatrix;
pub use prepared::Prepared;
pub(crate) use product::Product;

use crate::simd::Lane;
use crate::{Scratch, Serial, Workers, for_each_chunk, transpose};

/// Sets the row-major matrix `c` to `a` times `b`. Integers wrap, and NaN and infinities propagate.
///
/// ```
/// # use tensorweir_cpu::{Matrix, Serial, gemm};
/// let (a, mut c) = (Matrix::new(&[1, 2, 3, 4, 5, 6], 2, 3), [0; 4]);
/// gemm(&Serial, a, a.transposed(), &mut c);
/// assert_eq!(c, [14, 32, 32, 77]);
/// ```
#[inline]
pub fn gemm<T: GemmElement>(workers: &dyn Workers, a: Matrix<'_, T>, b: Matrix<'_, T>, c: &mut [T]) {
    T::gemm(workers, a, b, None, c);
}

/// [`gemm`] by a `b` that other products use too.
#[inline]
pub fn gemm_prepared<T: GemmElement>(
    workers: &dyn Workers,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    prepared: Option<&Prepared>,
    c: &mut [T],
) {
    T::gemm(workers, a, b, prepared, c);
}

/// Computes one product for each pair of `offsets`, into consecutive row-major matrices of `c`.
///
/// A pair says how many elements further on in their values `a` and `b` start. Repeating an offset broadcasts.
pub fn gemm_batched<T: GemmElement>(
    workers: &dyn Workers,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    offsets: &[(usize, usize)],
    c: &mut [T],
) {
    let size = a.rows.saturating_mul(b.columns);
    assert_eq!(a.columns, b.rows, "the inner dimensions differ");
    assert_eq!(Some(c.len()), size.checked_mul(offsets.len()), "the output does not fit the products");
    if c.is_empty() {
        return;
    }
    let inner_workers = if offsets.len() >= 4 * workers.threads() { &Serial } else { workers };
    let cost = multiply_add_cost(a.rows, a.columns, b.columns).saturating_add(256);
    for_each_chunk(workers, offsets.len(), cost, c, |range, c| {
        for (&(a_offset, b_offset), c) in offsets[range].iter().zip(c.chunks_exact_mut(size)) {
            T::gemm(inner_workers, a.shifted(a_offset), b.shifted(b_offset), None, c);
        }
    });
}

/// What [`gemm`] takes: `f32`, `f64`, `i32` and `i64`.
pub trait GemmElement: Copy + Send + Sync {
    #[doc(hidden)]
    fn gemm(
        workers: &dyn Workers,
        a: Matrix<'_, Self>,
        b: Matrix<'_, Self>,
        prepared: Option<&Prepared>,
        c: &mut [Self],
    );
}

// Going through methods that are not generic compiles the kernels here, where they are always optimised.
macro_rules! gemm_elements {
    ($($type:ty),*) => {$(
        impl GemmElement for $type {
            #[inline(never)]
            fn gemm(workers: &dyn Workers, a: Matrix<'_, Self>, b: Matrix<'_, Self>, prepared: Option<&Prepared>, c: &mut [Self]) {
                multiply(workers, a, b, prepared, c);
            }
        }
    )*};
}

gemm_elements!(f32, f64, i32, i64);

/// The cost of a product in the units of [`for_each_chunk`]: its arithmetic, and reading the operands.
#[inline]
pub(crate) fn multiply_add_cost(rows: usize, depth: usize, columns: usize) -> usize {
    (rows + 4).saturating_mul(columns + 4).saturating_mul(depth + 4) / 8
}

/// Picks the dimension along which vectors run.
fn multiply<T: Lane>(
    workers: &dyn Workers,
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    prepared: Option<&Prepared>,
    c: &mut [T],
) {
    let (rows, depth, columns) = (a.rows, a.columns, b.columns);
    assert_eq!(depth, b.rows, "the inner dimensions differ");
    assert_eq!(Some(c.len()), rows.checked_mul(columns), "the output does not fit the product");
    if c.is_empty() || depth == 0 {
        return c.fill(T::ZERO);
    }
    let lanes = Kernels::<T>::current().lanes;
    // One vector is too few accumulators to hide the latency, and a second that is half empty wastes as much.
    let is_narrow = 2 * columns <= 3 * lanes;
    let is_deep = depth >= 16 * lanes || (depth >= 2 * lanes && rows.min(columns) <= 2);
    if is_deep && is_narrow && a.column_stride == 1 && (rows >= 8 || b.row_stride == 1) {
        dot::multiply(workers, a, b.transposed(), c, [columns, 1]);
    } else if is_deep && rows <= 12 && b.row_stride == 1 {
        dot::multiply(workers, b.transposed(), a, c, [1, columns]);
    } else if is_narrow && a.row_stride == 1 && rows >= 4 * lanes && depth >= columns {
        let product = Product::of_matrices(b.transposed(), a.transposed());
        if columns == 1 {
            return product.compute(workers, c);
        }
        let mut transposed = Scratch::<T>::new(c.len());
        product.compute(workers, &mut transposed);
        transpose(workers, &transposed, &[columns, rows], &[1, 0], c);
    } else {
        Product::of_matrices(a, b).using(workers, prepared).compute(workers, c);
    }
}
