//! Keeping numbers within limits, and checking that they are finite.

use tensorweir_cpu::{vectorized, zip_in_place};

use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&CLIP_BY_VALUE, &CHECK_NUMERICS, &CHECK_NUMERICS_V2];

static CLIP_BY_VALUE: Op = UNARY
    .renamed("ClipByValue")
    .inputs(&["t: T", "clip_value_min: T", "clip_value_max: T"])
    .outputs(&["output: T"])
    .attrs(NUMBERS)
    .kernel(|setup| kernel_for!(setup, T: number => Kernel::single(clip::<T>)))
    .lowering(|cx| {
        check_limits(&cx.shape(0), [&cx.shape(1), &cx.shape(2)])?;
        Ok(cx.input(0).min(cx.input(2)).max(cx.input(1)))
    })
    .gradient(|cx| {
        let (grad, [x, low, high]) = (cx.upstream(0), [0, 1, 2].map(|index| cx.input(index)));
        let (is_below, is_above) = (less(x, low), greater(x, high));
        Ok(vec![
            cx.if_wanted(0, || select(logical_or(is_below, is_above), 0, grad)),
            cx.if_wanted(1, || unbroadcast(select(is_below, grad, 0), low, &x.shape())),
            cx.if_wanted(2, || unbroadcast(select(is_above, grad, 0), high, &x.shape())),
        ])
    })
    .lowered_when_empty();

fn check_limits(shape: &Shape, limits: [&Shape; 2]) -> Result<()> {
    for limit in limits {
        let fits = limit.rank() == 0 || limit == shape;
        ensure!(fits, InvalidArgument, "a limit must be a scalar or have shape {shape}, not {limit}");
    }
    Ok(())
}

fn clip<T: Working>(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    let mut x = cx.take_input(0);
    let (shape, low, high) = (x.shape().clone(), cx.input(1), cx.input(2));
    check_limits(&shape, [low.shape(), high.shape()])?;
    zip_in_place(&workers(cx), 1, x.as_mut_slice()?, &shape, shaped(high)?, T::smaller);
    zip_in_place(&workers(cx), 1, x.as_mut_slice()?, &shape, shaped(low)?, T::larger);
    Ok(x)
}

static CHECK_NUMERICS: Op = UNARY
    .renamed("CheckNumerics")
    .inputs(&["tensor: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::FLOAT), Attr::string("message")])
    .kernel(|setup| {
        let message = String::from_utf8_lossy(&setup.attr::<Bytes>("message")?).into_owned();
        kernel_for!(setup, T: float => Kernel::single(move |cx| {
            let values = cx.input(0).as_slice::<T>()?;
            if vectorized(#[inline(always)] || values.iter().fold(true, |all, x| all & x.is_finite())) {
                return Ok(cx.take_input(0));
            }
            let nans = values.iter().filter(|x| x.is_nan()).count();
            let infinities = values.iter().filter(|x| x.is_infinite()).count();
            bail!(InvalidArgument, "{message}: the tensor has {nans} NaN and {infinities} Inf values")
        }))
    })
    .lowering(|cx| {
        let message = String::from_utf8_lossy(&cx.attr::<Bytes>("message")?).into_owned();
        cx.require(cx.input(0).is_finite(), format_args!("{message}: the tensor has NaN or Inf values"));
        Ok(cx.input(0))
    })
    .only_reads()
    .gradient(|cx| {
        let message = format!("in the gradient of {}", String::from_utf8_lossy(&cx.attr::<Bytes>("message")?));
        unary_gradient(cx, |grad, _, _| check_numerics(grad, &message))
    });

static CHECK_NUMERICS_V2: Op = CHECK_NUMERICS.renamed("CheckNumericsV2");

/// The same value, but the run fails with `InvalidArgument` and `message` if it holds a NaN or an infinity.
#[track_caller]
pub fn check_numerics<'g>(x: Output<'g>, message: &str) -> Output<'g> {
    x.apply(&CHECK_NUMERICS).attr("message", message).output()
}

/// Each element held between `low` and `high`, with broadcasting.
#[track_caller]
pub fn clip_by_value<'g>(x: Output<'g>, low: impl Operand<'g>, high: impl Operand<'g>) -> Output<'g> {
    maximum(minimum(x, high), low)
}

/// `x`, scaled down if need be so that its [`norm`] is at most `limit`.
#[track_caller]
pub fn clip_by_norm<'g>(x: Output<'g>, limit: impl Operand<'g>) -> Output<'g> {
    let limit = x.alike(limit);
    // The root comes after the maximum, where its gradient is finite even if `x` is zero.
    x * (limit * rsqrt(maximum(l2_loss(x) * 2, square(limit))))
}
