//! The nodes with which workers set up the shared variables, and agree on whether that has happened.
//!
//! That every variable has a value is not enough, since the chief may be halfway through a restore. So it keeps a
//! *generation* beside the global step: [`NOT_READY`] while it works, then a new number, and at last [`FINISHED`].

use std::path::PathBuf;
use std::time::SystemTime;

use tensorweir_core::formats::checkpoint::latest_checkpoint;
use tensorweir_core::wording::listing;
use tensorweir_core::{Endpoint, Feed, Graph, Operation, PartialShape, Result, Target, Tensor, ensure};
use tensorweir_ops::data::SavedIterator;
use tensorweir_ops::lookup::TABLE_INITIALIZERS;
use tensorweir_ops::state::{LOCAL_VARIABLES, SharedVariable, Variable};

use super::{HookContext, MonitorOptions};
use crate::Saver;
use crate::global_step::{coordination_variable, shared_step};
use crate::saver::global_variables;

const NOT_READY: i64 = 0;
pub(super) const FINISHED: i64 = -1;

#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// The global step and the generation.
    pub reads: [Endpoint; 2],
    pub new_generation: Endpoint,
    pub publish: Target,
}

pub(super) struct Scaffold {
    pub progress: Progress,
    pub checkpoints: Option<(PathBuf, Saver)>,
    has_generation: Endpoint,
    names: Vec<String>,
    are_initialized: Vec<Endpoint>,
    initializers: Vec<Target>,
    /// The initializers of the variables that a restore leaves out.
    unsaved_initializers: Vec<Target>,
    /// Local initializers in stages: tables, saved iterators, variables, other iterators, and the user's.
    local_stages: [Vec<Target>; 5],
    feeds: Vec<Feed>,
    /// Whether the values on the servers are not known to be this training's.
    needs_restore: bool,
}

impl Scaffold {
    pub fn new(graph: &Graph, options: &MonitorOptions<'_>) -> Result<Scaffold> {
        let (step, generation) = (shared_step(graph), coordination_variable(graph, "monitored_session/generation"));
        let new_generation = graph.placeholder::<i64>("new_generation", PartialShape::SCALAR);
        let progress = Progress {
            reads: [step.read().endpoint()?, generation.read().endpoint()?],
            new_generation: new_generation.endpoint()?,
            publish: generation.assign(new_generation).target()?,
        };
        let saver = || options.saver.clone().map_or_else(|| Saver::new(graph), Ok);
        let folder = options.checkpoint_dir.clone().filter(|_| options.is_chief);
        let checkpoints = folder.map(|folder| saver().map(|saver| (folder, saver))).transpose()?;
        let variables = global_variables(graph);
        let mut unsaved = variables.clone();
        unsaved.retain(|&variable| checkpoints.as_ref().is_none_or(|(_, saver)| !saver.covers(variable)));
        let locals = graph.collection(LOCAL_VARIABLES).into_iter().map(Variable::from_handle);
        let locals = locals.collect::<Result<Vec<_>>>()?;
        let (saved_iterators, iterators) = iterator_initializers(graph)?;
        let tables = graph.collected_operations(TABLE_INITIALIZERS);
        Ok(Scaffold {
            progress,
            checkpoints,
            has_generation: generation.is_initialized().endpoint()?,
            names: variables.iter().map(|variable| variable.name()).collect(),
            are_initialized: variables.iter().map(|each| each.is_initialized().endpoint()).collect::<Result<_>>()?,
            initializers: initializers(&variables)?,
            unsaved_initializers: initializers(&unsaved)?,
            local_stages: [
                targets(tables)?,
                targets(saved_iterators)?,
                initializers(&locals)?,
                targets(iterators)?,
                targets(options.local_init.clone())?,
            ],
            feeds: options.init_feeds.clone(),
            needs_restore: true,
        })
    }

    /// The names of the variables that have no value.
    pub fn missing(&self, cx: &HookContext) -> Result<Vec<&str>> {
        let flags = cx.run(&[], &self.are_initialized)?;
        let missing = self.names.iter().zip(flags).filter(|(_, flag)| *flag == Tensor::from(false));
        Ok(missing.map(|(name, _)| &**name).collect())
    }

