//! Targets for graphs and models.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use tensorweir::model::{LoadOptions, MetaGraph, Model};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Result, RunOptions, Shape};

use super::{META_GRAPH, SAVED_MODEL, tolerate, write_parts};

const MOST_RUNS: usize = 12;
const TIMEOUT: Duration = Duration::from_millis(20);

fn imported(bytes: &[u8]) -> Result<Graph> {
    let g = tensorweir::graph();
    g.import(&GraphDef::from_bytes(Bytes::copy_from_slice(bytes))?).map(|()| g)
}

pub fn import(bytes: &[u8], _: &Path) -> Result<()> {
    let exported = imported(bytes)?.to_graph_def()?;
    let text = exported.to_string();
    tolerate(GraphDef::from_bytes(text).map(|again| assert!(again.nodes().eq(exported.nodes()))));
    Ok(())
}

fn session_options() -> SessionOptions {
    SessionOptions::new().cpu_devices(2).soft_placement(true)
}

/// Runs the nodes that nothing uses, in their order, on zeros.
pub fn execute(bytes: &[u8], _: &Path) -> Result<()> {
    let g = imported(bytes)?;
    let (nodes, session) = (g.operations(), Session::with_options(&g, &session_options())?);
    let zeros = |input: Output<'_>| {
        let sizes =
            input.shape().dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(2)).collect::<Shape>();
        tolerate(Tensor::try_zeros(input.dtype(), sizes)).map(|value| input.feed(value))
    };
    let placeholders = nodes.iter().filter(|node| node.op_type() == "Placeholder").flat_map(|node| node.outputs());
    let feeds = Vec::from_iter(placeholders.filter_map(zeros));
    let producers = |node: &Operation<'_>| {
        let all = node.inputs().into_iter().map(Output::operation).chain(node.control_inputs());
        Vec::from_iter(all.map(Operation::name))
    };
    let used: HashSet<_> = nodes.iter().flat_map(producers).collect();
    let mut last = Vec::from_iter(nodes.iter().filter(|node| !used.contains(&node.name())));
    last.sort_by_key(|node| !node.name().contains("init"));
    // Different inputs start at different places, so that a large graph is not only run at its start.
    let starts = last.iter().take_while(|node| node.name().contains("init")).count();
    let (setup, rest) = last.split_at(starts.min(MOST_RUNS));
    let skipped =
        bytes.iter().fold(0, |sum, &byte| sum + usize::from(byte)) % (rest.len().saturating_sub(MOST_RUNS) + 1);
    for node in setup.iter().chain(rest.iter().skip(skipped).take(MOST_RUNS)) {
        tolerate(session.run_with(&RunOptions::new().timeout(TIMEOUT), &feeds, (node.outputs(), **node)));
    }
    Ok(())
}

fn load(path: &Path) -> Result<()> {
    MetaGraph::read_all(path)?.iter().for_each(|meta_graph| _ = meta_graph.graph_def().op_counts());
    let (g, options) = (tensorweir::graph(), RunOptions::new().timeout(TIMEOUT));
    let model =
        Model::load_into(&g, path, &LoadOptions::new().session(session_options()).run_options(options.clone()))?;
    tolerate(model.variables(&g));
    for name in model.meta_graph().signatures().keys() {
        tolerate(model.call_with(&options, name, [("x", Tensor::from([[1f32, 2.0]])), ("word", "two".into())]));
    }
    Ok(())
}

pub fn meta_graph(bytes: &[u8], folder: &Path) -> Result<()> {
    write_parts(bytes, folder, META_GRAPH)?;
    load(&folder.join(META_GRAPH[0]))
}

pub fn saved_model(bytes: &[u8], folder: &Path) -> Result<()> {
    write_parts(bytes, folder, SAVED_MODEL)?;
    load(folder)
}
