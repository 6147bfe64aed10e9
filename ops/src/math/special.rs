//! The error function, the gamma function and their relatives.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};

use tensorweir_cpu::Function;

use super::lower_gamma::{in_double_precision, lower_hurwitz_zeta, lower_psi, lower_psi_derivative};
use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&ERF, &ERFC, &ERFINV, &NDTRI, &LGAMMA, &DIGAMMA, &POLYGAMMA, &ZETA];

static ERF: Op = UNARY
    .renamed("Erf")
    .kernel(|setup| transcendental(setup, Function::Erf, libm::erf))
    .lowering(|cx| lower_special(cx, "erf"))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * FRAC_2_SQRT_PI * exp(-square(x))));

static ERFC: Op = UNARY
    .renamed("Erfc")
    .kernel(|setup| transcendental(setup, Function::Erfc, libm::erfc))
    .lowering(|cx| lower_special(cx, "erfc"))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * -FRAC_2_SQRT_PI * exp(-square(x))));

static ERFINV: Op = UNARY
    .renamed("Erfinv")
    .kernel(|setup| in_double(setup, |x| inverse_erf(x.abs(), 1.0 - x.abs()).copysign(x)))
    .lowering(|cx| lower_special(cx, "erf_inv"))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| grad / FRAC_2_SQRT_PI * exp(square(y))));

static NDTRI: Op = UNARY
    .renamed("Ndtri")
    .kernel(|setup| {
        in_double(setup, |p| SQRT_2 * inverse_erf((2.0 * p - 1.0).abs(), 2.0 * p.min(1.0 - p)).copysign(p - 0.5))
    })
    .lowering(|cx| in_double_precision(cx, |[p]| lower_quantile(p)))
    .gradient(|cx| unary_gradient(cx, |grad, _, y| grad * (2.0 * PI).sqrt() * exp(square(y) / 2)));

static LGAMMA: Op = UNARY
    .renamed("Lgamma")
    .kernel(|setup| in_double(setup, libm::lgamma))
    .lowering(|cx| in_double_precision(cx, |[x]| x.special("lgamma", &[])))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * digamma(x)));

static DIGAMMA: Op = UNARY
    .renamed("Digamma")
    .kernel(|setup| in_double(setup, psi))
    .lowering(|cx| in_double_precision(cx, |[x]| lower_psi(x)))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| grad * polygamma(x.alike(1), x)));

static POLYGAMMA: Op = BINARY
    .renamed("Polygamma")
    .inputs(&["a: T", "x: T"])
    .attrs(FLOATS)
    .kernel(|setup| kernel_for!(setup, T: float => binary_call::<T>(|a, x| psi_derivative(a as _, x as _) as T)))
    .lowering(|cx| in_double_precision(cx, |[a, x]| lower_psi_derivative(a, x)))
    .gradient(|cx| second_operand_gradient(cx, polygamma(cx.input(0) + 1, cx.input(1))));

static ZETA: Op = POLYGAMMA
    .renamed("Zeta")
    .inputs(&["x: T", "q: T"])
    .kernel(|setup| kernel_for!(setup, T: float => binary_call::<T>(|x, q| hurwitz_zeta(x as _, q as _) as T)))
    .lowering(|cx| in_double_precision(cx, |[x, q]| lower_hurwitz_zeta(x, q)))
    .gradient(|cx| second_operand_gradient(cx, -cx.input(0) * zeta(cx.input(0) + 1, cx.input(1))));

fn second_operand_gradient<'g>(cx: &GradientContext<'g>, slope: Output<'g>) -> Result<Vec<Grad<'g>>> {
    Ok(vec![Grad::Absent, unbroadcast(cx.upstream(0) * slope, cx.input(1), &cx.input(0).shape()).into()])
}

fn in_double(setup: &KernelSetup<'_>, f: fn(f64) -> f64) -> Result<Kernel> {
    kernel_for!(setup, T: float => unary::<T>(200, move |x| f(x as _) as T))
}

/// The `x ≥ 0` with this `erf(x)` and `erfc(x)`. Both are given, since each is inexact where it is near one.
fn inverse_erf(erf: f64, erfc: f64) -> f64 {
    if erfc == 0.0 {
        return f64::INFINITY;
    }
    // Abramowitz and Stegun's 26.2.22 gives three digits, and each of Halley's steps triples them.
    let t = (-2.0 * (erfc / 2.0).ln()).sqrt();
    let guess =
        if erf < 0.5 { erf } else { (t - (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t))) / SQRT_2 };
    (0..3).fold(guess, |x, _| {
        let excess = if erf < 0.5 { libm::erf(x) - erf } else { erfc - libm::erfc(x) };
        x - excess / (FRAC_2_SQRT_PI * (-x * x).exp() + x * excess)
    })
}

