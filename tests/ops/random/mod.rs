//! The expected values of seeded ops are what TensorFlow 2.22 draws.

mod rejection;

use tensorweir::prelude::*;
use tensorweir::random::RandomOptions;
use tensorweir::{Code, Initializer, Shape};

use crate::gradient_check::GradientCheck;
use crate::harness::{assert_close, eval, eval_all, failure, numbers, opaque};

pub fn gradient_cases(_: &mut GradientCheck) {}

const LOGITS: [[f32; 3]; 1] = [[0.0, 1.0, 2.0]];

fn assert_all_close(actual: &[Tensor], expected: &[&[f64]]) {
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).for_each(|(actual, &expected)| assert_close(&numbers(actual).into(), expected, 1e-6));
}

/// The mean, the standard deviation and the largest size.
fn statistics(values: &Tensor) -> Tensor {
    let values = numbers(values);
    let mean_of = |term: &dyn Fn(f64) -> f64| values.iter().map(|&x| term(x)).sum::<f64>() / values.len() as f64;
    let mean = mean_of(&|x| x);
    [mean, mean_of(&|x| (x - mean).powi(2)).sqrt(), values.iter().fold(0.0, |most, x| x.abs().max(most))].into()
}

#[test]
fn seeded_ops_draw_what_tensorflow_draws() {
    let seed = RandomOptions::default().seed(5);
    let drawn = eval_all(|g| {
        vec![
            random::uniform_with(g, [3], DType::F32, seed),
            random::normal_with(g, [3], DType::F32, seed),
            random::truncated_normal_with(g, [6], DType::F32, seed),
            random::uniform_with(g, [3], DType::F64, seed),
            random::truncated_normal_with(g, [3], DType::F64, seed),
            random::uniform_with(g, [3], DType::F16, seed),
            random::uniform_int_with(g, [4], -3, 100, seed),
            random::shuffle_with(g.constant([0, 1, 2, 3, 4]), seed),
            random::categorical_with(g.constant(LOGITS), 6, seed),
        ]
    });
    let expected: [&[f64]; 9] = [
        &[0.388311, 0.663683, 0.191911],
        &[-1.178083, -0.709941, -1.748158],
        &[-1.178083, -0.709941, -1.748158, -0.495372, -0.864153, 1.245701],
        &[0.106491, 0.535287, 0.705468],
        &[-0.465409, -0.749093, -0.496615],
        &[0.045898, 0.889648, 0.132812],
        &[49.0, 27.0, 59.0, 59.0],
        &[1.0, 4.0, 2.0, 0.0, 3.0],
        &[1.0, 2.0, 2.0, 2.0, 0.0, 2.0],
    ];
    assert_all_close(&drawn, &expected);
}

#[test]
fn stateless_ops_draw_what_tensorflow_draws() {
    let seed = [1, -2];
    let drawn = eval_all(|g| {
        vec![
            random::stateless_uniform(g, [3], DType::F32, seed),
            random::stateless_normal(g, [3], DType::F32, seed),
            random::stateless_truncated_normal(g, [3], DType::F32, seed),
            random::stateless_uniform_int(g, [3], 0i64, 100, seed),
            random::stateless_shuffle(g.constant([0, 1, 2, 3, 4]), seed),
            random::stateless_categorical(g.constant(LOGITS), 6, seed),
        ]
    });
    let normal = &[-0.761940, 0.031738, 0.583548];
    let (order, classes) = (&[3.0, 1.0, 0.0, 2.0, 4.0], &[2.0, 2.0, 2.0, 2.0, 0.0, 1.0]);
    assert_all_close(&drawn, &[&[0.747680, 0.756626, 0.843310], normal, normal, &[18.0, 76.0, 44.0], order, classes]);
}

#[test]
fn a_stream_moves_on_across_plans_and_restarts_in_a_new_session() {
    let g = tensorweir::graph();
    let x = random::uniform_with(&g, [3], DType::F32, RandomOptions::default().seed(5));
    let session = Session::new(&g).unwrap();
    let first = session.run(&[], x).unwrap();
    assert_close(&session.run(&[], x + 0).unwrap(), [0.052742, 0.071055, 0.805820], 1e-6);
    assert_eq!(Session::new(&g).unwrap().run(&[], x).unwrap(), first);
}

