//! Losing tasks in the middle of training.

use tensorweir::distributed::ServerOptions;

use super::*;
use crate::Cluster;

/// Trains for 40 steps, and restarts one parameter server at step 25. Also gives the steps that the chief saw.
fn with_a_restart(ps: u32, workers: usize, sync: Option<(usize, usize)>) -> Result<(Vec<i64>, Vec<f32>)> {
    let folder = tempfile::tempdir().unwrap();
    let mut cluster = Cluster::with_options(2, workers as u32, ServerOptions::new().allow_path(folder.path()))?;
    let worker = |number| Worker { checkpoints: Some(folder.path().into()), ..Worker::new(&cluster, number, sync, 40) };
    let (chief, others) = (worker(0), (1..workers).map(|number| worker(number).spawn()).collect::<Vec<_>>());
    let mut seen = Vec::new();
    let (step, weights) = chief.train(|step| {
        if step == 25 && !seen.contains(&25) {
            cluster.restart("ps", ps);
        }
        seen.push(step);
        true
    })?;
    assert_eq!(step, 40);
    for other in others {
        assert_eq!(other.join().unwrap()?.0, 40);
    }
    let latest = train::latest_checkpoint(folder.path())?.unwrap();
    assert_eq!(train::load_checkpoint(latest)?.tensor("table")?.to_vec::<f32>()?, weights[1..]);
    Ok((seen, weights))
}

#[test]
fn one_lost_server_takes_all_back_to_the_checkpoint_and_no_step_counts_twice() -> Result<()> {
    for (workers, sync) in [(1, None), (2, Some((2, 2)))] {
        for ps in [0, 1] {
            let (seen, weights) = with_a_restart(ps, workers, sync)?;
            assert_eq!(seen, (0..=25).chain(20..40).collect::<Vec<_>>());
            assert_close(&weights, &trained_alone(40, workers)?, 1e-4);
        }
    }
    Ok(())
}

#[test]
fn variables_that_survive_are_kept() -> Result<()> {
    let (mut cluster, mut seen) = (Cluster::start(2, 1)?, Vec::new());
    let (_, weights) = Worker::new(&cluster, 0, None, 20).train(|step| {
        if step == 12 && !seen.contains(&12) {
            cluster.restart("worker", 0);
        }
        seen.push(step);
        true
    })?;
    assert_eq!(seen, (0..=12).chain(12..20).collect::<Vec<_>>());
    assert_close(&weights, &trained_alone(20, 1)?, 1e-4);
    Ok(())
}
