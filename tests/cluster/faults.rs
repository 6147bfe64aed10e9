//! Tasks that are late, dead, frozen or restarted, and clients that give up.

use std::net::TcpListener;
use std::time::Duration;

use tensorweir::distributed::{self, ClusterSpec, Server, ServerOptions};
use tensorweir::prelude::*;
use tensorweir::{CancelToken, Code, Endpoint, Error, Result, RunOptions, Target};

use crate::{Cluster, PS, until};

/// A step that waits on the parameter server until the gate is opened.
struct Gate {
    passed: Endpoint,
    open: Target,
    unused: Endpoint,
}

impl Gate {
    fn new(g: &Graph) -> Result<Gate> {
        let queue = g.device(PS, || {
            g.node_of("FIFOQueueV2").attr("component_types", [DType::I32]).attr("shared_name", "gate").output()
        });
        let taken = g.node_of("QueueDequeueV2").input(queue).attr("component_types", [DType::I32]).output();
        let open = g.node_of("QueueEnqueueV2").input(queue).inputs([41]).operation().target()?;
        Ok(Gate {
            passed: (taken + 1).endpoint()?,
            open,
            unused: g.node_of("QueueSizeV2").input(queue).output().endpoint()?,
        })
    }
}

fn steps_on_ps(cluster: &Cluster) -> usize {
    cluster.servers().next().unwrap().open_steps()
}

fn assert_names_ps(error: Error, code: Code) {
    assert!(error.code() == code && error.to_string().contains("/job:ps/replica:0/task:0"), "{error}");
}

#[test]
fn a_task_may_start_late() -> Result<()> {
    let mut cluster = Cluster::with_options(1, 1, ServerOptions::new().startup_timeout(Duration::from_secs(90)))?;
    cluster.kill("ps", 0);
    let target = cluster.target("worker", 0);
    let early = std::thread::spawn(move || {
        distributed::connect(&target, &tensorweir::graph()).map(|session| session.devices().len())
    });
    until("the session waits", || cluster.servers().any(|server| server.open_sessions() > 0));
    cluster.restart("ps", 0);
    assert_eq!(early.join().unwrap(), Ok(2));
    Ok(())
}

#[test]
fn a_dead_task_is_unavailable_and_a_restarted_one_aborts() -> Result<()> {
    let (mut cluster, g) =
        (Cluster::with_options(1, 1, ServerOptions::new().startup_timeout(Duration::ZERO))?, tensorweir::graph());
    let (gate, near) = (Gate::new(&g)?, g.constant(1) + 1);
    let [session, unused] = [cluster.connect(&g)?, cluster.connect(&g)?];
    session.run(&[], gate.unused)?;
    let waiting = session.clone();
    let blocked = std::thread::spawn(move || waiting.run(&[], gate.passed));
    until("the step waits", || steps_on_ps(&cluster) > 0);
    cluster.kill("ps", 0);
    assert_names_ps(blocked.join().unwrap().unwrap_err(), Code::Unavailable);
    assert_names_ps(session.run(&[], gate.unused).unwrap_err(), Code::Unavailable);
    assert_names_ps(cluster.connect(&g).unwrap_err(), Code::Unavailable);
    assert_eq!(session.run(&[], near)?, 2.into());
    cluster.restart("ps", 0);
    [session, unused]
        .into_iter()
        .for_each(|old| assert_names_ps(old.run(&[], gate.unused).unwrap_err(), Code::Aborted));
    assert_eq!(cluster.connect(&g)?.run(&[], gate.unused)?, 0.into());
    Ok(())
}

#[test]
fn a_task_that_says_nothing_counts_as_frozen_but_a_slow_one_does_not() -> Result<()> {
    let (silent, g) = (TcpListener::bind("127.0.0.1:0").unwrap(), tensorweir::graph());
    let spec = ClusterSpec::new().job("ps", [silent.local_addr().unwrap().to_string()]).job("worker", ["127.0.0.1:0"]);
    let options = ServerOptions::new().startup_timeout(Duration::ZERO).frozen_timeout(Duration::from_millis(50));
    let error = distributed::connect(&Server::start(&spec, "worker", 0, &options)?.target(), &g).unwrap_err();
    assert!(error.message().contains("has not answered"), "{error}");
    assert_names_ps(error, Code::Unavailable);

    let cluster = Cluster::with_options(1, 1, options.frozen_timeout(Duration::from_secs(3)))?;
    let (gate, session) = (Gate::new(&g)?, cluster.connect(&g)?);
    let error = session.run_with(&RunOptions::new().timeout(Duration::from_secs(8)), &[], gate.passed).unwrap_err();
    assert_eq!(error.code(), Code::DeadlineExceeded);
    Ok(())
}

#[test]
fn a_step_that_is_given_up_takes_nothing_and_leaves_nothing() -> Result<()> {
    let (cluster, g, token) = (Cluster::start(1, 1)?, tensorweir::graph(), CancelToken::new());
    let (gate, session) = (Gate::new(&g)?, cluster.connect(&g)?);
    let timed = RunOptions::new().timeout(Duration::from_millis(50));
    assert_eq!(session.run_with(&timed, &[], gate.passed).unwrap_err().code(), Code::DeadlineExceeded);
    let is_idle = || cluster.servers().all(|server| server.open_steps() == 0);
    until("the step that timed out is gone", is_idle);
    std::thread::scope(|scope| {
        let cancelled = scope.spawn(|| session.run_with(&RunOptions::new().cancelled_by(&token), &[], gate.passed));
        until("the step waits", || steps_on_ps(&cluster) > 0);
        token.cancel();
        assert_eq!(cancelled.join().unwrap().unwrap_err().code(), Code::Cancelled);
    });
    until("the cancelled step is gone", is_idle);
    session.run(&[], gate.open)?;
    assert_eq!((session.run(&[], gate.unused)?, session.run(&[], gate.passed)?), (1.into(), 42.into()));
    Ok(())
}

#[test]
fn the_session_of_a_vanished_master_is_freed() -> Result<()> {
    let (mut cluster, g) =
        (Cluster::with_options(1, 1, ServerOptions::new().orphan_timeout(Duration::ZERO))?, tensorweir::graph());
    let (gate, session) = (Gate::new(&g)?, cluster.connect(&g)?);
    let blocked = std::thread::spawn(move || session.run(&[], gate.passed));
    until("the step waits", || steps_on_ps(&cluster) > 0);
    cluster.kill("worker", 0);
    assert_eq!(blocked.join().unwrap().unwrap_err().code(), Code::Unavailable);
    until("the session is gone", || cluster.servers().all(|server| server.open_sessions() == 0));
    Ok(())
}

#[test]
fn a_step_that_starts_from_a_default_on_a_dead_task_fails() -> Result<()> {
    let (mut cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let seven = g.device(PS, || ops::placeholder_with_default("three", g.constant(3), []) * 2) + 1;
    let session = cluster.connect(&g)?;
    assert_eq!(session.run(&[], seven)?, 7.into());
    cluster.kill("ps", 0);
    assert_names_ps(session.run(&[], seven).unwrap_err(), Code::Unavailable);
    Ok(())
}
