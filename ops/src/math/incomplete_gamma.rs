//! The regularized incomplete gamma functions, and their derivatives by the shape parameter.

use super::lower_gamma::{LoweredTail, in_double_precision};
use super::special::psi;
use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&IGAMMA, &IGAMMAC, &IGAMMA_GRAD_A, &RANDOM_GAMMA_GRAD];

/// Enough for shapes of several millions, since an expansion needs at most some `8 * sqrt(a)` terms.
pub(super) const MOST_TERMS: u32 = 20_000;

const OF_SHAPE_AND_POINT: Op = BINARY.inputs(&["a: T", "x: T"]).attrs(FLOATS);

static IGAMMA: Op = OF_SHAPE_AND_POINT
    .renamed("Igamma")
    .kernel(|setup| kernel(setup, |a, x| if x == 0.0 { 0.0 } else { Tail::new(a, x).mass(false) }))
    .lowering(|cx| in_double_precision(cx, |[a, x]| zero_with(x, LoweredTail::new(a, x).mass(false))))
    .gradient(|cx| lower_gradient(cx, 1));

static IGAMMAC: Op = OF_SHAPE_AND_POINT
    .renamed("Igammac")
    .kernel(|setup| kernel(setup, |a, x| if a > 0.0 && x == f64::INFINITY { 0.0 } else { Tail::new(a, x).mass(true) }))
    .lowering(|cx| {
        in_double_precision(cx, |[a, x]| {
            (a.gt(0) & x.eq(f64::INFINITY)).select(x.like(0), LoweredTail::new(a, x).mass(true))
        })
    })
    .gradient(|cx| lower_gradient(cx, -1));

static IGAMMA_GRAD_A: Op = OF_SHAPE_AND_POINT
    .renamed("IgammaGradA")
    .kernel(|setup| {
        kernel(setup, |a, x| {
            let tail = Tail::new(a, x);
            if x == 0.0 { 0.0 } else { tail.scale * tail.lower_slope }
        })
    })
    .lowering(|cx| {
        in_double_precision(cx, |[a, x]| {
            let tail = LoweredTail::new(a, x);
            zero_with(x, tail.scale * tail.lower_slope)
        })
    });

/// How far a sample moves with `alpha` while its quantile stays.
static RANDOM_GAMMA_GRAD: Op = OF_SHAPE_AND_POINT
    .renamed("RandomGammaGrad")
    .inputs(&["alpha: T", "sample: T"])
    .outputs(&["output: T"])
    .kernel(|setup| kernel(setup, |a, x| if x == 0.0 { 0.0 } else { -x.min(f64::MAX) * Tail::new(a, x).lower_slope }))
    .lowering(|cx| {
        in_double_precision(cx, |[a, x]| zero_with(x, -x.min(f64::MAX) * LoweredTail::new(a, x).lower_slope))
    });

fn kernel(setup: &KernelSetup<'_>, f: fn(f64, f64) -> f64) -> Result<Kernel> {
    kernel_for!(setup, T: float => binary::<T>(1000, move |a, x| f(a as _, x as _) as T))
}

fn lower_gradient<'g>(cx: &GradientContext<'g>, sign: i32) -> Result<Vec<Grad<'g>>> {
    binary_gradient(
        cx,
        |grad, a, x| grad * sign * a.apply(&IGAMMA_GRAD_A).input(x).output(),
        |grad, a, x| grad * sign * exp((a - 1) * log(x) - x - lgamma(a)),
    )
}

pub(crate) fn gamma_sample_slope<'g>(alpha: Output<'g>, sample: Output<'g>) -> Output<'g> {
    alpha.apply(&RANDOM_GAMMA_GRAD).input(sample).output()
}

/// The mass of the gamma distribution on the side of `x` where it can be computed accurately.
struct Tail {
    is_upper: bool,
    /// `xᵃ e⁻ˣ / Γ(a)`, the unit of the next two.
    scale: f64,
    mass: f64,
    /// The derivative by `a` of the mass below `x`.
    lower_slope: f64,
}

impl Tail {
    fn new(a: f64, x: f64) -> Tail {
        let is_upper = x > a.max(1.0);
        if !(a > 0.0 && x >= 0.0) {
            return Tail { is_upper, scale: f64::NAN, mass: f64::NAN, lower_slope: f64::NAN };
        }
        if a.is_infinite() || x.is_infinite() {
            return Tail { is_upper, scale: 0.0, mass: 0.0, lower_slope: 0.0 };
        }
        let scale = (a * x.ln() - x - libm::lgamma(a)).exp();
        if is_upper {
            let [mass, slope] = continued_fraction(a, x);
            Tail { is_upper, scale, mass, lower_slope: -slope - mass * (x.ln() - psi(a)) }
        } else {
            let [sum, slope] = series(a, x);
            Tail { is_upper, scale, mass: sum / a, lower_slope: (slope + sum * (x.ln() - psi(a + 1.0))) / a }
        }
    }

    fn mass(&self, is_upper: bool) -> f64 {
        if is_upper == self.is_upper { self.scale * self.mass } else { 1.0 - self.scale * self.mass }
    }
}

/// The sum of `xⁿ / ((a + 1) ⋯ (a + n))` over all whole `n`, and its derivative by `a`.
fn series(a: f64, x: f64) -> [f64; 2] {
    let (mut term, mut harmonic, mut sums) = (1.0, 0.0, [1.0, 0.0]);
    for n in (1..MOST_TERMS).map(f64::from) {
        (term, harmonic) = (term * x / (a + n), harmonic + (a + n).recip());
        sums = [sums[0] + term, sums[1] - term * harmonic];
        if term <= f64::EPSILON * sums[0] {
            break;
        }
    }
    sums
}

/// Legendre's `1 / (x + 1 - a + 1 (a - 1) / (x + 3 - a + 2 (a - 2) / ⋯))`, and its derivative by `a`.
fn continued_fraction(a: f64, x: f64) -> [f64; 2] {
    // The numerator and the denominator of two convergents, each with its derivative, scaled so the denominator is one.
    let first = (x - a + 1.0).recip();
    let (mut older, mut newer) = ([[0.0, 0.0], [first, 0.0]], [[first, 0.0], [1.0, -first]]);
    let mut result = [first, first * first];
    for n in (1..MOST_TERMS).map(f64::from) {
        let (below, above) = (x - a + 2.0 * n + 1.0, n * (a - n));
        let next = [0, 1].map(|part| {
            let ([old, old_slope], [new, new_slope]) = (older[part], newer[part]);
            [below * new + above * old, below * new_slope - new + above * old_slope + n * old]
        });
        [older, newer] = [newer, next].map(|convergent| convergent.map(|part| part.map(|value| value / next[1][0])));
        let [[value, slope], [_, drift]] = newer;
        let last = std::mem::replace(&mut result, [value, slope - value * drift]);
        let change = (result[0] - last[0]).abs() + (result[1] - last[1]).abs();
        if change.is_nan() || change <= 8.0 * f64::EPSILON * (result[0].abs() + result[1].abs()) {
            break;
        }
    }
    result
}

builders! {
    /// The share of the gamma distribution with shape `a` that lies below `x`, with broadcasting.
    igamma(a, x) = IGAMMA;
    /// `1 - igamma(a, x)`, accurate for large `x`.
    igammac(a, x) = IGAMMAC;
}
