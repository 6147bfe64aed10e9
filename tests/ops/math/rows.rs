use tensorweir::Code;
use tensorweir::ops::Order;
use tensorweir::prelude::*;

use super::{assert_invalid, raw};
use crate::gradient_check::{GradientCheck, any};
use crate::harness::{assert_close, eval, failure, opaque};

pub fn gradient_cases(check: &mut GradientCheck) {
    check.first_order(&[any([2, 5])], |x| ops::nth_element(x[0], 1, Order::Descending));
    check.second_order(&[any([2, 3]), any([2, 3])], |x| ops::cross(x[0], x[1]));
    check.first_order(&[any([2, 1]), any([3])], |x| ops::nextafter(x[0], x[1]));
    check.first_order(&[any([3, 2]).f32(), any([3, 4]).f32()], |x| {
        raw("SparseMatMul", x).attr("transpose_a", true).output()
    });
}

#[test]
fn the_nth_element_counts_from_either_end() {
    let x = [[4, 1, 3, 2], [7, 7, 5, 9]];
    assert_close(&eval(|g| ops::nth_element(g.constant(x), 1, Order::Ascending)), [2, 7], 0.0);
    assert_close(&eval(|g| ops::nth_element(g.constant(x), 0, Order::Descending)), [4, 9], 0.0);
    assert_invalid("n is 4", |g| ops::nth_element(g.constant(x), 4, Order::Ascending));
}

#[test]
fn cross_products_are_right_handed() {
    let products = eval(|g| ops::cross(g.constant([[1, 0, 0], [1, 2, 3]]), [[0, 1, 0], [4, 5, 6]]));
    assert_close(&products, [[0, 0, 1], [-3, 6, -3]], 0.0);
    assert_eq!(failure(|g| ops::cross(opaque(g, [1, 2]), [3, 4])).code(), Code::FailedPrecondition);
}

#[test]
fn outliers_count_for_the_outer_bins() {
    let values = [-1.0, 0.0, 1.5, 2.0, 5.0, 15.0_f32];
    assert_close(&eval(|g| ops::histogram_fixed_width(g.constant(values), [0, 5], 5)), [2, 1, 1, 0, 2], 0.0);
    assert_invalid("rising", |g| ops::histogram_fixed_width(g.constant(values), [5, 5], 5));
}

#[test]
fn the_next_float_lies_towards_the_target() {
    let next = eval(|g| ops::nextafter(g.constant(1_f32), [0, 1, 2]));
    assert_eq!(next, Tensor::from([1_f32.next_down(), 1.0, 1_f32.next_up()]));
}

#[test]
fn a_sparse_product_widens_its_operands() {
    let product = eval(|g| {
        raw("SparseMatMul", &[ops::cast(g.constant([[1, 2]]), DType::BF16), g.constant([[3_f32], [4.0]])]).output()
    });
    assert_eq!(product, Tensor::from([[11_f32]]));
}
