mod activations;
mod normalization;
mod patches;
mod windows;

use rand::Rng;
use tensorweir::{Shape, Tensor};

use crate::gradient_check::GradientCheck;
use crate::harness::seeded;

pub fn gradient_cases(check: &mut GradientCheck) {
    activations::gradient_cases(check);
    normalization::gradient_cases(check);
    patches::gradient_cases(check);
    windows::gradient_cases(check);
}

/// `float32` values between -2 and 2.
pub fn noise(shape: impl Into<Shape>, seed: u64) -> Tensor {
    let mut rng = seeded(seed);
    Tensor::build(shape, |cells: &mut [f32]| cells.fill_with(|| rng.random_range(-2.0..2.0))).unwrap()
}
