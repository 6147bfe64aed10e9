use tensorweir::prelude::*;

use super::{assert_invalid, counting, raw};
use crate::harness::{eval, eval_all, opaque};

#[test]
fn dimensions_are_permuted() {
    assert_eq!(eval(|g| ops::transpose(g.constant(counting([2, 3])), [1, 0])), [[0, 3], [1, 4], [2, 5]].into());
    assert_eq!(
        eval(|g| ops::transpose(g.constant([["a", "b"], ["c", "d"]]), [-1, 0])),
        [["a", "c"], ["b", "d"]].into()
    );
    assert_eq!(eval(|g| ops::invert_permutation(g.constant([1, 2, 0]))), [2, 0, 1].into());
    assert_invalid("twice", |g| ops::transpose(opaque(g, [[1]]), [0, 0]));
}

#[test]
fn dimensions_are_reversed_and_rolled() {
    let x = counting([2, 3]);
    assert_eq!(eval(|g| ops::reverse(g.constant(&x), [-1])), [[2, 1, 0], [5, 4, 3]].into());
    assert_eq!(eval(|g| ops::reverse_sequence(g.constant(&x), [2, 0], 1, 0)), [[1, 0, 2], [3, 4, 5]].into());
    assert_eq!(eval(|g| ops::roll(g.constant(&x), [1, -5, 3], [0, 1, 1])), [[5, 3, 4], [2, 0, 1]].into());
    assert_invalid("twice", |g| ops::reverse(g.constant(&x), [1, -1]));
    assert_invalid("not in [0, 3]", |g| ops::reverse_sequence(g.constant(&x), [4, 0], 1, 0));
}

#[test]
fn blocks_move_to_the_channels_and_back() {
    let x = counting([1, 2, 4, 1]);
    assert_eq!(eval(|g| ops::space_to_depth(g.constant(&x), 2)), [[[[0, 1, 4, 5], [2, 3, 6, 7]]]].into());
    assert_eq!(eval(|g| ops::depth_to_space(ops::space_to_depth(g.constant(&x), 2), 2)), x);
    assert_invalid("equal parts", |g| ops::space_to_depth(opaque(g, &x), 3));
    for op in ["SpaceToDepth", "DepthToSpace"] {
        let results = eval_all(|g| {
            let moved = |x, format| raw(op, &[x]).attr("block_size", 2).attr("data_format", format).output();
            let (x, channels_first) = (g.constant(counting([2, 4, 6, 8])), |x| ops::transpose(x, [0, 3, 1, 2]));
            vec![moved(channels_first(x), "NCHW"), channels_first(moved(x, "NHWC"))]
        });
        assert_eq!(results[0], results[1], "{op}");
    }
}

#[test]
fn blocks_move_to_the_batch_and_back() {
    assert_eq!(eval(|g| ops::space_to_batch(g.constant([[1, 2, 3]]), [2], [[1, 0]])), [[0, 2], [1, 3]].into());
    let (x, margins) = (counting([2, 5, 7, 2]), [[1, 0], [0, 2]]);
    assert_eq!(eval(|g| ops::batch_to_space(ops::space_to_batch(g.constant(&x), [2, 3], margins), [2, 3], margins)), x);
    assert_invalid("cannot crop", |g| ops::batch_to_space(opaque(g, [[1], [2]]), [2], [[3, 0]]));
}

#[test]
fn diagonals_are_built_read_and_replaced() {
    let x = counting([2, 3]);
    assert_eq!(eval(|g| ops::matrix_diag(g.constant([[1, 2]]))), [[[1, 0], [0, 2]]].into());
    assert_eq!(eval(|g| ops::matrix_diag_part(g.constant(&x))), [0, 4].into());
    assert_eq!(eval(|g| ops::matrix_set_diag(g.constant(&x), [8, 9])), [[8, 1, 2], [3, 9, 5]].into());
    assert_eq!(eval(|g| ops::matrix_band_part(g.constant(&x) + 1, 0, 1)), [[1, 2, 0], [0, 5, 6]].into());
    assert_invalid("must have shape [2]", |g| ops::matrix_set_diag(opaque(g, &x), [1, 2, 3]));
}

#[test]
fn short_diagonals_follow_the_alignment() {
    let band = |align| {
        eval(|g| {
            let node = raw("MatrixDiagPartV3", &[g.constant(counting([2, 2]))]).input([-1, 1]).input(9);
            node.attr("align", align).output()
        })
    };
    assert_eq!(band("RIGHT_LEFT"), [[9, 1], [0, 3], [2, 9]].into());
    assert_eq!(band("LEFT_RIGHT"), [[1, 9], [0, 3], [9, 2]].into());
}
