use tensorweir::Function;
use tensorweir::prelude::*;

use crate::gradient_check::{GradientCheck, any, between};

fn times<'g>(count: i32, value: Output<'g>, body: &dyn Fn(Output<'g>, Output<'g>) -> Output<'g>) -> Output<'g> {
    let g = value.graph();
    ops::while_loop(g, [g.constant(0), value], |[i, _]| ops::less(i, count), |[i, value]| [i + 1, body(i, value)])[1]
}

/// Makes the enclosing branch, loop or function stateful.
fn checked(x: Output<'_>) -> Output<'_> {
    ops::assert(ops::all(ops::is_finite(x)), "not finite", &[]);
    x
}

pub fn gradient_cases(check: &mut GradientCheck) {
    let pair = [any([3]), any([3])];
    let guards: [for<'g> fn(Output<'g>) -> Output<'g>; 2] = [ops::identity, checked];
    for guard in guards {
        for low in [-2.0, 1.0] {
            let inputs = [between([2], low, low + 0.9), any([2])];
            check.second_order(&inputs, |x| {
                ops::cond(ops::greater(ops::sum(x[0]), 0), || guard(ops::tanh(x[0] * x[1])), || ops::exp(x[0]))
            });
            check.first_order(&inputs, |x| {
                let index = ops::cast(ops::greater(ops::sum(x[0]), 0), DType::I32);
                ops::switch_case(index, &[&|| guard(ops::sin(x[1]) * x[1])], || x[0] * x[0])
            });
        }
        check.second_order(&pair, |x| times(3, x[0], &|_, y| guard(ops::tanh(y * x[1])) + x[0]));
        let product = Function::new("product", move |_, x| Ok(vec![guard(ops::sin(x[0] * x[1])), x[0]]));
        check
            .second_order(&pair, |x| product.apply(x[0].graph(), x).unwrap().into_iter().reduce(|a, b| a * b).unwrap());
    }
    check.first_order(&pair, |x| times(0, x[0], &|_, y| y * x[1]));
    check.second_order(&pair, |x| {
        times(3, x[0], &|i, y| {
            times(2, y, &|j, y| ops::cond(ops::equal((i + j) % 2, 0), || ops::tanh(y * x[1]), || y + x[0]))
        })
    });
    // The values swap places, and one of them is dropped.
    check.first_order(&pair, |x| {
        let (g, start) = (x[0].graph(), [x[0], x[1], x[0]]);
        ops::while_loop(
            g,
            (g.constant(0), start),
            |(i, _)| ops::less(i, 3),
            |(i, [a, b, _])| (i + 1, [b * 0.5, ops::sin(a), a]),
        )
        .1[2]
    });
    check.first_order(&[any([1])], |x| {
        let options = ops::LoopOptions::default().shape(0, [-1]);
        ops::while_loop_with(
            x[0].graph(),
            x[0],
            |y| ops::less(ops::size(y), 4),
            |y| ops::concat(&[y, ops::sin(y)], 0),
            options,
        )
    });
    check.second_order(&[any([3, 2]), any([2])], |x| {
        let g = x[0].graph();
        ops::map_fn(g, ops::scan(g, x[0], x[1], |state, row| ops::tanh(state * x[1]) + row), |row| ops::sum(row * row))
    });
}

#[test]
fn gradients_match_finite_differences() {
    GradientCheck::run(gradient_cases);
}
