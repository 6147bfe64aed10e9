//! Vectorised transcendental functions of `f32` slices.

pub(crate) mod scalar;
mod softmax;

pub use softmax::{log_softmax, softmax};

use crate::Workers;
use crate::elementwise::{split, split_in_place};
use crate::simd::{Level, at_level};

/// The cost of one element, relative to an addition.
const COST: usize = 4;

/// A function of `f32` that is accurate to a few units in the last place, and right for NaN, infinities and zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// `e` to the power of `x`.
    Exp,
    /// The natural logarithm.
    Log,
    /// The hyperbolic tangent.
    Tanh,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The Gauss error function.
    Erf,
    /// `1 - erf(x)`.
    Erfc,
    /// `exp(x) - 1`.
    Expm1,
    /// `log(1 + x)`.
    Log1p,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
}

/// Runs a loop with `$f` naming the scalar form of a [`Function`].
macro_rules! with_scalar {
    ($function:expr, $f:ident => $body:expr) => {
        with_scalar!($function, $f => $body; Exp exp, Log log, Tanh tanh, Sigmoid sigmoid, Erf erf,
            Erfc erfc, Expm1 expm1, Log1p log1p, Sin sin, Cos cos)
    };
    ($function:expr, $f:ident => $body:expr; $($variant:ident $name:ident),*) => {
        match $function {
            $(Function::$variant => {
                use scalar::$name as $f;
                $body
            })*
        }
    };
}

impl Function {
    /// Sets `output[i]` to this function of `input[i]`.
    pub fn apply(self, workers: &dyn Workers, input: &[f32], output: &mut [f32]) {
        split(workers, COST, input, output, &|input, output| at_level!(L => self.run::<L>(input, output)));
    }

    /// Replaces each value by this function of it.
    pub fn apply_in_place(self, workers: &dyn Workers, values: &mut [f32]) {
        split_in_place(workers, COST, values, &|values| at_level!(L => self.run_in_place::<L>(values)));
    }

    #[inline(always)]
    fn run<L: Level>(self, input: &[f32], output: &mut [f32]) {
        with_scalar!(self, f => for (output, &input) in output.iter_mut().zip(input) {
            *output = f::<L>(input);
        });
        self.finish_huge_angles(output);
    }

    #[inline(always)]
    fn run_in_place<L: Level>(self, values: &mut [f32]) {
        with_scalar!(self, f => for value in values.iter_mut() {
            *value = f::<L>(*value);
        });
        self.finish_huge_angles(values);
    }

    /// The vectorised sine and cosine pass on the angles that they cannot reduce, which no result can be taken for.
    #[inline(always)]
    fn finish_huge_angles(self, results: &mut [f32]) {
        let slow = match self {
            Function::Sin => f32::sin,
            Function::Cos => f32::cos,
            _ => return,
        };
        if results.iter().fold(false, |any, x| any | (x.abs() > 1.0)) {
            results.iter_mut().filter(|x| x.abs() > 1.0).for_each(|x| *x = slow(*x));
        }
    }
}
