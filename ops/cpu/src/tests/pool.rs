use super::windows::{naive_windows, random_windows};
use super::*;
use crate::{Pooling, Serial, SpatialDim, Windows};

fn check(rng: &mut SmallRng, pooling: Pooling) {
    let (windows, channels) = (naive_windows(pooling.windows), pooling.channels);
    let image_len = pooling.windows.input_pixels() * channels;
    // So few values make for many ties.
    let x: Vec<f32> = (0..pooling.windows.batch * image_len).map(|_| rng.random_range(-3..3) as f32).collect();
    let dy = random_floats(rng, windows.len() * channels);
    let (mut argmax, mut mean, mut max_dx, mut mean_dx) = (vec![], vec![], vec![0.0; x.len()], vec![0.0; x.len()]);
    for (index, dy) in widened(&dy).into_iter().enumerate() {
        let members: Vec<usize> =
            windows[index / channels].iter().map(|tap| tap.0 * channels + index % channels).collect();
        let winner = members.iter().copied().reduce(|best, at| if x[at] > x[best] { at } else { best });
        argmax.push(winner);
        winner.into_iter().for_each(|at| max_dx[at] += dy);
        mean.push(members.iter().map(|&at| f64::from(x[at]) / members.len() as f64).sum());
        members.iter().for_each(|&at| mean_dx[at] += dy / members.len() as f64);
    }
    let max: Vec<f32> = argmax.iter().map(|at| at.map_or(f32::MIN, |at| x[at])).collect();
    assert!(output_of(dy.len(), f32::NAN, |w, y| pooling.max(w, &x, y)) == max, "{pooling:?}");
    for (include_batch, period) in [(true, usize::MAX), (false, image_len)] {
        let actual = output_of(dy.len(), -7, |workers, indices| {
            let mut y = vec![f32::NAN; dy.len()];
            pooling.max_with_argmax(workers, &x, include_batch, &mut y, indices);
            assert!(y == max, "{pooling:?}");
        });
        assert!(actual.into_iter().eq(argmax.iter().map(|at| at.map_or(-1, |at| (at % period) as i64))), "{pooling:?}");
    }
    assert_close(&output_of(dy.len(), f32::NAN, |w, y| pooling.average(w, &x, y)), &mean, 1e-6, &pooling);
    assert_close(&output_of(x.len(), f32::NAN, |w, dx| pooling.max_gradient(w, &x, &dy, dx)), &max_dx, 1e-6, &pooling);
    assert_close(&output_of(x.len(), f32::NAN, |w, dx| pooling.average_gradient(w, &dy, dx)), &mean_dx, 1e-6, &pooling);
}

#[test]
fn pooling_matches_the_definition() {
    at_each_level(|rng| {
        for _ in 0..100 {
            let pooling = Pooling { windows: random_windows(rng), channels: random_size(rng, 80) };
            check(rng, pooling);
        }
        check(rng, Pooling { windows: Windows::new(5, &[SpatialDim::new(23, 3, 2).padded_same(); 2]), channels: 43 });
    });
}

#[test]
fn the_first_nan_wins() {
    at_each_level(|_| {
        let pooling = Pooling { windows: Windows::new(1, &[SpatialDim::new(4, 4, 1)]), channels: 1 };
        let (x, mut plain, mut y, mut argmax) = ([1.0, f64::NAN, 5.0, f64::NAN], [0.0], [0.0], [0]);
        pooling.max(&Serial, &x, &mut plain);
        pooling.max_with_argmax(&Serial, &x, false, &mut y, &mut argmax);
        assert!(plain[0].is_nan() && y[0].is_nan() && argmax == [1]);
    });
}
