use tensorweir::prelude::*;

use crate::gradient_check::{GradientCheck, between};
use crate::harness::{assert_close, eval};

pub fn gradient_cases(check: &mut GradientCheck) {
    let inputs = [between([3, 1], 0.3, 6.0), between([4], 0.2, 8.0)];
    check.first_order(&inputs, |x| ops::igamma(x[0], x[1]));
    check.first_order(&inputs, |x| ops::igammac(x[0], x[1]));
}

#[test]
fn incomplete_gamma_functions_match_their_closed_forms() {
    let points = [0.0, 0.3, 2.5, 3.5, 20.0_f64];
    let upper = [points.map(|x| (-x).exp()), points.map(|x| (-x).exp() * (1.0 + x + x * x / 2.0))];
    assert_close(&eval(|g| ops::igammac(g.constant([[1.0_f64], [3.0]]), g.constant(points))), upper, 1e-13);
    let lower = upper.map(|row| row.map(|mass| 1.0 - mass));
    assert_close(&eval(|g| ops::igamma(g.constant([[1.0_f64], [3.0]]), g.constant(points))), lower, 1e-13);
}
