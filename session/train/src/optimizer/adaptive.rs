//! Rules that scale each element's step by the size of its past gradients.

use tensorweir_core::Operation;

use super::optimizer;
use super::update::{Rule, Update};

optimizer! {
    /// Divides each step by the root of the sum of all squared gradients so far.
    Adagrad() {
        /// Where that sum starts. It must be positive.
        initial_accumulator: f64 = 0.1,
    }
}

impl<'g> Rule<'g> for Adagrad<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g> {
        let slots = self.slots.get_or_fill(update.variable, "Adagrad", &[self.initial_accumulator]);
        update.apply("Adagrad", &slots, &[update.rate], &[]).operation()
    }
}

optimizer! {
    /// Divides each step by the root of a moving average of squared gradients.
    RmsProp() {
        /// The share of that average that each step keeps.
        decay: f64 = 0.9,
        /// The share of the last step that is added to the next.
        momentum: f64 = 0.0,
        /// Added under the root.
        epsilon: f64 = 1e-10,
        /// Whether to use the variance of the gradients instead of their mean square.
        centered: bool = false,
    }
}

impl<'g> Rule<'g> for RmsProp<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g> {
        let (rule, initial) =
            if self.centered { ("CenteredRMSProp", &[1.0, 0.0, 0.0][..]) } else { ("RMSProp", &[1.0, 0.0][..]) };
        let mut slots = self.slots.get_or_fill(update.variable, "RMSProp", initial);
        if self.centered {
            // The op takes the mean first, though TensorFlow numbers that slot second.
            slots.swap(0, 1);
        }
        let [decay, momentum, epsilon] = [self.decay, self.momentum, self.epsilon].map(|value| update.scalar(value));
        update.apply(rule, &slots, &[update.rate, decay, momentum, epsilon], &[]).operation()
    }
}

optimizer! {
    /// Scales each gradient by the ratio of recent steps to recent gradients. A learning rate of 1 is the published rule.
    Adadelta() {
        /// The share of the two moving averages that each step keeps.
        rho: f64 = 0.95,
        /// Added under both roots.
        epsilon: f64 = 1e-8,
    }
}

impl<'g> Rule<'g> for Adadelta<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g> {
        let slots = self.slots.get_or_fill(update.variable, "Adadelta", &[0.0, 0.0]);
        update
            .apply("Adadelta", &slots, &[update.rate, update.scalar(self.rho), update.scalar(self.epsilon)], &[])
            .operation()
    }
}
