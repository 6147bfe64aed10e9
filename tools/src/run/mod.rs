//! `weir run`: runs steps of a stored graph.

mod literal;
pub mod profile;
mod report;
mod steps;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use report::Report;
use steps::{Step, read_feed, read_steps};
use tensorweir::custom::{ensure, error};
use tensorweir::io::npy;
use tensorweir::model::{Model, Signature};
use tensorweir::{DType, Graph, Result, RunOptions, Tensor, target, xla};

use crate::model::{ModelArguments, Opened};

/// Run parts of a graph
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    work: Work,
    /// Run a JSON list of steps in one session
    #[arg(long, value_name = "FILE", conflicts_with_all = ["signature", "feed", "fetch", "target"])]
    steps: Option<PathBuf>,
    /// Write the fetched tensors and report.json to this folder, instead of printing
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stop at the first NaN or infinity, and name its node
    #[arg(long)]
    check_numerics: bool,
    /// Print what ran in XLA in each step, and why the rest did not
    #[arg(long)]
    xla_report: bool,
}

#[derive(Default)]
struct Measured {
    /// It takes in planning and every repeat, but not the reading of feeds.
    seconds: f64,
    /// Of the last repeat.
    xla: xla::Report,
}

/// The one step that flags describe.
#[derive(clap::Args)]
#[group(skip)]
struct Work {
    /// Call this signature, and take its names in --feed and --fetch [default if nothing else is to run: serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// Give a tensor the value in a .npy or TensorProto file, or one in JSON such as [[1, 2]]
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_file)]
    feed: Vec<(String, String)>,
    /// Compute a tensor and print it, or write it to a .npy file
    #[arg(long, value_name = "NAME[=FILE]")]
    fetch: Vec<String>,
    /// Run a node for its effect
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
}

impl Work {
    fn signature(&self) -> Option<&str> {
        self.signature.as_deref().or((self.fetch.is_empty() && self.target.is_empty()).then_some(Signature::DEFAULT))
    }

    /// The name of each fetch, and the file that it goes to.
    fn fetches(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.fetch.iter().map(|fetch| fetch.split_once('=').map_or((&**fetch, None), |(name, file)| (name, Some(file))))
    }

    fn step(&self, model: &Model) -> Result<Step> {
        let fetches = match self.signature().filter(|_| self.fetch.is_empty()) {
            Some(name) => {
                let hint = "or name what to run with --fetch, --target or --steps";
                model
                    .meta_graph()
                    .signature(name)
                    .map_err(|error| error.note(hint))?
                    .outputs()
                    .keys()
                    .cloned()
                    .collect()
            }
            None => self.fetches().map(|(name, _)| name.to_owned()).collect(),
        };
        Ok(Step { feeds: self.feed.clone(), fetches, targets: self.target.clone(), ..Step::default() })
    }

    fn perform(
        &self,
        graph: &Graph,
        opened: &Opened,
        step: &Step,
        options: &RunOptions,
        measured: &mut Measured,
    ) -> Result<Vec<Tensor>> {
        match self.signature() {
            Some(name) => call(graph, opened, name, step, options, measured),
            None => run_step(graph, opened, step, None, options, measured),
        }
    }
}

fn name_and_file(argument: &str) -> Result<(String, String), &'static str> {
    argument.split_once('=').map(|(name, file)| (name.into(), file.into())).ok_or("write it as NAME=FILE or NAME=VALUE")
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let listed = arguments.steps.as_deref().map(read_steps).transpose()?;
    let mut report = arguments.out.as_deref().map(Report::create).transpose()?;
    let graph = tensorweir::graph();
    let opened = arguments.model.open_for_job(&graph, arguments.out.as_deref(), arguments.steps.as_deref())?;
    let steps = listed.map_or_else(|| arguments.work.step(&opened.model).map(|step| vec![step]), Ok)?;
    let (options, mut status) = (RunOptions::new().check_numerics(arguments.check_numerics), ExitCode::SUCCESS);
    for (number, step) in steps.iter().enumerate() {
        let mut measured = Measured::default();
        let outcome = match &arguments.steps {
            Some(path) => run_step(&graph, &opened, step, path.parent(), &options, &mut measured),
            None => arguments.work.perform(&graph, &opened, step, &options, &mut measured),
        };
        if let Err(error) = &outcome {
            status = ExitCode::FAILURE;
            let place = if arguments.steps.is_some() { format!(" in step {number}") } else { String::new() };
            eprintln!("error{place}: {error}");
        }
        if arguments.xla_report {
            eprintln!("step {number}: {}", measured.xla);
        }
        for (index, (name, tensor)) in step.fetches.iter().zip(outcome.iter().flatten()).enumerate() {
            match arguments.work.fetches().nth(index) {
                Some((_, Some(file))) => npy::write(file, tensor)?,
                _ if report.is_none() => say!("{name}: {}{}\n{tensor}", tensor.dtype(), tensor.shape()),
                _ => {}
            }
        }
        if let Some(report) = &mut report {
            report.add(&outcome, &measured)?;
        }
    }
    report.map_or(Ok(()), Report::finish).map(|()| status)
}

