//! Exponential moving averages of variables.

use tensorweir_core::{Graph, Operation, Output};
use tensorweir_ops::state::Variable;
use tensorweir_ops::{basic, math};

use crate::slots::{Slots, companion, initial_value};

/// Keeps averages of variables over training, which often predict better than the last values do.
///
/// An average starts at its variable's initial value, and is named `{variable}/ExponentialMovingAverage`.
#[derive(Debug)]
pub struct MovingAverage<'g> {
    decay: f64,
    step: Option<Output<'g>>,
    averages: Slots<'g>,
}

impl<'g> MovingAverage<'g> {
    /// Each update keeps the share `decay` of the average. 0.999 is usual.
    pub fn new(decay: f64) -> MovingAverage<'g> {
        MovingAverage { decay, step: None, averages: Slots::default() }
    }

    /// Caps the decay at `(1 + step) / (10 + step)`, so that the initial values fade quickly.
    #[must_use]
    pub fn warm_up(self, step: Output<'g>) -> MovingAverage<'g> {
        MovingAverage { step: Some(step), ..self }
    }

    /// A node that moves the average of each of `variables` toward it.
    #[track_caller]
    pub fn update(&self, graph: &'g Graph, variables: &[Variable<'g>]) -> Operation<'g> {
        let update = |&variable: &Variable<'g>| {
            let name = format!("{}/ExponentialMovingAverage", variable.name());
            let average =
                self.averages.get_or_make(variable, || vec![companion(variable, &name, || initial_value(variable))])[0];
            let gap = average.read() - variable;
            let decay = self.step.map(|step| math::cast(step, gap.dtype()));
            let decay = decay.map_or_else(|| gap.alike(self.decay), |n| math::minimum((1 + n) / (10 + n), self.decay));
            average.assign_sub(gap * (1 - decay))
        };
        graph.as_caller(|| {
            graph.name_scope("ExponentialMovingAverage", || basic::group(graph, variables.iter().map(update)))
        })
    }

    /// The average of a variable that was given to [`update`](MovingAverage::update).
    pub fn average(&self, variable: Variable<'g>) -> Option<Variable<'g>> {
        self.averages.get(variable)?.pop()
    }
}
