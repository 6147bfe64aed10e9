//! Times a step of each workload: `cargo bench --bench steps [-- NAME...]`.
//!
//! With `WEIR_PYTHON` set to a Python that has TensorFlow, the same graphs are timed there too, turn by turn.

mod workloads;

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::json;
use tensorweir::io::npy;
use tensorweir::prelude::*;
use workloads::{Step, WORKLOADS};

const ROUNDS: usize = 5;
const ROUND_SECONDS: f64 = 0.3;
const WARM_UP: usize = 3;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| Workload | tensorweir | TensorFlow | Ratio |\n|---|--:|--:|--:|");
    for (name, build) in
        WORKLOADS.iter().filter(|own| filters.is_empty() || filters.iter().any(|part| own.0.contains(part)))
    {
        let g = tensorweir::graph();
        g.set_seed(1);
        let (step, initializer) = (build(&g)?, g.initializer());
        let (ours, repeats) = time(&g, &step, initializer)?;
        match std::env::var_os("WEIR_PYTHON") {
            None => println!("| {name} | {:.4} ms | | |", ours * 1e3),
            Some(python) => {
                let theirs = time_tensorflow(python.as_ref(), &g, &step, initializer, repeats)?;
                println!("| {name} | {:.4} ms | {:.4} ms | {:.2} |", ours * 1e3, theirs * 1e3, theirs / ours);
            }
        }
    }
    Ok(())
}

/// The median seconds of a step, and how many steps make a round.
fn time(g: &Graph, step: &Step<'_>, initializer: Operation<'_>) -> Result<(f64, usize)> {
    let (session, feeds) =
        (Session::new(g)?, Vec::from_iter(step.feeds.iter().map(|(x, value)| x.feed(value.clone()))));
    session.run(&[], initializer)?;
    let round = |repeats: usize| {
        let start = Instant::now();
        (0..repeats).try_for_each(|_| session.run(&feeds, (step.fetch, step.update)).map(drop))?;
        Ok::<_, tensorweir::Error>(start.elapsed().as_secs_f64() / repeats as f64)
    };
    round(WARM_UP)?;
    let repeats = ((ROUND_SECONDS / round(WARM_UP)?) as usize).clamp(1, 10_000);
    let mut rounds = (0..ROUNDS).map(|_| round(repeats)).collect::<tensorweir::Result<Vec<_>>>()?;
    rounds.sort_by(f64::total_cmp);
    Ok((rounds[ROUNDS / 2], repeats))
}

/// The faster of Eigen and oneDNN.
fn time_tensorflow(
    python: &Path,
    g: &Graph,
    step: &Step<'_>,
    initializer: Operation<'_>,
    repeats: usize,
) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    g.to_graph_def()?.write(folder.path().join("graph.pb"))?;
    for (position, (_, value)) in step.feeds.iter().enumerate() {
        npy::write(folder.path().join(format!("{position}.npy")), value)?;
    }
    let plan = json!({
        "feeds": Vec::from_iter(step.feeds.iter().map(|(x, _)| x.name())),
        "fetch": step.fetch.name(),
        "targets": Vec::from_iter(step.update.map(Operation::name)),
        "initializer": initializer.name(),
        "rounds": Vec::from_iter(std::iter::once(WARM_UP).chain([repeats; ROUNDS])),
    });
    let seconds = |uses_onednn: &str| -> Result<f64> {
        let mut command = Command::new(python);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/steps/in_tensorflow.py")).arg(folder.path());
        let output = command.arg(plan.to_string()).env("TF_ENABLE_ONEDNN_OPTS", uses_onednn).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse().map_err(|_| String::from_utf8_lossy(&output.stderr))?)
    };
    Ok(seconds("0")?.min(seconds("1")?))
}
