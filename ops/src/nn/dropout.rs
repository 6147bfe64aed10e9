//! Dropout.

use tensorweir_core::graph::Input;

use crate::array::shape;
use crate::math::{greater_equal, select};
use crate::random::{RandomOptions, uniform_with};
use crate::support::prelude::*;

/// The rarely needed settings of [`dropout_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DropoutOptions<'g> {
    random: RandomOptions,
    noise_shape: Option<Input<'g>>,
}

impl<'g> DropoutOptions<'g> {
    /// See [`RandomOptions::seed`].
    pub fn seed(self, seed: i64) -> Self {
        DropoutOptions { random: self.random.seed(seed), ..self }
    }

    /// The shape of the random choices, which is broadcast: along a size of 1, elements are kept or dropped together.
    #[track_caller]
    pub fn noise_shape(self, shape: impl Operand<'g>) -> Self {
        DropoutOptions { noise_shape: Some(shape.into_input()), ..self }
    }
}

/// Sets each element to zero with probability `rate`, and divides the others by `1 - rate` to keep the expected sum.
///
/// Make `rate` a placeholder to feed 0 when evaluating.
#[track_caller]
pub fn dropout<'g>(x: Output<'g>, rate: impl Operand<'g>) -> Output<'g> {
    dropout_with(x, rate, DropoutOptions::default())
}

/// [`dropout`] with a seed or a noise shape.
#[track_caller]
pub fn dropout_with<'g>(x: Output<'g>, rate: impl Operand<'g>, options: DropoutOptions<'g>) -> Output<'g> {
    let (graph, rate) = (x.graph(), rate.into_input());
    if let Input::Literal(rate) = &rate {
        match rate.convert(DType::F64).and_then(|rate| rate.scalar::<f64>()) {
            Ok(0.0) => return x,
            Ok(0.0..1.0) => {}
            _ => return graph.mistake(error!(InvalidArgument, "the dropout rate must be in [0, 1), not {rate}")),
        }
    }
    graph.as_caller(|| {
        graph.name_scope("dropout", || {
            let (rate, noise_shape) = (x.alike(rate), options.noise_shape.unwrap_or_else(|| shape(x).into_input()));
            let noise = uniform_with(graph, noise_shape, x.dtype(), options.random);
            select(greater_equal(noise, rate), x * (1.0 / (1.0 - rate)), 0)
        })
    })
}
