//! Optimizers: from gradients to a node that updates the variables.

mod adam;
mod adaptive;
mod descent;
mod ftrl;
mod multi;
mod update;

pub use adam::Adam;
pub use adaptive::{Adadelta, Adagrad, RmsProp};
pub use descent::{GradientDescent, Momentum};
pub use ftrl::Ftrl;
pub use multi::MultiOptimizer;
use tensorweir_core::op::Grad;
use tensorweir_core::{Operation, Output, Result, ensure};
use tensorweir_ops::gradients;
use tensorweir_ops::state::{Variable, Variables};
pub(crate) use update::without_repeats;

/// A rule for changing variables by their gradients. Defaults, formulas and the names of slots are TensorFlow 1's.
///
/// A learning rate is a number, or a scalar tensor such as a [`schedule`](crate::schedule) or a placeholder.
/// An optimizer adds variables of its own, so take the graph's initializer and make a saver afterwards.
/// In a strategy's step it sums the gradients of all replicas, and computes a schedule anew for each step.
pub trait Optimizer<'g> {
    /// A node that takes one step. Variables whose gradient is absent are left alone, and of those whose gradient is
    /// slices, only the rows in the slices change, unless the optimizer says otherwise.
    #[track_caller]
    fn apply_gradients(&self, grads: &[(Grad<'g>, Variable<'g>)]) -> Result<Operation<'g>>;

    /// The variables that the optimizer has added so far.
    fn variables(&self) -> Vec<Variable<'g>>;

    /// A node that takes one step to lower `loss`, changing every trainable variable that it depends on.
    #[track_caller]
    fn minimize(&self, loss: Output<'g>) -> Result<Operation<'g>> {
        self.minimize_over(loss, &loss.check()?.graph().trainable_variables())
    }

    /// Like [`minimize`](Optimizer::minimize), changing only `variables`.
    #[track_caller]
    fn minimize_over(&self, loss: Output<'g>, variables: &[Variable<'g>]) -> Result<Operation<'g>> {
        ensure!(!variables.is_empty(), InvalidArgument, "there are no variables to train");
        let grads: Vec<_> = gradients(loss, variables)?.into_iter().zip(variables.iter().copied()).collect();
        self.apply_gradients(&grads)
    }
}

/// Declares an optimizer's struct, its constructor and a setter for each option.
macro_rules! optimizer {
    ($(#[$doc:meta])* $name:ident($($required:ident),*) {
        $($(#[$option_doc:meta])* $option:ident: $type:ty = $default:expr,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<'g> {
            learning_rate: tensorweir_core::graph::Input<'g>,
            slots: $crate::slots::Slots<'g>,
            $($required: f64,)*
            $($option: $type,)*
        }

        impl<'g> $name<'g> {
            /// The optimizer with its options at their defaults.
            #[track_caller]
            pub fn new(learning_rate: impl tensorweir_core::Operand<'g>, $($required: f64),*) -> Self {
                let slots = Default::default();
                Self { learning_rate: learning_rate.into_input(), slots, $($required,)* $($option: $default,)* }
            }

            $(
                $(#[$option_doc])*
                #[doc = concat!("\n\nThe default is `", stringify!($default), "`.")]
                #[must_use]
                pub fn $option(self, $option: $type) -> Self {
                    Self { $option, ..self }
                }
            )*
        }

        impl<'g> $crate::Optimizer<'g> for $name<'g> {
            fn apply_gradients(
                &self,
                grads: &[(tensorweir_core::op::Grad<'g>, tensorweir_ops::state::Variable<'g>)],
            ) -> tensorweir_core::Result<tensorweir_core::Operation<'g>> {
                $crate::optimizer::update::apply_all(self, stringify!($name), &self.learning_rate, grads)
            }

            fn variables(&self) -> Vec<tensorweir_ops::state::Variable<'g>> {
                self.slots.all()
            }
        }
    };
}

use optimizer;
