//! `weir freeze`: turns a model into one GraphDef that needs no checkpoint.

use std::path::PathBuf;
use std::process::ExitCode;

use tensorweir::{Result, train};

use crate::model::ModelArguments;

/// Write a graph with its variables as constants
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    /// Keep what this tensor needs
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    /// Keep what this signature's outputs need [default without --fetch: serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// The GraphDef to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let graph = tensorweir::graph();
    let opened = arguments.model.open(&graph)?;
    let model = &opened.model;
    let mut outputs = arguments.fetch.iter().map(|name| graph.tensor(name)).collect::<Result<Vec<_>>>()?;
    let mut lines = Vec::new();
    if arguments.signature.is_some() || outputs.is_empty() {
        let name = arguments.signature.as_deref().unwrap_or(tensorweir::model::Signature::DEFAULT);
        let signature =
            model.meta_graph().signature(name).map_err(|error| error.note("or name tensors with --fetch"))?;
        outputs.extend(model.outputs(&graph, name)?.into_iter().map(|(_, output)| output));
        for (side, tensors) in [("input", signature.inputs()), ("output", signature.outputs())] {
            lines.extend(tensors.iter().map(|(key, info)| format!("{side} {key} is {}", info.name())));
        }
    }
    let frozen = opened.confined(|session| train::freeze(session, &outputs))?;
    frozen.write(&arguments.out)?;
    say!("wrote {} nodes to {}", frozen.nodes().len(), arguments.out.display());
    lines.iter().for_each(|line| say!("{line}"));
    Ok(ExitCode::SUCCESS)
}
