use ops::{GatherOptions, OneHotOptions};
use tensorweir::prelude::*;

use super::{assert_invalid, counting, raw};
use crate::harness::{eval, eval_all, opaque};

#[test]
fn gathers_pick_along_any_axis() {
    let picked = |options| eval(|g| ops::gather_with(g.constant(counting([2, 3])), [[1], [0]], options));
    assert_eq!(picked(GatherOptions::default()), [[[3, 4, 5]], [[0, 1, 2]]].into());
    assert_eq!(picked(GatherOptions::default().axis(-1)), [[[1], [0]], [[4], [3]]].into());
    assert_eq!(picked(GatherOptions::default().batch_dims(1)), [[1], [3]].into());
    assert_invalid("indices[1] = -1 is not in [0, 2)", |g| ops::gather(opaque(g, [1, 2]), [0, -1]));
}

#[test]
fn a_large_gather_matches_reversal() {
    for axis in 0..3 {
        let results = eval_all(|g| {
            let x = g.constant(counting([50, 50, 50]));
            let backwards: Vec<i32> = (0..50).rev().collect();
            vec![ops::gather_with(x, backwards, GatherOptions::default().axis(axis)), ops::reverse(x, [axis])]
        });
        assert!(results[0] == results[1], "along {axis}");
    }
}

#[test]
fn the_gradient_of_picking_rows_is_sparse() {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1, 3]);
    assert!(matches!(gradients(ops::gather(x, [[0, 1]]), &[x]).unwrap()[0], Grad::Slices(_)));
}

#[test]
fn coordinates_pick_and_place_slices() {
    assert_eq!(eval(|g| ops::gather_nd(g.constant(counting([2, 3])), [[1, 2], [0, 1]])), [5, 1].into());
    assert_eq!(eval(|g| ops::gather_nd(g.constant([7]), [[0; 0]; 2])), [[7], [7]].into());
    assert_eq!(eval(|g| ops::scatter_nd([[2], [0], [2]], g.constant([1, 2, 3]), [3])), [2, 0, 4].into());
    assert_eq!(eval(|g| ops::tensor_scatter_nd_update(g.constant(["a", "b"]), [[1]], ["c"])), ["a", "c"].into());
    assert_eq!(eval(|g| ops::unravel_index(g.constant([5, 1]), [2, 3])), [[1, 0], [2, 1]].into());
    assert_invalid("[0, 3] is outside [2, 3]", |g| ops::gather_nd(opaque(g, counting([2, 3])), [[0, 3]]));
    assert_invalid("must have shape [1]", |g| ops::scatter_nd([[0]], opaque(g, [1, 2]), [3]));
}

#[test]
fn bad_coordinates_can_be_ignored() {
    let lenient = |op, operands: [Tensor; 3], count| {
        eval(|g| raw(op, &operands.map(|x| g.constant(x))[..count]).attr("bad_indices_policy", "IGNORE").output())
    };
    let operands = || [[1, 2].into(), [[5], [1]].into(), [10, 20].into()];
    assert_eq!(lenient("GatherNd", operands(), 2), [0, 2].into());
    assert_eq!(lenient("TensorScatterAdd", operands(), 3), [1, 22].into());
    assert_eq!(lenient("TensorScatterUpdate", operands(), 3), [1, 20].into());
}

#[test]
fn a_large_scatter_counts_every_duplicate() {
    let indices: Vec<[i32; 1]> = (0..2100).map(|n| [n % 7]).collect();
    let sums = eval(|g| ops::scatter_nd(indices, ops::ones::<f32>(g, [2100, 64]), [7, 64]));
    assert_eq!(sums, Tensor::full([7, 64], 300.0_f32));
}

#[test]
fn one_hot_skips_indices_out_of_range() {
    assert_eq!(eval(|g| ops::one_hot(g.constant([1, -1]), 2)), [[0.0_f32, 1.0], [0.0, 0.0]].into());
    let options = OneHotOptions::default().values("x", "").axis(0);
    assert_eq!(eval(|g| ops::one_hot_with(g.constant([1, 2, 0]), 2, options)), [["", "", "x"], ["x", "", ""]].into());
    assert_invalid("negative", |g| ops::one_hot(g.constant([1]), opaque(g, -1)));
}

#[test]
fn masks_select_elements() {
    assert_eq!(eval(|g| ops::argwhere(g.constant([[0, 3], [0, 0], [1, 0]]))), [[0_i64, 1], [2, 0]].into());
    assert_eq!(eval(|g| ops::boolean_mask(g.constant([[1, 2], [3, 4]]), [false, true])), [[3, 4]].into());
    assert_eq!(eval(|g| ops::sequence_mask(g.constant([1_i64, 5]), 2)), [[true, false], [true, true]].into());
    assert_invalid("does not fit", |g| ops::boolean_mask(g.constant([1, 2]), [true]));
}

#[test]
fn stitching_undoes_partitioning() {
    let merged = eval(|g| {
        let deal = |x| ops::dynamic_partition(x, [2, 0, 2], 3);
        ops::dynamic_stitch(&deal(g.constant([0, 1, 2])), &deal(g.constant(counting([3, 2]))))
    });
    assert_eq!(merged, counting([3, 2]));
    assert_eq!(eval(|g| ops::dynamic_stitch(&[g.constant([2, 2])], &[g.constant([5, 6])])), [0, 0, 6].into());
    assert_invalid("not in [0, 2)", |g| ops::dynamic_partition(g.constant([1]), [2], 2)[0]);
}

#[test]
fn sets_keep_the_order_of_appearance() {
    let results = eval_all(|g| <[_; 3]>::from(ops::unique_with_counts(g.constant(["b", "a", "b"]))).into());
    assert_eq!(results, [["b", "a"].into(), [0, 1, 0].into(), [2, 1].into()]);
    assert_eq!(eval(|g| ops::unique(g.constant([0.0, f64::NAN, -0.0, f64::NAN])).1), [0, 1, 0, 2].into());
    assert_eq!(
        eval(|g| raw("UniqueV2", &[g.constant([[1, 1, 1], [2, 3, 2]])]).input([1]).output()),
        [[1, 1], [2, 3]].into()
    );
    let results = eval_all(|g| <[_; 2]>::from(ops::setdiff1d(g.constant([3, 1, 3, 2]), [1])).into());
    assert_eq!(results, [[3, 3, 2].into(), [0, 2, 3].into()]);
}
