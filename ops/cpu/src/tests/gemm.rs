use super::*;
use crate::number::Number;
use crate::{GemmElement, Matrix, Prepared, Serial, gemm, gemm_batched, gemm_prepared};

/// Row-major, transposed, or with gaps along both dimensions. Takes at most `2 * rows * (columns + 1)` values.
fn view<T>(values: &[T], rows: usize, columns: usize, layout: usize) -> Matrix<'_, T> {
    match layout {
        0 => Matrix::new(&values[values.len() - rows * columns..], rows, columns),
        1 => Matrix::new(&values[values.len() - rows * columns..], columns, rows).transposed(),
        _ => Matrix::strided(values, rows, columns, 2 * columns + 1, 2),
    }
}

fn naive<T: Number>(a: Matrix<'_, T>, b: Matrix<'_, T>) -> Vec<T> {
    let at =
        |matrix: Matrix<'_, T>, i: usize, j: usize| matrix.values[i * matrix.row_stride + j * matrix.column_stride];
    let element = |i, j| (0..a.columns).fold(T::ZERO, |sum, k| sum.plus(at(a, i, k).times(at(b, k, j))));
    (0..a.rows * b.columns).map(|index| element(index / b.columns, index % b.columns)).collect()
}

fn cases(rng: &mut SmallRng) -> Vec<([usize; 3], [usize; 2])> {
    let large = [
        [25, 4500, 40],
        [30, 1100, 50],
        [1100, 250, 70],
        [50, 330, 1700],
        [13, 530, 1000],
        [1, 700, 301],
        [301, 2100, 1],
        [100, 784, 10],
    ];
    let mut cases: Vec<_> = large.iter().flat_map(|&shape| [[0, 0], [1, 0], [0, 1]].map(|how| (shape, how))).collect();
    cases.extend(
        (0..200).map(|_| ([100, 400, 150].map(|max| random_size(rng, max)), [3, 3].map(|n| rng.random_range(0..n)))),
    );
    cases
}

fn product<T: GemmElement + Number>(a: Matrix<'_, T>, b: Matrix<'_, T>, stale: T) -> Vec<T> {
    let (plain, prepared) =
        (output_of(a.rows * b.columns, stale, |workers, c| gemm(workers, a, b, c)), Prepared::default());
    let again = output_of(plain.len(), stale, |workers, c| gemm_prepared(workers, a, b, Some(&prepared), c));
    assert!(bytemuck::cast_slice::<T, u8>(&plain) == bytemuck::cast_slice(&again), "prepared weights give other bits");
    plain
}

#[test]
fn float_products_match_the_definition() {
    at_each_level(|rng| {
        for case @ ([m, k, n], [left, right]) in cases(rng) {
            let (a, b) = (random_floats(rng, 2 * m * (k + 1)), random_floats(rng, 2 * k * (n + 1)));
            let (wide_a, wide_b) = (widened(&a), widened(&b));
            let (wide_a, wide_b) = (view(&wide_a, m, k, left), view(&wide_b, k, n, right));
            let expected = naive(wide_a, wide_b);
            assert_close(&product(view(&a, m, k, left), view(&b, k, n, right), f32::NAN), &expected, 5e-6, &case);
            assert_close(&product(wide_a, wide_b, f64::NAN), &expected, 1e-13, &case);
        }
    });
}

#[test]
fn integer_products_wrap() {
    fn check<T: GemmElement + Number>(rng: &mut SmallRng, random: fn(&mut SmallRng) -> T) {
        for case @ ([m, k, n], [left, right]) in cases(rng).into_iter().step_by(4) {
            let [a, b] = [m * (k + 1), k * (n + 1)].map(|len| (0..2 * len).map(|_| random(rng)).collect::<Vec<T>>());
            let (a, b) = (view(&a, m, k, left), view(&b, k, n, right));
            assert!(product(a, b, T::ONE) == naive(a, b), "{case:?}");
        }
    }
    at_each_level(|rng| {
        check::<i32>(rng, |rng| rng.random());
        check::<i64>(rng, |rng| rng.random());
    });
}

#[test]
fn infinity_times_zero_spoils_only_its_own_row() {
    at_each_level(|rng| {
        for case @ ([m, k, n], [left, right]) in cases(rng).into_iter().filter(|(shape, _)| !shape.contains(&0)) {
            let (mut a, b, mut c) = (vec![1.0; m * k], vec![0.0; 2 * k * (n + 1)], vec![1.0f32; m * n]);
            a[m * k - 1] = f32::INFINITY;
            gemm(&Serial, view(&a, m, k, left % 2), view(&b, k, n, right), &mut c);
            let (others, last) = c.split_at((m - 1) * n);
            assert!(others.iter().all(|&x| x == 0.0) && last.iter().all(|x| x.is_nan()), "{case:?}");
        }
    });
}

#[test]
fn batches_follow_their_offsets() {
    at_each_level(|rng| {
        for (count, [m, k, n]) in [(0, [2, 2, 2]), (3, [2, 0, 2]), (40, [20, 32, 30]), (3, [90, 100, 80])] {
            let (a, b) = (widened(&random_floats(rng, 3 * m * k)), widened(&random_floats(rng, 2 * k * n)));
            let (a, b) = (Matrix::new(&a, m, k), Matrix::new(&b, n, k).transposed());
            let offsets: Vec<_> = (0..count).map(|index| (index % 3 * m * k, index % 2 * k * n)).collect();
            let expected: Vec<f64> = offsets.iter().flat_map(|&(i, j)| naive(a.shifted(i), b.shifted(j))).collect();
            let actual = output_of(expected.len(), f64::NAN, |workers, c| gemm_batched(workers, a, b, &offsets, c));
            assert_close(&actual, &expected, 1e-13, &count);
        }
    });
}
