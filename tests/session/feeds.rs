use tensorweir::prelude::*;
use tensorweir::{Code, Result, target};

use crate::every_mode;

#[test]
fn results_have_the_form_of_the_fetches() -> Result<()> {
    let g = tensorweir::graph();
    let (x, counter) = (g.placeholder::<i32>("x", []), g.variable("counter", 0));
    let (y, bump) = ((x + 1).named("y"), counter.assign_add(1));
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        session.run(&[], g.initializer())?;
        let fetches =
            (vec![x, y, x], ["y", "y:0"], (Some(y.endpoint()?), None::<Output>), bump, target(bump.name()), counter);
        let (list, names, optional, (), (), count) = session.run(&[x.feed(4)], fetches)?;
        assert_eq!(list, [4, 5, 4].map(Tensor::from));
        assert_eq!((names, optional, count), ([5, 5].map(Tensor::from), (Some(5.into()), None), 1.into()));
        session.run(&[], ())?;
    }
    Ok(())
}

#[test]
fn a_feed_cuts_off_its_producers_but_not_a_control_edge() -> Result<()> {
    let g = tensorweir::graph();
    let (x, runs) = (g.placeholder::<f32>("x", [2]), g.variable("runs", 0));
    let hidden = g.control_dependencies([runs.assign_add(1)], || x * 2);
    let halves = ops::split(hidden, 2, 0);
    let (out, ordered) = (halves[0] - halves[1], g.control_dependencies([hidden, x], || g.constant(0)));
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        session.run(&[], g.initializer())?;
        assert_eq!(session.run(&[hidden.feed([5_f32, 1.0])], (out, runs))?, ([4_f32].into(), 0.into()));
        assert_eq!(
            session.run(&[x.feed([1_f32, 1.0]), halves[0].feed([7_f32])], (out, runs))?,
            ([5_f32].into(), 1.into())
        );
        assert_eq!(session.run(&[x.feed([0_f32; 2]), hidden.feed([0_f32; 2])], (ordered, runs))?.1, 2.into());
    }
    Ok(())
}

#[test]
fn errors_say_what_to_do_and_leave_the_session_usable() -> Result<()> {
    let (g, other) = (tensorweir::graph(), tensorweir::graph());
    let (images, labels) = (g.placeholder::<f32>("images", [-1, 2]), g.placeholder::<i64>("labels", [-1]));
    let picked = g.name_scope("model", || ops::gather(images, labels).named("picked"));
    let (weights, stranger) = (g.variable("weights", 1_f32), other.constant(1));
    let good = || [images.feed([[1_f32, 2.0]]), labels.feed([0_i64])];
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        let cases = [
            (session.run(&[], picked), Code::InvalidArgument, r#""images" (float32[?, 2]), "labels" (int64[?])"#),
            (session.run(&[], weights), Code::FailedPrecondition, "\"weights\" is uninitialized: run its initializer"),
            (session.run(&[], "picked"), Code::NotFound, "did you mean \"model/picked\"?"),
            (session.run(&[Feed::named("imgaes", 1)], images), Code::NotFound, "did you mean \"images\"?"),
            (session.run(&[], "images:1"), Code::InvalidArgument, "outputs end at 0"),
            (session.run(&[], "weights/Assign"), Code::InvalidArgument, "run it as a target"),
            (session.run(&[images.feed([[1.0, 2.0]])], images), Code::InvalidArgument, "but was fed float64[1, 2]"),
            (session.run(&[images.feed([1_f32])], images), Code::InvalidArgument, "takes float32[?, 2]"),
            (session.run(&[good(), good()].concat(), picked), Code::InvalidArgument, "\"images\" is fed twice"),
            (session.run(&[], stranger), Code::InvalidArgument, "another graph"),
            (
                session.run(&[good()[0].clone(), labels.feed([3_i64])], picked),
                Code::InvalidArgument,
                "float32[1, 2] from",
            ),
        ];
        for (outcome, code, words) in cases {
            let error = outcome.unwrap_err();
            assert!(error.code() == code && error.to_string().contains(words), "no {code:?} with {words:?} in {error}");
        }
        assert_eq!(session.run(&good(), picked)?, [[1_f32, 2.0]].into());
    }
    Ok(())
}

#[test]
fn a_run_never_writes_to_a_feed_a_constant_or_an_earlier_result() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [100]);
    let negated = -x;
    let fetches = [-g.constant(Tensor::full([100], 3_f32)), negated, -negated, negated * negated];
    for options in every_mode() {
        // The optimiser would leave no kernel that could write.
        let (session, fed) = (Session::with_options(&g, &options.optimize(false))?, Tensor::full([100], 2_f32));
        let results: Vec<_> = (0..4).map(|_| session.run(&[x.feed(&fed)], fetches)).collect::<Result<_>>()?;
        assert!(results.iter().all(|result| *result == [-3_f32, -2.0, 2.0, 4.0].map(|n| Tensor::full([100], n))));
        assert!(fed == Tensor::full([100], 2_f32) && !fed.is_shared(), "the session must not keep a feed");
    }
    Ok(())
}

#[test]
fn a_callable_takes_values_in_order_and_outlives_graph_and_session() -> Result<()> {
    let g = tensorweir::graph();
    let (a, b) = (g.placeholder::<i32>("a", []), g.placeholder::<i32>("b", []));
    let subtract = Session::new(&g)?.prepare(&[b, a], a - b)?;
    drop(g);
    let call = std::thread::spawn(move || (subtract.call(&[1.into(), 10.into()]), subtract.call(&[1.into()])));
    let (right, short) = call.join().unwrap();
    assert_eq!(right?, 9.into());
    assert_eq!(short.unwrap_err().message(), "the callable takes 2 feeds, but was given 1");
    Ok(())
}
