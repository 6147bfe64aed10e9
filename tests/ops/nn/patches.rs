use tensorweir::nn::{Padding, WindowOptions};
use tensorweir::prelude::*;

use crate::gradient_check::{GradientCheck, any};
use crate::harness::{assert_close, eval, opaque};
use crate::math::assert_invalid;

pub fn gradient_cases(check: &mut GradientCheck) {
    for (padding, dilation) in [(Padding::Same, 1), (Padding::Valid, 2)] {
        let options = WindowOptions::default().dilation(dilation);
        check.first_order(&[any([2, 3, 4, 2])], |x| nn::extract_patches_with(x[0], 2, [2, 1], padding, options));
        check.first_order(&[any([1, 4, 3, 2]), any([2, 2, 2])], |x| {
            nn::dilation2d_with(x[0], x[1], [1, 2], padding, options)
        });
    }
}

/// The numbers from one to six, in two rows.
fn image(graph: &Graph) -> Output<'_> {
    ops::reshape(ops::range(graph, 1, 7, 1), [1, 2, 3, 1])
}

#[test]
fn patches_are_padded_with_zeros() {
    let patches = eval(|g| nn::extract_patches(image(g), 2, 2, Padding::Same));
    assert_close(&patches, [[[[1, 2, 4, 5], [3, 0, 6, 0]]]], 0.0);
}

#[test]
fn dilation_ignores_the_padding() {
    let dilated = eval(|g| nn::dilation2d(-image(g), [[[0], [3]]], 1, Padding::Same));
    assert_close(&dilated, [[[[1], [0], [-3]], [[-2], [-3], [-6]]]], 0.0);
    assert_invalid("does not fit", |g| nn::dilation2d(image(g), opaque(g, [[[0, 3]]]), 1, Padding::Same));
}
