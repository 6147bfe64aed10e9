//! A remote session does what a local one does.

use tensorweir::distributed::{self, ConnectOptions, ServerOptions};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, Result, RunOptions};

use crate::{Cluster, PS, until};

#[test]
fn variables_outlive_sessions_unless_they_are_isolated_or_reset() -> Result<()> {
    let cluster = Cluster::start(1, 2)?;
    let g = tensorweir::graph();
    let count = g.device(PS, || g.variable("count", 0));
    let (init, add) = (g.initializer(), count.assign_add(g.device("/job:worker/task:1", || g.constant(2) + 3)));
    let first = cluster.connect(&g)?;
    first.run(&[], init)?;
    assert_eq!(first.run(&[], (count, add))?.0, 5.into());
    drop(first);
    let (target, other) = (cluster.target("worker", 1), cluster.connect(&g)?);
    assert_eq!(distributed::connect(&target, &g)?.run(&[], count)?, 5.into());
    let isolated = distributed::connect_with(&target, &g, &ConnectOptions::new().isolate_state(true))?;
    assert_eq!(isolated.run(&[], count).unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(other.run(&[], count)?, 5.into());
    distributed::reset(&target)?;
    assert_eq!(isolated.run(&[], count).unwrap_err().code(), Code::Aborted);
    assert_eq!(other.run(&[], count).unwrap_err().code(), Code::FailedPrecondition);
    Ok(())
}

#[test]
fn devices_are_listed_filtered_and_softly_replaced() -> Result<()> {
    let (cluster, g) = (Cluster::with_options(1, 2, ServerOptions::new().cpu_devices(2))?, tensorweir::graph());
    let far = g.device("/job:worker/task:1/cpu:1", || g.placeholder::<i32>("x", []) + 1);
    assert_eq!(cluster.connect(&g)?.devices().len(), 6);
    let (options, feed) = (ConnectOptions::new().device_filter("/job:ps"), [Feed::named("x", 1)]);
    let connect = |options| distributed::connect_with(&cluster.target("worker", 0), &g, &options);
    assert_eq!(connect(options.clone())?.devices().len(), 4);
    assert!(
        connect(options.clone())?
            .run(&feed, far)
            .unwrap_err()
            .message()
            .contains("there is no device /job:worker/task:1")
    );
    assert_eq!(connect(options.soft_placement(true))?.run(&feed, far)?, 2.into());
    Ok(())
}

#[test]
fn tensors_of_any_size_and_type_come_back_unchanged() -> Result<()> {
    let (cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let session = cluster.connect(&g)?;
    let large = Tensor::from_vec([3, 500_001], Vec::from_iter(0..1_500_003))?;
    let strings = Tensor::from(vec![Bytes::from(vec![7; 100_000]), Bytes::new(), "雨".into()]);
    for value in [
        large.convert(DType::F64)?,
        large,
        strings,
        Tensor::full([70_000], true),
        Tensor::zeros::<u8>([0, 3]),
        1f32.into(),
    ] {
        let x = g.node_of("Placeholder").attr("dtype", value.dtype()).output();
        let there = g.device(PS, || ops::reshape(x, ops::shape(x)));
        let back = g.device("/job:worker", || ops::reshape(there, ops::shape(there)));
        assert_eq!(session.run(&[x.feed(&value)], [there, back, x, back])?, [&value; 4].map(Tensor::clone));
    }
    Ok(())
}

#[test]
fn the_graph_may_grow_and_gain_gradients_after_a_run() -> Result<()> {
    let (cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let (session, base) = (cluster.connect(&g)?, g.device(PS, || g.variable("base", 2f32)));
    let start = (g.constant(0), g.constant(1f32));
    let (_, cube) = ops::while_loop(&g, start, |(n, _)| ops::less(n, 3), |(n, power)| (n + 1, power * base));
    session.run(&[], g.initializer())?;
    let early = session.prepare(&[""; 0], cube)?;
    assert_eq!(session.run(&[], cube + 1.0)?, 9f32.into());
    session.run(&[], train::GradientDescent::new(0.25).minimize(cube)?)?;
    assert_eq!((session.run(&[], base)?, early.call(&[])?), ((-1f32).into(), (-1f32).into()));
    Ok(())
}

#[test]
fn a_partial_run_goes_on_where_it_paused() -> Result<()> {
    let (cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let (x, y, total) =
        (g.placeholder::<i32>("x", []), g.placeholder::<i32>("y", []), g.device(PS, || g.variable("total", 1)));
    let early = g.control_dependencies([total.assign_add(x)], || total.read());
    let late = g.control_dependencies([total.assign(early * y)], || total.read());
    let session = cluster.connect(&g)?;
    session.run(&[], g.initializer())?;
    let mut run = session.partial_run(&[x, y], [early, late])?;
    assert_eq!(run.run(&[x.feed(2)], early)?, 3.into());
    assert_eq!(run.run(&[y.feed(10)], late)?, 30.into());
    assert_eq!(run.run(&[], late).unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

#[test]
fn one_trace_shows_all_tasks_and_an_error_names_its_node_and_task() -> Result<()> {
    let (cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let x = g.placeholder::<f32>("x", [3]);
    let logs = g.device(PS, || ops::log(x));
    let (total, session) = (g.device("/job:worker", || ops::sum(logs)), cluster.connect(&g)?);
    let (_, trace) = session.run_traced(&[x.feed([1f32; 3])], total)?;
    let job_of = |op| trace.nodes().iter().find(|node| node.op == op).unwrap().device.split('/').nth(1).unwrap();
    assert_eq!([job_of("Log"), job_of("Sum")], ["job:ps", "job:worker"]);
    assert_eq!(Vec::from_iter(trace.transfers().iter().map(|way| way.receive.bytes)), [12]);
    let error =
        session.run_with(&RunOptions::new().check_numerics(true), &[x.feed([1f32, -1.0, 1.0])], total).unwrap_err();
    assert_eq!((error.code(), error.node()), (Code::InvalidArgument, Some("Log")));
    assert!(error.to_string().contains("on /job:ps/replica:0/task:0"), "{error}");
    Ok(())
}

#[test]
fn an_input_pipeline_runs_on_the_task_that_holds_it() -> Result<()> {
    let (cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let iterator = g.device(PS, || Dataset::range(&g, 0..4).map(|n| n * n).batch(2).iterator());
    let (total, session) = (ops::sum(iterator.get_next()), cluster.connect(&g)?);
    session.run(&[], iterator.initializer())?;
    assert_eq!([session.run(&[], total)?, session.run(&[], total)?], [1_i64.into(), 13_i64.into()]);
    assert_eq!(session.run(&[], total).unwrap_err().code(), Code::OutOfRange);
    assert_eq!(session.run(&[], iterator.statistics())?.stages[0].elements, 4);
    drop(session);
    until("nothing is left", || cluster.servers().all(|server| server.open_sessions() + server.open_steps() == 0));
    Ok(())
}
