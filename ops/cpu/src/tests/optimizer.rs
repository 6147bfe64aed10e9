use super::*;
use crate::{Adam, Momentum, gradient_descent};

const LEN: usize = 70_001;

/// Compares an update of weights and two slots with the formula for one element's three values and gradient.
fn check(
    rng: &mut SmallRng,
    update: impl Fn(&dyn Workers, [&mut [f32]; 3], &[f32]),
    formula: impl Fn([f64; 4]) -> [f64; 3],
) {
    let state: Vec<f32> = random_floats(rng, 3 * LEN).iter().map(|x| x + 1.5).collect();
    let gradient = random_floats(rng, LEN);
    let actual = output_of(3 * LEN, 0.0, |workers, values| {
        values.copy_from_slice(&state);
        update(workers, values.get_disjoint_mut([0..LEN, LEN..2 * LEN, 2 * LEN..3 * LEN]).unwrap(), &gradient);
    });
    let element = |i: usize| formula([state[i], state[LEN + i], state[2 * LEN + i], gradient[i]].map(f64::from));
    assert_close(&actual, &(0..3 * LEN).map(|i| element(i % LEN)[i / LEN]).collect::<Vec<_>>(), 1e-6, &"an update");
}

#[test]
fn updates_follow_their_formulas() {
    at_each_level(|rng| {
        check(rng, |workers, [w, ..], g| gradient_descent(workers, 0.1, w, g), |[w, a, b, g]| [w - 0.1 * g, a, b]);
        for nesterov in [false, true] {
            let step = Momentum { learning_rate: 0.1, momentum: 0.9, nesterov };
            let formula = |[w, a, b, g]: [f64; 4]| {
                let a = 0.9 * a + g;
                [w - 0.1 * if nesterov { g + 0.9 * a } else { a }, a, b]
            };
            check(rng, |workers, [w, a, _], g| step.apply(workers, w, a, g), formula);

            let (beta1_power, beta2_power) = (0.5, 0.75);
            let step =
                Adam { learning_rate: 0.1, beta1: 0.9, beta2: 0.99, beta1_power, beta2_power, epsilon: 0.01, nesterov };
            let formula = |[w, m, v, g]: [f64; 4]| {
                let (m, v) = (0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g);
                [w - 0.1 * if nesterov { 0.9 * m + 0.1 * g } else { m } / (v.sqrt() + 0.01), m, v]
            };
            check(rng, |workers, [w, m, v], g| step.apply(workers, w, m, v, g), formula);
        }
    });
}
