//! Giving each worker its share of a dataset, as early in the pipeline as possible.

use tensorweir_core::graph::FunctionBody;
use tensorweir_core::{Bytes, Operation, Output, Result};
use tensorweir_ops::data::{Dataset, Structure};

/// The stages that give the same elements, all workers taken together, whether the sharding comes before or after.
const INDIFFERENT: &[&str] = &[
    "Batch",
    "PaddedBatch",
    "ParallelBatch",
    "Unbatch",
    "Map",
    "ParallelMap",
    "MapAndBatch",
    "ParseExample",
    "Filter",
    "IgnoreErrors",
    "FlatMap",
    "Interleave",
    "ParallelInterleave",
    "Shuffle",
    "ShuffleAndRepeat",
    "Repeat",
    "Prefetch",
    "Options",
    "Cache",
];
const READERS: &[&str] = &["TFRecord", "TextLine", "FixedLengthRecord", "CSV", "ReadFile"];

/// An op's name without `Dataset` and its version.
fn stem(op: &str) -> &str {
    op.split_once("Dataset").map_or(op, |(stem, _)| stem)
}

fn stage_of(dataset: Output<'_>) -> String {
    stem(&dataset.operation().op_type()).to_owned()
}

fn reads_files(function: &FunctionBody) -> bool {
    let nodes = function.store().read();
    nodes.all().iter().any(|node| READERS.contains(&stem(node.op.name())) || node.functions().any(|f| reads_files(f)))
}

fn is_indifferent(stage: Operation<'_>) -> bool {
    let name = stage_of(stage.output(0));
    // Workers would take each other's cache file for their own.
    let is_in_memory = || stage.input(1).static_value().is_some_and(|path| path.scalar() == Ok(Bytes::new()));
    INDIFFERENT.contains(&&*name) && (name != "Cache" || is_in_memory())
}

/// The size that the last `batch` of the pipeline was given, or 0.
pub(super) fn declared_batch_size(mut dataset: Output<'_>) -> usize {
    while !dataset.is_poisoned() {
        match &*stage_of(dataset) {
            "Batch" | "PaddedBatch" | "ParallelBatch" => {
                let size = dataset.operation().input(1).static_value().and_then(|size| size.scalar::<i64>().ok());
                return size.and_then(|size| size.try_into().ok()).unwrap_or(0);
            }
            "Map" | "ParallelMap" | "Prefetch" | "Repeat" | "Shuffle" | "Cache" | "Options" | "Take" | "Skip" => {
                dataset = dataset.operation().input(0);
            }
            _ => break,
        }
    }
    0
}

pub(super) fn shard_of<'g, E: Structure<'g>>(
    dataset: &Dataset<'g, E>,
    worker: usize,
    workers: usize,
) -> Dataset<'g, E> {
    let sharded = dataset.handle().check().and_then(|handle| sharded(handle, worker, workers));
    dataset.with_handle(sharded.unwrap_or_else(|error| dataset.graph().mistake(error)))
}

fn sharded(dataset: Output<'_>, worker: usize, workers: usize) -> Result<Output<'_>> {
    // From the last stage back to the first that the sharding can come before.
    let (graph, mut stages, mut source) = (dataset.graph(), Vec::new(), dataset);
    while is_indifferent(source.operation()) {
        stages.push(source.operation());
        source = source.operation().input(0);
    }
    let reader = stages.iter().rposition(|stage| stage.attrs().functions().any(|function| reads_files(function)));
    let files = (stage_of(source) == "TensorSlice").then(|| source.operation().input(0).shape().dim(0).get()).flatten();
    let shortfall = match (reader, files) {
        (None, _) => Some("its first stages do not read a list of files".to_owned()),
        (Some(reader), Some(files)) if files < workers => {
            // The order in which files are read must be the same on all workers.
            if !stages[reader..].iter().any(|stage| stage_of(stage.output(0)).starts_with("Shuffle")) || files == 1 {
                source = stages[reader].output(0);
                stages.truncate(reader);
                Some(format!("it has {files} files for {workers} workers"))
            } else {
                None
            }
        }
        _ => None,
    };
    if let Some(cause) = &shortfall {
        let name = dataset.operation().name();
        eprintln!("warning: {name:?} is sharded by element, so each worker goes through all of them: {cause}");
    }
    let like = source.operation();
    let spec = if like.attrs().value("output_types").is_some() { like } else { dataset.operation() };
    let shard = graph.node_of("ShardDataset").input(source).input(workers as i64).input(worker as i64);
    let shard =
        ["output_types", "output_shapes"].into_iter().fold(shard, |shard, name| match spec.attrs().value(name) {
            Some(value) => shard.attr(name, value.clone()),
            None => shard,
        });
    let shard = shard.attr("require_non_empty", shortfall.is_none()).output().check()?;
    stages.iter().rev().try_fold(shard, |input, &stage| {
        Ok(graph.copy_node(stage, &[&[input], &stage.inputs()[1..]].concat())?.output(0))
    })
}
