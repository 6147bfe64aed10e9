//! Running a cluster: finding or compiling the executable for its inputs, or else what takes its place.

mod executable;
mod variables;

use std::sync::{Arc, OnceLock};

use executable::Ready;
use parking_lot::Mutex;
use tensorweir_core::hlo::Type;
use tensorweir_core::op::KernelContext;
use tensorweir_core::{Code, DType, Result, Tensor, error};
use tensorweir_xla::{Accelerator, Provenance};
use variables::Variables;

use super::{Environment, Limits, Program};
use crate::plan::clusters::{Cluster, has_op, is_accelerator};
use crate::xla::translate::{Obstacle, translate};
use crate::xla::{Argument, Signature, on_host, replanned};

/// Beyond this, the signature that has gone unused for longest is forgotten.
const MOST_SIGNATURES: usize = 64;
/// A few shapes, such as those of a last batch and of evaluation, are normal.
const COMPILATIONS_BEFORE_WARNING: usize = 8;

pub(super) struct Launch {
    cluster: Arc<Cluster>,
    accelerator: Accelerator,
    environment: Environment,
    /// Whether it is here by `jit`, so that the host may stand in for it.
    is_optional: bool,
    has_loop: bool,
    cache: Mutex<Cache>,
    watched: OnceLock<Result<Arc<Program>>>,
    /// For the runs in which the replicas differ in their shapes.
    uneven: OnceLock<Result<Arc<Program>>>,
}

struct Cache {
    /// The feeds whose values are part of the signature.
    is_known: Vec<bool>,
    /// The one that was used last comes last.
    entries: Vec<(Signature, Result<Way>)>,
    compilations: usize,
}

#[derive(Clone)]
enum Way {
    Compiled(Arc<Ready>),
    Replanned(Arc<Program>),
}

impl Launch {
    pub fn new(cluster: &Arc<Cluster>, device: usize, environment: &Environment) -> Result<Launch> {
        let device = &environment.planning.devices[device];
        let accelerator = match environment.planning.options.accelerator_of(device) {
            Some(accelerator) => accelerator.clone(),
            None if is_accelerator(device) => return Err(error!(Internal, "{device} has no plugin")),
            None => Accelerator::for_jit()?,
        };
        let is_loop = |op: &str| op.ends_with("While");
        let has_loop = cluster.step.nodes.iter().any(|node| {
            is_loop(node.op().name())
                || node.attrs().functions().any(|inner| has_op(inner, "While") || has_op(inner, "StatelessWhile"))
        });
        let cache = Cache { is_known: vec![false; cluster.step.feeds.len()], entries: Vec::new(), compilations: 0 };
        Ok(Launch {
            cluster: Arc::clone(cluster),
            accelerator,
            environment: environment.clone(),
            is_optional: !is_accelerator(device),
            has_loop,
            cache: Mutex::new(cache),
            watched: OnceLock::new(),
            uneven: OnceLock::new(),
        })
    }

    pub fn run_in(&self, cx: &mut KernelContext<'_>, limits: &Limits) -> Result<()> {
        let inputs: Vec<_> = (0..cx.input_count()).map(|index| cx.take_input(index)).collect();
        self.run(&inputs, limits)?.into_iter().enumerate().for_each(|(index, output)| cx.output(index, output));
        Ok(())
    }

    fn run(&self, inputs: &[Tensor], limits: &Limits) -> Result<Vec<Tensor>> {
        let run_program = |program: Arc<Program>| program.run_within(&mut |position| inputs[position].clone(), limits);
        // Nothing can interrupt an executable, or look inside it.
        let must_be_watched = (self.has_loop && limits.deadline.is_some())
            || limits.watch.as_ref().is_some_and(|watch| watch.checks_numerics);
        if self.is_optional && must_be_watched {
            let step = || on_host(&self.cluster, "the run checks numerics, or has a timeout and a loop");
            return run_program(
                self.watched.get_or_init(|| Program::compile(step(), &self.environment).map(Arc::new)).clone()?,
            );
        }
        let variables = Variables::lock(&self.cluster, inputs)?;
        match self.way(inputs, &variables, limits)? {
            Way::Compiled(ready) => ready.run(&self.cluster, &self.accelerator, inputs, variables, limits),
            Way::Replanned(program) => {
                drop(variables);
                run_program(program)
            }
        }
    }

