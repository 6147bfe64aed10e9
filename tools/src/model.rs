//! The arguments of every command that opens a model.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tensorweir::model::{LoadOptions, Model};
use tensorweir::{Graph, Pass, Result, SessionOptions};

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

fn pass_by_name() -> impl TypedValueParser<Value = Pass> {
    PossibleValuesParser::new(Pass::ALL.iter().map(|pass| pass.name())).try_map(|name| name.parse::<Pass>())
}

impl ModelArguments {
    /// Imports the model into `graph`, restores its variables and fills its tables.
    pub fn open(&self, graph: &Graph) -> Result<Model> {
        let mut options = LoadOptions::new().session(self.session_options()?);
        if !self.tags.is_empty() {
            options = options.tags(self.tags.iter().filter(|tag| !tag.is_empty()));
        }
        if let Some(checkpoint) = &self.checkpoint {
            options = options.checkpoint(checkpoint);
        }
        let model = Model::load_into(graph, &self.model, &options)?;
        model.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        Ok(model)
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
