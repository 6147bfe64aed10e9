use tensorweir::prelude::*;
use tensorweir::{Code, Result};

use crate::sessions;

#[test]
fn only_the_chosen_branch_runs_and_all_of_its_effects_do() -> Result<()> {
    let g = tensorweir::graph();
    let (flag, index) = (g.placeholder::<bool>("flag", []), g.placeholder::<i32>("index", []));
    let (yes, no) = (g.variable("yes", 0), g.device("/cpu:2", || g.variable("no", 0)));
    let if_true = || {
        yes.assign_add(ops::gather(g.constant([3, 4]), index));
        (yes.read(), g.constant("yes"))
    };
    let if_false = || {
        no.assign_add(1);
        (g.device("/cpu:1", || -index), g.constant("no"))
    };
    let (number, word) = ops::cond(flag, if_true, if_false);
    for session in sessions(&g)? {
        let run = |chosen: bool, at: i32| session.run(&[flag.feed(chosen), index.feed(at)], (word, [yes, no], number));
        assert_eq!(run(false, 99)?, ("no".into(), [0, 1].map(Tensor::from), (-99).into()));
        assert_eq!(run(true, 1)?, ("yes".into(), [4, 1].map(Tensor::from), 4.into()));
        let error = run(true, 99).unwrap_err();
        assert!(
            error.node() == Some("cond/true/GatherV2") && error.to_string().contains("in a branch of \"cond/If\""),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn an_index_out_of_range_takes_the_default() -> Result<()> {
    let g = tensorweir::graph();
    let (index, x) = (g.placeholder::<i32>("index", []), g.constant([1, 2]));
    let y = ops::switch_case(index, &[&|| x + 1, &|| ops::concat(&[x, x], 0)], || -x);
    assert_eq!(y.shape(), [-1].into());
    let session = Session::new(&g)?;
    for (at, expected) in [(0, vec![2, 3]), (1, vec![1, 2, 1, 2]), (2, vec![-1, -2]), (-1, vec![-1, -2])] {
        assert_eq!(session.run(&[index.feed(at)], y)?, expected.into());
    }
    Ok(())
}

#[test]
fn a_variable_made_inside_a_branch_lives_outside_it() -> Result<()> {
    let g = tensorweir::graph();
    let y = ops::cond(
        g.constant(true),
        || g.get_variable::<f32>("w", [], Initializer::ones()).read() * 3,
        || g.constant(0_f32),
    );
    assert_eq!(sessions(&g)?[0].run(&[], (y, g.trainable_variables()))?, (3_f32.into(), vec![1_f32.into()]));
    Ok(())
}

#[test]
fn mistakes_in_and_around_branches_are_named() -> Result<()> {
    let g = tensorweir::graph();
    let (session, flag, x) = (Session::new(&g)?, g.constant(true), g.constant([1, 2]));
    let mut inner = x;
    let keeps_inner = || {
        inner = (x + 1).named("inner");
        inner
    };
    assert_eq!(session.run(&[], ops::cond(flag, keeps_inner, || x))?, [2, 3].into());
    let wrong_update = || {
        g.variable("v", 1).assign([1, 2]);
        x
    };
    let cases = [
        (inner, "is inside a branch, loop or function"),
        (inner + 1, "is inside a branch, loop or function"),
        (ops::cond(flag, || x, || flag), "one branch gives [int32], but another [bool]"),
        (ops::cond(g.constant([true, false]), || x, || x), "must be a scalar"),
        (ops::cond(flag, || x + [1, 2, 3], || x), "do not broadcast"),
        (ops::cond(flag, wrong_update, || x), "shapes differ"),
    ];
    for (handle, cause) in cases {
        let error = session.run(&[], handle).unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains(cause), "no {cause:?} in {error}");
    }
    Ok(())
}

#[test]
fn a_gradient_sees_the_random_draw_and_the_variable_that_the_branch_saw() -> Result<()> {
    let g = tensorweir::graph();
    let (x, scale) = (g.constant(Tensor::full([50], 1_f32)), g.variable("scale", 2_f32));
    let noisy = || {
        let y = x * random::uniform(&g, [50], DType::F32) * scale;
        scale.assign(0);
        y
    };
    let y = ops::cond(g.constant(true), noisy, || x);
    let session = &sessions(&g)?[0];
    let planned_before = session.prepare(&[""; 0], y)?;
    let (y, slope) = session.run(&[], (y, gradients(y, &[x])?[0].to_dense()))?;
    assert!(y != Tensor::zeros::<f32>([50]) && Some(y) == slope);
    assert_eq!(planned_before.call(&[])?, Tensor::zeros::<f32>([50]));
    Ok(())
}
