//! Optimizer updates in one pass over memory, with TensorFlow's formulas.

use crate::Shaped;
use crate::real::Float;
use crate::{Real, Workers, for_each_chunk, vectorized, zip_in_place};

/// `weights -= learning_rate * gradient`.
pub fn gradient_descent<T: Real>(workers: &dyn Workers, learning_rate: T, weights: &mut [T], gradient: &[T]) {
    T::apply_descent(workers, learning_rate, weights, gradient);
}

/// The scalars of one `ApplyMomentum` step.
#[derive(Clone, Copy, Debug)]
pub struct Momentum<T> {
    /// The size of the step.
    pub learning_rate: T,
    /// The share of the accumulator that is kept.
    pub momentum: T,
    /// Whether to step from where the momentum is about to lead.
    pub nesterov: bool,
}

impl<T: Real> Momentum<T> {
    /// Updates the weights and their accumulator. Subnormal accumulators become zero.
    pub fn apply(&self, workers: &dyn Workers, weights: &mut [T], accumulator: &mut [T], gradient: &[T]) {
        T::apply_momentum(workers, self, [weights, accumulator], gradient);
    }
}

/// The scalars of one `ApplyAdam` step.
#[derive(Clone, Copy, Debug)]
pub struct Adam<T> {
    /// The size of the step, before bias correction.
    pub learning_rate: T,
    /// The decay of the first moment.
    pub beta1: T,
    /// The decay of the second moment.
    pub beta2: T,
    /// `beta1` to the power of the step number.
    pub beta1_power: T,
    /// `beta2` to the power of the step number.
    pub beta2_power: T,
    /// Added to the root of the second moment.
    pub epsilon: T,
    /// Whether to step from where the first moment is about to lead.
    pub nesterov: bool,
}

impl<T: Real> Adam<T> {
    /// Updates the weights and their first and second moments, `m` and `v`. Subnormal moments become zero.
    pub fn apply(&self, workers: &dyn Workers, weights: &mut [T], m: &mut [T], v: &mut [T], gradient: &[T]) {
        T::apply_adam(workers, self, [weights, m, v], gradient);
    }
}

/// A moment whose gradient stays zero would otherwise decay into the subnormals, stick there, and slow every step.
#[inline(always)]
fn flushed<T: Float>(value: T) -> T {
    if value.abs() < T::min_positive_value() { T::ZERO } else { value }
}

pub(crate) fn descend<T: Float>(workers: &dyn Workers, rate: T, weights: &mut [T], gradient: &[T]) {
    let shape = [weights.len()];
    zip_in_place(workers, 1, weights, &shape, Shaped::new(gradient, &shape), move |weight, slope| {
        weight - slope * rate
    });
}

pub(crate) fn momentum<T: Float>(workers: &dyn Workers, step: &Momentum<T>, state: [&mut [T]; 2], gradient: &[T]) {
    assert!(state.iter().all(|slot| slot.len() == gradient.len()), "the slices differ in length");
    let [weights, accumulator] = state;
    for_each_chunk(workers, gradient.len(), 2, (weights, accumulator), |range, (weights, accumulator)| {
        vectorized(
            #[inline(always)]
            || momentum_run(*step, weights, accumulator, &gradient[range]),
        );
    });
}

#[inline(always)]
fn momentum_run<T: Float>(step: Momentum<T>, weights: &mut [T], accumulator: &mut [T], gradient: &[T]) {
    let Momentum { learning_rate: rate, momentum, nesterov } = step;
    for ((weight, accumulator), &slope) in weights.iter_mut().zip(accumulator).zip(gradient) {
        let speed = flushed(*accumulator * momentum + slope);
        *accumulator = speed;
        *weight = *weight - if nesterov { slope * rate + speed * momentum * rate } else { speed * rate };
    }
}

pub(crate) fn adam<T: Float>(workers: &dyn Workers, step: &Adam<T>, state: [&mut [T]; 3], gradient: &[T]) {
    assert!(state.iter().all(|slot| slot.len() == gradient.len()), "the slices differ in length");
    let [weights, m, v] = state;
    for_each_chunk(workers, gradient.len(), 4, (weights, m, v), |range, (weights, m, v)| {
        vectorized(
            #[inline(always)]
            || adam_run(*step, weights, m, v, &gradient[range]),
        );
    });
}

#[inline(always)]
fn adam_run<T: Float>(step: Adam<T>, weights: &mut [T], m: &mut [T], v: &mut [T], gradient: &[T]) {
    let rate = step.learning_rate * (T::ONE - step.beta2_power).sqrt() / (T::ONE - step.beta1_power);
    let (gain1, gain2) = (T::ONE - step.beta1, T::ONE - step.beta2);
    for (((weight, m), v), &slope) in weights.iter_mut().zip(m).zip(v).zip(gradient) {
        let (mean, square) = (flushed(*m + (slope - *m) * gain1), flushed(*v + (slope * slope - *v) * gain2));
        let direction = if step.nesterov { slope * gain1 + step.beta1 * mean } else { mean };
        (*m, *v, *weight) = (mean, square, *weight - direction * rate / (square.sqrt() + step.epsilon));
    }
}
