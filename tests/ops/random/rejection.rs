use tensorweir::prelude::*;
use tensorweir::random::RandomOptions;

use crate::harness::{assert_close, eval, eval_all};

/// The mean and the variance of each column, in units of `expected`.
fn moments<'g>(draws: Output<'g>, expected: Output<'g>) -> Output<'g> {
    let draws = ops::cast(draws, DType::F64);
    let mean = ops::reduce_mean(draws, 0);
    ops::stack(&[mean, ops::reduce_mean(ops::square(draws - mean), 0)], 0) / expected
}

#[test]
fn the_mean_and_the_variance_equal_the_parameter() {
    let ratios = eval_all(|g| {
        g.set_seed(1);
        let parameters = g.constant([0.5_f64, 1.0, 4.0, 50.0]);
        [random::gamma(parameters, [10_000]), random::poisson(parameters, [10_000])]
            .map(|draws| moments(draws, parameters))
            .into()
    });
    ratios.iter().for_each(|ratios| assert_close(ratios, [[1; 4]; 2], 0.15));
}

#[test]
fn a_rate_of_zero_gives_no_events() {
    assert_close(
        &eval(|g| random::poisson_with(g.constant(0_f32), [3], RandomOptions::default().seed(5))),
        [0; 3],
        0.0,
    );
}

/// A draw is not a smooth function of `alpha`, so finite differences cannot check its gradient.
#[test]
fn the_gradient_of_a_gamma_draw_keeps_its_quantile() {
    let change = eval(|g| {
        let alpha = g.constant([0.5_f64, 1.0, 4.0, 50.0]);
        let draws = random::gamma_with(alpha, [1], RandomOptions::default().seed(5));
        let slope = gradients(draws, &[alpha]).unwrap().remove(0).to_dense().unwrap();
        (ops::igamma(alpha + 1e-6, draws + slope * 1e-6) - ops::igamma(alpha, draws)) / 1e-6
    });
    assert_close(&change, [[0; 4]], 1e-4);
}
