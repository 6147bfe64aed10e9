//! Kernels that are compiled for `f32` and `f64` only, and serve the other numbers by converting them.

use std::borrow::Cow;
use std::ops::AddAssign;

use num_traits::Float;
use tensorweir_cpu::{Function, ReduceElement, Serial, Workers, for_each_chunk};

use super::prelude::*;
use crate::math::converted;

/// `f32` or `f64`.
pub(crate) trait Real: Element + Float + AddAssign + ReduceElement + tensorweir_cpu::Real {
    fn of(value: f64) -> Self;

    /// Replaces each value by `e` to the power of it, on this thread.
    fn exp_all(values: &mut [Self]) {
        values.iter_mut().for_each(|value| *value = value.exp());
    }

    /// Replaces each value by its natural logarithm, on this thread.
    fn ln_all(values: &mut [Self]) {
        values.iter_mut().for_each(|value| *value = value.ln());
    }

    /// Writes the logarithm of the softmax of each row. `columns` is positive.
    fn log_softmax(workers: &dyn Workers, logits: &[Self], columns: usize, output: &mut [Self]) {
        for_each_chunk(workers, logits.len() / columns, 50 * columns, output, |rows, output| {
            for (row, logits) in output.chunks_mut(columns).zip(logits[rows.start * columns..].chunks(columns)) {
                let largest = logits.iter().copied().fold(Self::neg_infinity(), Self::max);
                let log_sum = logits.iter().fold(Self::zero(), |sum, &logit| sum + (logit - largest).exp()).ln();
                row.iter_mut().zip(logits).for_each(|(value, &logit)| *value = (logit - largest) - log_sum);
            }
        });
    }

    /// Writes the softmax of each row. `columns` is positive.
    fn softmax(workers: &dyn Workers, logits: &[Self], columns: usize, output: &mut [Self]) {
        Self::log_softmax(workers, logits, columns, output);
        for_each_chunk(workers, output.len(), 50, output, |_, output| Self::exp_all(output));
    }
}

impl Real for f64 {
    #[inline(always)]
    fn of(value: f64) -> f64 {
        value
    }
}

impl Real for f32 {
    #[inline(always)]
    fn of(value: f64) -> f32 {
        value as f32
    }

    fn exp_all(values: &mut [f32]) {
        Function::Exp.apply_in_place(&Serial, values);
    }

    fn ln_all(values: &mut [f32]) {
        Function::Log.apply_in_place(&Serial, values);
    }

    fn log_softmax(workers: &dyn Workers, logits: &[f32], columns: usize, output: &mut [f32]) {
        tensorweir_cpu::log_softmax(workers, logits, columns, output);
    }

    fn softmax(workers: &dyn Workers, logits: &[f32], columns: usize, output: &mut [f32]) {
        tensorweir_cpu::softmax(workers, logits, columns, output);
    }
}

/// The narrower of the two real types that holds the values of `dtype`, as far as either does.
pub(crate) fn real_dtype(dtype: DType) -> DType {
    if dtype == DType::F32 || dtype.width() < Some(4) { DType::F32 } else { DType::F64 }
}

/// Makes the kernel with one output whose code is `$run`, with `$F` standing for the real type that serves attribute `T`.
macro_rules! real_kernel {
    ($setup:expr, $F:ident => $run:expr) => {
        Ok(dispatch!(real, $crate::support::reals::real_dtype($setup.attr("T")?), $F => Kernel::single($run)))
    };
}
pub(crate) use real_kernel;

/// A tensor of any numbers as `F`. It is copied only if its type is another.
#[inline]
pub(crate) fn widened<'t, F: Real>(workers: &dyn Workers, tensor: &'t Tensor) -> Result<Cow<'t, Tensor>> {
    if tensor.dtype() == F::DTYPE {
        Ok(Cow::Borrowed(tensor))
    } else {
        converted(workers, tensor, F::DTYPE).map(Cow::Owned)
    }
}

/// A tensor of reals as `dtype`.
#[inline]
pub(crate) fn narrowed(workers: &dyn Workers, tensor: Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype { Ok(tensor) } else { converted(workers, &tensor, dtype) }
}
