//! Drawing the nodes that a run would execute.

use tensorweir::custom::ensure;
use tensorweir::model::{MetaGraph, Signature};
use tensorweir::{Result, Session, SessionOptions, target};

use super::graph::{PLACEHOLDERS, needed};
use super::model::tensor_names;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Drawing")]
pub struct Arguments {
    /// Print the pruned and placed graph in Graphviz's DOT language
    #[arg(long, conflicts_with_all = ["json", "tensor", "checkpoint"])]
    pub dot: bool,
    /// Draw what this tensor or node needs; can be repeated
    #[arg(long, value_name = "NAME", requires = "dot")]
    fetch: Vec<String>,
    /// Draw what this signature needs [default without --fetch: serving_default]
    #[arg(long, value_name = "NAME", requires = "dot")]
    signature: Option<String>,
    /// Take this tensor as fed, as placeholders are; can be repeated
    #[arg(long, value_name = "NAME", requires = "dot")]
    feed: Vec<String>,
    /// Draw the graph as the optimiser leaves it
    #[arg(long, requires = "dot")]
    optimize: bool,
    /// The number of CPU devices
    #[arg(long, value_name = "N", default_value_t = 1, requires = "dot")]
    cpu_devices: usize,
    /// Place a node that asks for an absent device on another one
    #[arg(long, requires = "dot")]
    soft_placement: bool,
}

pub fn draw(stored: &MetaGraph, arguments: &Arguments) -> Result<String> {
    let graph = tensorweir::graph();
    graph.import(stored.graph_def())?;
    let [mut wanted, mut fed] =
        [&arguments.fetch, &arguments.feed].map(|names| names.iter().map(|name| &**name).collect::<Vec<_>>());
    let by_default = Some(Signature::DEFAULT).filter(|_| wanted.is_empty() && !stored.signatures().is_empty());
    if let Some(name) = arguments.signature.as_deref().or(by_default) {
        let signature = stored.signature(name)?;
        wanted.extend(tensor_names(signature.outputs()));
        fed.extend(tensor_names(signature.inputs()));
    }
    ensure!(!wanted.is_empty(), InvalidArgument, "--dot needs a --fetch; without --dot, the likely outputs are listed");

    let nodes = graph.operations().into_iter().zip(needed(&graph, &wanted, &fed)?);
    let placeholders = nodes.filter(|(node, is_needed)| *is_needed && PLACEHOLDERS.contains(&&*node.op_type()));
    let mut feeds = fed.iter().map(|name| Ok(graph.tensor(name)?.name())).collect::<Result<Vec<_>>>()?;
    feeds.extend(placeholders.flat_map(|(node, _)| node.outputs()).map(|tensor| tensor.name()));
    feeds.sort();
    feeds.dedup();

    let (fetches, targets): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|name| graph.tensor(name).is_ok());
    let options = SessionOptions::new()
        .optimize(arguments.optimize)
        .cpu_devices(arguments.cpu_devices)
        .soft_placement(arguments.soft_placement);
    let targets: Vec<_> = targets.into_iter().map(target).collect();
    Ok(Session::with_options(&graph, &options)?.prepare(&feeds, (fetches, targets))?.to_dot())
}
