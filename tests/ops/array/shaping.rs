use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, PartialShape};

use super::{assert_invalid, counting};
use crate::harness::{eval, eval_all, failure, opaque};

#[test]
fn tensors_are_measured() {
    let results = eval_all(|g| {
        let x = opaque(g, counting([2, 0, 3]));
        vec![ops::shape(x), ops::size(x), ops::rank(x), ops::broadcast_dynamic_shape(g.constant([2, 1]), [3])]
    });
    assert_eq!(results, [[2, 0, 3].into(), 0.into(), 3.into(), [2, 3].into()]);
}

#[test]
fn concat_offsets_accumulate_along_the_axis() {
    let offsets = eval_all(|g| g.node_of("ConcatOffset").input(-1).inputs([[2, 3], [2, 1], [2, 5]]).all_outputs());
    assert_eq!(offsets, [[0, 0].into(), [0, 3].into(), [0, 4].into()]);
}

#[test]
fn partly_known_shapes_flow_into_reshape_and_fill() {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1, 4, 6]);
    let shape = ops::shape(x);
    let stacked = ops::stack(&[ops::strided_slice(shape, 0), g.constant(2), ops::unstack(shape, 0)[2] * 2], 0);
    assert_eq!(ops::reshape(x, stacked).shape(), [-1, 2, 12].into());
    let parts = [
        ops::strided_slice(shape, ops::Subscript::ALL.step(-2)),
        ops::gather(shape, [1]),
        ops::slice(shape, [1], [-1]),
    ];
    assert_eq!(ops::zeros::<f32>(&g, ops::identity(ops::concat(&parts, 0))).shape(), [6, -1, 4, 4, 6].into());
    assert_eq!(ops::reshape(x, g.placeholder::<i32>("any", [-1])).shape(), PartialShape::UNKNOWN);
}

#[test]
fn reshaping_keeps_the_elements() {
    assert_eq!(eval(|g| ops::reshape(g.constant(counting([6])), [-1, 2])), counting([3, 2]));
    assert_eq!(eval(|g| ops::reshape(g.constant(counting([0, 6])), [0, -1, 3])), counting([0, 2, 3]));
    assert_eq!(eval(|g| ops::squeeze(ops::expand_dims(g.constant([[0, 1]]), -1), &[])), counting([2]));
    assert_invalid("cannot reshape", |g| ops::reshape(opaque(g, counting([6])), [4, -1]));
    assert_invalid("one size of -1", |g| ops::reshape(opaque(g, counting([6])), [-1, -1]));
    assert_invalid("cannot squeeze", |g| ops::squeeze(opaque(g, counting([2])), &[0]));
    assert_invalid("expected [3]", |g| ops::ensure_shape(opaque(g, counting([2])), [3]));
}

#[test]
fn bitcasts_add_or_use_up_a_dimension() {
    assert_eq!(eval(|g| ops::bitcast(g.constant(0x0102_u16), DType::U8)), [2_u8, 1].into());
    assert_eq!(eval(|g| ops::bitcast(g.constant([[2_u8, 1]]), DType::I16)), [0x0102_i16].into());
    assert_eq!(eval(|g| ops::bitcast(g.constant(1.0_f32), DType::U32)), 1.0_f32.to_bits().into());
    assert_invalid("must end in 4", |g| ops::bitcast(opaque(g, [1_u8, 2]), DType::F32));
}

#[test]
fn values_are_repeated() {
    assert_eq!(eval(|g| ops::fill(g, [2], "a")), ["a", "a"].into());
    assert_eq!(eval(|g| ops::ones::<bool>(g, [1, 2])), [[true, true]].into());
    assert_eq!(eval(|g| ops::zeros_like(ops::zeros::<Bytes>(g, [1]))), [""].into());
    assert_eq!(eval(|g| ops::ones_like(g.constant([5_u8]))), [1_u8].into());
    assert_eq!(eval(|g| ops::eye::<i64>(g, 2)), [[1_i64, 0], [0, 1]].into());
    assert_eq!(eval(|g| ops::broadcast_to(g.constant([[1], [2]]), [1, 2, 2])), [[[1, 1], [2, 2]]].into());
    assert_eq!(eval(|g| ops::tile(g.constant([[1, 2]]), [2, 2])), [[1, 2, 1, 2], [1, 2, 1, 2]].into());
    assert_invalid("cannot broadcast", |g| ops::broadcast_to(opaque(g, [1, 2]), [3]));
    assert_invalid("-1 times", |g| ops::tile(opaque(g, [1]), opaque(g, [-1])));
}

#[test]
fn impossible_sizes_fail_cleanly() {
    assert_invalid("more elements", |g| ops::tile(opaque(g, [1, 2]), [i64::MAX]));
    assert_invalid("more elements", |g| ops::pad(opaque(g, [1]), [[i64::MAX, i64::MAX]]));
    assert_eq!(failure(|g| ops::zeros::<f32>(g, [1_i64 << 30, 1 << 30])).code(), Code::ResourceExhausted);
}

#[test]
fn splitting_undoes_joining() {
    // The larger one is divided among threads in the middle of rows.
    for shape in [[2, 4, 2], [4, 302, 202]] {
        let x = counting(shape);
        for axis in -3..3 {
            let results = eval_all(|g| {
                let x = g.constant(&x);
                let (halves, uneven) = (ops::split(x, 2, axis), ops::split_sizes(x, [1, 0, -1], axis));
                vec![ops::concat(&halves, axis), ops::concat(&uneven, axis), ops::stack(&ops::unstack(x, axis), axis)]
            });
            assert!(results.iter().all(|result| *result == x), "{shape:?} along {axis}");
        }
    }
    assert_eq!(eval(|g| ops::stack(&[g.constant([1, 2]), g.constant([3, 4])], 1)), [[1, 3], [2, 4]].into());
}

#[test]
fn pieces_must_fit() {
    assert_invalid("cannot join", |g| ops::concat(&[opaque(g, [[1]]), opaque(g, [[1, 2]])], 0));
    assert_invalid("cannot stack", |g| ops::stack(&[opaque(g, [1]), opaque(g, [1, 2])], 0));
    assert_invalid("equal parts", |g| ops::split(opaque(g, [1, 2, 3]), 2, 0)[0]);
    assert_invalid("cannot split", |g| ops::split_sizes(opaque(g, [1, 2, 3]), [2, 2], 0)[0]);
    assert_invalid("must be known", |g| ops::unstack(opaque(g, [1]), 0)[0]);
}

#[test]
fn an_empty_list_is_a_mistake_that_names_its_builder_call() {
    let g = tensorweir::graph();
    let joined = [
        ops::add_n(&[]),
        ops::einsum("i->", &[]),
        ops::concat(&[], 0),
        ops::stack(&[], 0),
        ops::dynamic_stitch(&[], &[]),
        tensorweir::strings::join(&[], ""),
        tensorweir::sparse::concat(&[], 0).values,
    ];
    let session = Session::new(&g).unwrap();
    for empty in joined {
        for fetch in [empty, g.constant(1) + empty] {
            let error = session.run(&[], fetch).unwrap_err().to_string();
            assert!(error.contains("needs at least one tensor") && error.contains(file!()), "{error}");
        }
    }
}
