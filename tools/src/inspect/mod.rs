//! `weir inspect`: what is in a file, without running anything.

mod checkpoint;
mod dot;
mod events;
mod graph;
mod model;
mod page;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use tensorweir::custom::{bail, ensure, error};
use tensorweir::io::{FileKind, npy, storage};
use tensorweir::model::MetaGraph;
use tensorweir::train::load_checkpoint;
use tensorweir::{Error, Result};

use self::page::{Page, Report, escaped};
use self::values::Values;
use crate::records;

/// Show what is in a model, checkpoint, log folder, TFRecord or .npy file
///
/// The kind of file is told by its content. Nothing is run.
#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a folder, or a checkpoint's prefix
    path: PathBuf,
    /// Print JSON, which is never abridged
    #[arg(long)]
    json: bool,
    /// Do not abridge long lists and large tensors
    #[arg(long)]
    all: bool,
    /// Print the values of this tensor of a checkpoint, or variable or constant of a model; can be repeated
    #[arg(long, value_name = "NAME")]
    tensor: Vec<String>,
    /// Compare the model's variables with this checkpoint, or with the latest one in this folder
    #[arg(long, value_name = "PREFIX")]
    checkpoint: Option<PathBuf>,
    /// Take only the SavedModel's MetaGraph with these tags
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    tags: Vec<String>,
    #[command(flatten)]
    drawing: dot::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    inspect(arguments).map_err(as_text)
}

/// Errors quote from files too.
fn as_text(error: Error) -> Error {
    let whole = error.to_string();
    let notes = whole.split_once(error.message()).map_or("", |(_, notes)| notes).split("\n  ").skip(1);
    notes.fold(Error::new(error.code(), escaped(error.message())), |error, note| error.note(escaped(note)))
}

fn inspect(arguments: &Arguments) -> Result<ExitCode> {
    let path = &arguments.path;
    let kind = FileKind::of(path).or_else(|error| model_without_marks(arguments).ok_or(error))?;
    let is_model = matches!(kind, FileKind::GraphDef | FileKind::MetaGraph | FileKind::SavedModel);
    let needs_model = arguments.drawing.dot || arguments.checkpoint.is_some() || !arguments.tags.is_empty();
    let has_tensors = is_model || kind == FileKind::Checkpoint;
    let name = path.display();
    ensure!(
        has_tensors || arguments.tensor.is_empty(),
        InvalidArgument,
        "--tensor does not apply to the {kind} {name}"
    );
    match kind {
        // A checkpoint's prefix also stands for the .meta file beside it.
        _ if is_model || needs_model => inspect_model(arguments),
        FileKind::Checkpoint if arguments.tensor.is_empty() => {
            let runs = if storage::is_folder(path)? { events::runs_in(path)? } else { Vec::new() };
            show(arguments, kind, &checkpoint::Checkpoint::new(&load_checkpoint(path)?, runs))
        }
        FileKind::Checkpoint => {
            let reader = load_checkpoint(path)?;
            let tensors = arguments.tensor.iter().map(|name| Ok((name.clone(), checkpoint::tensor(&reader, name)?)));
            show(arguments, kind, &Values::new(tensors.collect::<Result<_>>()?))
        }
        FileKind::Events => show(arguments, kind, &events::Logs { runs: events::runs_in(path)? }),
        FileKind::Npy => show(arguments, kind, &Values::new(vec![("array".into(), npy::read(path)?)])),
        FileKind::Records => records::show_file(path, arguments.json),
        _ => bail!(Unimplemented, "{name} is a {kind}, which cannot be shown"),
    }
}

/// A model's first bytes can lack the usual marks, as when a large field comes before its nodes.
fn model_without_marks(arguments: &Arguments) -> Option<FileKind> {
    const LARGEST_MESSAGE: u64 = 1 << 31;
    let is_possible = storage::Reader::open(&arguments.path).ok()?.length() < LARGEST_MESSAGE;
    is_possible.then(|| MetaGraph::read_all(&arguments.path).ok())?.map(|all| all[0].kind())
}

fn inspect_model(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { path, tags, drawing, tensor, .. } = arguments;
    let stored = if !tags.is_empty() {
        vec![MetaGraph::read_tagged(path, &tags.iter().filter(|tag| !tag.is_empty()).collect::<Vec<_>>())?]
    } else if drawing.dot || !tensor.is_empty() {
        vec![MetaGraph::read(path)?]
    } else {
        MetaGraph::read_all(path)?
    };
    let (first, given) = (&stored[0], arguments.checkpoint.as_ref().map(load_checkpoint).transpose()?);
    if drawing.dot {
        say!("{}", dot::draw(first, drawing)?.trim_end());
        Ok(ExitCode::SUCCESS)
    } else if tensor.is_empty() {
        show(arguments, first.kind(), &model::Model::new(&stored, given.as_ref()))
    } else {
        show(arguments, first.kind(), &Values::new(model::tensors(first, given, tensor)?))
    }
}

fn show(arguments: &Arguments, kind: FileKind, report: &impl Report) -> Result<ExitCode> {
    if arguments.json {
        let mut json = serde_json::to_value(report).map_err(|cause| error!(Internal, "{cause}"))?;
        json["path"] = json!(arguments.path.to_string_lossy());
        json["kind"] = json!(format!("{kind:?}"));
        say!("{}", page::json_text(&json));
    } else {
        let page = Page { abridges: !arguments.all };
        page.line(format_args!("{}: {kind}", arguments.path.display()));
        report.print(&page);
    }
    let failures = report.failures();
    failures.iter().flat_map(|failure| failure.lines()).for_each(|line| eprintln!("error: {}", escaped(line)));
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
