//! The arguments of every command that opens a model.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tensorweir::io::storage::{self, Confinement};
use tensorweir::model::{LoadOptions, Model};
use tensorweir::{Graph, Pass, Result, Session, SessionOptions};

use crate::xla::XlaArguments;

#[derive(clap::Args)]
#[group(skip)]
pub struct ModelArguments {
    /// A GraphDef, a MetaGraph, or a SavedModel's folder
    pub model: PathBuf,
    /// Restore the variables from this checkpoint, or from the latest one in this folder
    #[arg(long, value_name = "PREFIX")]
    pub checkpoint: Option<PathBuf>,
    /// Take the SavedModel's MetaGraph with these tags [default: the only one, or serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    pub tags: Vec<String>,
    /// Let the model write below this folder or URL
    #[arg(long, value_name = "DIR")]
    allow_path: Vec<PathBuf>,
    /// Let the model reach nothing but its own folder, --out and --allow-path
    #[arg(long)]
    untrusted: bool,
    /// The number of CPU devices
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpu_devices: usize,
    #[command(flatten)]
    pub xla: XlaArguments,
    /// The number of threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Run a node that asks for an absent device on another one
    #[arg(long)]
    soft_placement: bool,
    /// Print the device of each node
    #[arg(long)]
    log_placement: bool,
    /// Run the graph as it is, without the optimiser
    #[arg(long)]
    no_optimize: bool,
    /// Leave out one pass of the optimiser
    #[arg(long, value_name = "NAME", value_parser = pass_by_name())]
    disable_pass: Vec<Pass>,
    /// Write each plan to this folder as text, before the optimiser and after each pass
    #[arg(long, value_name = "DIR")]
    dump_graphs: Option<PathBuf>,
}

/// A model, and the files that its nodes may reach.
pub struct Opened {
    pub model: Model,
    confinement: Confinement,
}

impl Opened {
    /// All that runs the model's nodes goes through here.
    pub fn confined<T>(&self, work: impl FnOnce(&Session) -> T) -> T {
        let _confined = self.confinement.enter();
        work(self.model.session())
    }
}

/// The folder that `path` is, or else the one that it is in.
fn folder_at(path: &Path) -> &Path {
    match path.parent() {
        _ if storage::is_folder(path) == Ok(true) => path,
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// The folders beside a steps file belong to its job. Hidden ones and links may lead to anything.
fn folders_beside(steps: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder_at(steps)).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    visible.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

fn pass_by_name() -> impl TypedValueParser<Value = Pass> {
    PossibleValuesParser::new(Pass::ALL.iter().map(|pass| pass.name())).try_map(|name| name.parse::<Pass>())
}

impl ModelArguments {
    /// Imports the model into `graph`, restores its variables and fills its tables.
    pub fn open(&self, graph: &Graph) -> Result<Opened> {
        self.open_for_job(graph, None, None)
    }

    /// Like [`open`](Self::open), for a model that may also write to `out`, and beside `steps` if it is trusted.
    pub fn open_for_job(&self, graph: &Graph, out: Option<&Path>, steps: Option<&Path>) -> Result<Opened> {
        let beside = steps.filter(|_| !self.untrusted).map(folders_beside).unwrap_or_default();
        let writable = self.allow_path.iter().chain(&beside).map(PathBuf::as_path).chain(out);
        let confinement = match Confinement::to(writable)? {
            confinement if !self.untrusted => confinement.reading_anywhere(),
            confinement => {
                confinement.also_reading([&self.model].into_iter().chain(&self.checkpoint).map(|own| folder_at(own)))?
            }
        };
        let _confined = confinement.enter();
        let mut options = LoadOptions::new().session(self.session_options()?);
        if !self.tags.is_empty() {
            options = options.tags(self.tags.iter().filter(|tag| !tag.is_empty()));
        }
        if let Some(checkpoint) = &self.checkpoint {
            options = options.checkpoint(checkpoint);
        }
        let model = Model::load_into(graph, &self.model, &options)?;
        model.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        Ok(Opened { model, confinement })
    }

    pub fn session_options(&self) -> Result<SessionOptions> {
        let mut options = SessionOptions::new()
            .cpu_devices(self.cpu_devices)
            .soft_placement(self.soft_placement)
            .log_placement(self.log_placement)
            .optimize(!self.no_optimize);
        options = self.disable_pass.iter().copied().fold(options, SessionOptions::disable_pass);
        if let Some(folder) = &self.dump_graphs {
            options = options.dump_graphs(folder);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        self.xla.apply(options)
    }
}
