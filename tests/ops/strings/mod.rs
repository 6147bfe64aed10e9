mod conversions;
mod editing;
mod packing;

use crate::gradient_check::GradientCheck;

pub fn gradient_cases(_: &mut GradientCheck) {}
