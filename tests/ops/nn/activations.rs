use tensorweir::Code;
use tensorweir::nn::{DataFormat, DropoutOptions};
use tensorweir::prelude::*;

use super::noise;
use crate::gradient_check::{GradientCheck, any, between};
use crate::harness::{assert_close, eval, eval_all, failure, numbers, opaque};

type Activation = for<'g> fn(Output<'g>) -> Output<'g>;
type Formula = fn(f64) -> f64;

const ACTIVATIONS: [(Activation, Formula); 9] = [
    (nn::relu, |x| x.max(0.0)),
    (nn::relu6, |x| x.clamp(0.0, 6.0)),
    (|x| nn::leaky_relu(x, 0.25), |x| x.max(x / 4.0)),
    (nn::elu, |x| if x < 0.0 { x.exp_m1() } else { x }),
    (nn::selu, |x| 1.050_700_987 * if x < 0.0 { 1.673_263_242 * x.exp_m1() } else { x }),
    (nn::softplus, |x| x.exp().ln_1p()),
    (nn::softsign, |x| x / (1.0 + x.abs())),
    (nn::swish, |x| x / (1.0 + (-x).exp())),
    (nn::gelu_tanh, |x| 0.5 * x * (1.0 + (0.797_884_561 * (x + 0.044_715 * x.powi(3))).tanh())),
];

