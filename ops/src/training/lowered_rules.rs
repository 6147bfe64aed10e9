//! The arithmetic of each optimizer in XLA, in the order of operations of [`rules`](super::rules).

use super::lower::Step;
use crate::support::prelude::hlo::Value;

fn first<'b, const N: usize>(values: &[Value<'b>]) -> [Value<'b>; N] {
    std::array::from_fn(|index| values[index])
}

/// A moving average that keeps the share `decay` of its past.
fn blend<'b>(average: Value<'b>, value: Value<'b>, decay: Value<'b>) -> Value<'b> {
    average + (value - average) * (1.0 - decay)
}

/// The maximum, in which NaN loses.
fn larger_number<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    (a.gt(b) | b.ne(b)).select(a, b)
}

pub(super) fn gradient_descent<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    vec![step.state[0] - step.gradient * step.scalars[0]]
}

pub(super) fn momentum<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, sum], [rate, momentum], gradient) = (first(step.state), first(step.scalars), step.gradient);
    let sum = sum * momentum + gradient;
    vec![weight - if step.flag { gradient * rate + sum * momentum * rate } else { sum * rate }, sum]
}

pub(super) fn keras_momentum<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, velocity], [rate, momentum], gradient) = (first(step.state), first(step.scalars), step.gradient);
    let velocity = velocity * momentum - gradient * rate;
    vec![weight + if step.flag { velocity * momentum - gradient * rate } else { velocity }, velocity]
}

/// Adam's corrected rate and its two new moments.
fn moments<'b>(step: &Step<'_, 'b>) -> [Value<'b>; 3] {
    let ([_, m, v], [beta1_power, beta2_power, rate, beta1, beta2]) = (first(step.state), first(step.scalars));
    let rate = rate * (1.0 - beta2_power).sqrt() / (1.0 - beta1_power);
    [rate, blend(m, step.gradient, beta1), blend(v, step.gradient * step.gradient, beta2)]
}

pub(super) fn adam<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([rate, m, v], [.., beta1, _, epsilon]) = (moments(step), first::<6>(step.scalars));
    let direction = if step.flag { step.gradient * (1.0 - beta1) + beta1 * m } else { m };
    vec![step.state[0] - direction * rate / (v.sqrt() + epsilon), m, v]
}

pub(super) fn amsgrad<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([rate, m, v], epsilon) = (moments(step), step.scalars[5]);
    let largest_v = larger_number(step.state[3], v);
    vec![step.state[0] - m * rate / (largest_v.sqrt() + epsilon), m, v, largest_v]
}

pub(super) fn adamax<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, m, v], [beta1_power, rate, beta1, beta2, epsilon]) = (first(step.state), first(step.scalars));
    let (m, v) = (blend(m, step.gradient, beta1), larger_number(beta2 * v, step.gradient.abs()));
    vec![weight - rate / (1.0 - beta1_power) * (m / (v + epsilon)), m, v]
}

pub(super) fn adagrad<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, sum], rate, gradient) = (first(step.state), step.scalars[0], step.gradient);
    let sum = if step.flag { sum + gradient * gradient } else { sum };
    let root = step.scalars.get(1).map_or_else(|| sum.sqrt(), |&epsilon| sum.sqrt() + epsilon);
    vec![weight - gradient * rate / root, sum]
}

pub(super) fn adadelta<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, squares, squared_changes], [rate, decay, epsilon]) = (first(step.state), first(step.scalars));
    let squares = blend(squares, step.gradient * step.gradient, decay);
    let change = (squared_changes + epsilon).sqrt() / (squares + epsilon).sqrt() * step.gradient;
    vec![weight - change * rate, squares, blend(squared_changes, change * change, decay)]
}

pub(super) fn rms_prop<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, squares, velocity], [rate, decay, momentum, epsilon]) = (first(step.state), first(step.scalars));
    let squares = blend(squares, step.gradient * step.gradient, decay);
    let velocity = velocity * momentum + step.gradient * rate / (squares + epsilon).sqrt();
    vec![weight - velocity, squares, velocity]
}

pub(super) fn centered_rms_prop<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, mean, squares, velocity], gradient) = (first(step.state), step.gradient);
    let [rate, decay, momentum, epsilon] = first(step.scalars);
    let (mean, squares) = (blend(mean, gradient, decay), blend(squares, gradient * gradient, decay));
    let velocity = velocity * momentum + gradient * rate / (squares - mean * mean + epsilon).sqrt();
    vec![weight - velocity, mean, squares, velocity]
}

pub(super) fn ftrl<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let ([weight, sum, linear], [rate, l1, l2], gradient) = (first(step.state), first(step.scalars), step.gradient);
    let power = step.scalars[step.scalars.len() - 1];
    let shrinkage = if step.scalars.len() > 4 { step.scalars[3] } else { rate.like(0) };
    step.require(if step.flag { rate.ge(0) } else { rate.gt(0) }, "lr must be positive");
    step.require(power.le(0), "lr_power must not be positive");
    step.require(l1.ge(0) & l2.ge(0) & shrinkage.ge(0), NEGATIVE_PENALTY);
    let (scale, divisor) = if step.flag { (rate, rate.like(1)) } else { (rate.like(1), rate) };
    let root = |sum: Value<'b>| power.eq(-0.5).select(sum.sqrt(), sum.pow(-power));
    let new_sum = sum + gradient * gradient;
    let (old_root, new_root) = (root(sum), root(new_sum));
    let linear = linear + (gradient + 2.0 * shrinkage * weight) * scale - (new_root - old_root) / divisor * weight;
    let excess = soft_threshold(linear, l1 * scale);
    vec![excess.eq(0).select(excess, -excess / (new_root / divisor + 2.0 * l2 * scale)), new_sum, linear]
}

const NEGATIVE_PENALTY: &str = "a regularization strength cannot be negative or NaN";

fn proximal<'b>(step: &Step<'_, 'b>, rate: Value<'b>) -> Value<'b> {
    let [_, l1, l2] = first(step.scalars);
    soft_threshold(step.state[0] - rate * step.gradient, rate * l1) / (1.0 + rate * l2)
}

pub(super) fn proximal_descent<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    vec![proximal(step, step.scalars[0])]
}

pub(super) fn proximal_adagrad<'b>(step: &Step<'_, 'b>) -> Vec<Value<'b>> {
    let [rate, l1, l2] = first(step.scalars);
    step.require(rate.gt(0), "lr must be positive");
    step.require(l1.ge(0) & l2.ge(0), NEGATIVE_PENALTY);
    let sum = step.state[1] + step.gradient * step.gradient;
    vec![proximal(step, rate / sum.sqrt()), sum]
}

/// Moves `value` toward zero by `amount`, without crossing it.
fn soft_threshold<'b>(value: Value<'b>, amount: Value<'b>) -> Value<'b> {
    value.abs().le(amount).select(value.like(0), value.lt(0).select(value + amount, value - amount))
}
