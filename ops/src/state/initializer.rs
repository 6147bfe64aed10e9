//! Rules for the first value of a variable.

use std::ops::Range;

use crate::array::fill;
use crate::lists::pieces::{row, stacked};
use crate::random::{RandomOptions, normal_with, truncated_normal_with, uniform_with};
use crate::support::prelude::*;

/// The standard deviation of a unit normal distribution that is cut off at -2 and 2.
const TRUNCATED_DEVIATION: f64 = 0.879_625_661_034_239_8;

const SEED_STRIDE: i64 = 1_000_003;

/// A rule that makes a variable's first value from its type and shape. The default is
/// [`glorot_uniform`](Initializer::glorot_uniform).
///
/// Some rules depend on the *fans* of the shape: the last two sizes are the inputs and outputs of a layer, and both are
/// multiplied by any sizes before them, which are a convolution's window.
#[derive(Clone, Debug)]
#[must_use]
pub struct Initializer {
    rule: Rule,
    seed: Option<i64>,
}

#[derive(Clone, Debug)]
enum Rule {
    Zeros,
    Constant(Tensor),
    /// A standard draw, times `scale`, plus `shift`.
    Random {
        draw: Draw,
        scale: f64,
        shift: f64,
    },
    /// A draw with mean zero, and a variance of two over the given fans.
    Scaled {
        draw: Draw,
        fans: Fans,
    },
}

#[derive(Clone, Copy, Debug)]
enum Draw {
    Uniform,
    Normal,
    TruncatedNormal,
}

#[derive(Clone, Copy, Debug)]
enum Fans {
    In,
    InAndOut,
}

impl Default for Initializer {
    fn default() -> Initializer {
        Initializer::glorot_uniform()
    }
}

impl Initializer {
    fn new(rule: Rule) -> Initializer {
        Initializer { rule, seed: None }
    }

    /// Zeros, `false` or empty strings.
    pub fn zeros() -> Initializer {
        Initializer::new(Rule::Zeros)
    }

    /// Ones.
    pub fn ones() -> Initializer {
        Initializer::constant(1)
    }

    /// One value for every element, or as many values as there are elements. Numbers take the variable's type.
    pub fn constant(value: impl Into<Tensor>) -> Initializer {
        Initializer::new(Rule::Constant(value.into()))
    }

    /// Uniform draws from `low` up to `high`.
    pub fn uniform(low: f64, high: f64) -> Initializer {
        Initializer::new(Rule::Random { draw: Draw::Uniform, scale: high - low, shift: low })
    }

    /// Normal draws.
    pub fn normal(mean: f64, stddev: f64) -> Initializer {
        Initializer::new(Rule::Random { draw: Draw::Normal, scale: stddev, shift: mean })
    }

    /// Normal draws, but those two or more times `stddev` from the mean are drawn again.
    pub fn truncated_normal(mean: f64, stddev: f64) -> Initializer {
        Initializer::new(Rule::Random { draw: Draw::TruncatedNormal, scale: stddev, shift: mean })
    }

    /// Uniform draws with variance `2 / (fan_in + fan_out)`, also known as Xavier initialization.
    pub fn glorot_uniform() -> Initializer {
        Initializer::new(Rule::Scaled { draw: Draw::Uniform, fans: Fans::InAndOut })
    }

    /// Truncated normal draws with variance `2 / (fan_in + fan_out)`.
    pub fn glorot_normal() -> Initializer {
        Initializer::new(Rule::Scaled { draw: Draw::TruncatedNormal, fans: Fans::InAndOut })
    }

    /// Uniform draws with variance `2 / fan_in`, which suits layers that end in a rectifier.
    pub fn he_uniform() -> Initializer {
        Initializer::new(Rule::Scaled { draw: Draw::Uniform, fans: Fans::In })
    }

    /// Truncated normal draws with variance `2 / fan_in`, which suits layers that end in a rectifier.
    pub fn he_normal() -> Initializer {
        Initializer::new(Rule::Scaled { draw: Draw::TruncatedNormal, fans: Fans::In })
    }

