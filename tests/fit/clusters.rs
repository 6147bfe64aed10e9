//! Strategies that reach other tasks.

use std::net::TcpListener;
use std::time::Duration;

use tensorweir::distributed::{ClusterSpec, ClusterTask, ConnectOptions, Server, ServerOptions};
use tensorweir::xla::{Accelerator, TpuClusterResolver};

use super::*;

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn worker(options: &ServerOptions) -> Result<Server> {
    let listener = listener();
    let cluster = ClusterSpec::new().job("worker", [listener.local_addr().unwrap().to_string()]);
    Server::on_listener(listener, &cluster, "worker", 0, options)
}

/// Two parameter servers, and the strategies of the workers.
fn cluster(workers: u32, options: &ServerOptions) -> Result<(Vec<Server>, Vec<Strategy>)> {
    let attempt = || {
        let (servers, address) = ([listener(), listener()], |own: &TcpListener| own.local_addr().unwrap().to_string());
        let spec = ClusterSpec::new()
            .job("ps", servers.iter().map(address))
            .job("worker", (0..workers).map(|_| address(&listener())));
        let servers = (0..).zip(servers).map(|(number, own)| Server::on_listener(own, &spec, "ps", number, options));
        let strategy = |number| {
            strategy::parameter_server(
                &ClusterTask::new(spec.clone(), "worker", number)?,
                options,
                &ConnectOptions::new(),
            )
        };
        Ok((servers.collect::<Result<_>>()?, (0..workers).map(strategy).collect::<Result<_>>()?))
    };
    // Another test may take a worker's port between its being chosen and bound.
    attempt().or_else(|_: tensorweir::Error| attempt())
}

fn trained(strategy: &Strategy) -> Result<BTreeMap<String, Tensor>> {
    let g = tensorweir::graph();
    let rate = strategy.scope(&g, || train::schedule::cosine_decay(train::global_step(&g).read(), 0.1, 0.0, 8));
    let mut model = perceptron().compile(&g, strategy, classifying(train::Adam::new(rate)).steps_per_execution(3))?;
    let data = points(&g, 27).batch(8);
    let history = model.fit(&data, epochs(2).validation(&data))?;
    let figures = [("val_loss", history.get("val_loss")?.into()), ("predicted", model.predict(&data.map(|(x, _)| x))?)];
    Ok(model.weights()?.into_iter().chain(figures.map(|(name, value)| (name.to_owned(), value))).collect())
}

