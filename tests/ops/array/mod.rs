mod gradients;
mod picking;
mod rearranging;
mod shaping;
mod slicing;
mod variables;

pub use gradients::gradient_cases;
use tensorweir::prelude::*;
use tensorweir::{Code, Shape};

use crate::harness::failure;

/// The numbers from zero, in row-major order.
fn counting(shape: impl Into<Shape>) -> Tensor {
    Tensor::build(shape, |cells: &mut [i32]| cells.iter_mut().zip(0..).for_each(|(cell, n)| *cell = n)).unwrap()
}

#[track_caller]
pub fn assert_invalid(mentions: &str, build: impl for<'g> FnOnce(&'g Graph) -> Output<'g>) {
    let error = failure(build);
    assert!(error.code() == Code::InvalidArgument && error.message().contains(mentions), "{error}");
}

/// Starts a node of an op that has no builder.
pub fn raw<'g>(op: &str, inputs: &[Output<'g>]) -> tensorweir::custom::NodeBuilder<'g> {
    inputs.iter().fold(inputs[0].graph().node_of(op), |node, &input| node.input(input))
}
