//! Clusters of the simplest ops.

use tensorweir::xla::{cross_replica_sum, replica_id, replicate};

use super::*;

#[test]
#[ignore = "needs the CPU plugin"]
fn variables_loops_and_branches() {
    let g = tensorweir::graph();
    let (x, flag) = (g.placeholder::<f32>("x", [-1]), g.placeholder::<bool>("flag", []));
    let total = g.variable("total", [1f32, 2.0]);
    let y = ops::cond(flag, || (total.assign_add(x), total.read() * x).1, || x - 1.0);
    let (_, z) = ops::while_loop(&g, (flag, y), |(go, _)| go, |(_, z)| (g.constant(false), z + total.read()));
    let steps = [true, false, true].map(|value| [x.feed([3f32, 4.0]), flag.feed(value)]);
    assert_as_on_host(&g, &steps.each_ref().map(|feeds| &feeds[..]), &[y, z, total.read()]);
}

#[test]
#[ignore = "needs the CPU plugin"]
fn replicas() -> Result<()> {
    let g = tensorweir::graph();
    let total = g.variable("total", 0f32);
    let args: Vec<_> = (0..8).map(|n| g.constant(n as f32)).collect();
    let results = replicate(&g, &Vec::from_iter(0..8), &args, |x| {
        total.assign_add(cross_replica_sum(x));
        (replica_id(&g), x * total.read())
    });
    let session = Session::with_options(&g, &on_tpu())?;
    session.run(&[], g.initializer())?;
    session.run(&[], &results)?;
    let (values, report) = reported(&session, &[], &results)?;
    assert_eq!((values[3].clone(), report.launches()), ((3.into(), 168f32.into()), 1));
    assert_eq!(session.run(&[], total)?, 56f32.into());
    let _ = TPU;
    Ok(())
}
