//! Follow the regularised leader.

use tensorweir_core::Operation;

use super::optimizer;
use super::update::{Rule, Update};

optimizer! {
    /// FTRL-Proximal, which with an L1 penalty drives many weights of a wide linear model to exactly zero.
    Ftrl() {
        /// How the rate falls with the sum of squared gradients. It must not be positive; 0 keeps the rate fixed.
        learning_rate_power: f64 = -0.5,
        /// Where that sum starts.
        initial_accumulator: f64 = 0.1,
        /// The strength of the L1 penalty.
        l1: f64 = 0.0,
        /// The strength of the L2 penalty that steadies the solution.
        l2: f64 = 0.0,
        /// The strength of an L2 penalty on the loss, which acts only on the rows that get a gradient.
        l2_shrinkage: f64 = 0.0,
    }
}

impl<'g> Rule<'g> for Ftrl<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g> {
        let slots = self.slots.get_or_fill(update.variable, "Ftrl", &[self.initial_accumulator, 0.0]);
        let [l1, l2, shrinkage, power] =
            [self.l1, self.l2, self.l2_shrinkage, self.learning_rate_power].map(|value| update.scalar(value));
        update.apply("FtrlV2", &slots, &[], &[update.rate, l1, l2, shrinkage, power]).operation()
    }
}
