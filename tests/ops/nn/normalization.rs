use tensorweir::Code;
use tensorweir::nn::{BatchNormOptions, DataFormat, Moments};
use tensorweir::prelude::*;

use super::noise;
use crate::gradient_check::{GradientCheck, any};
use crate::harness::{assert_close, eval, eval_all, failure, opaque};

pub fn gradient_cases(check: &mut GradientCheck) {
    let inputs = [any([2, 2, 2, 2]).f32(), any([2]).f32(), any([2]).f32()];
    for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"] {
        for (is_training, format) in [(true, "NHWC"), (true, "NCHW"), (false, "NCHW")] {
            check.second_order(&inputs, |x| {
                let node =
                    x[0].graph().node_of(op).input(x[0]).input(x[1]).input(x[2]).input([0.5, -1.0]).input([2, 1]);
                node.attr("is_training", is_training).attr("data_format", format).output()
            });
        }
    }
    check.first_order(&[any([1, 1, 2, 5]).f32()], |x| nn::local_response_normalization(x[0], 1, 2.0, 0.5, 0.75));
    check.first_order(&[any([2, 3]), any([3]), any([3])], |x| nn::layer_normalization(x[0], x[1], x[2], 1e-3));
    check.first_order(&[any([2, 3])], |x| nn::l2_normalize(x[0], -1));
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

#[test]
fn small_normalizations_by_hand() {
    let results = eval_all(|g| {
        let x = g.constant([[3f32, 4.0], [0.0, 0.0]]);
        let Moments { mean, variance, .. } = nn::moments(x, 0);
        let response = nn::local_response_normalization(g.constant([[[[1f32, 2.0, 3.0]]]]), 1, 1.0, 2.0, 1.0);
        vec![mean, variance, nn::l2_normalize(x, 1), nn::layer_normalization(x, 2, [0, 10], 1e-9), response]
    });
    assert_close(&results[0], [1.5, 2.0], 0.0);
    assert_close(&results[1], [2.25, 4.0], 0.0);
    assert_close(&results[2], [[0.6, 0.8], [0.0, 0.0]], 1e-6);
    assert_close(&results[3], [[-2, 12], [0, 10]], 1e-6);
    assert_close(&results[4], [[[[1.0 / 11.0, 2.0 / 29.0, 3.0 / 27.0]]]], 1e-6);
}

#[test]
fn fused_batch_norm_matches_the_plain_one_far_from_zero() {
    let results = eval_all(|g| {
        let (x, scale, offset) = (g.constant(noise([4, 31, 33, 19], 1)) + 100, noise([19], 2), noise([19], 3));
        let wide = ops::cast(x, DType::F64);
        let exact = nn::moments(wide, [0, 1, 2]);
        let plain = nn::batch_normalization(wide, exact, &scale, &offset, 0.01);
        let options = BatchNormOptions::default().epsilon(0.01);
        let (trained, batch) = nn::fused_batch_norm_with(x, &scale, &offset, options);
        let given = Moments::new(ops::cast(exact.mean, DType::F32), ops::cast(exact.variance, DType::F32));
        let options = options.moments(given).data_format(DataFormat::ChannelsFirst);
        let inferred = nn::fused_batch_norm_with(ops::transpose(x, [0, 3, 1, 2]), &scale, &offset, options).0;
        let inferred = ops::transpose(inferred, [0, 2, 3, 1]);
        vec![
            trained,
            plain,
            inferred,
            plain,
            batch.mean,
            exact.mean,
            batch.variance,
            exact.variance * (4092.0 / 4091.0),
        ]
    });
    results.chunks(2).for_each(|pair| assert_close(&pair[0], &pair[1], 1e-4));
}

#[test]
fn fused_batch_norm_keeps_half_precision_and_checks_its_vectors() {
    let half = eval(|g| nn::fused_batch_norm(ops::cast(g.constant([[[[1], [5]]]]), DType::F16), [2], [1]).0);
    assert_eq!(half.dtype(), DType::F16);
    assert_close(&half, [[[[-1], [3]]]], 1e-3);
    let error = failure(|g| nn::fused_batch_norm(opaque(g, noise([1, 2, 2, 3], 0)), [1, 1, 1], [0]).0);
    assert!(error.code() == Code::InvalidArgument && error.message().contains("offset"), "{error}");
}
