//! Building and running the loop over one dataset.

use std::rc::Rc;

use tensorweir_core::{Operation, Output, PartialShape, Result, ensure};
use tensorweir_ops::basic;
use tensorweir_ops::data::Structure;

use super::{CompiledModel, Logs};
use crate::count_step;
use crate::layers::Call;
use crate::metrics::{Mean, Tally};
use crate::strategy::{Batch, Distributable, Steps, compute_average_loss};

const ENDLESS: i64 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Training,
    Evaluation,
}

pub(super) struct Pass<'g> {
    source: Output<'g>,
    purpose: Purpose,
    steps: Steps<'g>,
    step_count: Output<'g>,
    cardinality: Output<'g>,
    figures: Vec<(String, Output<'g>)>,
    reset: Operation<'g>,
    /// The dataset's cardinality, once its iterator has been started.
    length: Option<i64>,
    /// Whether the iterator is inside a pass.
    is_midway: bool,
}

pub(super) fn check_ends(cardinality: i64, remedy: &str) -> Result<()> {
    ensure!(cardinality != ENDLESS, InvalidArgument, "the dataset never ends; {remedy}");
    Ok(())
}

impl<'g> CompiledModel<'g> {
    /// The position of the pass over `data`, which is built if it is new.
    pub(super) fn pass<X, Y>(&mut self, data: &impl Distributable<'g, (X, Y)>, purpose: Purpose) -> Result<usize>
    where
        X: Structure<'g> + Batch<'g>,
        Y: Structure<'g> + Batch<'g>,
    {
        let (graph, source, is_training) = (self.graph, data.source().check()?, purpose == Purpose::Training);
        if let Some(known) = self.passes.iter().position(|pass| (pass.source, pass.purpose) == (source, purpose)) {
            return Ok(known);
        }
        let build = || {
            let (batches, mean) = (data.distributed(&self.strategy, is_training), Mean::new(graph, "loss"));
            let tallies: Vec<_> = self.options.metrics.iter().map(|own| Tally::shared(graph, Rc::clone(own))).collect();
            let step_count = graph.placeholder::<i32>("step_count", PartialShape::SCALAR);
            let steps = self.strategy.run_steps(&batches, step_count, |replica, (x, y)| {
                let cx = if is_training { Call::training(graph) } else { Call::inference(graph) };
                let (predictions, labels) = (self.forward(&cx, &x.tensors())?, y.tensors());
                ensure!(labels.len() == 1, InvalidArgument, "the labels must be one tensor, not {}", labels.len());
                let losses = graph.name_scope("loss", || (self.options.loss)(predictions, labels[0])).check()?;
                let is_vector = losses.shape().rank().is_none_or(|rank| rank == 1);
                ensure!(
                    is_vector,
                    InvalidArgument,
                    "the loss must give a number for each example, not {}",
                    losses.shape()
                );
                mean.update(cx.losses().into_iter().fold(losses, |losses, added| losses + added));
                tallies.iter().for_each(|tally| _ = tally.update(predictions, labels[0]));
                if is_training {
                    let share = |loss, added: Output<'g>| loss + added / replica.count();
                    let loss = cx.losses().into_iter().fold(compute_average_loss(losses), share);
                    count_step(self.options.optimizer.minimize_over(loss, &self.trainable)?);
                }
                Ok(())
            })?;
            let results = tallies.iter().map(|tally| (tally.name().to_owned(), tally.result()));
            let figures = [("loss".to_owned(), mean.result())].into_iter().chain(results).collect();
            let reset = basic::group(graph, tallies.iter().map(Tally::reset).chain([mean.reset()])).check()?;
            let cardinality = batches.cardinality();
            Ok(Pass { source, purpose, steps, step_count, cardinality, figures, reset, length: None, is_midway: false })
        };
        let name = if is_training { "training" } else { "evaluation" };
        let pass: Result<_> = self.strategy.scope(graph, || graph.name_scope(name, build));
        self.passes.push(pass?);
        Ok(self.passes.len() - 1)
    }

    /// Puts the pass's iterator at the start of a pass, and gives the number of steps in one if that is known.
    pub(super) fn rewind(&mut self, pass: usize) -> Result<Option<u64>> {
        let Pass { steps, cardinality, length, is_midway, .. } = self.passes[pass];
        if length.is_none() {
            // The dataset may need a table that is new.
            self.strategy.initialize(self.graph, &self.session)?;
        }
        if length.is_none() || is_midway {
            let (length, ()) = self.session.run(&[], (cardinality, steps.initializer()))?;
            (self.passes[pass].length, self.passes[pass].is_midway) = (Some(length.scalar()?), false);
        }
        Ok(self.passes[pass].length.and_then(|length| length.try_into().ok()))
    }

    /// Takes `limit` steps, or one pass, and gives the figures over them. Evaluation always starts at the beginning, and
    /// stops at the end. After each run `watch` gets the steps so far, and says whether to go on.
    pub(super) fn go_through(
        &mut self,
        pass: usize,
        limit: Option<usize>,
        watch: &mut dyn FnMut(&Self, usize) -> Result<bool>,
    ) -> Result<Logs> {
        let Pass { purpose, steps, step_count, reset, .. } = self.passes[pass];
        if purpose == Purpose::Evaluation {
            self.rewind(pass)?;
        }
        if let (None, Some(length)) = (limit, self.passes[pass].length) {
            check_ends(length, "give steps_per_epoch or validation_steps, or `take` a part of it")?;
        }
        self.session.run(&[], reset)?;
        let mut done = 0;
        while limit != Some(done) {
            let wanted = limit.map_or(usize::MAX, |limit| limit - done).min(self.options.steps_per_execution);
            let (wanted, was_midway) = (i32::try_from(wanted).unwrap_or(i32::MAX), self.passes[pass].is_midway);
            self.passes[pass].is_midway = true;
            let taken: i32 = self.session.run(&[step_count.feed(wanted)], steps.taken())?.scalar()?;
            let has_ended = taken < wanted;
            self.passes[pass].is_midway = !has_ended;
            ensure!(taken > 0 || was_midway, InvalidArgument, "the dataset is empty");
            done += taken as usize;
            if (taken > 0 && !watch(self, done)?) || (has_ended && (limit.is_none() || purpose == Purpose::Evaluation))
            {
                break;
            }
        }
        self.figures(pass)
    }

    /// The figures since the last reset.
    pub(super) fn figures(&self, pass: usize) -> Result<Logs> {
        let (names, results): (Vec<_>, Vec<_>) = self.passes[pass].figures.iter().cloned().unzip();
        let values = self.session.run(&[], results)?;
        names.into_iter().zip(values).map(|(name, value)| Ok((name, value.scalar()?))).collect::<Result<_>>().map(Logs)
    }
}
