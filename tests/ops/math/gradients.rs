use tensorweir::ops::{MatMulOptions, Order, ReduceOptions, ScanOptions};
use tensorweir::prelude::*;

use super::raw;
use crate::gradient_check::{GradientCheck, any, between};
use crate::harness::{assert_close, eval, opaque};

pub fn gradient_cases(check: &mut GradientCheck) {
    [unary_cases, binary_cases, reduction_cases, segment_cases, product_cases].iter().for_each(|cases| cases(check));
    super::gamma::gradient_cases(check);
    super::rows::gradient_cases(check);
}

fn unary_cases(check: &mut GradientCheck) {
    let names = "Neg Abs Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Tanh Sigmoid Sin Cos Tan Asin Acos Atan \
        Sinh Cosh Asinh Atanh Erf Erfc Erfinv Ndtri Lgamma Digamma L2Loss";
    for name in names.split(' ') {
        check.second_order(&[between([3], 0.2, 0.8)], |x| raw(name, x).output());
    }
    check.second_order(&[between([3], 1.2, 3.0)], |x| ops::acosh(x[0]));
    check.first_order(&[any([4])], |x| ops::sign(x[0]) + ops::abs(x[0]));
    check.first_order(&[any([2]), any([2])], |x| raw("InvGrad", x).output());
    check.first_order(&[any([2]).f32()], |x| ops::cast(x[0], DType::F64));
    for name in ["CheckNumerics", "CheckNumericsV2"] {
        check.first_order(&[any([2])], |x| raw(name, x).attr("message", "x").output());
    }
}

fn binary_cases(check: &mut GradientCheck) {
    let names = "Add AddV2 Sub Mul Div RealDiv Pow Maximum Minimum SquaredDifference Atan2 DivNoNan MulNoNan Xdivy \
        Xlogy Xlog1py Mod TruncateMod FloorMod";
    for name in names.split(' ') {
        check.second_order(&[between([2, 1], 0.5, 3.0), between([3], 0.5, 2.0)], |x| raw(name, x).output());
    }
    let shapes: [&[usize]; 6] = [&[], &[1], &[3], &[1, 3], &[2, 3], &[2, 1, 1]];
    for (left, right) in shapes.into_iter().flat_map(|left| shapes.map(|right| (left, right))) {
        check.first_order(&[any(left), any(right)], |x| x[0] * x[1] - x[0] * x[0]);
    }
    check.second_order(&[between([3], 0.5, 2.0)], |x| ops::zeta(x[0].alike([[2.5], [4.0]]), x[0]));
    check.second_order(&[any([2]), any([2])], |x| ops::square(ops::add_n(&[x[0], x[1], x[0]])));
    check.first_order(&[any([2]), any([2])], |x| {
        x[0].graph().node_of("AccumulateNV2").inputs(x.to_vec()).attr("shape", x[0].shape()).output()
    });
    check.second_order(&[any([3]), any([])], |x| ops::select(x[0].graph().constant([[true], [false]]), x[0], x[1]));
    check.first_order(&[any([2, 3]), any([2, 3])], |x| {
        raw("Select", &[x[0].graph().constant([true, false]), x[0], x[1]]).output()
    });
    check.first_order(&[any([9]), between([], -1.0, 0.0), between([9], 0.0, 1.0)], |x| raw("ClipByValue", x).output());
    check.first_order(&[any([4])], |x| ops::clip_by_norm(x[0], 0.5));
}

fn reduction_cases(check: &mut GradientCheck) {
    for name in ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"] {
        for (axes, keep_dims) in [(&[-1][..], false), (&[0, 2], false), (&[1], true), (&[], false), (&[2, 0, 1], false)]
        {
            for is_static in [true, false] {
                check.first_order(&[any([2, 3, 2])], |x| {
                    let graph = x[0].graph();
                    let axes = if is_static { graph.constant(axes) } else { opaque(graph, axes) };
                    raw(name, &[x[0], axes]).attr("keep_dims", keep_dims).output()
                });
            }
        }
    }
    check.second_order(&[any([2, 2])], |x| ops::prod(x[0]) * ops::mean(x[0]));
    check.second_order(&[any([2, 3])], |x| ops::reduce_logsumexp(x[0], 1));
    check.first_order(&[any([2, 3])], |x| ops::reduce_std_with(x[0], 1, ReduceOptions::default().keep_dims(true)));
    for (exclusive, reverse) in [(false, false), (false, true), (true, false), (true, true)] {
        let options = ScanOptions::default().exclusive(exclusive).reverse(reverse);
        check
            .second_order(&[any([3, 2])], |x| ops::cumsum_with(x[0], 0, options) * ops::cumprod_with(x[0], 1, options));
        check.first_order(&[any([4])], |x| ops::exp(ops::cumulative_logsumexp_with(x[0], 0, options)));
    }
    check.first_order(&[any([2, 2, 3])], |x| ops::top_k(x[0], 2).0);
    check.first_order(&[any([4])], |x| raw("TopK", x).attr("k", 2).output());
    check.first_order(&[any([3, 2])], |x| ops::sort(x[0], 0, Order::Ascending));
}

