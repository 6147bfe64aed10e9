//! The builders of random ops.

use tensorweir_core::NodeBuilder;

use super::choose::{KEYED_SHUFFLE, MULTINOMIAL, SEEDED_MULTINOMIAL, SHUFFLE};
use super::draw::{INTEGERS, KEYED_INTEGERS, KEYED_NORMAL, KEYED_TRUNCATED, KEYED_UNIFORM, NORMAL, TRUNCATED, UNIFORM};
use super::source::{GET_KEY_COUNTER, PHILOX, RandomOptions};
use crate::support::prelude::*;

/// Starts a node whose first input is `first`, and whose next three stem from `seed`.
#[track_caller]
fn keyed<'g>(graph: &'g Graph, op: &'static Op, first: impl Operand<'g>, seed: impl Operand<'g>) -> NodeBuilder<'g> {
    let [key, counter] = graph.node(&GET_KEY_COUNTER).input(seed).outputs();
    graph.node(op).input(first).input(key).input(counter).input(PHILOX)
}

macro_rules! distributions {
    ($($(#[$doc:meta])* $plain:ident, $with:ident, $stateless:ident = $op:ident, $keyed:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $plain<'g>(graph: &'g Graph, shape: impl Operand<'g>, dtype: DType) -> Output<'g> {
            $with(graph, shape, dtype, RandomOptions::default())
        }

        #[doc = concat!("[`", stringify!($plain), "`] with a seed of its own.")]
        #[track_caller]
        pub fn $with<'g>(graph: &'g Graph, shape: impl Operand<'g>, dtype: DType, options: RandomOptions) -> Output<'g> {
            options.node(graph, &$op).input(shape).attr("dtype", dtype).output()
        }

        #[doc = concat!("[`", stringify!($plain), "`] as a pure function of `seed`, which is two integers.")]
        #[track_caller]
        pub fn $stateless<'g>(
            graph: &'g Graph,
            shape: impl Operand<'g>,
            dtype: DType,
            seed: impl Operand<'g>,
        ) -> Output<'g> {
            keyed(graph, &$keyed, shape, seed).attr("dtype", dtype).output()
        }
    )*};
}

distributions! {
    /// Floats from 0 up to, but not including, 1. Scale and shift them for another range.
    uniform, uniform_with, stateless_uniform = UNIFORM, KEYED_UNIFORM;
    /// Floats from the normal distribution with mean 0 and standard deviation 1.
    normal, normal_with, stateless_normal = NORMAL, KEYED_NORMAL;
    /// Like [`normal`], but a value that is not between -2 and 2 is drawn again.
    truncated_normal, truncated_normal_with, stateless_truncated_normal = TRUNCATED, KEYED_TRUNCATED;
}

/// Integers from `low` up to, but not including, `high`, and of their type.
#[track_caller]
pub fn uniform_int<'g>(
    graph: &'g Graph,
    shape: impl Operand<'g>,
    low: impl Operand<'g>,
    high: impl Operand<'g>,
) -> Output<'g> {
    uniform_int_with(graph, shape, low, high, RandomOptions::default())
}

/// [`uniform_int`] with a seed of its own.
#[track_caller]
pub fn uniform_int_with<'g>(
    graph: &'g Graph,
    shape: impl Operand<'g>,
    low: impl Operand<'g>,
    high: impl Operand<'g>,
    options: RandomOptions,
) -> Output<'g> {
    options.node(graph, &INTEGERS).input(shape).input(low).input(high).output()
}

/// [`uniform_int`] as a pure function of `seed`, which is two integers.
#[track_caller]
pub fn stateless_uniform_int<'g>(
    graph: &'g Graph,
    shape: impl Operand<'g>,
    low: impl Operand<'g>,
    high: impl Operand<'g>,
    seed: impl Operand<'g>,
) -> Output<'g> {
    keyed(graph, &KEYED_INTEGERS, shape, seed).input(low).input(high).output()
}

/// Draws `int64` classes, `[batch, samples]`, with the probabilities that `logits`, `[batch, classes]`, give them.
#[track_caller]
pub fn categorical<'g>(logits: Output<'g>, samples: impl Operand<'g>) -> Output<'g> {
    categorical_with(logits, samples, RandomOptions::default())
}

/// [`categorical`] with a seed of its own.
#[track_caller]
pub fn categorical_with<'g>(logits: Output<'g>, samples: impl Operand<'g>, options: RandomOptions) -> Output<'g> {
    options.node(logits.graph(), &MULTINOMIAL).input(logits).input(samples).output()
}

/// [`categorical`] as a pure function of `seed`, which is two integers.
#[track_caller]
pub fn stateless_categorical<'g>(logits: Output<'g>, samples: impl Operand<'g>, seed: impl Operand<'g>) -> Output<'g> {
    logits.apply(&SEEDED_MULTINOMIAL).input(samples).input(seed).output()
}

/// `x` in a random order along its first dimension.
#[track_caller]
pub fn shuffle(x: Output<'_>) -> Output<'_> {
    shuffle_with(x, RandomOptions::default())
}

/// [`shuffle`] with a seed of its own.
#[track_caller]
pub fn shuffle_with(x: Output<'_>, options: RandomOptions) -> Output<'_> {
    options.node(x.graph(), &SHUFFLE).input(x).output()
}

/// [`shuffle`] as a pure function of `seed`, which is two integers.
#[track_caller]
pub fn stateless_shuffle<'g>(x: Output<'g>, seed: impl Operand<'g>) -> Output<'g> {
    keyed(x.graph(), &KEYED_SHUFFLE, x, seed).output()
}
