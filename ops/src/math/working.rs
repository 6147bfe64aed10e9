//! The five types that kernels compute in. The others are widened to one of them, which keeps the build small.

use tensorweir_core::op::{InputSlot, KernelBody};
use tensorweir_core::runtime::StepContext;

use super::converted;
use crate::support::prelude::*;

/// A type that holds every value of `dtype`, and whose results narrow to those of `dtype` itself.
#[inline]
pub(crate) fn working_dtype(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I8 | DType::I16 | DType::U8 | DType::U16 => DType::I32,
        DType::U32 => DType::I64,
        other => other,
    }
}

/// What kernels need of a working type: `f32`, `f64`, `i32`, `i64` or `u64`.
pub(crate) trait Working: Arithmetic {
    /// Nothing is smaller.
    const LOWEST: Self;
    /// Nothing is larger.
    const HIGHEST: Self;

    /// The maximum, or NaN if either is NaN.
    fn larger(self, other: Self) -> Self;
    /// The minimum, or NaN if either is NaN.
    fn smaller(self, other: Self) -> Self;
}

// Not a supertrait, since its other names clash with those of `Arithmetic`.
impl<T: Arithmetic + tensorweir_cpu::Number> Working for T {
    const LOWEST: T = <T as tensorweir_cpu::Number>::LOWEST;
    const HIGHEST: T = <T as tensorweir_cpu::Number>::HIGHEST;

    #[inline(always)]
    fn larger(self, other: T) -> T {
        tensorweir_cpu::Number::larger(self, other)
    }

    #[inline(always)]
    fn smaller(self, other: T) -> T {
        tensorweir_cpu::Number::smaller(self, other)
    }
}

/// Like `dispatch!`, over the working types among `float`, `signed`, `integer` or `number`.
macro_rules! dispatch_working {
    (float, $($rest:tt)*) => { tensorweir_core::dispatch!([f32, f64], $($rest)*) };
    (signed, $($rest:tt)*) => { tensorweir_core::dispatch!([i32, i64], $($rest)*) };
    (integer, $($rest:tt)*) => { tensorweir_core::dispatch!([i32, i64, u64], $($rest)*) };
    (number, $($rest:tt)*) => { tensorweir_core::dispatch!([f32, f64, i32, i64, u64], $($rest)*) };
}
pub(crate) use dispatch_working;

/// The body of a kernel factory: makes the kernel for the working type of the attribute `T`, and [`widened`] from it.
///
/// `kernel_for!(setup, T: number => binary::<T>(1, T::plus))` has one rule for all types, and
/// `kernel_for!(setup, T: float => ..., integer => ...)` has two.
macro_rules! kernel_for {
    ($setup:expr, $T:ident: $set:ident => $kernel:expr) => {{
        let dtype: DType = $setup.attr("T")?;
        let kernel = $crate::math::dispatch_working!($set, $crate::math::working_dtype(dtype), $T => $kernel);
        Ok($crate::math::widened(dtype, kernel))
    }};
    ($setup:expr, $T:ident: float => $float:expr, $set:ident => $other:expr) => {
        if $setup.attr::<DType>("T")?.is_float() {
            $crate::math::kernel_for!($setup, $T: float => $float)
        } else {
            $crate::math::kernel_for!($setup, $T: $set => $other)
        }
    };
}
pub(crate) use kernel_for;

/// Runs a kernel written for the working type of `dtype`. Inputs of `dtype` are widened, and the first output is
/// narrowed if it has the working type.
pub(crate) fn widened(dtype: DType, kernel: Kernel) -> Kernel {
    let working = working_dtype(dtype);
    if working == dtype {
        return kernel;
    }
    let run = body_of(kernel);
    Kernel::new(move |cx| {
        let workers = workers(cx);
        let widen = |x: &Tensor| converted(&workers, x, if x.dtype() == dtype { working } else { x.dtype() }).map(Some);
        let mut slots = cx.inputs().map(widen).collect::<Result<Vec<_>>>()?;
        let first_output = slots.len();
        slots.resize(first_output + cx.output_count(), None);
        let inputs: Vec<_> = (0..first_output as u32).map(|index| InputSlot { index, is_last_use: true }).collect();
        let outputs: Vec<_> = (first_output as u32..slots.len() as u32).collect();
        run(&mut KernelContext::new(&mut slots, &inputs, &outputs, StepContext { pool: cx.pool(), abort: None }))?;
        for (index, result) in slots.drain(first_output..).flatten().enumerate() {
            let is_wide = index == 0 && result.dtype() == working;
            cx.output(index, if is_wide { converted(&workers, &result, dtype)? } else { result });
        }
        Ok(())
    })
}

/// A kernel that runs only if `check` passes.
pub(crate) fn guarded(check: fn(&KernelContext<'_>) -> Result<()>, kernel: Kernel) -> Kernel {
    let run = body_of(kernel);
    Kernel::new(move |cx| check(cx).and_then(|()| run(cx)))
}

pub(super) type Body = dyn Fn(&mut KernelContext<'_>) -> Result<()> + Send + Sync;

pub(super) fn body_of(kernel: Kernel) -> Box<Body> {
    match kernel.into_body() {
        KernelBody::Immediate(run) => run,
        _ => Box::new(|_| bail!(Internal, "only a kernel that computes at once can be wrapped")),
    }
}