#[test]
fn one_program_gives_one_result_on_a_remote_worker_and_with_parameter_servers() -> Result<()> {
    let (alone, server) = (trained(&Strategy::default())?, worker(&ServerOptions::new().cpu_devices(2))?);
    let (remote, (_servers, workers)) =
        (strategy::remote(&server.target(), &ConnectOptions::new())?, cluster(1, &ServerOptions::new())?);
    assert_eq!(remote.to_string(), "2 replicas on CPU of /job:worker/replica:0/task:0");
    // The second session on the worker must not find the variables of the first.
    for strategy in [&remote, &remote, &workers[0]] {
        assert_same_weights(&trained(strategy)?, &alone, strategy);
    }
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn and_on_the_emulated_tpu_of_a_worker() -> Result<()> {
    let server = worker(&ServerOptions::new().xla(SessionOptions::new().accelerator(&Accelerator::emulated_tpu()?)))?;
    let strategy = strategy::tpu(&TpuClusterResolver::new(&server.target())?)?;
    assert!(strategy.to_string().starts_with("8 replicas on TPU (emulated) of /job:worker"));
    assert_same_weights(&trained(&strategy)?, &trained(&Strategy::default())?, &strategy);
    Ok(())
}

#[test]
fn workers_share_the_variables_the_data_and_one_checkpoint() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (_servers, workers) = cluster(2, &ServerOptions::new().allow_path(folder.path()))?;
    let train = |strategy: &Strategy| {
        let g = tensorweir::graph();
        let mut model =
            perceptron().compile(&g, strategy, classifying(train::Adam::new(0.02)).steps_per_execution(4))?;
        let homes =
            Vec::from_iter(g.trainable_variables().iter().map(|own| own.handle().operation().device().to_string()));
        assert!(
            homes.contains(&"/job:ps/task:0".to_owned()) && homes.contains(&"/job:ps/task:1".to_owned()),
            "{homes:?}"
        );
        let history =
            model.fit(&points(&g, 160).shuffle(160).batch(8), epochs(5).callback(Checkpoint::new(folder.path())))?;
        history.get("accuracy").map(|accuracies| accuracies[4])
    };
    let accuracies = std::thread::scope(|scope| {
        let threads: Vec<_> = workers.iter().map(|strategy| scope.spawn(|| train(strategy))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;
    assert!(accuracies.iter().all(|&accuracy| accuracy > 0.7), "{accuracies:?}");
    assert!(train::load_checkpoint(folder.path().join("epoch-5"))?.tensor("global_step")?.scalar::<i64>()? >= 50);
    Ok(())
}

#[test]
fn a_worker_waits_for_the_chief_but_not_forever() -> Result<()> {
    let (g, (_servers, workers)) = (tensorweir::graph(), cluster(2, &ServerOptions::new())?);
    let late = workers[1].clone().max_wait(Duration::ZERO);
    let w = late.scope(&g, || g.variable("w", 5));
    assert_fails(started(&late, &g), "the chief has not initialized w yet");
    started(&workers[0], &g)?;
    assert_eq!((workers[0].is_chief(), late.is_chief(), started(&late, &g)?.run(&[], w)?), (true, false, 5.into()));

    let spec = ClusterSpec::new().job("ps", ["127.0.0.1:1"]).job("worker", ["127.0.0.1:2"]);
    let (serving, connecting) = (ServerOptions::new(), ConnectOptions::new());
    assert_fails(strategy::parameter_server(&ClusterTask::new(spec, "ps", 0)?, &serving, &connecting), "`weir serve`");
    Ok(())
}

#[test]
fn workers_take_their_share_of_the_files_or_else_of_the_elements() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for file in 1..=4 {
        std::fs::write(folder.path().join(format!("{file}.txt")), format!("{file}0\n{file}1\n{file}2\n")).unwrap();
    }
    let (_servers, workers) = cluster(2, &ServerOptions::new().allow_path(folder.path()))?;
    let path = |name: &str| folder.path().join(name).display().to_string();
    let shares = |lines: &dyn for<'g> Fn(&'g Graph) -> Dataset<'g, Output<'g>>| {
        let share = |strategy: &Strategy| {
            let g = tensorweir::graph();
            let numbers =
                lines(&g).map(|line| tensorweir::strings::to_number(line, DType::I64)).shuffle(9).batch(2).prefetch(1);
            let mut numbers = datasets::dealt(&g, strategy, &strategy.distribute_dataset(&numbers))?.concat().concat();
            numbers.sort_unstable();
            Ok(numbers)
        };
        workers.iter().map(share).collect::<Result<Vec<_>>>()
    };
    let options = tensorweir::data::ReadOptions::new();
    let by_file = shares(&|g| Dataset::list_files(g, &*path("*.txt")).shuffle(4).read_text_lines(options))?;
    assert_eq!(by_file, [[10, 11, 12, 30, 31, 32], [20, 21, 22, 40, 41, 42]]);
    assert_eq!(shares(&|g| Dataset::from_text_lines(g, &*path("1.txt")))?, [vec![10, 12], vec![11]]);
    assert_eq!(
        shares(&|g| Dataset::list_files(g, &*path("*.txt")).read_text_lines(options).take(4))?,
        [[10, 12], [11, 20]]
    );
    assert_fails(shares(&|g| Dataset::list_files(g, &*path("1.*")).read_text_lines(options)), "too few for 2 shards");
    Ok(())
}
