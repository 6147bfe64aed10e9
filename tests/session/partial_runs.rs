use tensorweir::prelude::*;
use tensorweir::{CancelToken, Code, Result, RunOptions};

use crate::{every_mode, switch};

#[test]
fn each_node_runs_once_over_all_calls_and_devices() -> Result<()> {
    let g = tensorweir::graph();
    let (a, b) = (g.placeholder::<f32>("a", [8]), g.placeholder::<f32>("b", []));
    let counter = g.device("/cpu:2", || g.variable("counter", 0));
    let noisy = g.device("/cpu:1", || g.control_dependencies([counter.assign_add(1)], || nn::dropout(a, 0.5)));
    let (negated, scaled) = (-noisy, g.device("/cpu:3", || noisy * b));
    let (double, last) = (counter.assign(counter.read() * 20), counter.assign_add(3));
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        session.run(&[], g.initializer())?;
        let mut run = session.partial_run(&[a, b], (negated, scaled, scaled, b, double, last, counter))?;
        run.run(&[a.feed([1_f32; 8])], ())?;
        let first = run.run(&[], negated)?;
        assert_eq!(run.run(&[b.feed(-1_f32)], [scaled, scaled])?, [first.clone(), first]);
        assert_eq!(run.run(&[], (counter, last, double, b))?, (23.into(), (), (), (-1_f32).into()));
    }
    Ok(())
}

#[test]
fn a_value_is_kept_only_while_it_is_needed() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [100]);
    let y = -x;
    let (z, fed) = (y * y, Tensor::full([100], 2_f32));
    let mut run = Session::new(&g)?.partial_run(&[x], [y, z])?;
    let between = run.run(&[x.feed(&fed)], y)?;
    assert!(!fed.is_shared() && between.is_shared());
    assert_eq!(run.run(&[], z)?, Tensor::full([100], 4_f32));
    assert!(!between.is_shared());
    Ok(())
}

#[test]
fn a_wrong_call_changes_nothing_and_a_failure_ends_the_run() -> Result<()> {
    let g = tensorweir::graph();
    let [a, b, other] = ["a", "b", "other"].map(|name| g.placeholder::<i32>(name, []));
    let (early, sum, ratio) = ((-a).named("early"), a + b, a / b);
    let session = Session::new(&g)?;
    assert!(session.partial_run(&[a], sum).unwrap_err().message().contains("\"b\""));
    let mut run = session.partial_run(&[a, b], [early, sum, ratio, b])?;
    run.run(&[a.feed(1)], early)?;
    let cases = [
        (run.run(&[a.feed(2)], sum), "\"a\" was fed already"),
        (run.run(&[b.feed(2), b.feed(2)], sum), "\"b\" is fed twice"),
        (run.run(&[b.feed(2), other.feed(2)], sum), "\"other\" was not declared to be fed"),
        (run.run(&[b.feed(2.0)], sum), "\"b\" takes int32[]"),
        (run.run(&[b.feed(2)], early), "\"early\" was fetched already"),
        (run.run(&[], a), "\"a\" was not declared to be fetched"),
        (run.run(&[], sum), "need a feed for \"b\""),
    ];
    for (outcome, words) in cases {
        let error = outcome.unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains(words), "no {words:?} in {error}");
    }
    assert_eq!(run.run(&[b.feed(0)], sum)?, 1.into());
    assert_eq!(run.run(&[], ratio).unwrap_err().node(), Some(&*ratio.operation().name()));
    assert_eq!(run.run(&[], b).unwrap_err().code(), Code::Aborted);

    let token = CancelToken::default();
    token.cancel();
    let cancelled =
        session.partial_run(&[a], early)?.run_with(&RunOptions::new().cancelled_by(&token), &[a.feed(1)], early);
    assert_eq!(cancelled.unwrap_err().code(), Code::Cancelled);
    Ok(())
}

#[test]
fn a_partial_run_pauses_after_a_merge_but_not_before() -> Result<()> {
    let g = tensorweir::graph();
    let (x, pred) = (g.placeholder::<i32>("x", []), g.placeholder::<bool>("pred", []));
    let [no, yes] = switch(x, pred);
    let [first, second] =
        [[-no, yes + 1], [no, yes * 10]].map(|both| g.node_of("Merge").inputs(both).outputs::<2>()[0]);
    let sum = first + second;
    let mut run = Session::new(&g)?.partial_run(&[x, pred], [first, second, sum])?;
    let feeds = [x.feed(2), pred.feed(true)];
    assert_eq!(run.run(&feeds, first).unwrap_err().code(), Code::Unimplemented);
    assert_eq!(run.run(&feeds, [first, second])?, [3.into(), 20.into()]);
    assert_eq!(run.run(&[], sum)?, 23.into());
    Ok(())
}

#[test]
fn a_function_gives_at_once_all_that_later_calls_need() -> Result<()> {
    let g = tensorweir::graph();
    let (x, counter) = (g.placeholder::<i32>("x", []), g.variable("counter", 0));
    let args = [x, counter.handle()];
    let [first, second] = crate::call(&args, &[x + 1, x * 2], &[counter.assign_add(1)], &args).outputs();
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let mut run = session.partial_run(&[x], (first, second, counter))?;
    assert_eq!(run.run(&[x.feed(5)], first)?, 6.into());
    assert_eq!(run.run(&[], (second, counter))?, (10.into(), 1.into()));
    Ok(())
}

#[test]
fn a_loop_and_a_conditional_run_whole_and_once() -> Result<()> {
    let g = tensorweir::graph();
    let (count, pred) = (g.placeholder::<i32>("count", []), g.placeholder::<bool>("pred", []));
    let rounds = g.variable("rounds", 0);
    let (done, power) = ops::while_loop(
        &g,
        (g.constant(0), g.constant(1)),
        |(done, _)| ops::less(done, count),
        |(done, power)| {
            let _ = rounds.assign_add(1);
            (done + 1, power * 2)
        },
    );
    let signed = ops::cond(pred, || power, || -power);
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let mut run = session.partial_run(&[count, pred], (done, signed, rounds))?;
    assert_eq!(run.run(&[count.feed(5)], done)?, 5.into());
    assert_eq!(run.run(&[pred.feed(false)], (signed, rounds))?, ((-32).into(), 5.into()));
    Ok(())
}
