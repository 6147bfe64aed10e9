use rand::Rng;
use tensorweir::ops::{Order, Side};
use tensorweir::prelude::*;

use super::{assert_invalid, raw, whole_numbers};
use crate::harness::{assert_close, eval, eval_all, numbers, opaque, seeded};

#[test]
fn rankings_match_a_stable_sort() {
    let mut rng = seeded(4);
    for round in 0..40 {
        let length = rng.random_range(1..300);
        let k = rng.random_range(0..=length) >> (round % 5);
        let x = whole_numbers(&mut rng, [3, length]).convert([DType::F32, DType::I16][round % 2]).unwrap();
        let results = eval_all(|g| {
            let (x, columns) = (g.constant(&x), ops::transpose(g.constant(&x), [1, 0]));
            let (values, positions) = ops::top_k(x, k);
            vec![values, positions, ops::argmax(x, 1), ops::argmax(columns, 0), ops::argmin(-x, -1)]
        });
        let results: Vec<_> = results.iter().map(numbers).collect();
        for (index, row) in numbers(&x).chunks(length).enumerate() {
            let mut order: Vec<usize> = (0..length).collect();
            order.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
            let (values, positions): (Vec<_>, Vec<_>) = order[..k].iter().map(|&at| (row[at], at as f64)).unzip();
            assert_eq!([&results[0][index * k..][..k], &results[1][index * k..][..k]], [values, positions]);
            assert!(results[2..].iter().all(|firsts| firsts[index] == order[0] as f64));
        }
    }
}

#[test]
fn sorting_handles_any_axis_and_the_lowest_integer() {
    let x = [[3, i32::MIN], [1, 7], [3, 0]];
    assert_eq!(eval(|g| ops::sort(opaque(g, x), 0, Order::Ascending)), [[1, i32::MIN], [3, 0], [3, 7]].into());
    assert_eq!(eval(|g| ops::argsort(g.constant(x), -2, Order::Descending)), [[0, 1], [2, 2], [1, 0]].into());
    assert_eq!(eval(|g| ops::argsort(g.constant([0.0, -1.0, -0.0]), 0, Order::Ascending)), [1, 0, 2].into());
}

#[test]
fn nan_leads_a_ranking_but_is_no_maximum() {
    let x = [1.0, f64::NAN, 2.0];
    assert_close(&eval(|g| ops::top_k(g.constant(x), 2).0), [f64::NAN, 2.0], 0.0);
    assert_eq!(eval(|g| ops::argmax(g.constant(x), 0)), 2i64.into());
}

#[test]
fn ties_count_as_in_the_top_and_bad_rows_do_not() {
    let scores = [[0.5, 0.5], [0.1, 0.9], [f32::NAN, 0.9], [0.1, 0.9]];
    assert_eq!(eval(|g| ops::in_top_k(g.constant(scores), [1, 0, 1, -1], 1)), [true, false, false, false].into());
}

#[test]
fn values_find_their_bins() {
    assert_eq!(eval(|g| ops::searchsorted(g.constant([1, 3, 3]), [3, 0, 9], Side::Left)), [1, 0, 3].into());
    assert_eq!(eval(|g| ops::searchsorted(g.constant([[1, 3], [3, 4]]), [[3], [3]], Side::Right)), [[2], [1]].into());
    assert_eq!(eval(|g| ops::bucketize(g.constant([-1, 0, 5]), &[0.0, 4.5])), [0, 1, 2].into());
    assert_eq!(eval(|g| ops::bincount(g.constant([[1, 1, 7], [0, 2, 0]]), 3)), [[0, 2, 0], [2, 0, 1]].into());
    let weighted = eval(|g| raw("Bincount", &[g.constant([1, 1]), g.constant(2), g.constant([0.5, 2.0])]).output());
    assert_eq!(weighted, [0.0, 2.5].into());
}

#[test]
fn impossible_rankings_and_bins_are_refused() {
    assert_invalid("only 2 elements", |g| ops::top_k(opaque(g, [1, 2]), 3).0);
    assert_invalid("is empty", |g| ops::argmax(opaque(g, [1; 0]), 0));
    assert_invalid("negative value -2", |g| ops::bincount(g.constant([-2]), 3));
    assert_invalid("must be sorted", |g| ops::bucketize(g.constant(1.0), &[2.0, 1.0]));
}