pub fn gradient_cases(check: &mut GradientCheck) {
    for (activation, _) in ACTIVATIONS {
        check.second_order(&[between([9], -4.0, 8.0)], |x| activation(x[0]));
    }
    check.second_order(&[any([2, 2, 3])], |x| nn::softmax(x[0]));
    check.second_order(&[any([2, 3])], |x| nn::log_softmax(x[0]));
    check.second_order(&[any([2, 3]), any([3])], |x| nn::bias_add(x[0], x[1]));
    check.second_order(&[any([2, 3, 2]), any([3])], |x| nn::bias_add_with(x[0], x[1], DataFormat::ChannelsFirst));
    check.first_order(&[any([2, 3]), any([3])], |x| x[0].graph().node_of("BiasAddV1").input(x[0]).input(x[1]).output());
    check.second_order(&[any([2, 3]), any([2, 3])], |x| nn::softmax_cross_entropy(x[0], nn::softmax(x[1])));
    check.first_order(&[any([2, 3])], |x| nn::softmax_cross_entropy(x[0], [[0.25, 0.0, 0.75]]));
    check.second_order(&[any([2, 1, 3])], |x| nn::sparse_softmax_cross_entropy(x[0], [[2], [0]]));
    check.first_order(&[any([4]), between([4], 0.0, 1.0)], |x| nn::sigmoid_cross_entropy(x[0], x[1]));
    check.first_order(&[any([2, 2]), any([2, 2])], |x| {
        nn::sharded_embedding_lookup(x.iter().copied(), x[0].graph().constant([3, 0, 3]))
    });
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

#[test]
fn activations_follow_their_formulas() {
    let points: Vec<f64> = (-600..600).map(|n| f64::from(n) / 16.0).collect();
    for (dtype, tolerance) in [(DType::F64, 1e-8), (DType::F32, 1e-6), (DType::F16, 3e-3)] {
        for (activation, formula) in ACTIVATIONS {
            let actual = eval(|g| activation(ops::cast(g.constant(&points[..]), dtype)));
            assert_close(&actual, points.iter().map(|&x| formula(x)).collect::<Vec<_>>(), tolerance);
        }
    }
    assert_close(&eval(|g| nn::gelu(g.constant([-1f32, 0.0, 2.0]))), [-0.158_655_25, 0.0, 1.954_499_7], 1e-6);
    assert_eq!(eval(|g| nn::relu6(g.constant([-3i8, 4, 9]))), [0i8, 4, 6].into());
}

#[test]
fn activations_keep_nan_and_small_tails() {
    for (activation, _) in ACTIVATIONS {
        assert!(numbers(&eval(|g| activation(g.constant(f32::NAN))))[0].is_nan());
    }
    assert_close(&eval(|g| nn::softplus(g.constant(-30f32)) * 1e13), 1e13 * (-30f64).exp(), 1e-5);
}

#[test]
fn biases_follow_the_channels() {
    let x = [[[1, 2], [3, 4]]];
    assert_eq!(eval(|g| nn::bias_add(g.constant(x), [10, 20])), [[[11, 22], [13, 24]]].into());
    let first = eval(|g| nn::bias_add_with(g.constant(x), [10, 20], DataFormat::ChannelsFirst));
    assert_eq!(first, [[[11, 12], [23, 24]]].into());
    assert_eq!(failure(|g| nn::bias_add(opaque(g, x), [10])).code(), Code::InvalidArgument);
    assert_eq!(failure(|g| nn::bias_add(opaque(g, [1]), [10])).code(), Code::InvalidArgument);
}

#[test]
fn cross_entropies_survive_large_logits() {
    for dtype in [DType::F32, DType::F64] {
        let results = eval_all(|g| {
            let logits = ops::cast(g.constant([[5000.0, 5000.0, -3000.0], [0.0, 3f64.ln(), -900.0]]), dtype);
            vec![
                nn::softmax(logits),
                nn::sparse_softmax_cross_entropy(logits, [2, 1]),
                nn::softmax_cross_entropy(logits, [[0, 0, 1], [0, 1, 0]]),
                nn::sigmoid_cross_entropy(ops::cast(g.constant([-200, 0, 200]), dtype), 1),
            ]
        });
        let losses = [8000.0 + 2f64.ln(), -(0.75f64.ln())];
        assert_close(&results[0], [[0.5, 0.5, 0.0], [0.25, 0.75, 0.0]], 1e-6);
        assert_close(&results[1], losses, 1e-6);
        assert_close(&results[2], losses, 1e-6);
        assert_close(&results[3], [200.0, 2f64.ln(), 0.0], 1e-6);
    }
}

#[test]
fn sparse_and_dense_cross_entropy_agree_on_a_large_batch() {
    let labels: Vec<i64> = (0..300).map(|row| row * 7 % 61).collect();
    let losses = eval_all(|g| {
        let (logits, labels) = (g.constant(noise([3, 100, 61], 1)), ops::reshape(g.constant(labels), [3, 100]));
        vec![
            nn::sparse_softmax_cross_entropy(logits, labels),
            nn::softmax_cross_entropy(logits, ops::one_hot(labels, 61)),
        ]
    });
    assert_close(&losses[0], &losses[1], 1e-6);
}

#[test]
fn a_label_out_of_range_is_named() {
    for label in [-1, 3] {
        let error = failure(|g| nn::sparse_softmax_cross_entropy(g.constant(noise([2, 3], 0)), [0, label]));
        assert!(
            error.code() == Code::InvalidArgument && error.message().contains(&format!("label {label}")),
            "{error}"
        );
    }
}

#[test]
fn dropout_keeps_the_mean_and_takes_a_fed_rate() {
    let g = tensorweir::graph();
    g.set_seed(1);
    let rate = g.placeholder::<f32>("rate", []);
    let y = nn::dropout(ops::ones::<f32>(&g, [10_000]), rate);
    let session = Session::new(&g).unwrap();
    let run = |value: f32| numbers(&session.run(&[rate.feed(value)], y).unwrap());
    assert_eq!(run(0.0), [1.0; 10_000]);
    let dropped = run(0.75);
    assert!(dropped.iter().all(|&y| y == 0.0 || y == 4.0) && (dropped.iter().sum::<f64>() - 1e4).abs() < 500.0);
    assert_eq!(failure(|g| nn::dropout(g.constant([1.0]), 1.0)).code(), Code::InvalidArgument);
}

#[test]
fn dropout_shares_choices_along_its_noise_shape() {
    let rows = numbers(&eval(|g| {
        nn::dropout_with(ops::ones::<f32>(g, [40, 2]), 0.5, DropoutOptions::default().seed(3).noise_shape([40, 1]))
    }));
    assert!(rows.chunks(2).all(|row| row[0] == row[1]) && rows.contains(&0.0) && rows.contains(&2.0));
}

#[test]
fn shards_look_like_one_table() {
    let found = eval_all(|g| {
        let ids = g.constant([[4i64, 1], [0, 4]]);
        let shards = [g.constant([[0], [20], [40]]), g.constant([[10], [30]])];
        vec![nn::embedding_lookup([[0], [10], [20], [30], [40]], ids), nn::sharded_embedding_lookup(shards, ids)]
    });
    assert_eq!(found, vec![Tensor::from([[[40], [10]], [[0], [40]]]); 2]);
}
