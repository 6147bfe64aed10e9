use ops::{GatherOptions, Mirror, Subscript};
use tensorweir::prelude::*;

use super::raw;
use crate::gradient_check::{GradientCheck, any};
use crate::harness::opaque;

pub fn gradient_cases(check: &mut GradientCheck) {
    [shaping, joining, slicing, picking, rearranging, diagonals].iter().for_each(|cases| cases(check));
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}

fn shaping(check: &mut GradientCheck) {
    check.second_order(&[any([2, 3])], |x| ops::squeeze(ops::expand_dims(ops::reshape(x[0], [3, -1]), 1), &[1]));
    check.first_order(&[any([2])], |x| ops::ensure_shape(x[0], [2]));
    check.second_order(&[any([])], |x| ops::fill(x[0].graph(), [2, 2], x[0]));
    check.second_order(&[any([3, 1])], |x| ops::broadcast_to(x[0], [2, 3, 2]));
    check.second_order(&[any([2, 3])], |x| ops::tile(x[0], [2, 2]));
    check.first_order(&[any([])], |x| ops::tile(x[0], [0; 0]));
}

fn joining(check: &mut GradientCheck) {
    let uneven = [any([2, 1]), any([2, 0]), any([2, 3])];
    check.second_order(&uneven, |x| ops::concat(x, -1));
    check.first_order(&uneven, |x| ops::concat(x, ops::ensure_shape(opaque(x[0].graph(), 1), [])));
    check.first_order(&uneven, |x| x[0].graph().node_of("Concat").input(1).inputs(x.iter().copied()).output());
    check.second_order(&[any([2, 3]), any([2, 3])], |x| ops::stack(x, -2));
    check.second_order(&[any([2, 4])], |x| ops::split(x[0], 2, 1)[1]);
    check.first_order(&[any([5])], |x| ops::split_sizes(x[0], [1, -1, 2], 0)[1]);
    check.second_order(&[any([4, 2])], |x| ops::dynamic_partition(x[0], [1, 0, 1, 1], 3)[1]);
    check.first_order(&[any([2]), any([])], |x| {
        let indices = [x[0].graph().constant([2, 0]), x[0].graph().constant(1)];
        x[0].graph().node_of("ParallelDynamicStitch").inputs(indices).inputs(x.iter().copied()).output()
    });
}

fn slicing(check: &mut GradientCheck) {
    check.second_order(&[any([3, 4])], |x| ops::slice(x[0], [1, 1], [-1, 2]));
    check.second_order(&[any([3, 4])], |x| ops::strided_slice(x[0], (1, Subscript::NEW_AXIS, Subscript::ALL.step(-2))));
    for value in [any([2]), any([2, 1]), any([1, 2, 2])] {
        check.first_order(&[any([3, 4]), value], |x| ops::strided_slice_update(x[0], (1.., ..2), x[1]));
    }
    check.first_order(&[any([2, 2])], |x| ops::pad_constant(x[0], [[1, 0], [2, 1]], 5));
    for mirror in [Mirror::Reflect, Mirror::Symmetric] {
        check.second_order(&[any([2, 3])], |x| ops::mirror_pad(x[0], [[1, 1], [2, 0]], mirror));
    }
}

fn picking(check: &mut GradientCheck) {
    let (x, options) = ([any([2, 3, 2])], GatherOptions::default());
    for options in [options, options.axis(1), options.axis(-1), options.batch_dims(1), options.batch_dims(1).axis(2)] {
        check.second_order(&x, |x| ops::gather_with(x[0], [[1, 1, 0], [0, 1, 0]], options));
    }
    check.first_order(&x, |x| raw("Gather", x).input(1).output());
    check.second_order(&x, |x| ops::gather_nd(x[0], [[1, 2], [1, 2], [0, 0]]));
    check.first_order(&x, |x| ops::boolean_mask(x[0], [false, true]));
    let operands = [any([3, 2]), any([2, 2])];
    check.second_order(&operands, |x| ops::tensor_scatter_nd_update(x[0], [[2], [0]], x[1]));
    check.first_order(&operands, |x| ops::tensor_scatter_nd_add(x[0], [[2], [2]], x[1]));
    check.first_order(&operands, |x| ops::tensor_scatter_nd_sub(x[0], [[2], [2]], x[1]));
    check.first_order(&operands, |x| ops::tensor_scatter_nd_min(x[0], [[2], [2]], x[1]));
    check.first_order(&operands, |x| ops::tensor_scatter_nd_max(x[0], [[1], [2]], x[1]));
}

fn rearranging(check: &mut GradientCheck) {
    let x = [any([2, 3, 2])];
    check.second_order(&x, |x| ops::transpose(x[0], [1, -1, 0]));
    check.first_order(&x, |x| raw("ConjugateTranspose", x).input(opaque(x[0].graph(), [1, -1, 0])).output());
    check.first_order(&x, |x| ops::roll(ops::reverse(x[0], [0, -2]), [1, -4], [0, 1]));
    check.first_order(&x, |x| raw("Reverse", x).input([true, false, true]).output());
    check.first_order(&x, |x| ops::reverse_sequence(x[0], [2, 3], 1, 0));
    check.first_order(&x, |x| ops::matrix_band_part(x[0], 1, 0));
    check.second_order(&x, |x| ops::space_to_batch(x[0], [2], [[1, 0]]));
    let images = [any([1, 2, 4, 1])];
    check.second_order(&images, |x| ops::space_to_depth(x[0], 2));
    check.second_order(&images, |x| raw("SpaceToBatch", x).input([[1, 1], [0, 0]]).attr("block_size", 2).output());
}

fn diagonals(check: &mut GradientCheck) {
    check.first_order(&[any([2, 2])], |x| ops::matrix_diag_part(ops::matrix_diag(x[0])));
    check.first_order(&[any([2, 3]), any([2])], |x| ops::matrix_set_diag(x[0], x[1]));
    check.second_order(&[any([2, 1])], |x| raw("Diag", x).output());
    for version in ["V2", "V3"] {
        let (name, matrix, band) = (|op: &str| format!("{op}{version}"), any([3, 4]), any([4, 3]));
        check.first_order(&[matrix.clone(), band.clone()], |x| raw(&name("MatrixSetDiag"), x).input([-1, 2]).output());
        check.first_order(&[matrix], |x| raw(&name("MatrixDiagPart"), x).input([-1, 2]).input(7).output());
        check.first_order(&[band], |x| raw(&name("MatrixDiag"), x).input([-1, 2]).input(-1).input(4).input(7).output());
    }
}
