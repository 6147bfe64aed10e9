//! The tensors of a checkpoint, and how they differ from a graph's variables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tensorweir::custom::bail;
use tensorweir::train::CheckpointReader;
use tensorweir::{PartialShape, Result, Tensor, Variable};

use super::events::Run;
use super::page::{Described, Page, Report, amount, total_elements};

/// The tensor in which TensorFlow 2 describes the others.
const OBJECT_GRAPH_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";

#[derive(Serialize)]
pub struct Checkpoint {
    prefix: String,
    tensors: Vec<Stored>,
    parameters: u64,
    /// Of the folder, if one was given.
    runs: Vec<Run>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Stored {
    #[serde(flatten)]
    tensor: Described,
    /// The name in Python, if the checkpoint is object-based.
    variable: Option<String>,
}

fn describe(reader: &CheckpointReader, key: &str) -> Described {
    Described::new(key, reader.dtype(key).ok(), &reader.shape(key).map_or(PartialShape::UNKNOWN, Into::into))
}

fn keys(reader: &CheckpointReader) -> impl Iterator<Item = &str> {
    reader.names().filter(|&key| key != OBJECT_GRAPH_KEY)
}

impl Checkpoint {
    pub fn new(reader: &CheckpointReader, runs: Vec<Run>) -> Checkpoint {
        let names = reader.variable_names();
        let errors = names.as_ref().err().map(ToString::to_string).into_iter().collect();
        let mut names = names.unwrap_or_default();
        let tensors: Vec<_> =
            keys(reader).map(|key| Stored { tensor: describe(reader, key), variable: names.remove(key) }).collect();
        let parameters = total_elements(tensors.iter().map(|stored| &stored.tensor));
        Checkpoint { prefix: reader.prefix().display().to_string(), tensors, parameters, runs, errors }
    }
}

impl Report for Checkpoint {
    fn print(&self, page: &Page) {
        let (tensors, parameters) = (amount(self.tensors.len() as u64, "tensor"), amount(self.parameters, "parameter"));
        page.heading(format_args!("Checkpoint {}: {tensors}, {parameters}", self.prefix));
        page.table(self.tensors.iter().map(|Stored { tensor, variable }| {
            [tensor.name.clone(), tensor.type_text(), variable.clone().unwrap_or_default()]
        }));
        self.runs.iter().for_each(|run| run.print(page));
    }

    fn failures(&self) -> Vec<&str> {
        self.errors.iter().chain(self.runs.iter().flat_map(|run| &run.errors)).map(|error| &**error).collect()
    }
}

/// The tensor with this key, or with this name in Python.
pub fn tensor(reader: &CheckpointReader, name: &str) -> Result<Tensor> {
    let name = name.strip_suffix(":0").filter(|_| !reader.contains(name)).unwrap_or(name);
    let names = if reader.contains(name) { BTreeMap::new() } else { reader.variable_names()? };
    match &names.iter().filter(|(_, known)| *known == name).map(|(key, _)| key).collect::<Vec<_>>()[..] {
        [] => reader.tensor(name),
        [key] => reader.tensor(key),
        several => bail!(InvalidArgument, "several variables are named {name:?}; choose a key among {several:?}"),
    }
}

/// The key of each variable that has one, going by names: its own, its name in Python, or that of the whole of which
/// it is a part.
pub fn keys_of(reader: &CheckpointReader, variables: &[Variable<'_>]) -> Vec<Option<String>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (key, name) in reader.variable_names().unwrap_or_default() {
        by_name.entry(name).or_default().push(key);
    }
    let mut key_of = |variable: &Variable<'_>| {
        let name = variable.name();
        let without = |mark| name.rsplit_once(mark).filter(|(_, end)| end.parse::<u32>().is_ok()).map(|(stem, _)| stem);
        if let Some(key) = [Some(&*name), without("/part_")].into_iter().flatten().find(|key| reader.contains(key)) {
            return Some(key.to_owned());
        }
        // Python's names need not be unique, and the graph tells equal ones apart by a number.
        let stem = [Some(&*name), without("_")].into_iter().flatten().find(|stem| by_name.contains_key(*stem))?;
        let keys = by_name.get_mut(stem).filter(|keys| !keys.is_empty())?;
        Some(keys.remove(keys.iter().position(|key| fits(reader, key, variable)).unwrap_or(0)))
    };
    variables.iter().map(&mut key_of).collect()
}

fn fits(reader: &CheckpointReader, key: &str, variable: &Variable<'_>) -> bool {
    let is_part = variable.name().strip_prefix(key).is_some_and(|rest| rest.starts_with("/part_"));
    reader.dtype(key) == Ok(variable.dtype())
        && reader.shape(key).is_ok_and(|shape| is_part || variable.shape().admits(&shape))
}

#[derive(Serialize)]
pub struct Comparison {
    checkpoint: String,
    matching: usize,
    differing: Vec<Difference>,
    only_in_graph: Vec<Described>,
    only_in_checkpoint: Vec<Described>,
}

#[derive(Serialize)]
struct Difference {
    graph: Described,
    checkpoint: Described,
}

impl Comparison {
    pub fn new(reader: &CheckpointReader, variables: &[Variable<'_>]) -> Comparison {
        let (mut matching, mut differing, mut only_in_graph) = (0, Vec::new(), Vec::new());
        let mut unused: BTreeSet<_> = keys(reader).collect();
        for (variable, key) in variables.iter().zip(keys_of(reader, variables)) {
            let graph = Described::new(variable.name(), Some(variable.dtype()), &variable.shape());
            match &key {
                Some(key) if fits(reader, key, variable) => matching += 1,
                Some(key) => differing.push(Difference { graph, checkpoint: describe(reader, key) }),
                None => only_in_graph.push(graph),
            }
            key.inspect(|key| _ = unused.remove(&**key));
        }
        let only_in_checkpoint = unused.into_iter().map(|key| describe(reader, key)).collect();
        let checkpoint = reader.prefix().display().to_string();
        Comparison { checkpoint, matching, differing, only_in_graph, only_in_checkpoint }
    }

    pub fn print(&self, page: &Page) {
        let all = amount((self.matching + self.differing.len() + self.only_in_graph.len()) as u64, "variable");
        page.heading(format_args!("Checkpoint {} fits {} of {all}", self.checkpoint, self.matching));
        let rows = self.differing.iter().map(|Difference { graph, checkpoint }| {
            let (ours, theirs) = (graph.type_text(), checkpoint.type_text());
            [graph.name.clone(), format!("{ours} in the graph"), format!("{theirs} in the checkpoint")]
        });
        page.section("Different", rows);
        page.section("Only in the graph", self.only_in_graph.iter().map(Described::row));
        page.section("Only in the checkpoint", self.only_in_checkpoint.iter().map(Described::row));
    }
}
