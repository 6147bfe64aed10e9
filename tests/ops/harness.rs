//! Running one small graph in a line of a test.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use tensorweir::prelude::*;
use tensorweir::{Error, Result};

pub fn seeded(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

/// Builds a graph, initializes its variables and fetches the tensors. Each must fit its static type and shape.
pub fn try_eval_all(build: impl for<'g> FnOnce(&'g Graph) -> Vec<Output<'g>>) -> Result<Vec<Tensor>> {
    let graph = tensorweir::graph();
    let outputs = build(&graph);
    let session = Session::new(&graph)?;
    session.run(&[], graph.initializer())?;
    let values = session.run(&[], &outputs)?;
    for (output, value) in outputs.iter().zip(&values) {
        assert!(output.dtype() == value.dtype() && output.shape().admits(value.shape()), "{output:?} gave {value:?}");
    }
    Ok(values)
}

pub fn try_eval(build: impl for<'g> FnOnce(&'g Graph) -> Output<'g>) -> Result<Tensor> {
    Ok(try_eval_all(|graph| vec![build(graph)])?.remove(0))
}

#[track_caller]
pub fn eval_all(build: impl for<'g> FnOnce(&'g Graph) -> Vec<Output<'g>>) -> Vec<Tensor> {
    try_eval_all(build).unwrap()
}

#[track_caller]
pub fn eval(build: impl for<'g> FnOnce(&'g Graph) -> Output<'g>) -> Tensor {
    try_eval(build).unwrap()
}

/// The error of a graph that must fail, when it is built or when it runs.
#[track_caller]
pub fn failure(build: impl for<'g> FnOnce(&'g Graph) -> Output<'g>) -> Error {
    try_eval(build).unwrap_err()
}

/// A constant of which shape functions know nothing, so that the kernel's own checks are reached.
pub fn opaque(graph: &Graph, value: impl Into<Tensor>) -> Output<'_> {
    ops::placeholder_with_default("opaque", graph.constant(value), tensorweir::PartialShape::UNKNOWN)
}

/// The elements of a tensor of any numeric type.
#[track_caller]
pub fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.convert(DType::F64).unwrap().to_vec().unwrap()
}

/// Equal shapes, and elements within `tolerance` of the expected ones, relative to those above 1. Types may differ.
#[track_caller]
pub fn assert_close(actual: &Tensor, expected: impl Into<Tensor>, tolerance: f64) {
    let expected = expected.into();
    let is_close = |(a, b): (f64, f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * b.abs().clamp(1.0, f64::MAX)
    };
    let all_close = numbers(actual).into_iter().zip(numbers(&expected)).all(is_close);
    assert!(actual.shape() == expected.shape() && all_close, "got\n{actual:?}\nexpected\n{expected:?}");
}
