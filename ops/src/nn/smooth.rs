//! The activations that curve.

use super::blockwise::{BLOCK, blockwise, update};
use super::rectifiers::{RELU, RELU_GRAD, backpropagate};
use crate::math::{FLOATS, sign};
use crate::support::prelude::*;
use crate::support::reals::{Real, real_kernel};

pub(super) static OPS: &[&Op] =
    &[&ELU, &ELU_GRAD, &SELU, &SELU_GRAD, &SOFTPLUS, &SOFTPLUS_GRAD, &SOFTSIGN, &SOFTSIGN_GRAD];

/// The slope for positive inputs, and how far below zero the output tends.
type Scales = (f64, f64);
const ELU_SCALES: Scales = (1.0, 1.0);
const SELU_SCALES: Scales = (1.050_700_987_355_480_5, 1.758_099_340_847_376_8);

static ELU: Op = RELU
    .renamed("Elu")
    .attrs(FLOATS)
    .kernel(|setup| real_kernel!(setup, F => |cx| exponential_unit::<F>(cx, ELU_SCALES)))
    .lowering(|cx| Ok(lower_exponential_unit(cx.wide(0), ELU_SCALES)))
    .gradient(|cx| backpropagate(cx, &ELU_GRAD, cx.output(0)));

static ELU_GRAD: Op = RELU_GRAD
    .renamed("EluGrad")
    .inputs(&["gradients: T", "outputs: T"])
    .attrs(FLOATS)
    .kernel(|setup| real_kernel!(setup, F => |cx| exponential_unit_gradient::<F>(cx, ELU_SCALES)))
    .lowering(|cx| Ok(cx.wide(0) * lower_exponential_slope(cx.wide(1), ELU_SCALES)))
    .gradient(|cx| second_order(cx, &ELU_GRAD, where_negative));

static SELU: Op = ELU
    .renamed("Selu")
    .kernel(|setup| real_kernel!(setup, F => |cx| exponential_unit::<F>(cx, SELU_SCALES)))
    .lowering(|cx| Ok(lower_exponential_unit(cx.wide(0), SELU_SCALES)))
    .gradient(|cx| backpropagate(cx, &SELU_GRAD, cx.output(0)));

static SELU_GRAD: Op = ELU_GRAD
    .renamed("SeluGrad")
    .kernel(|setup| real_kernel!(setup, F => |cx| exponential_unit_gradient::<F>(cx, SELU_SCALES)))
    .lowering(|cx| Ok(cx.wide(0) * lower_exponential_slope(cx.wide(1), SELU_SCALES)))
    .gradient(|cx| second_order(cx, &SELU_GRAD, where_negative));

static SOFTPLUS: Op = ELU
    .renamed("Softplus")
    .kernel(|setup| real_kernel!(setup, F => |cx| soft_plus::<F>(cx)))
    .lowering(|cx| Ok(cx.wide(0).max(0) + (-cx.wide(0).abs()).exp().log1p()))
    .gradient(|cx| backpropagate(cx, &SOFTPLUS_GRAD, cx.input(0)));

static SOFTPLUS_GRAD: Op = RELU_GRAD
    .renamed("SoftplusGrad")
    .attrs(FLOATS)
    .kernel(|setup| real_kernel!(setup, F => |cx| soft_plus_gradient::<F>(cx)))
    .lowering(|cx| Ok(cx.wide(0) * cx.wide(1).sigmoid()))
    .gradient(|cx| second_order(cx, &SOFTPLUS_GRAD, |weight, x| times_sigmoid(times_sigmoid(weight, x), -x)));

static SOFTSIGN: Op = ELU
    .renamed("Softsign")
    .kernel(|setup| real_kernel!(setup, F => |cx| each_pair::<F>(cx, |x, _| x / (x.abs() + 1.0))))
    .lowering(|cx| Ok(cx.wide(0) / (cx.wide(0).abs() + 1)))
    .gradient(|cx| backpropagate(cx, &SOFTSIGN_GRAD, cx.input(0)));

static SOFTSIGN_GRAD: Op = SOFTPLUS_GRAD
    .renamed("SoftsignGrad")
    .kernel(|setup| real_kernel!(setup, F => |cx| each_pair::<F>(cx, |gradient, x| gradient / (x.abs() + 1.0).powi(2))))
    .lowering(|cx| {
        let divisor = cx.wide(1).abs() + 1;
        Ok(cx.wide(0) / (divisor * divisor))
    })
    .gradient(|cx| {
        second_order(cx, &SOFTSIGN_GRAD, |weight, x| {
            let sign = sign(x);
            weight.apply(&SOFTSIGN_GRAD).input(x).output() * sign * -2.0 / (sign * x + 1.0)
        })
    });

