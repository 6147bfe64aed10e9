//! A trainer that is killed at random moments.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::Result;
use tensorweir::summary::FileWriter;

use crate::trainer::{Trainer, log, logged_steps};
use crate::{child_folder, this_test_as_child};

const KILLS: usize = 100;

fn train_for_ever(folder: &Path) -> Result<()> {
    let (trainer, writer) = (Trainer::resuming(folder)?, FileWriter::new(folder)?);
    loop {
        let step = trainer.train_and_save(folder)?;
        log(&writer, step)?;
        println!("\nfinished {step}");
    }
}

/// Gives the steps that the trainer said it had saved and logged.
fn kill_again_and_again(folder: &Path) -> Result<BTreeSet<i64>> {
    let (rng, mut finished) = (&mut SmallRng::seed_from_u64(0), BTreeSet::new());
    for _ in 0..KILLS {
        let mut child = this_test_as_child(&[], folder).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let mut steps = lines.filter_map(|line| line.strip_prefix("finished ")?.parse::<i64>().ok());
        finished.insert(steps.next().expect("the trainer could not resume"));
        std::thread::sleep(Duration::from_micros(rng.random_range(0..20_000)));
        child.kill().and_then(|()| child.wait()).unwrap();
        finished.extend(steps);
        let (restored, &last) = (Trainer::resuming(folder)?.step()?, finished.last().unwrap());
        assert!((last..=last + 1).contains(&restored), "step {last} was saved, but {restored} was restored");
    }
    assert!(finished.is_subset(&logged_steps(folder)?.into_iter().collect()));
    Ok(finished)
}

#[test]
fn after_any_kill_the_latest_checkpoint_restores_and_the_log_is_whole() -> Result<()> {
    match child_folder() {
        Some(folder) => train_for_ever(&folder),
        None => kill_again_and_again(tempfile::tempdir().unwrap().path()).map(drop),
    }
}

#[test]
#[ignore = "needs TensorFlow"]
fn tensorflow_and_tensorboard_read_what_the_kills_have_left() -> Result<()> {
    if let Some(folder) = child_folder() {
        return train_for_ever(&folder);
    }
    let folder = tempfile::tempdir().unwrap();
    let finished = Vec::from_iter(kill_again_and_again(folder.path())?);
    std::fs::write(folder.path().join("finished.json"), format!("{finished:?}")).unwrap();
    let mut python = Command::new(std::env::var("WEIR_PYTHON").unwrap_or("python3".into()));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/dashboards.py");
    let output = python.args([script, "read_after_kills"]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
