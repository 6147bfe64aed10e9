use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use rand::Rng;
use tensorweir::prelude::*;
use tensorweir::{DTypes, Shape, bf16, f16};

use super::{assert_invalid, coordinates, position, raw, whole_numbers};
use crate::harness::{assert_close, eval, eval_all, numbers, opaque, seeded};

type Unary = fn(Output<'_>) -> Output<'_>;

#[test]
fn unary_ops_match_the_standard_library() {
    type Reference = fn(f64) -> f64;
    let cases: &[(Unary, Reference)] = &[
        (ops::abs, f64::abs),
        (ops::sign, f64::signum),
        (ops::square, |x| x * x),
        (ops::sqrt, f64::sqrt),
        (ops::rsqrt, |x| x.sqrt().recip()),
        (ops::reciprocal, f64::recip),
        (ops::exp, f64::exp),
        (ops::expm1, f64::exp_m1),
        (ops::log, f64::ln),
        (ops::log1p, f64::ln_1p),
        (ops::tanh, f64::tanh),
        (ops::sigmoid, |x| 0.5 + 0.5 * (x / 2.0).tanh()),
        (ops::sin, f64::sin),
        (ops::cos, f64::cos),
        (ops::tan, f64::tan),
        (ops::asin, f64::asin),
        (ops::acos, f64::acos),
        (ops::atan, f64::atan),
        (ops::sinh, f64::sinh),
        (ops::cosh, f64::cosh),
        (ops::asinh, f64::asinh),
        (ops::acosh, f64::acosh),
        (ops::atanh, f64::atanh),
        (ops::floor, f64::floor),
        (ops::ceil, f64::ceil),
        (ops::round, f64::round_ties_even),
    ];
    let x: Vec<f64> = (-20..20).map(|n| f64::from(n) / 4.0).filter(|&x| x != 0.0).chain([f64::NAN]).collect();
    for (dtype, tolerance) in [(DType::F64, 1e-13), (DType::F32, 1e-6), (DType::F16, 1e-3), (DType::BF16, 1e-2)] {
        let results = eval_all(|g| cases.iter().map(|(op, _)| op(ops::cast(g.constant(&x[..]), dtype))).collect());
        for (result, (_, reference)) in results.iter().zip(cases) {
            assert_close(result, x.iter().copied().map(reference).collect::<Vec<_>>(), tolerance);
        }
    }
}

#[test]
fn special_functions_have_their_known_values() {
    const EULER: f64 = 0.577_215_664_901_532_9;
    let cases: &[(Unary, f64, f64)] = &[
        (ops::erf, 1.0, 0.842_700_792_949_714_9),
        (ops::erfc, 1.0, 0.157_299_207_050_285_1),
        (ops::erfinv, -0.842_700_792_949_714_9, -1.0),
        (ops::erfinv, 1.0, f64::INFINITY),
        (ops::ndtri, 0.025, -1.959_963_984_540_054),
        (ops::lgamma, 5.0, 24f64.ln()),
        (ops::digamma, 1.0, -EULER),
        (ops::digamma, -0.5, 2.0 - EULER - 2.0 * LN_2),
        (ops::digamma, -2.0, f64::NAN),
        (|x| ops::polygamma(x, 1), 1.0, PI * PI / 6.0),
        (|x| ops::zeta(x, 1), 4.0, PI.powi(4) / 90.0),
        (|q| ops::zeta(q.alike(2), q), -1e15 - 0.5, PI * PI),
        (|y| ops::atan2(y, 0), 3.0, FRAC_PI_2),
    ];
    for &(op, x, expected) in cases {
        assert_close(&eval(|g| op(g.constant(x))), expected, 1e-13);
    }
}

#[test]
fn operands_broadcast_whichever_is_overwritten() {
    let mut rng = seeded(1);
    for round in 0..150 {
        let whole: Vec<usize> =
            (0..rng.random_range(0..4)).map(|_| [0, 1, 2, 3, 7, 19][rng.random_range(0..6)]).collect();
        let [a, b, c] = [(); 3].map(|()| {
            let sizes = &whole[rng.random_range(0..=whole.len()) * (round % 2)..];
            let shape: Shape = sizes.iter().map(|&size| if rng.random_bool(0.3) { 1 } else { size }).collect();
            whole_numbers(&mut rng, shape)
        });
        let results = eval_all(|g| {
            let [a, b, c] = [&a, &b, &c].map(|x| opaque(g, x));
            vec![a - b, -a - b, a - -b, ops::select(ops::less(a, 0), b, c)]
        });
        let references: [fn([f32; 3]) -> f32; 4] =
            [|[a, b, _]| a - b, |[a, b, _]| -a - b, |[a, b, _]| a + b, |[a, b, c]| if a < 0.0 { b } else { c }];
        for (result, reference) in results.iter().zip(references) {
            for (index, &actual) in result.as_slice::<f32>().unwrap().iter().enumerate() {
                let at = [vec![0; 3], coordinates(result.shape(), index)].concat();
                let element = |x: &Tensor| x.as_slice().unwrap().get(position(x.shape(), &at)).copied().unwrap_or(0.0);
                assert_eq!(actual, reference([&a, &b, &c].map(element)), "{a:?} {b:?} {c:?}");
            }
        }
    }
}

#[test]
fn every_numeric_type_does_arithmetic() {
    for dtype in DTypes::NUMBER.iter() {
        let results = eval_all(|g| {
            let x = ops::cast(g.constant([7, 2]), dtype);
            let sum = ops::add_n(&[x * 2, x, x]);
            vec![x + 1, sum, ops::floor_div(x, 2), ops::squared_difference(x, 1), ops::clip_by_value(x, 3, 5)]
        });
        assert!(results.iter().all(|result| result.dtype() == dtype));
        assert_eq!(results.iter().flat_map(numbers).collect::<Vec<_>>(), [8., 3., 28., 8., 3., 1., 36., 1., 5., 3.]);
    }
}

#[test]
fn integers_wrap_and_divide_both_ways() {
    assert_eq!(eval(|g| g.constant([200u8, 3]) * 2), [144u8, 6].into());
    assert_eq!(eval(|g| opaque(g, i32::MIN) / -1), i32::MIN.into());
    assert_eq!(eval(|g| ops::pow(g.constant([-3, 2, 0]), [3, 32, 0])), [-27, 0, 1].into());
    let results = eval_all(|g| {
        let (x, y) = (g.constant([7, -7, 7, -6]), [2, 2, -2, 2]);
        vec![ops::floor_div(x, y), ops::floor_mod(x, y), ops::truncate_div(x, y), x % y]
    });
    assert_eq!(results, [[3, -4, -4, -3], [1, 1, -1, 0], [3, -3, -3, -3], [1, -1, 1, 0]].map(Tensor::from));
}

#[test]
fn bits_follow_the_width_of_the_type() {
    let results = eval_all(|g| {
        let x = g.constant([-8i8, 5]);
        let shifts = [ops::left_shift(x, [1, 99]), ops::right_shift(x, [99, -1])];
        [&[ops::bitwise_and(x, 12), ops::bitwise_or(x, 2), ops::bitwise_xor(x, 1), !x][..], &shifts].concat()
    });
    assert_eq!(results, [[8i8, 4], [-6, 7], [-7, 4], [7, -6], [-16, -128], [-1, 5]].map(Tensor::from));
    assert_eq!(eval(|g| ops::population_count(g.constant([-1i16, 5]))), [16u8, 2].into());
}

#[test]
fn nan_spreads_unless_a_zero_absorbs_it() {
    let nan = f64::NAN;
    assert_close(&eval(|g| ops::maximum(g.constant([nan, 1.0]), [1.0, nan])), [nan, nan], 0.0);
    assert_close(&eval(|g| ops::minimum(g.constant([nan, 1.0]), [1.0, nan])), [nan, nan], 0.0);
    let results = eval_all(|g| {
        let (zero, nan) = (g.constant(0.0), g.constant(nan));
        let by_zero = [ops::div_no_nan(nan, zero), ops::multiply_no_nan(nan, zero)];
        [&by_zero[..], &[ops::xdivy(zero, nan), ops::xlogy(zero, nan), ops::xlog1py(zero, nan)]].concat()
    });
    assert_eq!(results, [0.0; 5].map(Tensor::from));
}

#[test]
fn comparisons_and_logic() {
    let results = eval_all(|g| {
        let x = g.constant([0.0, 1.0, f32::INFINITY, f32::NAN]);
        let (at_most, at_least) = (ops::less_equal(x, 1), ops::greater_equal(x, 1));
        let tests = [
            ops::less(x, 1),
            ops::greater(x, 1),
            ops::equal(x, 1),
            ops::not_equal(x, x),
            ops::is_nan(x),
            ops::is_inf(x),
            ops::is_finite(x),
            ops::logical_and(at_most, at_least),
            !ops::logical_or(at_most, at_least),
            ops::logical_xor(at_most, at_least),
            raw("ApproximateEqual", &[x, x + 1e-6]).output(),
        ];
        tests.map(|test| ops::sum(ops::select(test, [1000, 100, 10, 1], 0))).into()
    });
    assert_eq!(results, [1000, 10, 100, 1, 1, 10, 1100, 100, 1, 1010, 1100].map(Tensor::from));
    let unlike = eval(|g| {
        raw("NotEqual", &[opaque(g, [1, 2]), opaque(g, [1, 2, 3])]).attr("incompatible_shape_error", false).output()
    });
    assert_eq!(unlike, true.into());
}

#[test]
fn strings_join_compare_and_are_selected() {
    assert_eq!(eval(|g| g.constant(["a", "b"]) + "c"), ["ac", "bc"].into());
    assert_eq!(eval(|g| ops::select(ops::equal(g.constant(["a", "b"]), "b"), "yes", "no")), ["no", "yes"].into());
}

#[test]
fn casts_round_truncate_and_wrap() {
    assert_eq!(eval(|g| ops::cast(g.constant([-1.7, 2.9]), DType::I16)), [-1i16, 2].into());
    assert_eq!(eval(|g| ops::cast(g.constant([-1i64, 257]), DType::U8)), [255u8, 1].into());
    assert_eq!(eval(|g| ops::cast(g.constant([0.0, 0.1, f64::NAN]), DType::Bool)), [false, true, true].into());
    assert_eq!(eval(|g| ops::cast(g.constant([true, false]), DType::F16)), [f16::ONE, f16::ZERO].into());
    for (truncate, expected) in [(false, 2.0), (true, 2.0 - 1.0 / 128.0)] {
        let cast = eval(|g| {
            raw("Cast", &[g.constant(1.999f32)]).attr("DstT", DType::BF16).attr("Truncate", truncate).output()
        });
        assert_eq!(cast, bf16::from_f32(expected).into());
    }
}

#[test]
fn ranges_stop_short_and_linspaces_do_not() {
    assert_eq!(eval(|g| ops::range(g, 7, 0, -3)), [7, 4, 1].into());
    assert_eq!(eval(|g| ops::range(g, i64::MIN, i64::MAX, i64::MAX)), [i64::MIN, -1, i64::MAX - 1].into());
    assert_eq!(eval(|g| ops::range(g, 0.0, 1.0, 0.5)), [0.0, 0.5].into());
    assert_eq!(eval(|g| ops::linspace(g, 0.0, 1.0, 3)), [0.0, 0.5, 1.0].into());
}

#[test]
fn bad_operands_are_refused() {
    assert_invalid("do not broadcast", |g| opaque(g, [1, 2]) + opaque(g, [1, 2, 3]));
    assert_invalid("shapes differ", |g| ops::add_n(&[opaque(g, [1, 2]), opaque(g, [1])]));
    assert_invalid("division by zero", |g| ops::floor_mod(g.constant(1u8), [1, 0]));
    assert_invalid("negative power -1", |g| ops::pow(g.constant(2), -1));
    assert_invalid("steps of 0", |g| ops::range(g, 0, 5, opaque(g, 0)));
    assert_invalid("cannot count", |g| ops::range(g, 0.0, opaque(g, f64::INFINITY), 1.0));
    assert_invalid("loss: the tensor has 1 NaN", |g| ops::check_numerics(g.constant([1.0, f32::NAN]), "loss"));
    assert_invalid("does not fit", |g| {
        raw("Select", &[opaque(g, [true]), opaque(g, [1, 2]), opaque(g, [3, 4])]).output()
    });
}
