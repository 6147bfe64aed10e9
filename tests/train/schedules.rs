use tensorweir::Result;
use tensorweir::prelude::*;
use tensorweir::train::schedule::{self, Decay};

#[test]
fn schedules_give_their_rates_at_steps_0_5_10_and_20() -> Result<()> {
    let g = tensorweir::graph();
    let step = g.constant([0_i64, 5, 10, 20]);
    let cases = [
        (schedule::exponential_decay(step, 8.0, 0.25, 10, Decay::Smooth), [8_f32, 4.0, 2.0, 0.5]),
        (schedule::exponential_decay(step, 8.0, 0.25, 10, Decay::Staircase), [8.0, 8.0, 2.0, 0.5]),
        (schedule::inverse_time_decay(step, 30.0, 2.0, 10, Decay::Smooth), [30.0, 15.0, 10.0, 6.0]),
        (schedule::polynomial_decay(step, 5.0, 1.0, 10, 2.0), [5.0, 2.0, 1.0, 1.0]),
        (schedule::cosine_decay(step, 3.0, 1.0, 10), [3.0, 2.0, 1.0, 1.0]),
        (schedule::piecewise_constant(step, 3.0, &[(5, 2.0), (19, 1.0)]), [3.0, 3.0, 2.0, 1.0]),
        (schedule::warm_up(step, 8, g.constant(8_f32)), [1.0, 6.0, 8.0, 8.0]),
    ];
    let session = Session::new(&g)?;
    for (rate, expected) in cases {
        assert_eq!(session.run(&[], rate)?, expected.into(), "{rate:?}");
    }
    assert!(schedule::cosine_decay(step, 1.0, 0.0, 0).is_poisoned());
    assert!(schedule::piecewise_constant(step, 1.0, &[(5, 2.0), (5, 1.0)]).is_poisoned());
    Ok(())
}

#[test]
fn an_optimizer_sees_the_rate_of_the_step_that_it_takes() -> Result<()> {
    let g = tensorweir::graph();
    let w = g.variable("w", 0.0);
    let rate = schedule::exponential_decay(train::global_step(&g).read(), 1.0, 0.5, 1, Decay::Smooth);
    let step = train::count_step(train::GradientDescent::new(rate).minimize(-w.read())?);
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    (0..3).try_for_each(|_| session.run(&[], step))?;
    assert_eq!(session.run(&[], w)?, 1.75.into());
    Ok(())
}
