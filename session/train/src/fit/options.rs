//! The settings of `compile` and `fit`.

use std::fmt;
use std::rc::Rc;

use tensorweir_core::{Output, Result, ensure};
use tensorweir_ops::data::Structure;

use super::passes::Purpose;
use super::{Callback, CompiledModel};
use crate::Optimizer;
use crate::metrics::Metric;
use crate::strategy::{Batch, Distributable};

/// How a network is to be trained and judged.
#[must_use]
pub struct CompileOptions<'g> {
    pub(super) optimizer: Box<dyn Optimizer<'g> + 'g>,
    pub(super) loss: Box<dyn Fn(Output<'g>, Output<'g>) -> Output<'g> + 'g>,
    pub(super) metrics: Vec<Rc<dyn Metric + 'g>>,
    pub(super) steps_per_execution: usize,
}

impl<'g> CompileOptions<'g> {
    /// `loss` takes predictions and labels, and gives a number for each example, as those in [`losses`](crate::losses) do.
    pub fn new(optimizer: impl Optimizer<'g> + 'g, loss: impl Fn(Output<'g>, Output<'g>) -> Output<'g> + 'g) -> Self {
        CompileOptions {
            optimizer: Box::new(optimizer),
            loss: Box::new(loss),
            metrics: Vec::new(),
            steps_per_execution: 1,
        }
    }

    /// Adds a figure to report beside the loss.
    pub fn metric(mut self, metric: impl Metric + 'g) -> Self {
        self.metrics.push(Rc::new(metric));
        self
    }

    /// Takes up to so many steps in each run of the session, which saves trips to a remote worker. Results are the same.
    pub fn steps_per_execution(self, steps_per_execution: usize) -> Self {
        CompileOptions { steps_per_execution, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.steps_per_execution > 0, InvalidArgument, "steps_per_execution must be at least 1");
        let mut names = vec!["loss"];
        for name in self.metrics.iter().map(|metric| metric.name()) {
            ensure!(!names.contains(&name), InvalidArgument, "two metrics are named {name:?}");
            names.push(name);
        }
        Ok(())
    }
}

impl fmt::Debug for CompileOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompileOptions").field("steps_per_execution", &self.steps_per_execution).finish_non_exhaustive()
    }
}

/// Builds a pass, and gives its position among the model's.
type BuildPass<'a, 'g> = Box<dyn FnOnce(&mut CompiledModel<'g>) -> Result<usize> + 'a>;

/// How long to train, and what to do between epochs.
#[must_use]
pub struct FitOptions<'a, 'g> {
    pub(super) epochs: usize,
    pub(super) steps_per_epoch: Option<usize>,
    pub(super) validation: Option<BuildPass<'a, 'g>>,
    pub(super) validation_steps: Option<usize>,
    pub(super) callbacks: Vec<Box<dyn Callback + 'a>>,
    pub(super) is_quiet: bool,
}

impl Default for FitOptions<'_, '_> {
    fn default() -> Self {
        let callbacks = Vec::new();
        FitOptions {
            epochs: 1,
            steps_per_epoch: None,
            validation: None,
            validation_steps: None,
            callbacks,
            is_quiet: false,
        }
    }
}

impl<'a, 'g> FitOptions<'a, 'g> {
    /// One pass over the data, with progress on standard error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of epochs. Those before a resumed [`Checkpoint`](super::Checkpoint) count.
    pub fn epochs(self, epochs: usize) -> Self {
        FitOptions { epochs, ..self }
    }

    /// Makes an epoch so many steps, and not one pass. The dataset goes on from epoch to epoch, and repeats when it ends.
    pub fn steps_per_epoch(self, steps: usize) -> Self {
        FitOptions { steps_per_epoch: Some(steps), ..self }
    }

    /// Evaluates on `data` after each epoch. Its figures get `val_` before their names.
    pub fn validation<X, Y>(self, data: &'a impl Distributable<'g, (X, Y)>) -> Self
    where
        X: Structure<'g> + Batch<'g>,
        Y: Structure<'g> + Batch<'g>,
    {
        FitOptions { validation: Some(Box::new(move |model| model.pass(data, Purpose::Evaluation))), ..self }
    }

    /// Validates on only the first so many batches.
    pub fn validation_steps(self, steps: usize) -> Self {
        FitOptions { validation_steps: Some(steps), ..self }
    }

    /// Adds a callback, or a `&mut` to one. They are called in the order in which they were added.
    pub fn callback(mut self, callback: impl Callback + 'a) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }

    /// Shows no progress.
    pub fn quiet(self) -> Self {
        FitOptions { is_quiet: true, ..self }
    }
}

impl fmt::Debug for FitOptions<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FitOptions");
        fields.field("epochs", &self.epochs).field("steps_per_epoch", &self.steps_per_epoch).finish_non_exhaustive()
    }
}
