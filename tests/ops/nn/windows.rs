use rand::Rng;
use tensorweir::nn::{ConvOptions, DataFormat, Padding, PoolOptions};
use tensorweir::prelude::*;
use tensorweir::{Code, weighted_gradients};

use super::noise;
use crate::gradient_check::{GradientCheck, any};
use crate::harness::{assert_close, eval, eval_all, failure, numbers, opaque, seeded};

const FIRST: DataFormat = DataFormat::ChannelsFirst;
const GRID: [[[[f32; 1]; 3]; 2]; 1] = [[[[1.0], [5.0], [2.0]], [[4.0], [3.0], [6.0]]]];

/// The gradient of `y`, weighted by itself, so that checking it to second order reaches third-order ops.
fn slope<'g>(y: Output<'g>, x: Output<'g>) -> Output<'g> {
    weighted_gradients(&[(y, y)], &[x]).unwrap()[0].to_dense().unwrap()
}

fn max_pool_v2<'g>(x: Output<'g>, size: impl tensorweir::Operand<'g>) -> Output<'g> {
    x.graph().node_of("MaxPoolV2").input(x).input(size).input([1, 1, 2, 1]).attr("padding", "SAME").output()
}

pub fn gradient_cases(check: &mut GradientCheck) {
    let explicit = Padding::Explicit([[1, 0], [0, 1]]);
    let dilated = ConvOptions::default().dilation([2, 1]).data_format(FIRST);
    check.second_order(&[any([1, 3, 3, 2]), any([2, 2, 2, 2])], |x| nn::conv2d(x[0], x[1], [2, 1], Padding::Same));
    check.first_order(&[any([2, 4, 3, 2]), any([2, 2, 2, 2])], |x| nn::conv2d_with(x[0], x[1], 1, explicit, dilated));
    check.second_order(&[any([1, 3, 2, 2, 1]), any([2, 1, 2, 1, 2])], |x| nn::conv3d(x[0], x[1], 2, Padding::Same));
    check.second_order(&[any([1, 3, 2, 2]), any([2, 2, 2, 2])], |x| nn::depthwise_conv2d(x[0], x[1], 1, explicit));
    let (image, volume) = ([any([1, 3, 3, 2])], [any([1, 3, 2, 2, 1])]);
    check.second_order(&image, |x| slope(nn::max_pool(x[0], 2, 1, Padding::Same), x[0]));
    check.second_order(&image, |x| slope(max_pool_v2(x[0], [1, 2, 2, 1]), x[0]));
    check.second_order(&volume, |x| slope(nn::max_pool3d(x[0], 2, 1, Padding::Valid), x[0]));
    check.first_order(&image, |x| nn::max_pool_with(x[0], 2, 1, explicit, PoolOptions::default().data_format(FIRST)));
    check.first_order(&[any([2, 3, 3, 2])], |x| nn::max_pool_with_argmax(x[0], 2, 1, Padding::Same).0);
    check.second_order(&image, |x| nn::avg_pool(x[0], 2, [1, 2], Padding::Same));
    check.second_order(&volume, |x| nn::avg_pool3d(x[0], 2, 2, Padding::Same));
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

#[test]
fn conv2d_matches_a_naive_sum() {
    let mut rng = seeded(1);
    for seed in 0..40 {
        let mut pair = |low: usize, high: usize| [(); 2].map(|()| rng.random_range(low..=high));
        let (size, window, stride, dilation) = (pair(5, 8), pair(1, 3), pair(1, 3), pair(1, 2));
        let ([groups, inputs], padding) = (pair(1, 3), [pair(0, 2), pair(0, 2)]);
        let (x, w) = (
            noise([2, size[0], size[1], groups * inputs], seed),
            noise([window[0], window[1], inputs, 2 * groups], 99),
        );
        let options = ConvOptions::default().dilation(dilation);
        let actual = eval(|g| nn::conv2d_with(g.constant(&x), &w, stride, Padding::Explicit(padding), options));
        let room = |axis: usize| size[axis] + padding[axis][0] + padding[axis][1] - (window[axis] - 1) * dilation[axis];
        let shape @ [_, height, width, outputs] =
            [2, room(0).div_ceil(stride[0]), room(1).div_ceil(stride[1]), 2 * groups];
        let (x, w) = (numbers(&x), numbers(&w));
        let cell = |index: usize| {
            let (output, at) = (index % outputs, [index / outputs / width % height, index / outputs % width]);
            let term = |tap: usize| {
                let offset = [tap / inputs / window[1], tap / inputs % window[1]];
                let place = |axis: usize| {
                    let padded = at[axis] * stride[axis] + offset[axis] * dilation[axis];
                    padded.checked_sub(padding[axis][0]).filter(|&place| place < size[axis])
                };
                let pixel = (index / (outputs * width * height) * size[0] + place(0)?) * size[1] + place(1)?;
                Some(x[(pixel * groups + output / 2) * inputs + tap % inputs] * w[tap * outputs + output])
            };
            (0..window[0] * window[1] * inputs).filter_map(term).sum::<f64>()
        };
        assert_close(&actual, Tensor::from_vec(shape, (0..shape.iter().product()).map(cell).collect()).unwrap(), 1e-5);
    }
}

#[test]
fn channels_first_is_only_a_transposition() {
    let results = eval_all(|g| {
        let (x, w) = (g.constant(noise([2, 5, 6, 3], 1)), noise([2, 3, 3, 2], 2));
        let (volume, filter) = (ops::expand_dims(x, 1), noise([1, 2, 3, 3, 2], 3));
        let (first, deep) = (ops::transpose(x, [0, 3, 1, 2]), ops::transpose(volume, [0, 4, 1, 2, 3]));
        let (conv, pool) = (ConvOptions::default().data_format(FIRST), PoolOptions::default().data_format(FIRST));
        let (same, mix) = (Padding::Same, noise([1, 1, 6, 4], 4));
        let flat = [
            (nn::conv2d(x, &w, [2, 1], same), nn::conv2d_with(first, &w, [2, 1], same, conv)),
            (nn::separable_conv2d(x, &w, &mix, 2, same), nn::separable_conv2d_with(first, &w, &mix, 2, same, conv)),
            (nn::max_pool(x, [2, 3], 2, same), nn::max_pool_with(first, [2, 3], 2, same, pool)),
            (nn::avg_pool(x, [2, 3], 2, same), nn::avg_pool_with(first, [2, 3], 2, same, pool)),
        ];
        let conv = ConvOptions::default().data_format(FIRST);
        let solid = [
            (nn::conv3d(volume, &filter, 2, same), nn::conv3d_with(deep, &filter, 2, same, conv)),
            (nn::max_pool3d(volume, 2, 2, same), nn::max_pool3d_with(deep, 2, 2, same, pool)),
            (nn::avg_pool3d(volume, 2, 2, same), nn::avg_pool3d_with(deep, 2, 2, same, pool)),
        ];
        let flat = flat.map(|(last, first)| [last, ops::transpose(first, [0, 2, 3, 1])]);
        flat.into_iter()
            .chain(solid.map(|(last, first)| [last, ops::transpose(first, [0, 2, 3, 4, 1])]))
            .flatten()
            .collect()
    });
    results.chunks(2).for_each(|pair| assert_eq!(pair[0], pair[1]));
}

#[test]
fn small_convolutions_by_hand() {
    let line = eval(|g| nn::conv1d(g.constant([[[1.0], [2.0], [3.0]]]), [[[10]], [[1]]], 1, Padding::Same));
    assert_eq!(line, [[[12.0], [23.0], [30.0]]].into());
    let split =
        eval(|g| nn::depthwise_conv2d(g.constant([[[[1.0, 2.0]]]]), [[[[1, 10], [100, 1000]]]], 1, Padding::Valid));
    assert_eq!(split, [[[[1.0, 10.0, 200.0, 2000.0]]]].into());
    let enlarged = eval_all(|g| {
        let (x, w) = (g.constant([[[[1.0], [2.0]]]]), [[[[1]], [[10]]]]);
        let deep = nn::conv3d_transpose(ops::expand_dims(x, 0), [w], [1, 1, 1, 4, 1], 2, Padding::Same);
        vec![nn::conv2d_transpose(x, w, [1, 1, 4, 1], 2, Padding::Same), ops::squeeze(deep, &[0])]
    });
    assert_eq!(enlarged, vec![Tensor::from([[[[1.0], [10.0], [2.0], [20.0]]]]); 2]);
}

#[test]
fn padding_takes_no_part_in_pooling() {
    let pooled = eval_all(|g| {
        let (x, (maxima, places)) = (g.constant(GRID), nn::max_pool_with_argmax(g.constant(GRID), 2, 2, Padding::Same));
        let integers = nn::max_pool(ops::cast(-x, DType::I8), 2, 2, Padding::Same);
        vec![nn::avg_pool(x, 2, 2, Padding::Same), maxima, places, integers, max_pool_v2(x, opaque(g, [1, 2, 1, 1]))]
    });
    let expected = [&[3.25, 4.0][..], &[5.0, 6.0], &[1.0, 5.0], &[-1.0, -2.0], &[4.0, 6.0, 4.0, 6.0]];
    assert_eq!(pooled.iter().map(numbers).collect::<Vec<_>>(), expected);
}

#[test]
fn max_pooling_can_run_across_channels() {
    let pooled = eval(|g| {
        let node = g.node_of("MaxPool").input([[[[1f32, 4.0, 3.0, 2.0]]]]).attr("padding", "VALID");
        node.attr("ksize", [1, 1, 1, 2]).attr("strides", [1, 1, 1, 2]).output()
    });
    assert_eq!(pooled, [[[[4f32, 3.0]]]].into());
}

#[test]
fn an_empty_batch_has_a_zero_filter_gradient() {
    let gradient = eval(|g| {
        let w = g.constant(noise([2, 2, 1, 3], 0));
        slope(nn::conv2d(g.constant(Tensor::zeros::<f32>([0, 4, 4, 1])), w, 1, Padding::Same), w)
    });
    assert_eq!(gradient, Tensor::zeros::<f32>([2, 2, 1, 3]));
}

#[test]
fn bad_windows_are_refused() {
    let conv = |filter: [usize; 4], stride: usize, padding, dilation: usize| {
        let options = ConvOptions::default().dilation(dilation);
        failure(|g| nn::conv2d_with(opaque(g, GRID), noise(filter, 0), stride, padding, options)).code()
    };
    assert_eq!(conv([1, 1, 2, 1], 1, Padding::Same, 1), Code::InvalidArgument);
    assert_eq!(conv([1, 1, 1, 1], 0, Padding::Same, 1), Code::InvalidArgument);
    assert_eq!(conv([0, 1, 1, 1], 1, Padding::Same, 1), Code::InvalidArgument);
    assert_eq!(conv([5, 5, 1, 1], 1, Padding::Valid, 1), Code::InvalidArgument);
    assert_eq!(conv([2, 2, 1, 1], 1, Padding::Same, 1 << 30), Code::ResourceExhausted);
    let wrong_size = failure(|g| nn::conv2d_transpose(g.constant(GRID), [[[[1]]]], [1, 9, 9, 1], 1, Padding::Same));
    assert_eq!(wrong_size.code(), Code::InvalidArgument);
    assert_eq!(failure(|g| nn::max_pool(opaque(g, [1f32]), 2, 2, Padding::Same)).code(), Code::InvalidArgument);
    let stray = failure(|g| {
        let node = g.node_of("MaxPoolGradWithArgmax").input(GRID).input([[[[1]]]]).input([[[[6]]]]);
        node.attr("ksize", [1, 2, 3, 1]).attr("strides", [1; 4]).attr("padding", "VALID").output()
    });
    assert!(stray.message().contains("argmax 6"), "{stray}");
}
