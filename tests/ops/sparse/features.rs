use tensorweir::prelude::*;
use tensorweir::sparse::{self, SparseTensor};

use super::matrix;
use crate::harness::{assert_close, eval, eval_all, numbers};
use crate::math::assert_invalid;

#[test]
fn the_softmax_leaves_out_missing_cells() {
    let shares = eval(|g| sparse::softmax(matrix(g.constant([5.0, 5.0, 0.0, 3_f64.ln()]))).values);
    assert_close(&shares, [0.5, 0.5, 0.25, 0.75], 1e-12);
}

#[test]
fn each_row_has_its_own_bins() {
    let counts = eval(|g| sparse::bincount(matrix(g.constant([1, 1, 0, 7])), 2));
    assert_close(&counts, [[0, 2], [0, 0], [1, 0], [0, 0]], 0.0);
}

#[test]
fn the_first_parts_of_a_split_are_longer() {
    let parts = eval_all(|g| {
        sparse::split(matrix(g.constant([1, 2, 3, 4])), 2, -1).into_iter().map(sparse::to_dense).collect()
    });
    assert_close(&parts[0], [[1, 0], [0, 0], [0, 3], [0, 0]], 0.0);
    assert_close(&parts[1], [[2], [0], [4], [0]], 0.0);
    assert_invalid("into 4 parts", |g| sparse::split(matrix(g.constant([0; 4])), 4, 1)[0].values);
}

#[test]
fn features_are_crossed_row_by_row() {
    let results = eval_all(|g| {
        let numbers = SparseTensor::new([[1, 0], [2, 0], [2, 1]], g.constant([7_i64, 8, 9]), [4, 2]);
        let features = [matrix(g.constant(["a", "b", "c", "d"])), numbers];
        let joined = sparse::cross(&features, "+");
        vec![joined.values, joined.indices, joined.dense_shape, sparse::cross_hashed(&features, 1000).values]
    });
    assert_eq!(results[0], Tensor::from(["c+8", "c+9", "d+8", "d+9"]));
    assert_close(&results[1], [[2, 0], [2, 1], [2, 2], [2, 3]], 0.0);
    assert_close(&results[2], [4, 4], 0.0);
    assert_eq!(numbers(&results[3]), [489.0, 111.0, 402.0, 145.0], "TensorFlow's buckets");
}
