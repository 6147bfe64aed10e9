//! Learning rates that change with the step, to give to an optimizer in place of a number.
//!
//! Each function takes the step as a scalar of any numeric type, usually `global_step(&graph).read()`, and gives a
//! `float32` scalar. Optimizers cast it to the type of each variable.

use std::f64::consts::PI;

use tensorweir_core::{DType, Output, error};
use tensorweir_ops::math;

/// How the step is turned into a count of decay periods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decay {
    /// A little in every step.
    Smooth,
    /// All at once, at the end of each period.
    Staircase,
}

/// Computes in `float64`, which counts steps exactly.
#[track_caller]
fn schedule<'g>(name: &str, step: Output<'g>, length: u64, rate: impl FnOnce(Output<'g>) -> Output<'g>) -> Output<'g> {
    let graph = step.graph();
    if length == 0 {
        return graph.mistake(error!(InvalidArgument, "{name} needs a length of at least one step"));
    }
    graph.as_caller(|| graph.name_scope(name, || math::cast(rate(math::cast(step, DType::F64) / length), DType::F32)))
}

fn periods(progress: Output<'_>, decay: Decay) -> Output<'_> {
    if decay == Decay::Staircase { math::floor(progress) } else { progress }
}

/// `initial`, multiplied by `factor` every `period` steps.
#[track_caller]
pub fn exponential_decay(step: Output<'_>, initial: f64, factor: f64, period: u64, decay: Decay) -> Output<'_> {
    schedule("exponential_decay", step, period, |progress| {
        initial * math::pow(progress.alike(factor), periods(progress, decay))
    })
}

/// `initial / (1 + strength * step / period)`.
#[track_caller]
pub fn inverse_time_decay(step: Output<'_>, initial: f64, strength: f64, period: u64, decay: Decay) -> Output<'_> {
    schedule("inverse_time_decay", step, period, |progress| initial / (1.0 + strength * periods(progress, decay)))
}

/// From `initial` to `last` over `steps` steps, along `(1 - step / steps) ^ power`, and `last` from then on.
#[track_caller]
pub fn polynomial_decay(step: Output<'_>, initial: f64, last: f64, steps: u64, power: f64) -> Output<'_> {
    schedule("polynomial_decay", step, steps, |progress| {
        last + (initial - last) * math::pow(1.0 - math::minimum(progress, 1.0), power)
    })
}

/// From `initial` to `last` over `steps` steps, along half a cosine wave, and `last` from then on.
#[track_caller]
pub fn cosine_decay(step: Output<'_>, initial: f64, last: f64, steps: u64) -> Output<'_> {
    schedule("cosine_decay", step, steps, |progress| {
        last + (initial - last) / 2.0 * (1.0 + math::cos(PI * math::minimum(progress, 1.0)))
    })
}

/// `initial` up to and including the first boundary, and past each `(boundary, rate)` that rate. Boundaries must rise.
#[track_caller]
pub fn piecewise_constant<'g>(step: Output<'g>, initial: f64, changes: &[(u64, f64)]) -> Output<'g> {
    if !changes.is_sorted_by(|earlier, later| earlier.0 < later.0) {
        return step.graph().mistake(error!(InvalidArgument, "the boundaries of {changes:?} do not rise"));
    }
    schedule("piecewise_constant", step, 1, |step| {
        let change = |rate, &(boundary, later): &(u64, f64)| math::select(math::greater(step, boundary), later, rate);
        changes.iter().fold(step.alike(initial), change)
    })
}

/// `rate`, which may be another schedule, scaled up linearly so that it is whole from the last of `steps` steps on.
#[track_caller]
pub fn warm_up<'g>(step: Output<'g>, steps: u64, rate: Output<'g>) -> Output<'g> {
    schedule("warm_up", step, steps, |progress| {
        math::cast(rate, DType::F64) * math::minimum(progress + 1.0 / steps as f64, 1.0)
    })
}