#[test]
fn a_graph_seed_gives_each_op_a_repeatable_stream_of_its_own() {
    let draw = |seed: Option<i64>| {
        eval_all(|g| {
            seed.into_iter().for_each(|seed| g.set_seed(seed));
            let rows = ops::range(g, 0, 50, 1);
            let classes = random::categorical(g.constant(LOGITS), 50);
            vec![
                random::uniform_int(g, [9], 0, 999),
                random::uniform_int(g, [9], 0, 999),
                random::shuffle(rows),
                classes,
            ]
        })
    };
    let seeded = draw(Some(0));
    assert!(seeded == draw(Some(0)) && seeded[0] != seeded[1]);
    for (a, b) in [(seeded, draw(Some(1))), (draw(None), draw(None))] {
        assert!(a.iter().zip(&b).all(|(a, b)| a != b));
    }
}

#[test]
fn large_draws_have_the_right_moments_and_extend_small_ones() {
    type Draw = for<'g> fn(&'g Graph, [i32; 1], DType) -> Output<'g>;
    let cases: [(Draw, [f64; 2], f64); 3] = [
        (|g, shape, dtype| random::uniform(g, shape, dtype), [0.5, 12f64.sqrt().recip()], 1.0),
        (|g, shape, dtype| random::normal(g, shape, dtype), [0.0, 1.0], 6.0),
        (|g, shape, dtype| random::truncated_normal(g, shape, dtype), [0.0, 0.8796], 2.0),
    ];
    for ((draw, moments, bound), dtype) in cases.into_iter().flat_map(|case| [(case, DType::F32), (case, DType::F64)]) {
        let [small, large] = [1001, 100_003].map(|size| {
            eval(|g| {
                g.set_seed(3);
                draw(g, [size], dtype)
            })
        });
        assert_eq!(small, large.rows(0..1001).unwrap());
        assert_close(&statistics(&large).rows(0..2).unwrap(), moments, 0.01);
        assert!(numbers(&statistics(&large))[2] < bound);
    }
}

#[test]
fn bad_operands_are_refused() {
    let errors = [
        failure(|g| random::uniform(g, opaque(g, [2, -1]), DType::F32)),
        failure(|g| random::uniform_int(g, [2], 5, 5)),
        failure(|g| random::stateless_normal(g, [2], DType::F32, opaque(g, [1, 2, 3]))),
        failure(|g| random::categorical(opaque(g, Tensor::zeros::<f32>([2, 0])), 1)),
        failure(|g| random::categorical(g.constant(LOGITS), opaque(g, -1))),
    ];
    errors.iter().for_each(|error| assert_eq!(error.code(), Code::InvalidArgument, "{error}"));
    assert_eq!(failure(|g| random::normal(g, [1i64 << 58], DType::F32)).code(), Code::ResourceExhausted);
}

#[test]
fn constant_initializers_take_the_type_and_shape() {
    let build = |rule: Initializer, dtype| eval(|g| rule.build(g, dtype, &[1, 2].into()));
    assert_eq!(build(Initializer::zeros(), DType::Bool), [[false; 2]].into());
    assert_eq!(build(Initializer::ones(), DType::F32), [[1f32; 2]].into());
    assert_eq!(build(Initializer::constant([3.0, 4.0]), DType::I64), [[3i64, 4]].into());
    let misfit = failure(|g| Initializer::constant([1, 2]).build(g, DType::F32, &[3].into()));
    assert_eq!(misfit.code(), Code::InvalidArgument);
}

#[test]
fn random_initializers_scale_by_the_fans() {
    let (filter, fan_in, fan_out) = (Shape::from([5, 5, 40, 80]), 1000f64, 2000.0);
    let (glorot, he) = ((2.0 / (fan_in + fan_out)).sqrt(), (2.0 / fan_in).sqrt());
    let (uniform, truncated) = (3f64.sqrt(), 2.0 / 0.8796);
    let cases = [
        (Initializer::uniform(1.0, 3.0), 2.0, 1.0 / uniform, Some(3.0 * uniform)),
        (Initializer::normal(-1.0, 0.5), -1.0, 0.5, None),
        (Initializer::truncated_normal(0.0, 3.0), 0.0, 3.0 * 0.8796, Some(truncated)),
        (Initializer::glorot_uniform(), 0.0, glorot, Some(uniform)),
        (Initializer::glorot_normal(), 0.0, glorot, Some(truncated)),
        (Initializer::he_uniform(), 0.0, he, Some(uniform)),
        (Initializer::he_normal(), 0.0, he, Some(truncated)),
    ];
    for (rule, mean, deviation, largest) in cases {
        let measured = statistics(&eval(|g| rule.seed(1).build(g, DType::F32, &filter) / deviation));
        assert_close(&measured, [mean / deviation, 1.0, largest.unwrap_or(numbers(&measured)[2])], 0.015);
    }
}
