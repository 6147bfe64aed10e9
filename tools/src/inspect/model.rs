//! GraphDefs, MetaGraphs and SavedModels.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tensorweir::custom::bail;
use tensorweir::model::{MetaGraph, Signature, TensorInfo};
use tensorweir::train::CheckpointReader;
use tensorweir::{Graph, Result, Tensor, Variables};

use super::checkpoint::{self, Comparison, keys_of};
use super::graph::{Contents, needed};
use super::page::{Described, Page, Report, amount, grouped};

#[derive(Serialize)]
pub struct Model {
    graphs: Vec<Stored>,
}

/// One MetaGraph, or a bare graph.
#[derive(Serialize)]
struct Stored {
    tags: Vec<String>,
    tensorflow_version: Option<String>,
    nodes: usize,
    checkpoint: Option<String>,
    assets: Vec<String>,
    signatures: BTreeMap<String, Call>,
    /// Those in functions included.
    ops: BTreeMap<String, usize>,
    /// `None` if the graph's structure is broken.
    #[serde(flatten)]
    contents: Option<Contents>,
    comparison: Option<Comparison>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Call {
    method: String,
    inputs: BTreeMap<String, Described>,
    outputs: BTreeMap<String, Described>,
    /// The ops that it needs and that cannot run.
    unsupported: Vec<String>,
}

pub fn tensor_names(side: &BTreeMap<String, TensorInfo>) -> Vec<&str> {
    side.values().map(TensorInfo::name).collect()
}

impl Model {
    pub fn new(stored: &[MetaGraph], compared: Option<&CheckpointReader>) -> Model {
        Model { graphs: stored.iter().map(|stored| Stored::new(stored, compared)).collect() }
    }
}

impl Report for Model {
    fn print(&self, page: &Page) {
        self.graphs.iter().for_each(|stored| stored.print(page));
    }

    fn failures(&self) -> Vec<&str> {
        self.graphs.iter().flat_map(|stored| &stored.errors).map(|error| &**error).collect()
    }
}

impl Stored {
    fn new(stored: &MetaGraph, compared: Option<&CheckpointReader>) -> Stored {
        let graph = tensorweir::graph();
        let (imported, own) = (stored.import(&graph), stored.checkpoint().map(CheckpointReader::open).transpose());
        let mut errors: Vec<_> = imported.as_ref().err().into_iter().chain(own.as_ref().err()).collect();
        errors.dedup();
        let reader = compared.or(own.as_ref().ok().and_then(Option::as_ref));
        // A damaged checkpoint fails the import only after the nodes are in.
        let has_nodes = graph.node_count() > 0;
        Stored {
            tags: stored.tags().to_vec(),
            tensorflow_version: stored.tensorflow_version().map(str::to_owned),
            nodes: stored.graph_def().nodes().len(),
            checkpoint: stored.checkpoint().map(|prefix| prefix.display().to_string()),
            assets: stored.assets().map(|file| file.display().to_string()).collect(),
            signatures: stored
                .signatures()
                .iter()
                .map(|(name, each)| (name.clone(), Call::new(each, &graph)))
                .collect(),
            ops: stored.graph_def().op_counts(),
            contents: has_nodes.then(|| Contents::new(&graph, reader)),
            comparison: compared.filter(|_| has_nodes).map(|reader| Comparison::new(reader, &graph.variables())),
            errors: errors.into_iter().map(ToString::to_string).collect(),
        }
    }

