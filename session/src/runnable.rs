//! A planned step, wherever it runs.

use std::sync::Arc;

use tensorweir_core::graph::GraphStore;
use tensorweir_core::{Result, Tensor};

use crate::RunOptions;
use crate::cluster::Runner;
use crate::execute::{Environment, FeedCheck, Program};
use crate::plan::{self, FedTensor, Level, StepGraph};

#[derive(Clone)]
pub(crate) enum Runnable {
    Here(Arc<Program>),
    Elsewhere(Arc<(Vec<FeedCheck>, Box<dyn Runner>)>),
}

impl Runnable {
    /// Takes an optimised step through the remaining stages.
    pub fn new(step: StepGraph, store: &GraphStore, environment: &Environment) -> Result<Runnable> {
        let Environment { planning, dispatcher, .. } = environment;
        let Some(dispatcher) = dispatcher else {
            return Ok(Runnable::Here(Arc::new(Program::compile(
                plan::finish(step, Level::Step, planning)?,
                environment,
            )?)));
        };
        let (feeds, incarnations) =
            (step.feeds.clone(), Vec::from_iter(dispatcher.devices().iter().map(|device| device.1)));
        let split = plan::split(step, store, planning, &incarnations)?;
        Ok(Runnable::elsewhere(feeds, Arc::clone(dispatcher).register(split)?))
    }

    pub fn elsewhere(feeds: Vec<FedTensor>, runner: Box<dyn Runner>) -> Runnable {
        Runnable::Elsewhere(Arc::new((feeds.into_iter().map(FeedCheck::of).collect(), runner)))
    }

    pub fn feed_count(&self) -> usize {
        match self {
            Runnable::Here(program) => program.feed_count(),
            Runnable::Elsewhere(delegated) => delegated.0.len(),
        }
    }

    pub fn program(&self) -> Option<&Program> {
        if let Runnable::Here(program) = self { Some(program) } else { None }
    }

    /// Gives one tensor for each fetch.
    #[inline]
    pub fn run<'t>(&self, feeds: &dyn Fn(usize) -> &'t Tensor, options: &RunOptions) -> Result<Vec<Tensor>> {
        match self {
            Runnable::Here(program) => program.run(feeds, options),
            Runnable::Elsewhere(delegated) => {
                let checked = |(position, check): (usize, &FeedCheck)| {
                    check.check(feeds(position)).map(|()| feeds(position).clone())
                };
                delegated.1.run(delegated.0.iter().enumerate().map(checked).collect::<Result<_>>()?, options)
            }
        }
    }
}
