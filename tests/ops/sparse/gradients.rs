use tensorweir::ops::MatMulOptions;
use tensorweir::prelude::*;
use tensorweir::sparse::{self, Combiner, SparseTensor};

use super::matrix;
use crate::gradient_check::{GradientCheck, any, between};
use crate::math::raw;

pub fn gradient_cases(check: &mut GradientCheck) {
    check.second_order(&[any([4]), any([])], |x| ops::square(sparse::to_dense_or(matrix(x[0]), x[1])));
    check.first_order(&[any([])], |x| {
        x[0].graph().node_of("SparseToDense").input([1, 3]).input([4]).input(x[0]).input(0).output()
    });
    check.first_order(&[any([4]), any([4, 3])], |x| sparse::add_dense(matrix(x[0]), x[1]));
    for (a, b, shape) in [(false, false, [3, 2]), (false, true, [2, 3]), (true, false, [4, 2]), (true, true, [2, 4])] {
        let options = MatMulOptions::default().transpose_a(a).transpose_b(b);
        check.second_order(&[any([4]), any(shape)], |x| sparse::matmul_with(matrix(x[0]), x[1], options));
    }
    check.first_order(&[any([4])], |x| sparse::transpose(matrix(x[0]), [1, 0]).values);
    check.first_order(&[any([4])], |x| sparse::softmax(matrix(x[0])).values);
    check.first_order(&[any([4])], |x| sparse::reduce_sum(matrix(x[0]), -2));
    check.first_order(&[any([4]), any([])], |x| sparse::fill_empty_rows(matrix(x[0]), x[1]).0.values);
    check.first_order(&[any([4])], |x| sparse::slice(matrix(x[0]), [0, 1], [3, 2]).values);
    check.first_order(&[any([4]), any([2])], |x| {
        sparse::add(matrix(x[0]), SparseTensor::new([[0, 2], [3, 0]], x[1], [4, 3])).values
    });
    for (op, shape) in [("Add", &[4, 1][..]), ("Mul", &[3]), ("Div", &[])] {
        check.first_order(&[any([4]), between(shape, 1.0, 2.0)], |x| {
            let a = matrix(x[0]);
            raw(&format!("SparseDenseCwise{op}"), &[a.indices, a.values, a.dense_shape, x[1]]).output()
        });
    }
    for (name, combiner) in [("Sum", Combiner::Sum), ("Mean", Combiner::Mean), ("SqrtN", Combiner::SqrtN)] {
        check.second_order(&[any([3, 2])], |x| {
            raw(&format!("SparseSegment{name}"), x).input([2, 0, 2, 2]).input([0, 0, 0, 2]).output()
        });
        for is_weighted in [false, true] {
            check.first_order(&[any([5, 2]), between([4], 1.0, 2.0)], |x| {
                let ids =
                    SparseTensor::new([[0, 0], [0, 1], [0, 2], [1, 0]], x[0].graph().constant([4, 1, 4, 0]), [2, 3]);
                sparse::embedding_lookup_sparse(x[0], ids, is_weighted.then_some(x[1]), combiner)
            });
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

#[test]
fn an_embedding_table_gets_a_sparse_gradient() {
    let g = tensorweir::graph();
    let table = g.placeholder::<f32>("table", [1000, 8]);
    for weights in [None, Some(g.constant([1f32; 4]))] {
        let bags = sparse::embedding_lookup_sparse(table, matrix(g.constant([7, 8, 9, 7])), weights, Combiner::Mean);
        assert!(matches!(gradients(bags, &[table]).unwrap()[0], Grad::Slices(_)));
    }
}
