//! `weir run`: runs steps of a stored graph.

mod report;
mod steps;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use report::Report;
use steps::{Step, read_feed, read_steps};
use tensorweir::custom::ensure;
use tensorweir::{DType, Graph, Result, RunOptions, Session, Tensor, target};

use crate::model::ModelArguments;

/// Run parts of a graph
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("work").required(true).multiple(true).args(["steps", "fetch", "target"])))]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    /// Give a tensor the value in a .npy or TensorProto file
    #[arg(long, value_name = "NAME=FILE", value_parser = name_and_file)]
    feed: Vec<(String, String)>,
    /// Compute a tensor and print it
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    /// Run a node for its effect
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// Run a JSON list of steps in one session
    #[arg(long, value_name = "FILE", conflicts_with_all = ["feed", "fetch", "target"])]
    steps: Option<PathBuf>,
    /// Write the fetched tensors and report.json to this folder, instead of printing
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn name_and_file(argument: &str) -> Result<(String, String), &'static str> {
    argument.split_once('=').map(|(name, file)| (name.into(), file.into())).ok_or("write it as NAME=FILE")
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let steps = match &arguments.steps {
        Some(path) => read_steps(path)?,
        None => {
            let Arguments { feed, fetch, target, .. } = arguments;
            vec![Step { feeds: feed.clone(), fetches: fetch.clone(), targets: target.clone(), ..Step::default() }]
        }
    };
    let mut report = arguments.out.as_deref().map(Report::create).transpose()?;
    let graph = tensorweir::graph();
    let model = arguments.model.open(&graph)?;
    let mut status = ExitCode::SUCCESS;
    for (number, step) in steps.iter().enumerate() {
        let mut seconds = 0.0;
        let outcome =
            run_step(&graph, model.session(), step, arguments.steps.as_deref().and_then(Path::parent), &mut seconds);
        if let Err(error) = &outcome {
            status = ExitCode::FAILURE;
            let place = if arguments.steps.is_some() { format!(" in step {number}") } else { String::new() };
            eprintln!("error{place}: {error}");
        }
        match &mut report {
            Some(report) => report.add(&outcome, seconds)?,
            None => step.fetches.iter().zip(outcome.iter().flatten()).for_each(print_fetch),
        }
    }
    report.map_or(Ok(()), Report::finish).map(|()| status)
}

/// `seconds` takes in planning and every repeat, but not the reading of feeds.
fn run_step(
    graph: &Graph,
    session: &Session,
    step: &Step,
    steps_folder: Option<&Path>,
    seconds: &mut f64,
) -> Result<Vec<Tensor>> {
    let names: Vec<_> = step.feeds.iter().map(|(name, _)| name).collect();
    let values = step.feeds.iter().map(|(_, file)| read_feed(file, steps_folder)).collect::<Result<Vec<_>>>()?;
    let options = match step.timeout_ms {
        0 => RunOptions::new(),
        millis => RunOptions::new().timeout(Duration::from_millis(millis)),
    };
    let began = Instant::now();
    // As in TensorFlow's Python API, fetching a node that has no output runs it.
    let has_no_output =
        |name: &&String| !name.contains(':') && graph.operation(name).is_ok_and(|node| node.outputs().is_empty());
    let fetches: Vec<_> = step.fetches.iter().map(|name| Some(name).filter(|name| !has_no_output(name))).collect();
    let targets: Vec<_> = step.targets.iter().chain(step.fetches.iter().filter(has_no_output)).map(target).collect();
    let outcome = session.prepare(&names, (fetches, targets)).and_then(|callable| {
        (1..step.repeat).try_for_each(|_| callable.call_with(&options, &values).map(drop))?;
        callable.call_with(&options, &values)
    });
    *seconds = began.elapsed().as_secs_f64();
    let fetched: Vec<_> =
        outcome?.0.into_iter().map(|value| value.unwrap_or_else(|| Tensor::zeros::<f32>([0]))).collect();
    for (name, tensor) in step.fetches.iter().zip(&fetched) {
        ensure!(tensor.dtype() != DType::Resource, InvalidArgument, "{name:?} is a handle; fetch a read of it instead");
        ensure!(tensor.dtype() != DType::Variant, InvalidArgument, "{name:?} is a variant; stack a list to fetch it");
    }
    Ok(fetched)
}

fn print_fetch((name, tensor): (&String, &Tensor)) {
    say!("{name}: {}{}\n{tensor}", tensor.dtype(), tensor.shape());
}
