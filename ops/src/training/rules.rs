//! The arithmetic of each optimizer.

use std::fmt::Display;

use num_traits::Float;
use tensorweir_cpu::{Adam, Momentum, Real, for_each_chunk, vectorized};

use super::kernel::Update;
use crate::support::prelude::*;

pub(super) trait Weight: Real + Float + Display + Send + Sync {}

impl<T: Real + Float + Display + Send + Sync> Weight for T {}

/// The work for one element, relative to an addition.
const COST: usize = 8;

/// Runs a block for each element, in threads, with the variables bound to `&mut T` and the gradient to `T`.
macro_rules! each_element {
    ($update:ident, |$($state:ident),+; $gradient:ident| $body:block) => {{
        let [$($state),+] = $update.state else { unreachable!("the op declares these variables") };
        let all = $update.gradient;
        #[allow(unused_parens)]
        for_each_chunk($update.workers, all.len(), COST, ($(&mut **$state),+), |range, ($($state),+)| {
            vectorized(#[inline(always)] || {
                let gradients = &all[range];
                $(let $state = &mut $state[..gradients.len()];)+
                for (index, &$gradient) in gradients.iter().enumerate() {
                    $(let $state = &mut $state[index];)+
                    $body
                }
            })
        });
        Ok(())
    }};
}

impl<T: Weight> Update<'_, '_, T> {
    fn scalars<const N: usize>(&self) -> [T; N] {
        std::array::from_fn(|index| self.scalars[index])
    }
}

/// A moving average that keeps the share `decay` of its past.
#[inline(always)]
fn blend<T: Weight>(average: T, value: T, decay: T) -> T {
    average + (value - average) * (T::one() - decay)
}

pub(super) fn gradient_descent<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    tensorweir_cpu::gradient_descent(update.workers, update.scalars[0], update.state[0], update.gradient);
    Ok(())
}

pub(super) fn momentum<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [learning_rate, momentum] = update.scalars();
    let [weights, accumulator] = update.state else { unreachable!("the op declares these variables") };
    Momentum { learning_rate, momentum, nesterov: update.flag }.apply(
        update.workers,
        weights,
        accumulator,
        update.gradient,
    );
    Ok(())
}

pub(super) fn keras_momentum<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let ([rate, momentum], nesterov) = (update.scalars(), update.flag);
    each_element!(update, |weight, velocity; gradient| {
        *velocity = *velocity * momentum - gradient * rate;
        *weight = *weight + if nesterov { *velocity * momentum - gradient * rate } else { *velocity };
    })
}

pub(super) fn adam<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [beta1_power, beta2_power, learning_rate, beta1, beta2, epsilon] = update.scalars();
    let [weights, m, v] = update.state else { unreachable!("the op declares these variables") };
    let step = Adam { learning_rate, beta1, beta2, beta1_power, beta2_power, epsilon, nesterov: update.flag };
    step.apply(update.workers, weights, m, v, update.gradient);
    Ok(())
}

pub(super) fn amsgrad<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [beta1_power, beta2_power, rate, beta1, beta2, epsilon] = update.scalars();
    let rate = rate * (T::one() - beta2_power).sqrt() / (T::one() - beta1_power);
    each_element!(update, |weight, m, v, largest_v; gradient| {
        (*m, *v) = (blend(*m, gradient, beta1), blend(*v, gradient * gradient, beta2));
        *largest_v = Float::max(*largest_v, *v);
        *weight = *weight - *m * rate / (largest_v.sqrt() + epsilon);
    })
}

pub(super) fn adamax<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [beta1_power, rate, beta1, beta2, epsilon] = update.scalars();
    let rate = rate / (T::one() - beta1_power);
    each_element!(update, |weight, m, v; gradient| {
        (*m, *v) = (blend(*m, gradient, beta1), Float::max(beta2 * *v, gradient.abs()));
        *weight = *weight - rate * (*m / (*v + epsilon));
    })
}

pub(super) fn adagrad<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let (rate, epsilon) = (update.scalars[0], update.scalars.get(1).copied().unwrap_or(T::zero()));
    let accumulates = update.flag;
    each_element!(update, |weight, sum; gradient| {
        *sum = if accumulates { *sum + gradient * gradient } else { *sum };
        *weight = *weight - gradient * rate / (sum.sqrt() + epsilon);
    })
}

