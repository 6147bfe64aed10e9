use super::windows::{naive_windows, random_windows};
use super::*;
use crate::{Convolution, Prepared, Real, Serial, SpatialDim, Windows};

/// The input's gradient, the filter's gradient and the output, from the input, the filter and the output's gradient.
fn naive(conv: &Convolution, [x, w, dy]: &[Vec<f64>; 3]) -> [Vec<f64>; 3] {
    let [mut dx, mut dw, mut y] = [x, w, dy].map(|values| vec![0.0; values.len()]);
    let (inputs, outputs) = (conv.in_channels / conv.groups, conv.out_channels / conv.groups);
    for (position, window) in naive_windows(conv.windows).into_iter().enumerate() {
        for (pixel, tap) in window {
            for channel in 0..conv.in_channels {
                for output in channel / inputs * outputs..(channel / inputs + 1) * outputs {
                    let (i, o) = (pixel * conv.in_channels + channel, position * conv.out_channels + output);
                    let f = (tap * inputs + channel % inputs) * conv.out_channels + output;
                    y[o] += x[i] * w[f];
                    dx[i] += dy[o] * w[f];
                    dw[f] += x[i] * dy[o];
                }
            }
        }
    }
    [dx, dw, y]
}

fn random_operands(rng: &mut SmallRng, conv: &Convolution) -> [Vec<f32>; 3] {
    let Convolution { windows, in_channels, out_channels, groups } = *conv;
    let (inputs, outputs) = (windows.batch * windows.input_pixels(), windows.batch * windows.output_pixels());
    [inputs * in_channels, windows.taps() * in_channels / groups * out_channels, outputs * out_channels]
        .map(|len| random_floats(rng, len))
}

fn computed<T: Real + NoUninit>(conv: &Convolution, [x, w, dy]: &[Vec<T>; 3], stale: T) -> [Vec<T>; 3] {
    let (y, prepared) = (output_of(dy.len(), stale, |workers, y| conv.forward(workers, x, w, y)), Prepared::default());
    let again = output_of(dy.len(), stale, |workers, y| conv.forward_prepared(workers, x, w, Some(&prepared), y));
    assert!(bytemuck::cast_slice::<T, u8>(&y) == bytemuck::cast_slice(&again), "a prepared filter gives other bits");
    [
        output_of(x.len(), stale, |workers, dx| conv.input_gradient(workers, w, dy, dx)),
        output_of(w.len(), stale, |workers, dw| conv.filter_gradient(workers, x, dy, dw)),
        y,
    ]
}

fn check(rng: &mut SmallRng, conv: Convolution) {
    let narrow = random_operands(rng, &conv);
    let wide = narrow.each_ref().map(|values| widened(values));
    let (expected, narrow, wide) =
        (naive(&conv, &wide), computed(&conv, &narrow, f32::NAN), computed(&conv, &wide, f64::NAN));
    for result in 0..3 {
        assert_close(&narrow[result], &expected[result], 1e-5, &(result, conv));
        assert_close(&wide[result], &expected[result], 1e-12, &(result, conv));
    }
}

fn three_by_three(batch: usize, sizes: [usize; 2], padding: [usize; 2], channels: [usize; 3]) -> Convolution {
    let [in_channels, out_channels, groups] = channels;
    let dims = sizes.map(|size| SpatialDim { padding, ..SpatialDim::new(size, 3, 1) });
    Convolution { windows: Windows::new(batch, &dims), in_channels, out_channels, groups }
}

#[test]
fn any_geometry_matches_the_definition() {
    at_each_level(|rng| {
        for _ in 0..150 {
            let (groups, inputs, outputs) = match rng.random_range(0..4) {
                0 => (rng.random_range(2..150), 1, rng.random_range(0..4).max(1)),
                1 => (rng.random_range(2..4), random_size(rng, 9), random_size(rng, 20)),
                _ => (1, random_size(rng, 70), random_size(rng, 70)),
            };
            let windows = random_windows(rng);
            check(rng, Convolution { windows, in_channels: groups * inputs, out_channels: groups * outputs, groups });
        }
    });
}

#[test]
fn winograd_stays_accurate() {
    at_each_level(|rng| {
        check(rng, three_by_three(9, [18, 17], [0, 0], [35, 50, 1]));
        check(rng, three_by_three(2, [15, 26], [2, 1], [48, 64, 1]));
        check(rng, three_by_three(1, [24, 24], [1, 1], [256, 40, 1]));
    });
}

#[test]
fn large_batches_are_taken_in_groups() {
    at_each_level(|rng| {
        let dims = [SpatialDim { padding: [9000, 9000], dilation: 9000, ..SpatialDim::new(20, 3, 1) }];
        check(rng, Convolution { windows: Windows::new(9, &dims), in_channels: 8, out_channels: 8, groups: 1 });
        let dims = [SpatialDim::new(3000, 2, 100)];
        check(rng, Convolution { windows: Windows::new(7, &dims), in_channels: 4, out_channels: 64, groups: 4 });
    });
}

#[test]
fn an_infinite_pixel_reaches_only_its_own_windows() {
    at_each_level(|_| {
        let conv = three_by_three(4, [24, 24], [1, 1], [64, 64, 1]);
        let (mut x, w) = (vec![1.0; 4 * 24 * 24 * 64], vec![1.0; 9 * 64 * 64]);
        let mut y = x.clone();
        x[(5 * 24 + 5) * 64] = f32::INFINITY;
        conv.forward(&Serial, &x, &w, &mut y);
        assert_eq!(y.iter().filter(|y| y.is_infinite()).count(), 9 * 64);
        assert!(!y.iter().any(|y| y.is_nan()));
    });
}