    fn print(&self, page: &Page) {
        let mut heading = amount(self.nodes as u64, "node");
        if let inner @ 1.. = self.ops.values().sum::<usize>() - self.nodes {
            heading += &format!(", and {} in functions", grouped(inner as u64));
        }
        page.heading(format_args!("Graph: {heading}"));
        let facts = [
            ("tags", Some(self.tags.join(", ")).filter(|tags| !tags.is_empty())),
            ("written by", self.tensorflow_version.as_ref().map(|version| format!("TensorFlow {version}"))),
            ("checkpoint", self.checkpoint.clone()),
            ("assets", (!self.assets.is_empty()).then(|| page.some_of(&self.assets))),
        ];
        page.table(facts.into_iter().filter_map(|(name, fact)| Some([name.to_owned(), fact?])));
        self.signatures.iter().for_each(|(name, call)| call.print(name, page));
        if let Some(contents) = &self.contents {
            // Signatures say what guesses from the nodes could only blur.
            if self.signatures.is_empty() || !page.abridges {
                contents.print_ends(page);
            }
            contents.print_state(page);
        }
        let mut ops: Vec<_> = self.ops.iter().collect();
        ops.sort_by_key(|(_, count)| Reverse(**count));
        page.heading(format_args!("Ops: {}", amount(ops.len() as u64, "type")));
        page.paragraph(ops.into_iter().map(|(op, count)| format!("{op} {count}")));
        self.contents.iter().for_each(|contents| contents.print_unsupported(page));
        self.comparison.iter().for_each(|comparison| comparison.print(page));
    }
}

impl Call {
    fn new(signature: &Signature, graph: &Graph) -> Call {
        let side = |side: &BTreeMap<String, TensorInfo>| {
            let describe = |info: &TensorInfo| Described::new(info.name(), info.dtype(), info.shape());
            side.iter().map(|(key, info)| (key.clone(), describe(info))).collect()
        };
        let is_needed = needed(graph, &tensor_names(signature.outputs()), &tensor_names(signature.inputs()));
        let obstacles = graph.store().read().unsupported_among(&is_needed.unwrap_or_default());
        let mut unsupported: Vec<_> = obstacles.iter().map(|found| found.op().to_owned()).collect();
        unsupported.dedup();
        let (inputs, outputs) = (side(signature.inputs()), side(signature.outputs()));
        Call { method: signature.method_name().to_owned(), inputs, outputs, unsupported }
    }

    fn print(&self, name: &str, page: &Page) {
        page.heading(format_args!("Signature {name}"));
        let inputs = self.inputs.iter().map(|entry| ("input", entry));
        let both = inputs.chain(self.outputs.iter().map(|entry| ("output", entry)));
        page.table(both.map(|(side, (key, each))| [side.into(), key.clone(), each.type_text(), each.name.clone()]));
        if !self.unsupported.is_empty() {
            page.line(format_args!("  It needs what is not supported: {}", self.unsupported.join(", ")));
        }
    }
}

/// The values of constants, of variables by their nodes' names, and of the checkpoint's tensors by their keys.
pub fn tensors(stored: &MetaGraph, given: Option<CheckpointReader>, names: &[String]) -> Result<Vec<(String, Tensor)>> {
    let graph = tensorweir::graph();
    stored.import(&graph)?;
    let reader = given.map(Ok).or_else(|| stored.checkpoint().map(CheckpointReader::open)).transpose()?;
    let variables = graph.variables();
    let keys = reader.as_ref().map(|reader| keys_of(reader, &variables)).unwrap_or_default();
    let value = |name: &str| {
        let node = graph.tensor(name).map(|tensor| tensor.operation());
        let position = variables.iter().position(|variable| node.as_ref() == Ok(&variable.handle().operation()));
        match (node, &reader) {
            (Ok(node), _) if node.op_type() == "Const" => node.attr::<Tensor>("value"),
            (_, Some(reader)) => {
                checkpoint::tensor(reader, position.and_then(|at| keys[at].as_deref()).unwrap_or(name))
            }
            (Ok(_), None) if position.is_some() => bail!(NotFound, "{name:?} is a variable; give its --checkpoint"),
            (Ok(_), None) => bail!(InvalidArgument, "{name:?} has no stored value; `weir run --fetch` computes it"),
            (Err(error), None) => Err(error),
        }
    };
    names.iter().map(|name| Ok((name.clone(), value(name)?))).collect()
}