fn segment_cases(check: &mut GradientCheck) {
    for fold in ["Sum", "Prod", "Max", "Min", "Mean"] {
        check.first_order(&[any([4, 2])], |x| raw(&format!("Segment{fold}"), x).input([0, 0, 2, 2]).output());
    }
    for fold in ["Sum", "Prod", "Max", "Min"] {
        check.first_order(&[any([3])], |x| raw(&format!("Segment{fold}V2"), x).input([0, 1, 1]).input(2).output());
        check.first_order(&[any([2, 2, 2])], |x| {
            let node = raw(&format!("UnsortedSegment{fold}"), x);
            node.input(opaque(x[0].graph(), [[1, -1], [0, 1]])).input(2).output()
        });
    }
    check.second_order(&[any([3, 2])], |x| ops::square(ops::unsorted_segment_mean(x[0], [2, -1, 2], 3)));
}

fn product_cases(check: &mut GradientCheck) {
    for (a, b) in [(false, false), (false, true), (true, false), (true, true)] {
        let options = MatMulOptions::default().transpose_a(a).transpose_b(b);
        check.second_order(&[any([2, 2]), any([2, 2])], |x| ops::matmul_with(x[0], x[1], options));
        check.first_order(&[any([2, 1, 2, 2]), any([3, 2, 2])], |x| ops::matmul_with(x[0], x[1], options));
    }
    check.first_order(&[any([2, 1, 3]), any([3, 2])], |x| ops::matmul(x[0], x[1]));
    check.first_order(&[any([2, 1, 3]), any([2, 3, 2])], |x| raw("BatchMatMul", x).output());
    check.first_order(&[any([2, 1, 3]), any([3, 2])], |x| raw("BatchMatMulV3", x).attr("Tout", DType::F64).output());
    for equation in ["iij->ij", "iij->j", "ijk->kji", "i...->...", "ijk->kk", "...ijk->i"] {
        check.first_order(&[any([2, 2, 3])], |x| ops::einsum(equation, x));
    }
    for equation in ["abc,cd->da", "...c,cd->...d", "a...c,c...->...a", "abc,de->", "...,ef->f...", "abc,c...->a..."] {
        check.second_order(&[any([2, 1, 3]), any([3, 2])], |x| ops::einsum(equation, x));
        check.first_order(&[any([2, 1, 3]), any([3, 2])], |x| {
            let unranked = |x| ops::placeholder_with_default("x", x, tensorweir::PartialShape::UNKNOWN);
            ops::einsum(equation, &[unranked(x[0]), unranked(x[1])])
        });
    }
}

#[test]
fn elementwise_gradients_match_finite_differences() {
    GradientCheck::run(unary_cases);
    GradientCheck::run(binary_cases);
}

#[test]
fn reduction_gradients_match_finite_differences() {
    GradientCheck::run(reduction_cases);
    GradientCheck::run(segment_cases);
}

#[test]
fn product_gradients_match_finite_differences() {
    GradientCheck::run(product_cases);
}

fn gradient_at(x: impl Into<Tensor>, function: fn(Output<'_>) -> Output<'_>) -> Tensor {
    eval(|g| {
        let x = g.constant(x);
        gradients(function(x), &[x]).unwrap()[0].to_dense().unwrap()
    })
}

#[test]
fn products_have_gradients_at_zeros() {
    assert_close(&gradient_at([[2.0, 0.0], [3.0, 4.0]], ops::prod), [[0, 24], [0, 0]], 0.0);
    assert_close(&gradient_at([2.0, 0.0, 3.0, 0.0], |x| ops::cumprod(x, 0)), [1, 8, 0, 0], 0.0);
    assert_close(&gradient_at([2.0, 0.0, 0.0, 0.0], |x| ops::segment_prod(x, [0, 0, 1, 1])), [0, 2, 0, 0], 0.0);
    assert_close(&gradient_at([0.0, 0.0], |x| ops::clip_by_norm(x, 2)), [1, 1], 0.0);
}

#[test]
fn a_masked_root_of_zero_has_no_gradient() {
    assert_close(&gradient_at([0.0, 4.0], |x| ops::gather(ops::sqrt(x) + ops::rsqrt(x), 1)), [0.0, 0.1875], 0.0);
}

#[test]
fn ties_share_a_gradient() {
    assert_close(&gradient_at([3.0, 1.0, 3.0], ops::max), [0.5, 0.0, 0.5], 0.0);
    assert_close(&gradient_at([3.0, 3.0, 0.0], |x| ops::segment_max(x, [0, 0, 1])), [0.5, 0.5, 1.0], 0.0);
}
