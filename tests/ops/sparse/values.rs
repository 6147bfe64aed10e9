use rand::Rng;
use tensorweir::prelude::*;
use tensorweir::sparse::{self, Combiner, SparseTensor};

use super::matrix;
use crate::harness::{assert_close, eval, eval_all, opaque, seeded};
use crate::math::{assert_invalid, whole_numbers};

#[test]
fn sparse_ops_agree_with_dense_ones() {
    let mut rng = seeded(1);
    for _ in 0..40 {
        let [rows, columns] = [(); 2].map(|()| rng.random_range(1..7_usize));
        let [a, b] = [(); 2].map(|()| whole_numbers(&mut rng, [rows, columns]));
        let results = eval_all(|g| {
            let (a, b) = (ops::maximum(g.constant(a), 0), ops::minimum(g.constant(b), 0));
            let (x, y, row) = (sparse::from_dense(a), sparse::from_dense(b), ops::gather(b, 0) - 1);
            let still_sparse = [
                (sparse::add(x, y), a + b),
                (sparse::multiply(x, row), a * row),
                (sparse::divide(x, row), a / row),
                (sparse::transpose(x, [1, 0]), ops::transpose(a, [1, 0])),
                (sparse::reshape(x, vec![columns as i32, 1, -1]), ops::reshape(a, [columns, 1, rows])),
                (sparse::concat(&[x, y, x], -1), ops::concat(&[a, b, a], 1)),
                (sparse::slice(x, [1, 0], [9, 1]), ops::slice(a, [1, 0], [-1, 1])),
            ];
            let dense = [
                [sparse::add_dense(x, b), a + b],
                [sparse::reduce_sum(x, 0), ops::reduce_sum(a, 0)],
                [sparse::reduce_max(x, 1), ops::reduce_max(a, 1)],
                [sparse::matmul(x, ops::transpose(b, [1, 0])), ops::einsum("ik,jk->ij", &[a, b])],
            ];
            still_sparse
                .map(|(x, expected)| [sparse::to_dense(x), expected])
                .into_iter()
                .chain(dense)
                .flatten()
                .collect()
        });
        results.chunks(2).for_each(|pair| assert_eq!(pair[0], pair[1]));
    }
}

#[test]
fn empty_rows_are_filled_in_order() {
    let results = eval_all(|g| {
        let (filled, was_empty) = sparse::fill_empty_rows(matrix(g.constant(["a", "b", "c", "d"])), "-");
        vec![sparse::to_dense(filled), was_empty]
    });
    assert_eq!(results[0], [["a", "", "b"], ["-", "", ""], ["", "c", "d"], ["-", "", ""]].into());
    assert_eq!(results[1], [false, true, false, true].into());
}

#[test]
fn cells_are_put_in_order_even_in_a_shape_too_large_to_count() {
    let indices = [[5, 0], [2, 9], [2, 1]];
    let ordered = eval(|g| sparse::reorder(SparseTensor::new(indices, g.constant([1, 2, 3]), [i64::MAX; 2])).values);
    assert_eq!(ordered, [3, 2, 1].into());
}

#[test]
fn chosen_rows_are_summed_by_segment() {
    let results = eval_all(|g| {
        let sums = [sparse::segment_sum, sparse::segment_mean, sparse::segment_sqrt_n];
        sums.map(|sum| sum(g.constant([1.0, 2.0, 3.0]), [2, 0, 0, 2, 1], [0, 0, 0, 0, 2])).into()
    });
    assert_eq!(results, [[8.0, 0.0, 2.0], [2.0, 0.0, 2.0], [4.0, 0.0, 2.0]].map(Tensor::from));
}

#[test]
fn a_bag_without_ids_embeds_as_zero() {
    let embed = |weights: Option<[f64; 4]>, combiner| {
        eval(|g| {
            let (ids, weights) = (matrix(g.constant([0, 1, 2, 2])), weights.map(|weights| g.constant(weights)));
            sparse::embedding_lookup_sparse([[1.0], [8.0], [5.0]], ids, weights, combiner)
        })
    };
    assert_close(&embed(None, Combiner::Mean), [[4.5], [0.0], [5.0], [0.0]], 1e-12);
    for (combiner, first, third) in [(Combiner::Sum, 35, 10), (Combiner::Mean, 5, 5), (Combiner::SqrtN, 7, 5)] {
        assert_close(&embed(Some([3.0, 4.0, 2.0, 0.0]), combiner), [[first], [0], [third], [0]], 1e-12);
    }
}

#[test]
fn malformed_sparse_tensors_are_refused() {
    fn vector(g: &Graph, indices: [i64; 2]) -> SparseTensor<'_> {
        SparseTensor::new(indices.map(|at| [at]), g.constant([1, 2]), [3])
    }
    assert_invalid("[1] follows [2]", |g| sparse::to_dense(vector(g, [2, 1])));
    assert_invalid("[1] follows [1]", |g| sparse::to_dense(vector(g, [1, 1])));
    assert_invalid("cell [-1] is outside shape [3]", |g| sparse::reduce_sum(vector(g, [-1, 1]), 0));
    assert_invalid("outside 3 rows", |g| sparse::fill_empty_rows(vector(g, [0, 3]), 0).0.values);
    assert_invalid("cannot reshape [3]", |g| sparse::reshape(vector(g, [0, 1]), [2, -1]).indices);
    assert_invalid("do not fit 4 cells", |g| sparse::reorder(matrix(opaque(g, [1, 2]))).values);
    assert_invalid("3 columns by 1 rows", |g| sparse::matmul(matrix(g.constant([1; 4])), opaque(g, [[1]])));
    assert_invalid("must be sorted", |g| sparse::segment_sum(g.constant([1, 2]), [0, 1], [1, 0]));
}
