use tensorweir::data::Structure;
use tensorweir::prelude::*;
use tensorweir::ragged::{self, RaggedTensor};
use tensorweir::{sparse, strings};

use crate::gradient_check::{GradientCheck, any};
use crate::harness::{assert_close, eval, eval_all, opaque};
use crate::math::assert_invalid;

/// Rows of two, no, three and one values.
fn rows(values: Output<'_>) -> RaggedTensor<'_> {
    RaggedTensor::new(values, [0, 2, 2, 5, 6])
}

pub fn gradient_cases(check: &mut GradientCheck) {
    check.first_order(&[any([6]), any([])], |x| ragged::to_tensor(rows(x[0]), x[1]));
    check.first_order(&[any([6, 2]), any([2])], |x| ragged::to_tensor(rows(x[0]), x[1]));
    check.first_order(&[any([6, 2])], |x| ragged::to_sparse(rows(x[0])).values);
    check.first_order(&[any([6, 2])], |x| ragged::gather(rows(x[0]), [2, 1, 0, 2]).values);
    check.first_order(&[any([6, 2])], |x| {
        let mut packed = Vec::new();
        rows(x[0]).pack(&mut packed);
        rows(x[0]).unpack(&mut || packed[0]).values
    });
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

#[test]
fn rows_are_padded_picked_and_listed() {
    let results = eval_all(|g| {
        let x = rows(g.constant([1, 2, 3, 4, 5, 6]));
        let round_trip = RaggedTensor::from_sparse(ragged::to_sparse(x));
        vec![
            ragged::to_tensor(x.with_values(x.values * 2), -1),
            ragged::to_tensor(ragged::gather(x, [3, 1, 0]), 0),
            sparse::to_dense(ragged::to_sparse(x)),
            round_trip.row_splits,
        ]
    });
    assert_close(&results[0], [[2, 4, -1], [-1, -1, -1], [6, 8, 10], [12, -1, -1]], 0.0);
    assert_close(&results[1], [[6, 0], [0, 0], [1, 2]], 0.0);
    assert_close(&results[2], [[1, 2, 0], [0, 0, 0], [3, 4, 5], [6, 0, 0]], 0.0);
    assert_close(&results[3], [0, 2, 2, 5, 6], 0.0);
}

#[test]
fn each_row_has_a_range_of_its_own() {
    let padded = eval(|g| ragged::to_tensor(ragged::range(g, [0, 5, 4], [5, 5, 2], [2, 1, -1]), 9));
    assert_close(&padded, [[0, 2, 4], [9, 9, 9], [4, 3, 9]], 0.0);
}

#[test]
fn ngrams_stay_within_a_row() {
    let results = eval_all(|g| {
        let grams = strings::ngrams(rows(g.constant(["a", "b", "c", "d", "e", "f"])), &[2, 3], " ");
        vec![grams.values, grams.row_splits]
    });
    assert_eq!(results[0], Tensor::from(["a b", "c d", "d e", "c d e"]));
    assert_close(&results[1], [0, 1, 1, 4, 4], 0.0);
}

#[test]
fn bad_operands_are_refused() {
    assert_invalid("by 0", |g| ragged::range(g, 0, 4, 0).values);
    assert_invalid("4", |g| ragged::gather(rows(g.constant([0; 6])), [4]).values);
    assert_invalid("must rise", |g| ragged::to_tensor(RaggedTensor::new(g.constant([1, 2]), [0, 3, 2]), 0));
    assert_invalid("end at 6", |g| ragged::to_sparse(rows(opaque(g, [1, 2]))).values);
}

#[test]
fn each_row_has_bins_of_its_own() {
    fn counted(g: &Graph, splits: [i64; 4]) -> Output<'_> {
        let node = g.node_of("RaggedBincount").input(g.constant(splits)).input(g.constant([1, 1, 0, 5]));
        node.input(2).input(g.constant([0; 0])).output()
    }
    assert_eq!(eval(|g| counted(g, [0, 2, 2, 4])), Tensor::from([[0, 2], [0, 0], [1, 0]]));
    assert_invalid("4 values", |g| counted(g, [0, 2, 2, 3]));
}