    /// See [`RandomOptions::seed`]. Variables of one shape that share a seed start out equal.
    pub fn seed(self, seed: i64) -> Initializer {
        Initializer { seed: Some(seed), ..self }
    }

    /// Adds the nodes that compute the value.
    #[track_caller]
    pub fn build<'g>(&self, graph: &'g Graph, dtype: DType, shape: &Shape) -> Output<'g> {
        self.build_rows(graph, dtype, shape, None)
    }

    /// Like [`build`](Initializer::build), for only some rows of the value.
    #[track_caller]
    pub(super) fn build_rows<'g>(
        &self,
        graph: &'g Graph,
        dtype: DType,
        whole: &Shape,
        rows: Option<Range<usize>>,
    ) -> Output<'g> {
        let part = |rows: &Range<usize>| std::iter::once(rows.len()).chain(whole[1..].iter().copied()).collect();
        let shape: &Shape = &rows.as_ref().map_or_else(|| whole.clone(), part);
        // Shards with one seed would repeat each other.
        let offset = (rows.as_ref().map_or(0, |rows| rows.start) as i64).wrapping_mul(SEED_STRIDE);
        let random = self
            .seed
            .map_or_else(RandomOptions::default, |seed| RandomOptions::default().seed(seed.wrapping_add(offset)));
        let (draw, scale, shift) = match self.rule {
            Rule::Zeros => return filled(graph, Tensor::try_zeros(dtype, Shape::SCALAR), shape),
            Rule::Constant(ref value) => {
                let value = match rows {
                    Some(rows) if value.rank() > 0 => rows_of(value, whole, rows),
                    _ => Ok(value.clone()),
                };
                return filled(graph, value.and_then(|value| value.convert(dtype)), shape);
            }
            Rule::Random { draw, scale, shift } => (draw, scale, shift),
            Rule::Scaled { draw, fans } => {
                let deviation = fans.variance(whole).sqrt();
                match draw {
                    Draw::Uniform => (draw, 12f64.sqrt() * deviation, -(3f64.sqrt()) * deviation),
                    Draw::Normal | Draw::TruncatedNormal => (draw, deviation / TRUNCATED_DEVIATION, 0.0),
                }
            }
        };
        let standard = match draw {
            Draw::Uniform => uniform_with(graph, &shape[..], dtype, random),
            Draw::Normal => normal_with(graph, &shape[..], dtype, random),
            Draw::TruncatedNormal => truncated_normal_with(graph, &shape[..], dtype, random),
        };
        let scaled = if scale == 1.0 { standard } else { standard * scale };
        if shift == 0.0 { scaled } else { scaled + shift }
    }
}

impl Fans {
    fn variance(self, shape: &[usize]) -> f64 {
        let (window, inputs, outputs) = match *shape {
            [] => (1.0, 1, 1),
            [size] => (1.0, size, size),
            [ref window @ .., inputs, outputs] => (window.iter().map(|&size| size as f64).product(), inputs, outputs),
        };
        match self {
            Fans::In => 2.0 / (window * inputs as f64).max(1.0),
            Fans::InAndOut => 2.0 / (window * (inputs as f64 + outputs as f64)).max(2.0),
        }
    }
}

fn rows_of(value: &Tensor, whole: &Shape, rows: Range<usize>) -> Result<Tensor> {
    let (value, each) = (value.clone().reshape(whole)?, whole[1..].iter().copied().collect());
    let rows = rows.map(|at| row(&value, at)).collect::<Result<Vec<_>>>()?;
    stacked(value.dtype(), rows.len(), &each, |at| rows.get(at))
}

/// One value is repeated by a node, so that a large variable does not make a large graph.
#[track_caller]
fn filled<'g>(graph: &'g Graph, value: Result<Tensor>, shape: &Shape) -> Output<'g> {
    let is_repeated = value.as_ref().is_ok_and(|value| value.rank() == 0 && shape.rank() > 0);
    match value.and_then(|value| if is_repeated { Ok(value) } else { value.reshape(shape) }) {
        Ok(value) if is_repeated => fill(graph, &shape[..], value),
        Ok(value) => graph.constant(value),
        Err(error) => graph.mistake(error.context("the initializer's value")),
    }
}