    fn generation(&self, cx: &HookContext) -> Result<i64> {
        if cx.run(&[], self.has_generation)?.scalar()? {
            cx.run(&[], self.progress.reads[1])?.scalar()
        } else {
            Ok(NOT_READY)
        }
    }

    /// The chief's part. If any variable is lost, all go back to the checkpoint, so that they stay of one step.
    pub fn set_up(&mut self, cx: &mut HookContext) -> Result<()> {
        self.needs_restore |= !self.missing(cx)?.is_empty();
        let previous = self.generation(cx)?;
        cx.stop_requested |= previous == FINISHED && !self.needs_restore;
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as i64);
        cx.generation = now.max(previous.saturating_add(1 << 32).min(i64::MAX / 2));
        cx.run(&[self.progress.new_generation.feed(NOT_READY)], self.progress.publish)?;
        let mut stages = &self.local_stages[..];
        if self.needs_restore {
            let latest = self.checkpoints.as_ref().map(|(folder, _)| latest_checkpoint(folder)).transpose()?.flatten();
            if let (Some(latest), Some((_, saver))) = (latest, &self.checkpoints) {
                if !stages[1].is_empty() {
                    // A position is restored into an iterator that has been started.
                    self.run_stages(cx, &stages[..2])?;
                    stages = &stages[2..];
                }
                saver.restore(&cx.session, latest)?;
                self.run_stages(cx, std::slice::from_ref(&self.unsaved_initializers))?;
            } else {
                self.run_stages(cx, std::slice::from_ref(&self.initializers))?;
            }
            let missing = self.missing(cx)?;
            let names = listing(&missing, 5);
            ensure!(missing.is_empty(), FailedPrecondition, "no checkpoint or initializer gives a value to {names}");
        }
        self.needs_restore = false;
        self.run_stages(cx, stages)
    }

    /// Lets the other workers in.
    pub fn publish(&self, cx: &HookContext) -> Result<()> {
        cx.run(&[self.progress.new_generation.feed(cx.generation)], self.progress.publish)
    }

    /// Another worker's part. It fails with `Unavailable` until the chief is done.
    pub fn join(&self, cx: &mut HookContext) -> Result<()> {
        // In this order, an old generation is never taken to vouch for values that the chief has begun to replace.
        let is_whole = self.missing(cx)?.is_empty();
        cx.generation = self.generation(cx)?;
        let is_ready = is_whole && cx.generation != NOT_READY;
        ensure!(is_ready, Unavailable, "the chief has not initialized or restored the variables yet");
        cx.stop_requested |= cx.generation == FINISHED;
        self.run_stages(cx, &self.local_stages)
    }

    fn run_stages(&self, cx: &HookContext, stages: &[Vec<Target>]) -> Result<()> {
        stages.iter().filter(|stage| !stage.is_empty()).try_for_each(|stage| cx.run(&self.feeds, stage).map(drop))
    }
}

fn targets(operations: Vec<Operation<'_>>) -> Result<Vec<Target>> {
    operations.into_iter().map(Operation::target).collect()
}

fn initializers(variables: &[Variable<'_>]) -> Result<Vec<Target>> {
    let own = variables.iter().filter(|&&variable| SharedVariable::behind(variable).is_none());
    targets(own.filter_map(|variable| variable.find_initializer()).collect())
}

/// The first initializer of each iterator, unless that needs a feed: of those that checkpoints keep, and of the rest.
fn iterator_initializers(graph: &Graph) -> Result<(Vec<Operation<'_>>, Vec<Operation<'_>>)> {
    let (mut seen, mut found) = (Vec::new(), Vec::new());
    for start in graph.operations().into_iter().filter(|node| node.op_type() == "MakeIterator") {
        let iterator = start.input(1).operation();
        if seen.contains(&iterator) || !matches!(&*iterator.op_type(), "Iterator" | "IteratorV2") {
            continue;
        }
        seen.push(iterator);
        let (root, nodes) = (start.id()?, graph.store().read());
        let is_needed = nodes.ancestors(vec![root], |_| true, |_| true);
        if !nodes.all().iter().zip(is_needed).any(|(node, is_needed)| is_needed && node.op.name() == "Placeholder") {
            found.push(start);
        }
    }
    let saved = SavedIterator::all(graph);
    Ok(found.into_iter().partition(|start| saved.iter().any(|iterator| iterator.handle() == start.input(1))))
}
