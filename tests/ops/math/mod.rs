mod elementwise;
mod gamma;
mod gradients;
mod ordering;
mod products;
mod reductions;
mod rows;

pub use gradients::gradient_cases;
use rand::Rng;
use rand::rngs::SmallRng;
use tensorweir::prelude::*;
use tensorweir::{Code, Shape};

use crate::harness::failure;

/// Small whole numbers, with which every type's arithmetic is exact and ties are common.
pub fn whole_numbers(rng: &mut SmallRng, shape: impl Into<Shape>) -> Tensor {
    Tensor::build(shape, |cells: &mut [f32]| cells.fill_with(|| rng.random_range(-4..5) as f32)).unwrap()
}

/// A node of an op that has no builder.
pub fn raw<'g>(op: &str, inputs: &[Output<'g>]) -> tensorweir::custom::NodeBuilder<'g> {
    inputs.iter().fold(inputs[0].graph().node_of(op), |node, &input| node.input(input))
}

#[track_caller]
pub fn assert_invalid(mention: &str, build: impl for<'g> FnOnce(&'g Graph) -> Output<'g>) {
    let error = failure(build);
    assert!(error.code() == Code::InvalidArgument && error.message().contains(mention), "{error}");
}

/// The coordinates of the element at `position` in row-major order.
fn coordinates(shape: &[usize], mut position: usize) -> Vec<usize> {
    let mut at = shape.to_vec();
    at.iter_mut().rev().for_each(|size| (*size, position) = (position % *size, position / *size));
    at
}

/// The position of the element that broadcasts to these coordinates.
fn position(shape: &[usize], at: &[usize]) -> usize {
    shape.iter().zip(&at[at.len() - shape.len()..]).fold(0, |position, (size, at)| position * size + at % size.max(&1))
}
