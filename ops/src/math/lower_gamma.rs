//! The relatives of the gamma function in XLA, by the methods of their kernels.

use hlo::Value;

use super::incomplete_gamma::MOST_TERMS;
use super::special::{BERNOULLI, LARGE};
use crate::support::prelude::*;

/// `f` of a node's operands, as `float64` and broadcast. These functions cancel too many digits for less.
pub(super) fn in_double_precision<'b, const N: usize>(
    cx: &Lowering<'_, 'b>,
    f: impl FnOnce([Value<'b>; N]) -> Value<'b>,
) -> Result<Value<'b>> {
    let shape = cx.output_shape(0)?;
    Ok(f(std::array::from_fn(|index| cx.input(index).convert(DType::F64).broadcast_to(&shape))))
}

fn is_whole(x: Value<'_>) -> Value<'_> {
    x.eq(x.floor())
}

/// `(-1)ⁿ` for a whole `n`.
fn alternating(n: Value<'_>) -> Value<'_> {
    (n % 2).abs().eq(1).select(n.like(-1), 1)
}

pub(super) fn lower_psi(x: Value<'_>) -> Value<'_> {
    x.eq(f64::INFINITY).select(x, x.ne(0).select(x.special("digamma", &[]), f64::NEG_INFINITY))
}

pub(super) fn lower_psi_derivative<'b>(order: Value<'b>, x: Value<'b>) -> Value<'b> {
    let next = order + 1;
    let derivative = alternating(next) * next.special("lgamma", &[]).exp() * lower_hurwitz_zeta(next, x);
    order.eq(0).select(lower_psi(x), (order.gt(0) & is_whole(order)).select(derivative, f64::NAN))
}

/// XLA's own sums too few terms for a negative `q`.
pub(super) fn lower_hurwitz_zeta<'b>(s: Value<'b>, q: Value<'b>) -> Value<'b> {
    let (is_mirrored, above) = (q.lt(-LARGE), q - q.floor());
    let sums = euler_maclaurin(s, s.builder().stack(&[is_mirrored.select(above, q), 1.0 - above, 1.0 - q], 0));
    let sum = sums.at(0, 0) + is_mirrored.select(alternating(s) * (sums.at(0, 1) - sums.at(0, 2)), 0);
    let is_pole = q.le(0) & is_whole(q);
    let is_undefined = s.lt(1) | is_pole | (q.lt(0) & !is_whole(s));
    let is_infinite = s.eq(1) | (s.gt(1) & is_pole & (s % 2).eq(0));
    is_infinite.select(s.like(f64::INFINITY), is_undefined.select(s.like(f64::NAN), sum))
}

fn euler_maclaurin<'b>(s: Value<'b>, q: Value<'b>) -> Value<'b> {
    let count = 2 * LARGE as usize;
    let add_term = |n: Value<'b>, head: &[Value<'b>]| vec![head[0] + (q + n.convert(DType::F64)).pow(-s)];
    let (head, start) = (q.builder().repeat_times(count, &[q.full_like(0)], add_term)[0], q + count);
    let (first, mut tail, mut factor) = (start.pow(-s), start / (s - 1) + 0.5, s / (2.0 * start));
    for (k, b) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        tail = tail + b * factor;
        factor = factor * ((s + (k - 1.0)) * (s + k) / ((k + 1.0) * (k + 2.0) * start * start));
    }
    first.eq(0).select(head, head + first * tail)
}

/// The mass of the gamma distribution on the side of `x` where it can be computed accurately.
pub(super) struct LoweredTail<'b> {
    is_upper: Value<'b>,
    /// `xᵃ e⁻ˣ / Γ(a)`, the unit of the next two.
    pub scale: Value<'b>,
    mass: Value<'b>,
    /// The derivative by `a` of the mass below `x`.
    pub lower_slope: Value<'b>,
}

impl<'b> LoweredTail<'b> {
    pub fn new(a: Value<'b>, x: Value<'b>) -> Self {
        let (is_upper, is_defined) = (x.gt(a.max(1)), a.gt(0) & x.ge(0));
        let is_regular = is_defined & a.is_finite() & x.is_finite();
        let regular = |value| is_regular.select(value, is_defined.select(a.like(0), f64::NAN));
        let [fraction, fraction_slope] = continued_fraction(a, x, is_regular & is_upper);
        let [sum, sum_slope] = series(a, x, is_regular & !is_upper);
        let spread = x.log() - lower_psi(is_upper.select(a, a + 1));
        LoweredTail {
            is_upper,
            scale: regular((a * x.log() - x - a.special("lgamma", &[])).exp()),
            mass: regular(is_upper.select(fraction, sum / a)),
            lower_slope: regular(is_upper.select(-fraction_slope - fraction * spread, (sum_slope + sum * spread) / a)),
        }
    }

    pub fn mass(&self, is_upper: bool) -> Value<'b> {
        let own = self.scale * self.mass;
        self.is_upper.eq(is_upper).select(own, 1.0 - own)
    }
}

fn series<'b>(a: Value<'b>, x: Value<'b>, is_wanted: Value<'b>) -> [Value<'b>; 2] {
    let state = a.builder().repeat_each(is_wanted, &[1, 0, 1, 0].map(|start| a.like(start)), |iteration, state| {
        let n = (iteration + 1).convert(DType::F64);
        let (term, harmonic) = (state[2] * x / (a + n), state[3] + 1.0 / (a + n));
        let sum = state[0] + term;
        (vec![sum, state[1] - term * harmonic, term, harmonic], term.gt(f64::EPSILON * sum) & n.lt(MOST_TERMS - 1))
    });
    [state[0], state[1]]
}

/// The state is the result and its slope, and then two convergents: numerator, its slope, denominator, its slope.
fn continued_fraction<'b>(a: Value<'b>, x: Value<'b>, is_wanted: Value<'b>) -> [Value<'b>; 2] {
    let (first, zero, one) = (1.0 / (x - a + 1), a.like(0), a.like(1));
    let initial = [first, first * first, zero, zero, first, zero, first, zero, one, -first];
    let state = a.builder().repeat_each(is_wanted, &initial, |iteration, state| {
        let (n, older, newer) = ((iteration + 1).convert(DType::F64), &state[2..6], &state[6..]);
        let (below, above) = (x - a + 2.0 * n + 1, n * (a - n));
        let next = [0, 2].map(|part| {
            let (old, old_slope, new, new_slope) = (older[part], older[part + 1], newer[part], newer[part + 1]);
            [below * new + above * old, below * new_slope - new + above * old_slope + n * old]
        });
        let scaled: Vec<_> = newer.iter().chain(next.as_flattened()).map(|&value| value / next[1][0]).collect();
        let (value, slope) = (scaled[4], scaled[5] - scaled[4] * scaled[7]);
        let change = (value - state[0]).abs() + (slope - state[1]).abs();
        let goes_on = change.gt(8.0 * f64::EPSILON * (value.abs() + slope.abs())) & n.lt(MOST_TERMS - 1);
        ([vec![value, slope], scaled].concat(), goes_on)
    });
    [state[0], state[1]]
}
