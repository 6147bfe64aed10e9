mod array;
mod list;

use crate::gradient_check::GradientCheck;

pub fn gradient_cases(check: &mut GradientCheck) {
    array::gradient_cases(check);
    list::gradient_cases(check);
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}