/// XLA inverts only `erf`, which loses the digits of a far tail. There, the steps of [`inverse_erf`] are taken.
fn lower_quantile(p: hlo::Value<'_>) -> hlo::Value<'_> {
    let erfc = 2.0 * p.min(1.0 - p);
    let t = (-2.0 * (erfc / 2).log()).sqrt();
    let guess = (t - (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t))) / SQRT_2;
    let steps = p.builder().repeat_times(3, &[guess], |_, x| {
        let (x, excess) = (x[0], erfc - x[0].special("erfc", &[]));
        vec![x - excess / (FRAC_2_SQRT_PI * (-x * x).exp() + x * excess)]
    });
    let tail = erfc.ne(0).select(steps[0], f64::INFINITY) * (p - 0.5).sign();
    SQRT_2 * erfc.lt(0.5).select(tail, (2.0 * p - 1).special("erf_inv", &[]))
}

/// The Bernoulli numbers B₂, B₄ and so on.
pub(super) const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
/// From here on, the series in those numbers are exact to the last digit.
pub(super) const LARGE: f64 = 16.0;

/// The digamma function.
pub(super) fn psi(mut x: f64) -> f64 {
    if x == 0.0 {
        return f64::NEG_INFINITY;
    }
    if x < 0.0 {
        return if x == x.floor() { f64::NAN } else { psi(1.0 - x) - PI / (PI * (x - x.round())).tan() };
    }
    let mut sum = 0.0;
    while x < LARGE {
        (sum, x) = (sum - 1.0 / x, x + 1.0);
    }
    let series: f64 = (1..).zip(BERNOULLI).map(|(k, b)| b / (f64::from(2 * k) * x.powi(2 * k))).sum();
    sum + x.ln() - 0.5 / x - series
}

fn psi_derivative(order: f64, x: f64) -> f64 {
    if order == 0.0 {
        psi(x)
    } else if order < 0.0 || order != order.floor() {
        f64::NAN
    } else {
        (-1f64).powf(order + 1.0) * libm::tgamma(order + 1.0) * hurwitz_zeta(order + 1.0, x)
    }
}

/// The sum of `(q + n)⁻ˢ` over all whole `n` from zero, by the Euler-Maclaurin formula.
fn hurwitz_zeta(s: f64, q: f64) -> f64 {
    let is_pole = q <= 0.0 && q == q.floor();
    if s == 1.0 || (s > 1.0 && is_pole && s % 2.0 == 0.0) {
        return f64::INFINITY;
    }
    if s < 1.0 || is_pole || (q < 0.0 && s != s.floor()) {
        return f64::NAN;
    }
    if q < -LARGE {
        // The terms at negative numbers mirror a difference of two sums, which spares walking through them all.
        let above = q - q.floor();
        return hurwitz_zeta(s, above) + (-1f64).powf(s) * (hurwitz_zeta(s, 1.0 - above) - hurwitz_zeta(s, 1.0 - q));
    }
    let count = 2 * LARGE as i32;
    let head: f64 = (0..count).map(|n| (q + f64::from(n)).powf(-s)).sum();
    let start = q + f64::from(count);
    let first = start.powf(-s);
    if first == 0.0 {
        return head;
    }
    let (mut tail, mut factor) = (start / (s - 1.0) + 0.5, s / (2.0 * start));
    for (k, b) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        tail += b * factor;
        factor *= (s + k - 1.0) * (s + k) / ((k + 1.0) * (k + 2.0) * start * start);
    }
    head + first * tail
}

builders! {
    /// The Gauss error function of each element.
    erf(x) = ERF;
    /// `1 - erf(x)`, accurate for large `x`.
    erfc(x) = ERFC;
    /// The inverse of [`erf`].
    erfinv(x) = ERFINV;
    /// The quantile of the standard normal distribution at each probability.
    ndtri(x) = NDTRI;
    /// The logarithm of the magnitude of the gamma function of each element.
    lgamma(x) = LGAMMA;
    /// The derivative of [`lgamma`].
    digamma(x) = DIGAMMA;
    /// The derivative of [`digamma`] of a whole `order`, with broadcasting.
    polygamma(order, x) = POLYGAMMA;
    /// The Hurwitz zeta function, with broadcasting.
    zeta(x, q) = ZETA;
}