/// A step whose feeds and fetches are the inputs and outputs of a signature.
fn call(
    graph: &Graph,
    opened: &Opened,
    name: &str,
    step: &Step,
    options: &RunOptions,
    measured: &mut Measured,
) -> Result<Vec<Tensor>> {
    let model = &opened.model;
    let signature = model.meta_graph().signature(name)?;
    let read = |(key, text): &(String, String)| {
        Ok((key.clone(), feed_value(graph, signature.find_input(key)?.name(), text, None)?))
    };
    let feeds = model.feeds(name, step.feeds.iter().map(read).collect::<Result<Vec<_>>>()?)?;
    let fetches = step.fetches.iter().map(|key| Ok(signature.find_output(key)?.name())).collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    let (options, targets) =
        (options.clone().reported_to(&measured.xla), Vec::from_iter(step.targets.iter().map(target)));
    let outcome = opened.confined(|session| session.run_with(&options, &feeds, (fetches, targets)));
    measured.seconds = began.elapsed().as_secs_f64();
    Ok(outcome?.0)
}

/// The value that `text` stands for: JSON, which gets the tensor's type, or the name of a file.
pub fn feed_value(graph: &Graph, tensor: &str, text: &str, steps_folder: Option<&Path>) -> Result<Tensor> {
    let is_file = Path::new(text).exists() || steps_folder.is_some_and(|folder| folder.join(text).exists());
    let value = match serde_json::from_str(text) {
        Ok(json) if !is_file => literal::tensor_of(&json, graph.tensor(tensor)?.dtype()),
        Err(cause) if !is_file && text.starts_with(['[', '"']) => Err(error!(InvalidArgument, "not JSON: {cause}")),
        _ => return read_feed(text, steps_folder),
    };
    value.map_err(|error| error.context(format_args!("the value for {tensor:?}")))
}

fn run_step(
    graph: &Graph,
    opened: &Opened,
    step: &Step,
    steps_folder: Option<&Path>,
    options: &RunOptions,
    measured: &mut Measured,
) -> Result<Vec<Tensor>> {
    let names: Vec<_> = step.feeds.iter().map(|(name, _)| name).collect();
    let values = step.feeds.iter().map(|(name, text)| feed_value(graph, name, text, steps_folder));
    let values = values.collect::<Result<Vec<_>>>()?;
    let options = match step.timeout_ms {
        0 => options.clone(),
        millis => options.clone().timeout(Duration::from_millis(millis)),
    };
    let began = Instant::now();
    // As in TensorFlow's Python API, fetching a node that has no output runs it.
    let has_no_output =
        |name: &&String| !name.contains(':') && graph.operation(name).is_ok_and(|node| node.outputs().is_empty());
    let fetches: Vec<_> = step.fetches.iter().map(|name| Some(name).filter(|name| !has_no_output(name))).collect();
    let targets: Vec<_> = step.targets.iter().chain(step.fetches.iter().filter(has_no_output)).map(target).collect();
    let outcome = opened.confined(|session| {
        let callable = session.prepare(&names, (fetches, targets))?;
        (1..step.repeat).try_for_each(|_| callable.call_with(&options, &values).map(drop))?;
        callable.call_with(&options.reported_to(&measured.xla), &values)
    });
    measured.seconds = began.elapsed().as_secs_f64();
    let fetched: Vec<_> =
        outcome?.0.into_iter().map(|value| value.unwrap_or_else(|| Tensor::zeros::<f32>([0]))).collect();
    for (name, tensor) in step.fetches.iter().zip(&fetched) {
        ensure!(tensor.dtype() != DType::Resource, InvalidArgument, "{name:?} is a handle; fetch a read of it instead");
        ensure!(tensor.dtype() != DType::Variant, InvalidArgument, "{name:?} is a variant; stack a list to fetch it");
    }
    Ok(fetched)
}
