use tensorweir::Bytes;
use tensorweir::io::{Example, FeatureSpec, parse_sequence_example};

use super::{entry, field};
use crate::harness::{eval_all, failure};

/// A `SequenceExample` with an `id` in its context, and a feature list `x` of small integers.
fn sequence(id: i64, steps: &[&[u8]]) -> Bytes {
    let steps: Vec<_> = steps.iter().map(|values| field(1, &[&field(3, &[&field(1, &[values])])])).collect();
    [Example::new().with("id", id).encode(), entry(2, "x", &steps.concat())].concat().into()
}

#[test]
fn feature_lists_are_padded_sparse_or_ragged() {
    let results = eval_all(|g| {
        let even = g.constant([sequence(1, &[&[1, 2], &[3, 4]]), Example::new().with("id", 2).encode().into()]);
        let context = [("id", FeatureSpec::fixed_len::<i64>([]))];
        let dense = parse_sequence_example(even, &context, &[("x", FeatureSpec::fixed_len_sequence::<i64>([2]))]);
        let uneven = g.constant([sequence(1, &[&[], &[5, 6]]), sequence(2, &[&[7]])]);
        let sparse = parse_sequence_example(uneven, &[], &[("x", FeatureSpec::var_len::<i64>())]).sparse("x");
        let (steps, outer) = parse_sequence_example(uneven, &[], &[("x", FeatureSpec::ragged::<i64>())]).ragged("x");
        let dense = [dense.context().dense("id"), dense.dense("x"), dense.lengths("x")];
        [dense, [sparse.indices, sparse.values, sparse.dense_shape], [steps.values, steps.row_splits, outer]].concat()
    });
    assert_eq!(results[..3], [[1i64, 2].into(), [[[1i64, 2], [3, 4]], [[0, 0], [0, 0]]].into(), [2i64, 0].into()]);
    assert_eq!(results[3..6], [[[0i64, 1, 0], [0, 1, 1], [1, 0, 0]].into(), [5i64, 6, 7].into(), [2i64, 2, 2].into()]);
    assert_eq!(results[6..], [[5i64, 6, 7].into(), [0i64, 0, 2, 3].into(), [0i64, 2, 3].into()]);
}

#[test]
fn errors_name_the_feature_list_and_the_step() {
    let lists = [("x", FeatureSpec::fixed_len::<i64>([2]))];
    let message = |record| failure(|g| parse_sequence_example(g.constant(record), &[], &lists).dense("x")).to_string();
    assert!(message(sequence(1, &[&[1, 2], &[3]])).contains("feature \"x\" of example 0: step 1: it has 1 values"));
    assert!(message(Bytes::new()).contains("missing"));
}
