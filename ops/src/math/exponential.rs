//! Exponentials, logarithms and the two squashing functions made of them.

use tensorweir_cpu::Function;

use super::unbroadcast::second_gradient;
use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&EXP, &EXPM1, &LOG, &LOG1P, &TANH, &TANH_GRAD, &SIGMOID, &SIGMOID_GRAD];

static EXP: Op = UNARY
    .renamed("Exp")
    .kernel(|setup| transcendental(setup, Function::Exp, f64::exp))
    .lowering(|cx| Ok(cx.wide(0).exp()))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| grad * y));

static EXPM1: Op = UNARY
    .renamed("Expm1")
    .kernel(|setup| transcendental(setup, Function::Expm1, f64::exp_m1))
    .lowering(|cx| Ok(cx.wide(0).expm1()))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * exp(x)));

static LOG: Op = UNARY
    .renamed("Log")
    .kernel(|setup| transcendental(setup, Function::Log, f64::ln))
    .lowering(|cx| Ok(cx.wide(0).log()))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad / x));

static LOG1P: Op = UNARY
    .renamed("Log1p")
    .kernel(|setup| transcendental(setup, Function::Log1p, f64::ln_1p))
    .lowering(|cx| Ok(cx.wide(0).log1p()))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad / (x + 1)));

static TANH: Op = UNARY
    .renamed("Tanh")
    .kernel(|setup| transcendental(setup, Function::Tanh, f64::tanh))
    .lowering(|cx| Ok(cx.wide(0).tanh()))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| y.apply(&TANH_GRAD).input(grad).output()));

static TANH_GRAD: Op = UNARY_GRAD
    .renamed("TanhGrad")
    .kernel(|setup| kernel_for!(setup, T: float => pairwise::<T>(1, |y, dy| dy * (1.0 - y * y))))
    .lowering(|cx| lower_pair(cx, |y, dy| dy * (1.0 - y * y)))
    .gradient(|cx| second_gradient(cx, |grad, y, dy| grad * dy * y * -2));

static SIGMOID: Op = UNARY
    .renamed("Sigmoid")
    .kernel(|setup| transcendental(setup, Function::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())))
    .lowering(|cx| Ok(cx.wide(0).sigmoid()))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| y.apply(&SIGMOID_GRAD).input(grad).output()));

static SIGMOID_GRAD: Op = UNARY_GRAD
    .renamed("SigmoidGrad")
    .kernel(|setup| kernel_for!(setup, T: float => pairwise::<T>(1, |y, dy| dy * y * (1.0 - y))))
    .lowering(|cx| lower_pair(cx, |y, dy| dy * y * (1.0 - y)))
    .gradient(|cx| second_gradient(cx, |grad, y, dy| grad * dy * (1 - y * 2)));

builders! {
    /// `e` to the power of each element.
    exp(x) = EXP;
    /// `exp(x) - 1`, accurate near zero.
    expm1(x) = EXPM1;
    /// The natural logarithm of each element.
    log(x) = LOG;
    /// `log(1 + x)`, accurate near zero.
    log1p(x) = LOG1P;
    /// The hyperbolic tangent of each element.
    tanh(x) = TANH;
    /// `1 / (1 + exp(-x))`.
    sigmoid(x) = SIGMOID;
}