    fn way(&self, inputs: &[Tensor], variables: &Variables<'_>, limits: &Limits) -> Result<Way> {
        let mut cache = self.cache.lock();
        let Some(mut signature) = self.signature(inputs, variables, &cache.is_known) else { return self.uneven() };
        if let Some(position) = cache.entries.iter().rposition(|entry| entry.0 == signature) {
            cache.entries[position..].rotate_left(1);
            return cache.entries[cache.entries.len() - 1].1.clone();
        }
        let is_for_cpu = self.accelerator.device_type() == "XLA_CPU";
        let translation = loop {
            match translate(&self.cluster, &signature, &variables.facts(), &self.environment, is_for_cpu) {
                Err(Obstacle { wanted_feeds, .. }) if !wanted_feeds.is_empty() => {
                    wanted_feeds.into_iter().for_each(|feed| cache.is_known[feed] = true);
                    let Some(wider) = self.signature(inputs, variables, &cache.is_known) else { return self.uneven() };
                    signature = wider;
                }
                outcome => break outcome,
            }
        };
        let folder = self.environment.planning.options.compile_cache.as_deref();
        let compiled = translation.and_then(|own| Ok(Ready::new(own, &self.cluster, &self.accelerator, folder)?));
        let way = match compiled {
            Ok((ready, provenance)) => {
                cache.compilations += usize::from(provenance == Provenance::Compiler);
                let is_due = provenance == Provenance::Compiler && cache.compilations == COMPILATIONS_BEFORE_WARNING;
                let warning = cache.entries.last().filter(|_| is_due).map(|last| self.warning(&last.0, &signature));
                warning.iter().for_each(|warning| eprintln!("warning: {warning}"));
                limits.report.iter().for_each(|report| report.note_executable(provenance, warning.clone()));
                Ok(Way::Compiled(Arc::new(ready)))
            }
            Err(obstacle) => replanned(&self.cluster, obstacle, &self.environment.planning)
                .and_then(|step| Program::compile(step, &self.environment))
                .map(|program| Way::Replanned(Arc::new(program))),
        };
        if cache.entries.len() == MOST_SIGNATURES {
            drop(cache.entries.remove(0));
        }
        // The device may have been short of memory just now.
        if !way.as_ref().is_err_and(|error| error.code() == Code::ResourceExhausted) {
            cache.entries.push((signature, way.clone()));
        }
        way
    }

    fn uneven(&self) -> Result<Way> {
        let node = self.cluster.replicated.as_deref().ok_or_else(|| error!(Internal, "there is only one replica"))?;
        self.uneven.get_or_init(|| Program::of_each_replica(node, &self.environment)).clone().map(Way::Replanned)
    }

    /// Absent if it is not the same for all replicas.
    fn signature(&self, inputs: &[Tensor], variables: &Variables<'_>, is_known: &[bool]) -> Option<Signature> {
        let of_replica = |replica: usize| {
            let argument = |(feed, &is_known): (usize, &bool)| match &inputs[self.cluster.input_for(replica, feed)] {
                handle if handle.dtype() == DType::Resource => Argument::Variable(variables.number_of(feed)),
                value if is_known => Argument::Known(value.clone()),
                value => Argument::Array(Type::of(value)),
            };
            Signature {
                arguments: is_known.iter().enumerate().map(argument).collect(),
                variables: variables.types(replica),
            }
        };
        Some(of_replica(0)).filter(|first| (1..self.cluster.cores.len()).all(|replica| of_replica(replica) == *first))
    }

    fn warning(&self, old: &Signature, new: &Signature) -> String {
        let change = old.difference(new).map_or(String::new(), |(feed, [old, new])| {
            format!(", now because {:?} went from {old} to {new}", self.cluster.input_names[feed])
        });
        let (name, remedy) = (&self.cluster.name, "pad the inputs to a few fixed shapes");
        format!("XLA has compiled {name:?} {COMPILATIONS_BEFORE_WARNING} times{change}; {remedy}")
    }
}