pub(super) fn adadelta<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [rate, decay, epsilon] = update.scalars();
    each_element!(update, |weight, squares, squared_steps; gradient| {
        *squares = blend(*squares, gradient * gradient, decay);
        let step = (*squared_steps + epsilon).sqrt() / (*squares + epsilon).sqrt() * gradient;
        *weight = *weight - step * rate;
        *squared_steps = blend(*squared_steps, step * step, decay);
    })
}

pub(super) fn rms_prop<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [rate, decay, momentum, epsilon] = update.scalars();
    each_element!(update, |weight, squares, velocity; gradient| {
        *squares = blend(*squares, gradient * gradient, decay);
        *velocity = *velocity * momentum + gradient * rate / (*squares + epsilon).sqrt();
        *weight = *weight - *velocity;
    })
}

pub(super) fn centered_rms_prop<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [rate, decay, momentum, epsilon] = update.scalars();
    each_element!(update, |weight, mean, squares, velocity; gradient| {
        (*mean, *squares) = (blend(*mean, gradient, decay), blend(*squares, gradient * gradient, decay));
        *velocity = *velocity * momentum + gradient * rate / (*squares - *mean * *mean + epsilon).sqrt();
        *weight = *weight - *velocity;
    })
}

pub(super) fn ftrl<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let ([rate, l1, l2], power) = (update.scalars(), update.scalars[update.scalars.len() - 1]);
    let shrinkage = if update.scalars.len() > 4 { update.scalars[3] } else { T::zero() };
    ensure!(rate > T::zero() || (update.flag && rate == T::zero()), InvalidArgument, "lr must be positive, not {rate}");
    ensure!(power <= T::zero(), InvalidArgument, "lr_power must not be positive, but is {power}");
    check_penalties(&[l1, l2, shrinkage])?;
    // With the flag, `linear` is kept multiplied by the learning rate.
    let (scale, divisor) = if update.flag { (rate, T::one()) } else { (T::one(), rate) };
    let two = T::one() + T::one();
    let root = |sum: T| if power * two == -T::one() { sum.sqrt() } else { sum.powf(-power) };
    each_element!(update, |weight, sum, linear; gradient| {
        let (old_root, new_sum) = (root(*sum), *sum + gradient * gradient);
        let new_root = root(new_sum);
        *linear = *linear + (gradient + two * shrinkage * *weight) * scale - (new_root - old_root) / divisor * *weight;
        let excess = soft_threshold(*linear, l1 * scale);
        *weight = if excess == T::zero() { excess } else { -excess / (new_root / divisor + two * l2 * scale) };
        *sum = new_sum;
    })
}

pub(super) fn proximal_descent<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [rate, l1, l2] = update.scalars();
    each_element!(update, |weight; gradient| {
        *weight = soft_threshold(*weight - rate * gradient, rate * l1) / (T::one() + rate * l2);
    })
}

pub(super) fn proximal_adagrad<T: Weight>(update: Update<'_, '_, T>) -> Result<()> {
    let [rate, l1, l2] = update.scalars();
    ensure!(rate > T::zero(), InvalidArgument, "lr must be positive, not {rate}");
    check_penalties(&[l1, l2])?;
    each_element!(update, |weight, sum; gradient| {
        *sum = *sum + gradient * gradient;
        let rate = rate / sum.sqrt();
        *weight = soft_threshold(*weight - rate * gradient, rate * l1) / (T::one() + rate * l2);
    })
}

/// Moves `value` toward zero by `amount`, without crossing it.
#[inline(always)]
fn soft_threshold<T: Weight>(value: T, amount: T) -> T {
    if value.abs() <= amount { T::zero() } else { value - amount * value.signum() }
}

fn check_penalties<T: Weight>(strengths: &[T]) -> Result<()> {
    let negative = strengths.iter().find(|strength| strength.is_nan() || **strength < T::zero());
    negative.map_or(Ok(()), |strength| Err(error!(InvalidArgument, "a regularization strength cannot be {strength}")))
}
