use super::*;
use crate::{Function, Serial, log_softmax, softmax};

/// A series of positive terms, which loses nothing to cancellation.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms = (1..200).scan(x, |term, n| Some(std::mem::replace(term, *term * 2.0 * x * x / f64::from(2 * n + 1))));
    std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() * terms.sum::<f64>()
}

fn exact(function: Function, x: f64) -> f64 {
    match function {
        Function::Exp => x.exp(),
        Function::Log => x.ln(),
        Function::Tanh => x.tanh(),
        Function::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Function::Erf => erf(x),
        Function::Erfc if x > 3.0 => {
            let continued_fraction = (1..60).rev().fold(x, |tail, n| x + f64::from(n) / 2.0 / tail);
            (-x * x).exp() / continued_fraction / std::f64::consts::PI.sqrt()
        }
        Function::Erfc => 1.0 - erf(x),
        Function::Expm1 => x.exp_m1(),
        Function::Log1p => x.ln_1p(),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
    }
}

#[test]
fn functions_are_accurate_everywhere() {
    at_each_level(|rng| {
        let special = [0.0, 1.0, f32::INFINITY, f32::NAN, f32::MAX, f32::MIN_POSITIVE, 1e-45, 88.72, 88.73, 103.9];
        let mut input: Vec<f32> = special.iter().flat_map(|&x| [x, -x]).collect();
        input.extend((0..10_000).map(|_| f32::from_bits(rng.random())));
        for scale in [2.0, 10.0, 110.0] {
            input.extend(random_floats(rng, 10_000).iter().map(|x| x * scale));
        }
        use Function::*;
        let limits = [
            (Exp, 2),
            (Log, 2),
            (Tanh, 7),
            (Sigmoid, 3),
            (Erf, 7),
            (Erfc, 9),
            (Expm1, 5),
            (Log1p, 3),
            (Sin, 3),
            (Cos, 3),
        ];
        for (function, ulps) in limits {
            let output = output_of(input.len(), 0.5, |workers, output| function.apply(workers, &input, output));
            let mut in_place = input.clone();
            function.apply_in_place(&Serial, &mut in_place);
            for ((&x, y), same) in input.iter().zip(output).zip(in_place) {
                let expected = exact(function, x.into()) as f32;
                let is_close = y.to_bits().abs_diff(expected.to_bits()) <= ulps && y.to_bits() == same.to_bits();
                let is_right = if expected.is_nan() { y.is_nan() } else { is_close && !y.is_nan() };
                assert!(is_right, "{function:?}({x:e}) is {expected:e}, not {y:e}");
            }
        }
    });
}

#[test]
fn softmax_matches_its_definition() {
    at_each_level(|rng| {
        for (rows, columns) in [(0, 3), (3, 0), (5, 1), (1000, 10), (300, 64), (7, 5001)] {
            let logits: Vec<f32> = random_floats(rng, rows * columns).iter().map(|x| x * 8.0 - 200.0).collect();
            let mut logs = widened(&logits);
            for row in logs.chunks_mut(columns.max(1)) {
                let log_sum = row.iter().map(|x| x.exp()).sum::<f64>().ln();
                row.iter_mut().for_each(|x| *x -= log_sum);
            }
            let actual = output_of(logits.len(), f32::NAN, |w, output| log_softmax(w, &logits, columns, output));
            assert_close(&actual, &logs, 1e-6, &columns);
            let actual = output_of(logits.len(), f32::NAN, |w, output| softmax(w, &logits, columns, output));
            assert_close(&actual, &logs.iter().map(|x| x.exp()).collect::<Vec<_>>(), 1e-6, &columns);
        }
        let mut output = [0.0; 8];
        softmax(&Serial, &[f32::NEG_INFINITY, 3.0, f32::NAN, 1.0, -f32::NAN, 1.0, f32::INFINITY, 1.0], 2, &mut output);
        assert!(output[..2] == [0.0, 1.0] && output[2..].iter().all(|x| x.is_nan()), "{output:?}");
    });
}