/// The gradient of a gradient op. `curve` multiplies a weight by the derivative of the slope at the second input.
fn second_order<'g>(
    cx: &GradientContext<'g>,
    op: &'static Op,
    curve: impl FnOnce(Output<'g>, Output<'g>) -> Output<'g>,
) -> Result<Vec<Grad<'g>>> {
    let mut gradients = backpropagate(cx, op, cx.input(1))?;
    gradients.push(cx.if_wanted(1, || curve(cx.upstream(0) * cx.input(0), cx.input(1))));
    Ok(gradients)
}

fn where_negative<'g>(weight: Output<'g>, y: Output<'g>) -> Output<'g> {
    weight.apply(&RELU_GRAD).input(-y).output()
}

fn times_sigmoid<'g>(weight: Output<'g>, x: Output<'g>) -> Output<'g> {
    weight.apply(&SOFTPLUS_GRAD).input(x).output()
}

fn each_pair<F: Real>(cx: &KernelContext<'_>, f: impl Fn(F, F) -> F + Sync) -> Result<Tensor> {
    blockwise(
        cx,
        #[inline(always)]
        |a, b, output| update(output, a, b, |_, a, b| f(a, b)),
    )
}

/// Sets `output` to `exp(-|x|)`, which cannot overflow.
#[inline(always)]
fn decay<F: Real>(x: &[F], output: &mut [F]) {
    update(output, x, x, |_, x, _| -x.abs());
    F::exp_all(output);
}

fn exponential_unit<F: Real>(cx: &KernelContext<'_>, (slope, depth): Scales) -> Result<Tensor> {
    let (slope, depth) = (F::of(slope), F::of(depth));
    blockwise(
        cx,
        #[inline(always)]
        |x, _, y| {
            decay(x, y);
            update(y, x, x, |exp: F, x, _| if x < F::zero() { depth * (exp - F::one()) } else { slope * x });
        },
    )
}

fn exponential_unit_gradient<F: Real>(cx: &KernelContext<'_>, (slope, depth): Scales) -> Result<Tensor> {
    let (slope, depth) = (F::of(slope), F::of(depth));
    each_pair(cx, |gradient: F, y| gradient * if y < F::zero() { y + depth } else { slope })
}

fn lower_exponential_unit(x: hlo::Value<'_>, (slope, depth): Scales) -> hlo::Value<'_> {
    x.lt(0).select(x.expm1() * depth, x * slope)
}

fn lower_exponential_slope(y: hlo::Value<'_>, (slope, depth): Scales) -> hlo::Value<'_> {
    y.lt(0).select(y + depth, slope)
}

fn soft_plus<F: Real>(cx: &KernelContext<'_>) -> Result<Tensor> {
    blockwise(
        cx,
        #[inline(always)]
        |x, _, y| {
            let small = &mut [F::zero(); BLOCK][..x.len()];
            decay(x, small);
            update(y, small, small, |_, small, _| F::one() + small);
            F::ln_all(y);
            update(y, x, small, |log: F, x, small| {
                // What the sum lost to rounding is put back to first order.
                let sum = F::one() + small;
                x.max(F::zero()) + (log + (small - (sum - F::one())) / sum)
            });
        },
    )
}

fn soft_plus_gradient<F: Real>(cx: &KernelContext<'_>) -> Result<Tensor> {
    blockwise(
        cx,
        #[inline(always)]
        |gradient, x, output| {
            decay(x, output);
            update(output, gradient, x, |small: F, gradient, x| {
                gradient * if x < F::zero() { small } else { F::one() } / (F::one() + small)
            });
        },
    )
}

/// `x` where it is positive, and `exp(x) - 1` elsewhere.
#[track_caller]
pub fn elu(x: Output<'_>) -> Output<'_> {
    x.apply(&ELU).output()
}

/// [`elu`], scaled so that layers keep a mean of zero and a variance of one.
#[track_caller]
pub fn selu(x: Output<'_>) -> Output<'_> {
    x.apply(&SELU).output()
}

/// `ln(1 + exp(x))`.
#[track_caller]
pub fn softplus(x: Output<'_>) -> Output<'_> {
    x.apply(&SOFTPLUS).output()
}

/// `x / (1 + |x|)`.
#[track_caller]
pub fn softsign(x: Output<'_>) -> Output<'_> {
    x.apply(&SOFTSIGN).output()
}
