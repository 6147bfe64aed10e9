//! Placement, and asynchronous and synchronous workers.

use std::sync::mpsc;

use tensorweir::train::PsStrategy;

use super::*;
use crate::Cluster;

#[test]
fn the_setter_sends_variables_slots_and_updates_to_the_servers() -> Result<()> {
    let placed = |strategy| {
        let g = tensorweir::graph();
        train::replica_device_setter(2, "/job:worker/task:3").strategy(strategy).scope(&g, || {
            let sized = |name, size| g.get_variable::<f32>(name, [size], Initializer::default());
            let mut variables = vec![sized("a", 100), sized("b", 1)];
            variables.push(g.device("/job:ps/task:0", || sized("pinned", 1)));
            variables.push(g.device("/job:worker", || sized("own", 1)));
            variables.push(g.device("/cpu:1", || sized("c", 1)));
            g.local_variable("local", 0);
            let loss = variables.iter().fold(g.constant(0f32), |sum, each| sum + ops::sum(each.read()));
            train::Adam::new(0.1).minimize(loss.named("loss"))
        })?;
        let names = ["a", "b", "pinned", "own", "c", "local", "loss", "b/Adam_1", "b/Initializer/RandomUniform"];
        let names = names.into_iter().chain(["Adam/update_b/ResourceApplyAdam"]);
        names.map(|name| Ok(g.operation(name)?.device().to_string())).collect::<Result<Vec<_>>>()
    };
    let (first, second, worker) = ("/job:ps/task:0", "/job:ps/task:1", "/job:worker/task:3");
    for (strategy, third) in [(PsStrategy::RoundRobin, first), (PsStrategy::BySize, second)] {
        let third = &*format!("{third}/device:CPU:1");
        assert_eq!(placed(strategy)?, [first, second, first, worker, third, worker, worker, second, second, second]);
    }
    Ok(())
}

#[test]
fn asynchronous_workers_learn_together() -> Result<()> {
    let cluster = Cluster::start(2, 2)?;
    let workers = [1, 0].map(|number| Worker::new(&cluster, number, None, 400).spawn());
    for worker in workers {
        let (step, weights) = worker.join().unwrap()?;
        assert!((400..=401).contains(&step), "{step}");
        assert_close(&weights, &[3.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 0.2);
    }
    Ok(())
}

#[test]
fn synchronous_workers_reach_the_weights_of_one_process() -> Result<()> {
    let cluster = Cluster::start(2, 3)?;
    for worker in [2, 1, 0].map(|number| Worker::new(&cluster, number, Some((3, 3)), 25).spawn()) {
        let (step, weights) = worker.join().unwrap()?;
        assert_eq!(step, 25);
        assert_close(&weights, &trained_alone(25, 3)?, 1e-4);
    }
    Ok(())
}

#[test]
fn a_stalled_backup_holds_nobody_up_and_its_stale_gradient_is_dropped() -> Result<()> {
    let cluster = Cluster::start(2, 3)?;
    let ((stalled, is_stalled), (release, released)) = (mpsc::channel(), mpsc::channel());
    let backup = Worker::new(&cluster, 2, Some((2, 3)), 20);
    let mut backup = Some(std::thread::spawn(move || {
        backup.train(|step| step == 0 && stalled.send(()).is_ok() && released.recv().is_ok())
    }));
    let second = Worker::new(&cluster, 1, Some((2, 3)), 20).spawn();
    let (step, weights) = Worker::new(&cluster, 0, Some((2, 3)), 20).train(|step| {
        if step == 0 {
            is_stalled.recv().unwrap();
        } else if step == 10 {
            release.send(()).unwrap();
            assert_eq!(backup.take().unwrap().join().unwrap().unwrap().0, 10);
        }
        true
    })?;
    assert_eq!((step, second.join().unwrap()?.0), (20, 20));
    assert_close(&weights, &trained_alone(20, 2)?, 1e-4);
    Ok(())
}

#[test]
fn synchronous_training_ends_when_any_needed_worker_leaves() -> Result<()> {
    for leaver in [0, 1] {
        let cluster = Cluster::start(2, 2)?;
        let other = Worker::new(&cluster, 1 - leaver, Some((2, 2)), 1000).spawn();
        Worker::new(&cluster, leaver, Some((2, 2)), 1000).train(|step| step < 5)?;
        assert_eq!(other.join().unwrap()?.0, 5);
    }
    Ok(())
}

#[test]
fn a_synchronous_update_refuses_bad_counts_and_a_session_without_its_hook() -> Result<()> {
    let g = tensorweir::graph();
    let model = Model::new(&g);
    for (replica, total, wanted) in [(2, 2, 2), (0, 2, 3), (0, 2, 0)] {
        let sync = SyncReplicas::new(optimizer(), replica, total).replicas_to_aggregate(wanted);
        assert!(sync.minimize(model.loss).is_err() && sync.hook().is_err());
    }
    let update = SyncReplicas::new(optimizer(), 0, 1).minimize(model.loss)?;
    let error = MonitoredSession::new(&g, MonitorOptions::new())?.run(&model.feeds(0, 0..1), update).unwrap_err();
    assert!(error.message().contains("the hook of its SyncReplicas"), "{error}");
    Ok(())
}
