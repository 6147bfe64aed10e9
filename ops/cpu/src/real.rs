//! The element types of convolution, pooling and optimizers.

use std::ops::AddAssign;

use crate::simd::Lane;
use crate::{Adam, Convolution, Momentum, Pooling, Prepared, ReduceElement, Workers, conv, optimizer, pool};

/// What the kernels need of a [`Real`], kept apart so that it does not crowd callers' own bounds.
pub(crate) trait Float: Lane + ReduceElement + num_traits::Float + AddAssign {
    fn of(value: f64) -> Self;
}

impl Float for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
}

// Going through methods that are not generic compiles the kernels here, where they are always optimised.
macro_rules! real_kernels {
    ($($name:ident($($argument:ident: $type:ty),*) = $kernel:path;)*) => {
        /// What convolution, pooling and optimizers take: `f32` and `f64`.
        pub trait Real: Copy + Send + Sync {
            $(#[doc(hidden)] fn $name(workers: &dyn Workers, $($argument: $type),*);)*
        }

        impl Real for f32 {
            $(#[inline(never)] fn $name(workers: &dyn Workers, $($argument: $type),*) {
                $kernel(workers, $($argument),*)
            })*
        }

        impl Real for f64 {
            $(#[inline(never)] fn $name(workers: &dyn Workers, $($argument: $type),*) {
                $kernel(workers, $($argument),*)
            })*
        }
    };
}

real_kernels! {
    conv_forward(shape: &Convolution, x: &[Self], filter: &[Self], kept: Option<&Prepared>, y: &mut [Self]) = conv::forward;
    conv_input_gradient(shape: &Convolution, filter: &[Self], dy: &[Self], dx: &mut [Self]) = conv::input_gradient;
    conv_filter_gradient(shape: &Convolution, x: &[Self], dy: &[Self], dw: &mut [Self]) = conv::filter_gradient;
    pool_max(shape: &Pooling, x: &[Self], y: &mut [Self]) = pool::max;
    pool_argmax(shape: &Pooling, x: &[Self], batched: bool, y: &mut [Self], at: &mut [i64]) = pool::max_with_argmax;
    pool_max_gradient(shape: &Pooling, x: &[Self], dy: &[Self], dx: &mut [Self]) = pool::max_gradient;
    pool_average(shape: &Pooling, x: &[Self], y: &mut [Self]) = pool::average;
    pool_average_gradient(shape: &Pooling, dy: &[Self], dx: &mut [Self]) = pool::average_gradient;
    apply_descent(rate: Self, weights: &mut [Self], gradient: &[Self]) = optimizer::descend;
    apply_momentum(step: &Momentum<Self>, state: [&mut [Self]; 2], gradient: &[Self]) = optimizer::momentum;
    apply_adam(step: &Adam<Self>, state: [&mut [Self]; 3], gradient: &[Self]) = optimizer::adam;
}
