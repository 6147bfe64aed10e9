use rand::Rng;
use tensorweir::Shape;
use tensorweir::ops::{ReduceOptions, ScanOptions};
use tensorweir::prelude::*;

use super::{assert_invalid, coordinates, position, raw, whole_numbers};
use crate::harness::{assert_close, eval, eval_all, numbers, opaque, seeded};

#[test]
fn reductions_match_naive_loops() {
    let mut rng = seeded(2);
    for _ in 0..100 {
        let shape: Shape = (0..rng.random_range(0..5)).map(|_| [0, 1, 2, 2, 3, 3, 4][rng.random_range(0..7)]).collect();
        let axes: Vec<usize> = (0..shape.rank()).filter(|_| rng.random()).collect();
        let kept: Shape = (0..shape.rank()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect();
        let x = whole_numbers(&mut rng, &shape).convert(DType::F64).unwrap();
        let mut groups = vec![Vec::new(); kept.element_count().unwrap()];
        for (index, value) in numbers(&x).into_iter().enumerate() {
            groups[position(&kept, &coordinates(&shape, index))].push(value);
        }
        let results = eval_all(|g| {
            let (x, axes, keep) = (g.constant(&x), g.constant(&axes[..]), ReduceOptions::default().keep_dims(true));
            let reductions = [ops::reduce_sum_with, ops::reduce_mean_with, ops::reduce_prod_with, ops::reduce_max_with];
            let more = [ops::reduce_min_with, ops::reduce_euclidean_norm_with, ops::reduce_logsumexp_with];
            reductions.into_iter().chain(more).map(|reduce| reduce(x, axes, keep)).collect()
        });
        let references: [fn(&[f64]) -> f64; 7] = [
            |x| x.iter().sum(),
            |x| x.iter().sum::<f64>() / x.len() as f64,
            |x| x.iter().product(),
            |x| x.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            |x| x.iter().copied().fold(f64::INFINITY, f64::min),
            |x| x.iter().map(|x| x * x).sum::<f64>().sqrt(),
            |x| x.iter().map(|x| x.exp()).sum::<f64>().ln(),
        ];
        for (result, reference) in results.iter().zip(references) {
            assert_close(
                result,
                Tensor::from_vec(&kept, groups.iter().map(|x| reference(x)).collect()).unwrap(),
                1e-12,
            );
        }
    }
}

#[test]
fn whole_tensors_reduce_to_scalars_whatever_is_known_of_them() {
    let results = eval_all(|g| {
        let x = opaque(g, [[3.0, -4.0], [12.0, 84.0]]);
        [ops::sum, ops::mean, ops::prod, ops::max, ops::min, ops::norm, ops::l2_loss].map(|reduce| reduce(x)).into()
    });
    assert_eq!(results, [95.0, 23.75, -12096.0, 84.0, -4.0, 85.0, 3612.5].map(Tensor::from));
}

#[test]
fn reduced_axes_go_by_default() {
    let results = eval_all(|g| {
        let x = g.constant([[3.0, 4.0]]);
        let plain = [ops::reduce_sum, ops::reduce_mean, ops::reduce_prod, ops::reduce_max, ops::reduce_min];
        let spread = [ops::reduce_euclidean_norm, ops::reduce_variance, ops::reduce_std];
        plain.into_iter().chain(spread).map(|reduce| reduce(x, -1)).collect()
    });
    assert_eq!(results, [[7.0], [3.5], [12.0], [4.0], [3.0], [5.0], [0.25], [0.5]].map(Tensor::from));
    assert_eq!(eval(|g| ops::reduce_variance_with(g.constant([1.0, 3.0]), 0, ReduceOptions::default())), 1.0.into());
    assert_close(&eval(|g| ops::reduce_logsumexp(g.constant([1e3, 1e3]), 0)), 1e3 + 2f64.ln(), 1e-12);
    assert_close(&eval(|g| ops::clip_by_norm(g.constant([6.0, 8.0]), 5)), [3, 4], 1e-12);
}

#[test]
fn narrow_types_accumulate_in_wide_ones() {
    assert_eq!(eval(|g| ops::mean(g.constant([-100i8, -101]))), (-100i8).into());
    assert_close(&eval(|g| ops::sum(ops::ones::<tensorweir::f16>(g, [4096]))), 4096, 0.0);
}

#[test]
fn booleans_reduce() {
    let results = eval_all(|g| {
        let (x, none) = (g.constant([[true, false], [true, true]]), g.constant([true; 0]));
        let options = ReduceOptions::default();
        let by_rows = [ops::reduce_all_with(x, 1, options), ops::reduce_any_with(!x, 1, options)];
        let wholes = ops::stack(&[ops::all(none), ops::any(none)], 0);
        vec![ops::reduce_all(x, 0), ops::reduce_any(x, 0), by_rows[0], by_rows[1], wholes]
    });
    assert_eq!(results, [[true, false], [true, true], [false, true], [true, false], [true, false]].map(Tensor::from));
}

#[test]
fn scans_run_either_way_along_either_axis() {
    let expected = [[1, 3, 7], [7, 6, 4], [0, 1, 3], [6, 4, 0]];
    for (index, totals) in expected.into_iter().enumerate() {
        let options = ScanOptions::default().reverse(index % 2 == 1).exclusive(index >= 2);
        assert_eq!(eval(|g| ops::cumsum_with(g.constant([[1, 2, 4]; 2]), -1, options)), [totals; 2].into());
        let by_columns = eval(|g| ops::cumsum_with(g.constant([[1; 2], [2; 2], [4; 2]]), 0, options));
        assert_eq!(by_columns, totals.map(|total| [total; 2]).into());
    }
    assert_eq!(eval(|g| ops::cumsum(ops::cumprod(g.constant([2, 3, 4]), 0), 0)), [2, 8, 32].into());
    assert_close(
        &eval(|g| ops::cumulative_logsumexp(g.constant([900.0, 900.0]), 0)),
        [900.0, 900.0 + 2f64.ln()],
        1e-12,
    );
}

#[test]
fn empty_segments_have_their_own_values() {
    let results = eval_all(|g| {
        let x = g.constant([-2i8, -4, 5]);
        let sorted = [ops::segment_sum, ops::segment_mean, ops::segment_prod, ops::segment_max, ops::segment_min];
        sorted.map(|reduce| reduce(x, [0, 0, 2])).into()
    });
    assert_eq!(results, [[-6i8, 0, 5], [-3, 0, 5], [8, 1, 5], [-2, 0, 5], [-4, 0, 5]].map(Tensor::from));
    let results = eval_all(|g| {
        let x = g.constant([-2i8, 5, -4]);
        let totals = [ops::unsorted_segment_sum, ops::unsorted_segment_mean, ops::unsorted_segment_prod];
        let extremes = [ops::unsorted_segment_max, ops::unsorted_segment_min];
        totals.into_iter().chain(extremes).map(|reduce| reduce(x, [1, -1, 1], 2)).collect()
    });
    assert_eq!(results, [[0i8, -6], [0, -3], [1, 8], [-128, -2], [127, -4]].map(Tensor::from));
}

#[test]
fn large_segment_sums_match_a_product_with_one_hot_rows() {
    let mut rng = seeded(3);
    let (x, ids) =
        (whole_numbers(&mut rng, [1200, 64]), (0..1200).map(|_| rng.random_range(-1..9)).collect::<Vec<i32>>());
    let results = eval_all(|g| {
        let (x, ids) = (g.constant(x), g.constant(ids));
        vec![ops::unsorted_segment_sum(x, ids, 9), ops::einsum("rs,rc->sc", &[ops::one_hot(ids, 9), x])]
    });
    assert_eq!(results[0], results[1]);
}

#[test]
fn bad_axes_and_ids_are_refused() {
    assert_invalid("axis 2 is out of range", |g| ops::reduce_sum(opaque(g, [[1]]), 2));
    assert_invalid("reduced twice", |g| ops::reduce_max(opaque(g, [[1]]), [1, -1]));
    assert_invalid("out of range", |g| ops::cumsum(opaque(g, 1), 0));
    assert_invalid("must be sorted", |g| ops::segment_sum(g.constant([1, 2]), [1, 0]));
    assert_invalid("-1 is negative", |g| ops::segment_sum(g.constant([1, 2]), [-1, 0]));
    assert_invalid("do not fit", |g| ops::segment_sum(opaque(g, [1, 2]), [0]));
    assert_invalid("id 2 is out of range", |g| ops::unsorted_segment_sum(g.constant([1, 2]), [0, 2], 2));
    assert_invalid("-3 segments", |g| raw("SegmentSumV2", &[g.constant([1]), g.constant([0]), opaque(g, -3)]).output());
}

#[test]
fn a_whole_reduction_is_a_scalar_whatever_the_rank() {
    let total = eval(|g| {
        let total = ops::sum(opaque(g, [[1, 2], [3, 4]]));
        assert_eq!(total.shape().rank(), Some(0));
        total
    });
    assert_eq!(total, Tensor::from(10));
}
