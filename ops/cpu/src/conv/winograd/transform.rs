//! The changes of basis of Winograd's F(4x4, 3x3), with vectors along the channels.
#![allow(unsafe_code)]
// Indexing by constants is what lets the compiler drop the zero coefficients.
#![allow(clippy::needless_range_loop)]

use crate::real::Float;
use crate::simd::{Vector, at_level};

/// The polynomials are evaluated at 0, ±A, ±B and infinity. These lose far less precision than the usual 1 and 2.
const A: f64 = 0.625;
const B: f64 = 1.5;
const AA: f64 = A * A;
const BB: f64 = B * B;

/// A matrix `M` that takes a square `X` of side `FROM` to `M X Mᵀ`.
pub(super) trait Basis<const FROM: usize, const TO: usize> {
    const MATRIX: [[f64; FROM]; TO];
}

/// From a patch of the input to the points.
pub(super) struct Input;

impl Basis<6, 6> for Input {
    const MATRIX: [[f64; 6]; 6] = [
        [AA * BB, 0.0, -(AA + BB), 0.0, 1.0, 0.0],
        [0.0, -A * BB, -BB, A, 1.0, 0.0],
        [0.0, A * BB, -BB, -A, 1.0, 0.0],
        [0.0, -B * AA, -AA, B, 1.0, 0.0],
        [0.0, B * AA, -AA, -B, 1.0, 0.0],
        [0.0, AA * BB, 0.0, -(AA + BB), 0.0, 1.0],
    ];
}

/// From a filter to the points.
pub(super) struct Filter;

impl Basis<3, 6> for Filter {
    const MATRIX: [[f64; 3]; 6] = {
        let (a, b) = (0.5 / (AA * (AA - BB)), 0.5 / (BB * (BB - AA)));
        [
            [1.0 / (AA * BB), 0.0, 0.0],
            [a, a * A, a * AA],
            [a, -a * A, a * AA],
            [b, b * B, b * BB],
            [b, -b * B, b * BB],
            [0.0, 0.0, 1.0],
        ]
    };
}

/// From the points to a tile of the output.
pub(super) struct Output;

impl Basis<6, 4> for Output {
    const MATRIX: [[f64; 6]; 4] = [
        [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
        [0.0, A, -A, B, -B, 0.0],
        [0.0, AA, AA, BB, BB, 0.0],
        [0.0, A * AA, -A * AA, B * BB, -B * BB, 1.0],
    ];
}

/// The transpose of a basis, which carries gradients the other way.
pub(super) struct Adjoint<M>(M);

impl<M: Basis<TO, FROM>, const FROM: usize, const TO: usize> Basis<FROM, TO> for Adjoint<M> {
    const MATRIX: [[f64; FROM]; TO] = {
        let (mut matrix, mut index) = ([[0.0; FROM]; TO], 0);
        while index < FROM * TO {
            matrix[index / FROM][index % FROM] = M::MATRIX[index % FROM][index / FROM];
            index += 1;
        }
        matrix
    };
}

/// Transforms a square of runs of `len` elements, and returns whether the results are finite.
///
/// Only transforms that leave the points look at their results. The others return true.
///
/// # Safety
/// Every pointer is valid for `len` elements, and nothing else uses the targets.
pub(super) unsafe fn transform<T: Float, M: Basis<FROM, TO>, const FROM: usize, const TO: usize>(
    sources: &[[*const T; FROM]; FROM],
    targets: &[[*mut T; TO]; TO],
    len: usize,
) -> bool {
    // SAFETY: the level is the one in use, and the vectors cover `len` elements and no more.
    at_level!(L => unsafe {
        let lanes = T::Vector::<L>::LANES;
        let (mut probe, mut first) = (T::Vector::<L>::splat(T::ZERO), 0);
        while first + lanes <= len {
            transform_vector::<T, _, M, FROM, TO>(sources, targets, first, lanes, &mut probe);
            first += lanes;
        }
        if first < len {
            transform_vector::<T, _, M, FROM, TO>(sources, targets, first, len - first, &mut probe);
        }
        probe.sum().is_finite()
    })
}

/// Adds the results to `probe` if they leave the points.
#[inline(always)]
unsafe fn transform_vector<T: Float, V: Vector<Element = T>, M: Basis<FROM, TO>, const FROM: usize, const TO: usize>(
    sources: &[[*const T; FROM]; FROM],
    targets: &[[*mut T; TO]; TO],
    first: usize,
    lanes: usize,
    probe: &mut V,
) {
    // SAFETY: the caller keeps `lanes` elements from `first` within every run.
    unsafe {
        let zero = V::splat(T::ZERO);
        let mut half_done = [[zero; TO]; FROM];
        for row in 0..FROM {
            let mut values = [zero; FROM];
            for column in 0..FROM {
                values[column] = V::load_up_to(sources[row][column].add(first), lanes);
            }
            half_done[row] = multiply::<T, V, M, FROM, TO>(values);
        }
        for column in 0..TO {
            let mut values = [zero; FROM];
            for row in 0..FROM {
                values[row] = half_done[row][column];
            }
            let (results, mut sum) = (multiply::<T, V, M, FROM, TO>(values), zero);
            for row in 0..TO {
                results[row].store_up_to(targets[row][column].add(first), lanes);
                sum = sum.add(results[row]);
            }
            if TO < FROM {
                *probe = probe.add(sum);
            }
        }
    }
}

#[inline(always)]
unsafe fn multiply<T: Float, V: Vector<Element = T>, M: Basis<FROM, TO>, const FROM: usize, const TO: usize>(
    values: [V; FROM],
) -> [V; TO] {
    // SAFETY: the caller vouches for the level.
    unsafe {
        // Adding to negative zero changes nothing, so the compiler drops that addition too.
        let mut results = [V::splat(T::neg_zero()); TO];
        for row in 0..TO {
            for column in (0..FROM).rev() {
                match M::MATRIX[row][column] {
                    0.0 => {}
                    1.0 => results[row] = results[row].add(values[column]),
                    factor => results[row] = values[column].mul_add(V::splat(T::of(factor)), results[row]),
                }
            }
        }
        results
    }
}
