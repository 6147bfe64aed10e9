//! Merging updates into some rows of a tensor.

use tensorweir_core::{bf16, f16};
use tensorweir_cpu::{Serial, Workers, for_each_chunk};

use super::rows::put_rows;
use crate::support::prelude::*;

/// What an update does to the element that is there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Combine {
    Replace,
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

trait Quotient: Arithmetic {
    fn over(self, divisor: Self) -> Self;
}

macro_rules! quotients {
    ($divide:path; $($type:ty),*) => {$(
        impl Quotient for $type {
            fn over(self, divisor: Self) -> Self {
                $divide(self, divisor)
            }
        }
    )*};
}

quotients!(std::ops::Div::div; f16, bf16, f32, f64);
quotients!(Self::wrapping_div; i8, i16, i32, i64, u8, u16, u32, u64);

impl Combine {
    /// Applies the updates, one run of equal length for each of `rows`, in order. On an error nothing has changed.
    pub fn apply(self, workers: &dyn Workers, target: &mut Tensor, rows: &[usize], updates: &Tensor) -> Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let scatter = Scatter { workers, rows, width: updates.len() / rows.len() };
        match (self, updates.dtype()) {
            (Combine::Replace, _) => put_rows(target, rows, scatter.width, updates),
            (Combine::Add | Combine::Max, DType::Bool) => scatter.merge(target, updates, |a: &bool, b| a | b),
            (Combine::Min, DType::Bool) => scatter.merge(target, updates, |a: &bool, b| a & b),
            (Combine::Add, DType::String) => scatter.merge(target, updates, |a: &Bytes, b| [&**a, b].concat().into()),
            (_, dtype) => dispatch!(number, dtype, T => self.apply_to_numbers::<T>(&scatter, target, updates)),
        }
    }

    /// The merged element, in XLA.
    pub fn lower<'b>(self, old: hlo::Value<'b>, new: hlo::Value<'b>) -> hlo::Value<'b> {
        match (self, old.dtype()) {
            (Combine::Replace, _) => new,
            (Combine::Add | Combine::Max, DType::Bool) => old | new,
            (Combine::Min, DType::Bool) => old & new,
            (_, DType::Bool) => old.builder().fail(error!(InvalidArgument, "booleans cannot be updated in this way")),
            (Combine::Add, _) => old + new,
            (Combine::Sub, _) => old - new,
            (Combine::Mul, _) => old * new,
            (Combine::Div, _) => old / new,
            (Combine::Min, _) => new.lt(old).select(new, old),
            (Combine::Max, _) => new.gt(old).select(new, old),
        }
    }

    fn apply_to_numbers<T: Quotient>(self, scatter: &Scatter<'_>, target: &mut Tensor, updates: &Tensor) -> Result<()> {
        match self {
            Combine::Replace => put_rows(target, scatter.rows, scatter.width, updates),
            Combine::Add => scatter.merge(target, updates, |&a: &T, &b| a.plus(b)),
            Combine::Sub => scatter.merge(target, updates, |&a: &T, &b| a.minus(b)),
            Combine::Mul => scatter.merge(target, updates, |&a: &T, &b| a.times(b)),
            Combine::Min => scatter.merge(target, updates, |&a: &T, &b| if b < a { b } else { a }),
            Combine::Max => scatter.merge(target, updates, |&a: &T, &b| if b > a { b } else { a }),
            Combine::Div => {
                let is_defined = T::DTYPE.is_float() || !updates.as_slice::<T>()?.contains(&T::ZERO);
                ensure!(is_defined, InvalidArgument, "integer division by zero");
                scatter.merge(target, updates, |&a: &T, &b| a.over(b))
            }
        }
    }
}

struct Scatter<'a> {
    workers: &'a dyn Workers,
    rows: &'a [usize],
    width: usize,
}

/// Merges one run of updates into one row.
type MergeRun<'a, T> = &'a (dyn Fn(&mut [T], &[T]) + Sync);

impl Scatter<'_> {
    fn merge<T: Element>(&self, target: &mut Tensor, updates: &Tensor, f: impl Fn(&T, &T) -> T + Sync) -> Result<()> {
        self.merge_runs(target, updates, &|row, run| row.iter_mut().zip(run).for_each(|(a, b)| *a = f(a, b)))
    }

    /// Each thread owns some rows of the target and looks through all the updates, which keeps their order.
    fn merge_runs<T: Element>(&self, target: &mut Tensor, updates: &Tensor, merge: MergeRun<'_, T>) -> Result<()> {
        let (width, target, updates) = (self.width, target.as_mut_slice::<T>()?, updates.as_slice::<T>()?);
        let workers = if width >= 32 && updates.len() >= 1 << 16 { self.workers } else { &Serial };
        let count = target.len() / width;
        for_each_chunk(workers, count, updates.len().div_ceil(count.max(1)), target, |own, target| {
            for (run, row) in updates.chunks_exact(width).zip(self.rows).filter(|(_, row)| own.contains(row)) {
                merge(&mut target[(row - own.start) * width..][..width], run);
            }
        });
        Ok(())
    }
}
