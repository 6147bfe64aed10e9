use super::*;
use crate::{SpatialDim, Windows};

pub(super) fn random_windows(rng: &mut SmallRng) -> Windows {
    let rank = rng.random_range(1..=3);
    let dims = [(); 3].map(|()| SpatialDim {
        input: random_size(rng, [0, 40, 14, 7][rank]) + 2 * usize::from(rng.random_ratio(9, 10)),
        window: rng.random_range(1..=4),
        stride: rng.random_range(1..=3),
        dilation: rng.random_range(0..=3).max(1),
        padding: if rng.random() { [0, 0] } else { [rng.random_range(0..4), rng.random_range(0..4)] },
    });
    Windows::new(random_size(rng, 3), &dims[..rank])
}

/// For each output pixel, the input pixels in its window with the indices of their taps.
pub(super) fn naive_windows(Windows { batch, dims }: Windows) -> Vec<Vec<(usize, usize)>> {
    let shape = [batch, dims[0].output(), dims[1].output(), dims[2].output()];
    let window = dims.map(|dim| dim.window);
    let pixel = |at: &[usize], tap: &[usize]| {
        dims.iter().enumerate().try_fold(at[0], |pixel, (axis, dim)| {
            let position = (at[axis + 1] * dim.stride + tap[axis] * dim.dilation).checked_sub(dim.padding[0])?;
            (position < dim.input).then_some(pixel * dim.input + position)
        })
    };
    let taps: Vec<_> = (0..window.iter().product()).map(|tap| coordinates(tap, &window)).collect();
    (0..shape.iter().product())
        .map(|index| coordinates(index, &shape))
        .map(|at| taps.iter().enumerate().filter_map(|(index, tap)| Some((pixel(&at, tap)?, index))).collect())
        .collect()
}

#[test]
fn same_padding_follows_tensorflow() {
    let same = |input, window, stride| SpatialDim::new(input, window, stride).padded_same();
    assert_eq!((same(224, 7, 2).padding, same(224, 7, 2).output()), ([2, 3], 112));
    assert_eq!((same(5, 1, 3).padding, same(5, 1, 3).output()), ([0, 0], 2));
    assert_eq!([same(0, 3, 1).output(), SpatialDim::new(2, 3, 1).output()], [0, 0]);
}
