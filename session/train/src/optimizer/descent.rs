//! Steps along the gradient, with and without momentum.

use tensorweir_core::Operation;
use tensorweir_core::op::Grad;

use super::optimizer;
use super::update::{Rule, Update};

optimizer! {
    /// Stochastic gradient descent: `variable -= learning_rate * gradient`.
    GradientDescent() {}
}

impl<'g> Rule<'g> for GradientDescent<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g> {
        match update.grad {
            Grad::Slices(slices) => update.variable.scatter_sub(slices.indices, slices.values * update.rate),
            _ => update.apply("GradientDescent", &[], &[update.rate], &[]).operation(),
        }
    }
}

optimizer! {
    /// Descent with `velocity = momentum * velocity + gradient` in place of the gradient.
    Momentum(momentum) {
        /// Whether to step from where the velocity is about to lead.
        nesterov: bool = false,
    }
}

impl<'g> Rule<'g> for Momentum<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g> {
        let slots = self.slots.get_or_fill(update.variable, "Momentum", &[0.0]);
        let node = update.apply("Momentum", &slots, &[update.rate], &[update.scalar(self.momentum)]);
        node.attr("use_nesterov", self.nesterov).operation()
    }
}
