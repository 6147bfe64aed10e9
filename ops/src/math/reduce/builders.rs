//! The builders of reductions.

use super::{ALL, ANY, EUCLIDEAN_NORM, L2_LOSS, MAX, MEAN, MIN, PROD, SUM};
use crate::array::{reshape, shape};
use crate::basic::stop_gradient;
use crate::math::{builders, exp, is_finite, log, select, sqrt, squared_difference};
use crate::support::prelude::*;

/// The settings of [`reduce_sum_with`] and its siblings.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReduceOptions {
    keep_dims: bool,
}

impl ReduceOptions {
    pub(crate) const KEEP: ReduceOptions = ReduceOptions { keep_dims: true };

    /// Whether reduced axes stay, with size one, so that the result broadcasts against the input. They go by default.
    #[must_use]
    pub fn keep_dims(self, keep_dims: bool) -> ReduceOptions {
        ReduceOptions { keep_dims }
    }
}

/// The tensor and all its axes. One of unknown rank is flattened, so that its reduction is known to be a scalar.
#[track_caller]
fn with_every_axis(x: Output<'_>) -> (Output<'_>, Vec<i32>) {
    match x.shape().rank() {
        Some(rank) => (x, (0..rank as i32).collect()),
        None => (reshape(x, [-1]), vec![0]),
    }
}

macro_rules! reductions {
    ($($what:literal: $($whole:ident)?, $name:ident, $with:ident $(= $op:ident)?;)*) => {$(
        $(
            #[doc = concat!($what, " all elements, as a scalar.")]
            #[track_caller]
            pub fn $whole(x: Output<'_>) -> Output<'_> {
                let (x, axes) = with_every_axis(x);
                $name(x, axes)
            }
        )?

        #[doc = concat!($what, " the elements along `axes`: one axis or a list, counted from the end if negative.")]
        #[track_caller]
        pub fn $name<'g>(x: Output<'g>, axes: impl Operand<'g>) -> Output<'g> {
            $with(x, axes, ReduceOptions::default())
        }

        $(
            #[doc = concat!("[`", stringify!($name), "`] with options.")]
            #[track_caller]
            pub fn $with<'g>(x: Output<'g>, axes: impl Operand<'g>, options: ReduceOptions) -> Output<'g> {
                x.apply(&$op).input(axes).attr("keep_dims", options.keep_dims).output()
            }
        )?
    )*};
}

reductions! {
    "The sum of": sum, reduce_sum, reduce_sum_with = SUM;
    "The mean of": mean, reduce_mean, reduce_mean_with = MEAN;
    "The product of": prod, reduce_prod, reduce_prod_with = PROD;
    "The largest of": max, reduce_max, reduce_max_with = MAX;
    "The smallest of": min, reduce_min, reduce_min_with = MIN;
    "The logical and of": all, reduce_all, reduce_all_with = ALL;
    "The logical or of": any, reduce_any, reduce_any_with = ANY;
    "The root of the sum of the squares of": norm, reduce_euclidean_norm, reduce_euclidean_norm_with = EUCLIDEAN_NORM;
    "The logarithm of the sum of the exponentials of": , reduce_logsumexp, reduce_logsumexp_with;
    "The population variance of": , reduce_variance, reduce_variance_with;
    "The population standard deviation of": , reduce_std, reduce_std_with;
}

/// [`reduce_logsumexp`] with options.
#[track_caller]
pub fn reduce_logsumexp_with<'g>(x: Output<'g>, axes: impl Operand<'g>, options: ReduceOptions) -> Output<'g> {
    let axes = x.graph().operand(axes);
    // Taking the largest element out first keeps the exponentials from overflowing.
    let largest = reduce_max_with(x, axes, ReduceOptions::KEEP);
    let shift = stop_gradient(select(is_finite(largest), largest, 0));
    let logs = log(reduce_sum_with(exp(x - shift), axes, options));
    logs + reshape(shift, shape(logs))
}

/// [`reduce_variance`] with options.
#[track_caller]
pub fn reduce_variance_with<'g>(x: Output<'g>, axes: impl Operand<'g>, options: ReduceOptions) -> Output<'g> {
    let axes = x.graph().operand(axes);
    reduce_mean_with(squared_difference(x, reduce_mean_with(x, axes, ReduceOptions::KEEP)), axes, options)
}

/// [`reduce_std`] with options.
#[track_caller]
pub fn reduce_std_with<'g>(x: Output<'g>, axes: impl Operand<'g>, options: ReduceOptions) -> Output<'g> {
    sqrt(reduce_variance_with(x, axes, options))
}

builders! {
    /// Half the sum of the squares of all elements.
    l2_loss(x) = L2_LOSS;
}
