mod conversions;
mod editing;

use crate::gradient_check::GradientCheck;

pub fn gradient_cases(_: &mut GradientCheck) {}
