//! The nodes that save and restore. Each task of a cluster has its own, so no value leaves its task.

use tensorweir_core::{DType, DeviceSpec, Endpoint, Graph, Operation, Output, PartialShape, Result, Target};
use tensorweir_ops::basic;
use tensorweir_ops::data::SavedIterator;
use tensorweir_ops::state::Variable;

use super::Entry;
use crate::strategy::spread::{assign_whole, read_whole};
use crate::tables::{contents, refill};

/// What a saver keeps. Its entries are in this order, with two for each table.
pub(super) struct State<'a, 'g> {
    pub variables: Vec<Variable<'g>>,
    pub iterators: &'a [SavedIterator<'g>],
    pub tables: &'a [Operation<'g>],
}

#[derive(Clone, Debug)]
pub(super) struct Nodes {
    pub prefix: Endpoint,
    pub save: Target,
    pub restore: Target,
    pub shards: Vec<Shard>,
    /// Whether some of the files are opened by tasks that are named, and so perhaps by other processes.
    pub is_remote: bool,
}

/// The part of one task.
#[derive(Clone, Debug)]
pub(super) struct Shard {
    pub entries: Vec<usize>,
    pub restored_keys: Endpoint,
}

/// What follows a checkpoint's prefix in that of one task's part, until the parts are merged.
pub(super) fn part_suffix(shard: usize, count: usize) -> String {
    format!("_temp/part-{shard:05}-of-{count:05}")
}

struct Task<'g> {
    name: DeviceSpec,
    anchor: Operation<'g>,
    entries: Vec<usize>,
}

impl<'g> Task<'g> {
    fn all(owners: impl Iterator<Item = Operation<'g>>) -> Vec<Task<'g>> {
        let mut tasks: Vec<Task<'g>> = Vec::new();
        for (entry, anchor) in owners.enumerate() {
            let name = anchor.device().task_only();
            match tasks.iter_mut().find(|task| task.name == name) {
                Some(task) => task.entries.push(entry),
                None => tasks.push(Task { name, anchor, entries: vec![entry] }),
            }
        }
        tasks
    }

    fn scope<R>(&self, build: impl FnOnce() -> R) -> R {
        let graph = self.anchor.graph();
        match self.anchor.device().kind() {
            _ if self.name == DeviceSpec::ANY => build(),
            // Only a host reaches files.
            Some("TPU" | "XLA_CPU" | "XLA_GPU") => graph.device(&format!("{}/device:CPU:0", self.name), build),
            _ => graph.colocate_with(self.anchor, build),
        }
    }

    fn pick<'a, T>(&'a self, all: &'a [T]) -> impl Iterator<Item = &'a T> {
        self.entries.iter().map(|&entry| &all[entry])
    }
}

pub(super) fn build<'g>(graph: &'g Graph, state: &State<'_, 'g>, entries: &[Entry]) -> Result<Nodes> {
    let State { variables, iterators, tables } = state;
    let prefix = basic::placeholder_with_default("prefix", graph.constant("model"), PartialShape::SCALAR);
    let mut values: Vec<_> = variables.iter().map(|&variable| read_whole(variable)).collect();
    values.extend(iterators.iter().map(|iterator| iterator.position()));
    for &table in *tables {
        values.extend(contents(table)?);
    }
    let handles = variables.iter().map(|variable| variable.handle());
    let tasks = Task::all(handles.chain(values[variables.len()..].iter().copied()).map(Output::operation));
    let start = |op, prefix: Output<'g>, task: &Task<'g>| {
        let keys: Vec<_> = task.pick(entries).map(|entry| &*entry.key).collect();
        let slices: Vec<_> = task.pick(entries).map(|entry| &*entry.slice).collect();
        graph.node_of(op).input(prefix).input(keys).input(slices)
    };
    let write = |prefix, task: &Task<'g>| {
        task.scope(|| start("SaveV2", prefix, task).inputs(task.pick(&values).copied()).operation())
    };
    let save = if let [only] = &tasks[..] {
        write(prefix, only)
    } else {
        let suffix = |shard| graph.constant(&*part_suffix(shard, tasks.len()));
        let part = |shard| graph.node_of("StringJoin").inputs([prefix, suffix(shard)]).output();
        let parts: Vec<_> = (0..tasks.len()).map(part).collect();
        let writes: Vec<_> = parts.iter().zip(&tasks).map(|(&part, task)| write(part, task)).collect();
        let parts = graph.node_of("Pack").inputs(parts).output();
        let merge = || graph.node_of("MergeV2Checkpoints").input(parts).input(prefix).operation();
        tasks[0].scope(|| graph.control_dependencies(writes, merge))
    };
    let save = graph.node_of("Identity").named("control_dependency").input(prefix).after(save).operation();

    let (mut reads, mut shards) = (Vec::new(), Vec::new());
    for task in &tasks {
        let dtypes: Vec<DType> = task.pick(entries).map(|entry| entry.dtype).collect();
        let read = task.scope(|| start("RestoreV2", prefix, task).attr("dtypes", dtypes).operation());
        shards.push(Shard { entries: task.entries.clone(), restored_keys: read.input(1).endpoint()? });
        task.entries.iter().zip(read.outputs()).for_each(|(&entry, value)| values[entry] = value);
        reads.push(read);
    }
    let (stored, rest) = values.split_at(variables.len());
    let (positions, columns) = rest.split_at(iterators.len());
    // Another task's file may be damaged, or a position not fit its pipeline, so the variables wait for all of that.
    let mut checks = if tasks.len() > 1 { vec![basic::group(graph, reads)] } else { Vec::new() };
    checks.extend(iterators.iter().zip(positions).map(|(iterator, &position)| iterator.restore(position)));
    let restore = graph.control_dependencies(checks, || {
        let assigned = variables.iter().zip(stored).map(|(&variable, &value)| assign_whole(variable, value));
        let filled = tables.iter().zip(columns.chunks_exact(2)).map(|(&table, pair)| refill(table, pair[0], pair[1]));
        basic::group(graph, assigned.chain(filled))
    });
    let is_remote = tasks.iter().any(|task| task.name != DeviceSpec::ANY);
    Ok(Nodes { prefix: prefix.endpoint()?, save: save.target()?, restore: restore.target()?, shards, is_remote })
}
