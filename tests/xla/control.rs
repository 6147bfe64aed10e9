//! Branches and loops inside clusters.

use std::time::Duration;

use tensorweir::Code;

use super::*;

#[test]
#[ignore = "needs the CPU plugin"]
fn variables_change_in_branches_and_loops() {
    let g = tensorweir::graph();
    let (x, count) = (g.placeholder::<f32>("x", [-1]), g.placeholder::<i32>("count", []));
    let total = g.variable("total", [1f32, 2.0]);
    let body =
        |(i, y)| (i + 1, ops::cond(ops::equal(i % 2, 0), || (total.assign_add(y), total.read() * x).1, || y - 1));
    let (_, y) = ops::while_loop(&g, (g.constant(0), x), |(i, _)| ops::less(i, count), body);
    let steps = [3, 0, 2].map(|value| [x.feed([0.5_f32, -1.0]), count.feed(value)]);
    assert_as_on_host(&g, &steps.each_ref().map(|feeds| &feeds[..]), &[y, total.read()]);
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_failed_check_ends_a_loop() -> Result<()> {
    let g = tensorweir::graph();
    let (values, total) = (g.placeholder::<i32>("values", [3]), g.variable("total", 0));
    let body = |i| (total.assign_add(ops::gather(values, i)), i + 1).1;
    let endless = ops::while_loop(&g, g.constant(0), |i| ops::greater_equal(i, 0), body);
    let session = Session::with_options(&g, &jit())?;
    session.run(&[], g.initializer())?;
    assert_eq!(session.run(&[values.feed([1, 2, 4])], endless).unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(session.run(&[], total)?, 7.into());
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_loop_whose_value_grows_runs_on_the_host_with_its_body_in_xla() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<i32>("x", [-1]);
    let grown = g.device(TPU, || ops::while_loop(&g, x, |x| ops::less(ops::sum(x), 8), |x| ops::concat(&[x, x], 0)));
    let (value, report) = reported(&Session::with_options(&g, &on_tpu())?, &[x.feed([1, 2])], grown)?;
    assert_eq!((value.len(), report.launches()), (8, 5));
    assert!(report.host_ops().len() == 1 && report.host_ops()[0].reason.contains("needs one shape"), "{report}");
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn under_jit_a_timeout_still_ends_an_endless_loop() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", []);
    let endless = ops::while_loop(&g, x, |x| ops::greater(x, 0), |x| x * x);
    let limit = RunOptions::new().timeout(Duration::from_millis(50));
    let error = Session::with_options(&g, &jit())?.run_with(&limit, &[x.feed(1f32)], endless).unwrap_err();
    assert_eq!(error.code(), Code::DeadlineExceeded);
    Ok(())
}
