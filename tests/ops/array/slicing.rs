use ops::{Mirror, Subscript};
use rand::Rng;
use tensorweir::prelude::*;

use super::{assert_invalid, counting};
use crate::harness::{eval, eval_all, opaque, seeded};

#[test]
fn subscripts_read_like_numpy() {
    let results = eval_all(|g| {
        let (x, one) = (g.constant(counting([2, 3])), opaque(g, 1));
        let one = ops::ensure_shape(one, []);
        vec![
            ops::strided_slice(x, -1),
            ops::strided_slice(x, (.., 1..)),
            ops::strided_slice(x, (Subscript::ELLIPSIS, Subscript::ALL.step(-2))),
            ops::strided_slice(x, (Subscript::NEW_AXIS, one, ..-1)),
            ops::strided_slice(x, (0_usize, one..one + 9)),
            ops::strided_slice_update(x, (.., Subscript::ALL.step(-2)), [8, 9]),
            ops::slice(x, [1, 1], [1, -1]),
        ]
    });
    let expected: [Tensor; 7] = [
        [3, 4, 5].into(),
        [[1, 2], [4, 5]].into(),
        [[2, 0], [5, 3]].into(),
        [[3, 4]].into(),
        [1, 2].into(),
        [[9, 1, 8], [9, 4, 8]].into(),
        [[4, 5]].into(),
    ];
    assert_eq!(results, expected);
}

/// The positions that Python's `begin:end:step` gives.
fn positions(size: i64, begin: i64, end: i64, step: i64) -> Vec<i64> {
    let place = |bound: i64| if bound < 0 { bound + size } else { bound };
    let (begin, end) = (place(begin), place(end));
    let all: Vec<_> = if step > 0 {
        (0..size).filter(|at| (begin..end).contains(at)).collect()
    } else {
        (0..size).rev().filter(|&at| at <= begin && at > end).collect()
    };
    all.into_iter().step_by(step.unsigned_abs() as usize).collect()
}

#[test]
fn random_slices_match_a_naive_walk() {
    let mut rng = seeded(1);
    for round in 0..200 {
        let shape: [i64; 3] = if round < 8 { [3, 400, 300] } else { [(); 3].map(|_| rng.random_range(0..6)) };
        let ranges = shape.map(|size| {
            let step = [1, 1, 2, -1, -3, i64::MAX, i64::MIN][rng.random_range(0..if round < 8 { 4 } else { 7 })];
            let mut bound = || rng.random_range(-size - 2..size + 3);
            if round < 8 { (-size * step.signum(), 2 * size * step.signum(), step) } else { (bound(), bound(), step) }
        });
        let [a, b, c] = [0, 1, 2].map(|axis| positions(shape[axis], ranges[axis].0, ranges[axis].1, ranges[axis].2));
        let rows = a.iter().flat_map(|i| b.iter().map(move |j| (i * shape[1] + j) * shape[2]));
        let cells = rows.flat_map(|row| c.iter().map(move |k| (row + k) as i32)).collect();
        let actual = eval(|g| {
            let subscripts = ranges.map(|(begin, end, step)| Subscript::from(begin..end).step(step));
            ops::strided_slice(g.constant(counting(shape.map(|size| size as usize))), subscripts.to_vec())
        });
        assert!(actual == Tensor::from_vec([a.len(), b.len(), c.len()], cells).unwrap(), "{shape:?} {ranges:?}");
    }
}

#[test]
fn bad_subscripts_are_refused() {
    assert_invalid("index 2 is outside", |g| ops::strided_slice(opaque(g, [1, 2]), 2));
    assert_invalid("too many", |g| ops::strided_slice(opaque(g, [1, 2]), (0, 0)));
    assert_invalid("zero", |g| ops::strided_slice(opaque(g, [1, 2]), Subscript::ALL.step(0)));
    assert_invalid("one ellipsis", |g| ops::strided_slice(opaque(g, 1), (Subscript::ELLIPSIS, Subscript::ELLIPSIS)));
    assert_invalid("not an integer", |g| ops::strided_slice(opaque(g, [1]), g.constant(0.5)));
    assert_invalid("cannot take 2", |g| ops::slice(opaque(g, [1, 2]), [1], [2]));
}

#[test]
fn padding_is_constant_or_mirrored() {
    assert_eq!(eval(|g| ops::pad(g.constant([[1]]), [[1, 0], [0, 1]])), [[0, 0], [1, 0]].into());
    assert_eq!(eval(|g| ops::pad_constant(g.constant(["a"]), [[1, 1]], "-")), ["-", "a", "-"].into());
    assert_eq!(eval(|g| ops::mirror_pad(g.constant([1, 2, 3]), [[2, 1]], Mirror::Reflect)), [3, 2, 1, 2, 3, 2].into());
    assert_eq!(eval(|g| ops::mirror_pad(g.constant([1, 2]), [[2, 1]], Mirror::Symmetric)), [2, 1, 1, 2, 2].into());
    assert_invalid("can mirror", |g| ops::mirror_pad(opaque(g, [1, 2]), [[2, 0]], Mirror::Reflect));
    assert_invalid("negative", |g| ops::pad(opaque(g, [1]), opaque(g, [[-1, 0]])));
}
