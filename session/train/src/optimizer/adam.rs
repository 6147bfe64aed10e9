//! Adam.

use tensorweir_core::op::{Grad, IndexedSlices};
use tensorweir_core::{Operation, Output};
use tensorweir_ops::state::Variable;
use tensorweir_ops::{basic, math};

use super::optimizer;
use super::update::{Rule, Update, summed_by_index};
use crate::slots::companion;

optimizer! {
    /// Steps along a moving average of the gradients, divided by the root of a moving average of their squares.
    /// A learning rate of 0.001 is usual.
    Adam() {
        /// The share of the first average that each step keeps.
        beta1: f64 = 0.9,
        /// The share of the second average that each step keeps.
        beta2: f64 = 0.999,
        /// Added to the root.
        epsilon: f64 = 1e-8,
        /// Whether a gradient of slices changes only its own rows, which is far cheaper for a large table.
        /// Otherwise every row keeps moving with its average, as in TensorFlow.
        lazy: bool = false,
    }
}

impl<'g> Adam<'g> {
    /// `beta1` and `beta2` to the power of the step number. All variables share them, and they live with the first.
    fn powers(&self, variable: Variable<'g>) -> [Variable<'g>; 2] {
        if let [beta1_power, beta2_power, ..] = self.slots.all()[..] {
            return [beta1_power, beta2_power];
        }
        let powers = [("beta1_power", self.beta1), ("beta2_power", self.beta2)]
            .map(|(name, beta)| companion(variable, name, || variable.graph().constant(beta as f32)));
        self.slots.get_or_make(powers[0], || powers.to_vec());
        powers
    }

    fn update_rows(
        &self,
        update: Update<'g>,
        slices: IndexedSlices<'g>,
        slots: &[Variable<'g>],
        powers: [Output<'g>; 2],
    ) -> Operation<'g> {
        let IndexedSlices { values, indices, .. } = summed_by_index(slices);
        let m = slots[0].gather(indices) * self.beta1 + values * (1.0 - self.beta1);
        let v = slots[1].gather(indices) * self.beta2 + math::square(values) * (1.0 - self.beta2);
        let step = update.rate * math::sqrt(1 - powers[1]) / (1 - powers[0]) * m / (math::sqrt(v) + self.epsilon);
        let writes = [
            slots[0].scatter_update(indices, m),
            slots[1].scatter_update(indices, v),
            update.variable.scatter_update(indices, update.variable.gather(indices) - step),
        ];
        basic::group(update.variable.graph(), writes)
    }
}

impl<'g> Rule<'g> for Adam<'g> {
    fn update(&self, update: Update<'g>) -> Operation<'g> {
        let powers = self.powers(update.variable).map(|power| math::cast(power.read(), update.variable.dtype()));
        let slots = self.slots.get_or_fill(update.variable, "Adam", &[0.0, 0.0]);
        if let (Grad::Slices(slices), true) = (update.grad, self.lazy) {
            return self.update_rows(update, slices, &slots, powers);
        }
        let [beta1, beta2, epsilon] = [self.beta1, self.beta2, self.epsilon].map(|value| update.scalar(value));
        let update = Update { grad: update.grad.to_dense().map_or(Grad::Absent, Grad::Dense), ..update };
        update.apply("Adam", &slots, &[powers[0], powers[1], update.rate, beta1, beta2, epsilon], &[]).operation()
    }

    fn finish(&self, variables: &[Variable<'g>]) -> Vec<Operation<'g>> {
        let powers = self.powers(variables[0]).into_iter().zip([self.beta1, self.beta2]);
        let decay = |(power, beta): (Variable<'g>, f64)| {
            power.graph().colocate_with(power.handle(), || power.assign(power.read() * beta))
        };
        powers.map(decay).collect()
    }
}
