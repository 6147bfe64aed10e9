//! Threaded loops that apply a closure to each element.
//!
//! Only the innermost loop is generic over the closure. Everything around it is compiled once per element type.

mod broadcast;

pub use broadcast::{Shaped, for_each_broadcast_index};

use crate::simd::vectorized_if_hot;
use crate::{Workers, for_each_chunk, parallel};

/// Sets `output[i] = f(input[i])`.
///
/// `cost` is that of one call of `f`: 1 for arithmetic that vectorises, 4 for a division, 50 for a call into the maths
/// library. Loops over 32-bit inputs are compiled for each [`Isa`](crate::Isa), and others for the build target only.
#[inline]
pub fn map<A: Copy + Sync, O: Send>(
    workers: &dyn Workers,
    cost: usize,
    input: &[A],
    output: &mut [O],
    f: impl Fn(A) -> O + Sync,
) {
    split(workers, cost, input, output, &|input, output| {
        vectorized_if_hot::<A, _>(
            #[inline(always)]
            || map_run(input, output, &f),
        )
    });
}

/// Sets `values[i] = f(values[i])`. See [`map`] for `cost`.
#[inline]
pub fn map_in_place<T: Copy + Send>(workers: &dyn Workers, cost: usize, values: &mut [T], f: impl Fn(T) -> T + Sync) {
    split_in_place(workers, cost, values, &|values| {
        vectorized_if_hot::<T, _>(
            #[inline(always)]
            || {
                for value in values {
                    *value = f(*value);
                }
            },
        )
    });
}

/// Sets each element of `output` to `f(a, b)`, broadcasting the operands as NumPy does. See [`map`] for `cost`.
///
/// ```
/// # use tensorweir_cpu::{Serial, Shaped, zip};
/// let mut less = [false; 4];
/// zip(&Serial, 1, Shaped::new(&[1, 5], &[2, 1]), Shaped::new(&[3, 7], &[2]), &mut less, |a, b| a < b);
/// assert_eq!(less, [true, true, false, true]);
/// ```
#[inline]
pub fn zip<A: Copy + Sync, B: Copy + Sync, O: Send>(
    workers: &dyn Workers,
    cost: usize,
    a: Shaped<'_, A>,
    b: Shaped<'_, B>,
    output: &mut [O],
    f: impl Fn(A, B) -> O + Sync,
) {
    broadcast::for_each_run(workers, cost, a, b, output, &|a, b, output| {
        vectorized_if_hot::<A, _>(
            #[inline(always)]
            || zip_run(a, b, output, &f),
        )
    });
}

/// Sets each element of `a`, whose shape is `a_shape`, to `f(a, b)`. Broadcasting against `b` must not enlarge `a`.
///
/// To overwrite the right operand instead, swap the operands and the closure's arguments. See [`map`] for `cost`.
#[inline]
pub fn zip_in_place<A: Copy + Send, B: Copy + Sync>(
    workers: &dyn Workers,
    cost: usize,
    a: &mut [A],
    a_shape: &[usize],
    b: Shaped<'_, B>,
    f: impl Fn(A, B) -> A + Sync,
) {
    broadcast::for_each_run_in_place(workers, cost, a, a_shape, b, &|_, b, a| {
        vectorized_if_hot::<A, _>(
            #[inline(always)]
            || zip_run_in_place(a, b, &f),
        )
    });
}

// Taking the slices as arguments tells the compiler that they do not overlap.
#[inline(always)]
fn map_run<A: Copy, O>(input: &[A], output: &mut [O], f: &impl Fn(A) -> O) {
    for (output, &input) in output.iter_mut().zip(input) {
        *output = f(input);
    }
}

#[inline(always)]
fn zip_run<A: Copy, B: Copy, O>(a: &[A], b: &[B], output: &mut [O], f: &impl Fn(A, B) -> O) {
    if a.len() == b.len() {
        for ((output, &a), &b) in output.iter_mut().zip(a).zip(b) {
            *output = f(a, b);
        }
    } else if let &[b] = b {
        for (output, &a) in output.iter_mut().zip(a) {
            *output = f(a, b);
        }
    } else if let &[a] = a {
        for (output, &b) in output.iter_mut().zip(b) {
            *output = f(a, b);
        }
    }
}

#[inline(always)]
fn zip_run_in_place<A: Copy, B: Copy>(a: &mut [A], b: &[B], f: &impl Fn(A, B) -> A) {
    if let &[b] = b {
        for a in a {
            *a = f(*a, b);
        }
    } else {
        for (a, &b) in a.iter_mut().zip(b) {
            *a = f(*a, b);
        }
    }
}

type MapRun<'a, A, O> = dyn Fn(&[A], &mut [O]) + Sync + 'a;

/// Calls `run` on matching pieces of two slices of one length.
pub(crate) fn split<A: Sync, O: Send>(
    workers: &dyn Workers,
    cost: usize,
    input: &[A],
    output: &mut [O],
    run: &MapRun<'_, A, O>,
) {
    assert_eq!(input.len(), output.len(), "input and output differ in length");
    if parallel::is_small(input.len().saturating_mul(cost)) {
        return run(input, output);
    }
    for_each_chunk(workers, input.len(), cost, output, |range, output| run(&input[range], output));
}

/// Calls `run` on pieces of a slice.
pub(crate) fn split_in_place<T: Send>(
    workers: &dyn Workers,
    cost: usize,
    values: &mut [T],
    run: &(dyn Fn(&mut [T]) + Sync),
) {
    if parallel::is_small(values.len().saturating_mul(cost)) {
        return run(values);
    }
    for_each_chunk(workers, values.len(), cost, values, |_, values| run(values));
}
