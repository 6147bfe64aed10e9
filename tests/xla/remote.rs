//! A TPU on another task.

use std::net::TcpListener;

use tensorweir::Code;
use tensorweir::distributed::{ClusterSpec, ConnectOptions, Server, ServerOptions};
use tensorweir::xla::{TpuClusterResolver, cross_replica_sum, initialize_tpu_system, replicate};

use super::*;

const REMOTE_TPU: &str = "/job:worker/task:0/device:TPU:0";

/// A parameter server, and a worker with an emulated TPU.
fn servers(options: &ServerOptions) -> Result<[Server; 2]> {
    let [ps, worker] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let address = |listener: &TcpListener| [listener.local_addr().unwrap().to_string()];
    let cluster = ClusterSpec::new().job("ps", address(&ps)).job("worker", address(&worker));
    Ok([
        Server::on_listener(ps, &cluster, "ps", 0, options)?,
        Server::on_listener(worker, &cluster, "worker", 0, &options.clone().xla(on_tpu()))?,
    ])
}

#[test]
#[ignore = "needs the CPU plugin"]
fn it_is_listed_and_keeps_variables_that_can_be_saved() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let [ps, _worker] = &servers(&ServerOptions::new().allow_path(folder.path()))?;
    let resolver = TpuClusterResolver::new(&ps.target())?;
    let topology = initialize_tpu_system(&resolver)?;
    assert_eq!(topology, initialize_tpu_system(&TpuClusterResolver::new("emulated")?)?);
    assert!(topology.is_emulated() && topology.mesh() == [2, 2, 1]);

    let total = g.device(REMOTE_TPU, || g.variable("total", 1f32));
    let steps =
        replicate(&g, &[0, 1], &[2f32, 3.0].map(|n| g.constant(n)), |x| (total.assign_add(cross_replica_sum(x)), x).1);
    let (saver, session) = (train::Saver::new(&g)?, resolver.session(&g)?);
    session.run(&[], g.initializer())?;
    session.run(&[], &steps)?;
    let checkpoint = folder.path().join("model");
    saver.save(&session, &checkpoint)?;
    assert_eq!(train::load_checkpoint(checkpoint)?.tensor("total")?, 6f32.into());
    assert_eq!(resolver.session(&g)?.run(&[], total)?, 6f32.into());
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn its_clusters_end_where_another_task_has_to_answer() -> Result<()> {
    let ([_ps, worker], g) = (&servers(&ServerOptions::new())?, tensorweir::graph());
    let weights = g.device("/job:ps", || ["a", "b"].map(|name| g.variable(name, 2f32)));
    let there = g.device(REMOTE_TPU, || weights[0].read() * weights[1] + 1);
    let back = g.device("/job:ps", || there * 10);
    let again = g.device(REMOTE_TPU, || back + there);
    let session = TpuClusterResolver::new(&worker.target())?.session(&g)?;
    session.run(&[], g.initializer())?;
    let (value, trace) = session.run_traced(&[], again)?;
    assert_eq!(
        (value, trace.nodes().iter().filter(|node| node.name.ends_with("/_cluster")).count()),
        (55f32.into(), 2)
    );
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn what_it_cannot_run_needs_soft_placement() -> Result<()> {
    let ([_ps, worker], g) = (&servers(&ServerOptions::new())?, tensorweir::graph());
    let x = g.placeholder::<i32>("x", [-1]);
    let refused = g.device(REMOTE_TPU, || {
        [g.node_of("AsString").input(x).output(), g.node_of("ListDiff").input(x).input([0]).output()]
    });
    let (strict, feeds) = (TpuClusterResolver::new(&worker.target())?, [x.feed(vec![1; 100])]);
    let soft = strict.clone().connect_options(ConnectOptions::new().soft_placement(true));
    for fetch in refused {
        let error = strict.session(&g)?.run(&feeds, fetch).unwrap_err();
        assert!(error.to_string().contains("allow soft placement"), "{error}");
        assert_eq!(soft.session(&g)?.run(&feeds, fetch)?.len(), 100);
    }
    Ok(())
}

#[test]
fn a_tpu_that_is_not_there_is_never_made_up() -> Result<()> {
    let server = Server::start(&ClusterSpec::new().job("worker", ["127.0.0.1:0"]), "worker", 0, &ServerOptions::new())?;
    assert_eq!(initialize_tpu_system(&TpuClusterResolver::new(&server.target())?).unwrap_err().code(), Code::NotFound);
    assert!(TpuClusterResolver::new("my-cloud-tpu").unwrap_err().message().contains("grpc://"));
    Ok(())
}
