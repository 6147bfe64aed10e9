use super::*;
use crate::{Reduction, Serial, reduce};

#[test]
fn integer_reductions_are_exact() {
    at_each_level(|rng| {
        let fixed = [[1, 700_001, 1], [1, 30_000, 10], [2, 3000, 32], [1, 300, 2500], [3, 9000, 1], [5000, 20, 1]];
        let random: Vec<_> = (0..60).map(|_| [20, 400, 100].map(|max| random_size(rng, max))).collect();
        for shape @ [outer, n, inner] in random.into_iter().chain(fixed) {
            let input: Vec<i32> = (0..outer * n * inner).map(|_| rng.random::<i32>() | 1).collect();
            let check = |reduction, identity, combine: fn(i32, i32) -> i32| {
                let actual = output_of(outer * inner, 5, |w, output| reduce(w, reduction, &input, shape, output));
                let expected = (0..outer * inner)
                    .map(|at| (0..n).map(|i| input[(at / inner * n + i) * inner + at % inner]).fold(identity, combine));
                assert!(actual.into_iter().eq(expected), "{reduction:?} of {shape:?}");
            };
            check(Reduction::Sum, 0, i32::wrapping_add);
            check(Reduction::Product, 1, i32::wrapping_mul);
            check(Reduction::Max, i32::MIN, i32::max);
            check(Reduction::Min, i32::MAX, i32::min);
        }
    });
}

#[test]
fn long_sums_stay_accurate() {
    at_each_level(|rng| {
        let input: Vec<f32> = random_floats(rng, 1_000_000).iter().map(|x| x + 10.0).collect();
        for inner in [1, 10, 100] {
            let shape = [1, input.len() / inner, inner];
            let actual = output_of(inner, f32::NAN, |w, output| reduce(w, Reduction::Sum, &input, shape, output));
            let expected: Vec<f64> =
                (0..inner).map(|at| input[at..].iter().step_by(inner).copied().map(f64::from).sum()).collect();
            assert_close(&actual, &expected, 1e-6, &shape);
        }
    });
}

#[test]
fn extremes_propagate_nan() {
    at_each_level(|rng| {
        for (n, inner) in [(5, 1), (77, 1), (9000, 1), (400, 3), (200, 70)] {
            let (mut input, at) = (random_floats(rng, n * inner), rng.random_range(0..n * inner));
            input[at] = f32::NAN;
            for reduction in [Reduction::Max, Reduction::Min] {
                let mut output = vec![0.0; inner];
                reduce(&Serial, reduction, &input, [1, n, inner], &mut output);
                assert!((0..inner).all(|column| output[column].is_nan() == (column == at % inner)));
            }
        }
    });
}
