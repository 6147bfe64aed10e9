//! What `fit` can do beside training.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use tensorweir_core::{Result, Tensor};

use super::{CompiledModel, Logs};
use crate::{FileWriter, latest_checkpoint};

/// What a [`Callback`] sees of a call of `fit`.
#[derive(Debug)]
pub struct Training<'a, 'g> {
    pub(super) model: &'a CompiledModel<'g>,
    pub(super) epoch: &'a Cell<usize>,
    pub(super) stops: &'a Cell<bool>,
}

impl<'g> Training<'_, 'g> {
    /// The model.
    pub fn model(&self) -> &CompiledModel<'g> {
        self.model
    }

    /// The current epoch, counted from 0.
    pub fn epoch(&self) -> usize {
        self.epoch.get()
    }

    /// Before training begins, makes it start at this epoch.
    pub fn resume_at(&self, epoch: usize) {
        self.epoch.set(epoch);
    }

    /// Ends training before the next run. An epoch that is cut short is neither validated nor reported.
    pub fn stop(&self) {
        self.stops.set(true);
    }
}

/// Code that `fit` calls as it goes. An error ends training.
#[allow(unused_variables)]
pub trait Callback {
    /// Before the first step, and before variables without a value get one, so that a restore comes first.
    fn on_train_begin(&mut self, training: &Training<'_, '_>) -> Result<()> {
        Ok(())
    }

    /// After each run of up to `steps_per_execution` steps, with the number of steps in this epoch so far.
    fn on_steps_end(&mut self, training: &Training<'_, '_>, steps: usize) -> Result<()> {
        Ok(())
    }

    /// After each epoch and its validation.
    fn on_epoch_end(&mut self, training: &Training<'_, '_>, logs: &Logs) -> Result<()> {
        Ok(())
    }

    /// After the last step, unless training has failed.
    fn on_train_end(&mut self, training: &Training<'_, '_>) -> Result<()> {
        Ok(())
    }
}

impl<C: Callback + ?Sized> Callback for &mut C {
    fn on_train_begin(&mut self, training: &Training<'_, '_>) -> Result<()> {
        C::on_train_begin(self, training)
    }

    fn on_steps_end(&mut self, training: &Training<'_, '_>, steps: usize) -> Result<()> {
        C::on_steps_end(self, training, steps)
    }

    fn on_epoch_end(&mut self, training: &Training<'_, '_>, logs: &Logs) -> Result<()> {
        C::on_epoch_end(self, training, logs)
    }

    fn on_train_end(&mut self, training: &Training<'_, '_>) -> Result<()> {
        C::on_train_end(self, training)
    }
}

/// The figure that a callback watches, and whether it should rise or fall.
#[derive(Clone, Debug)]
pub struct Monitor {
    name: String,
    /// Times the figure, it gives a number that should rise.
    sign: f32,
    min_delta: f32,
    best: Option<f32>,
}

impl Monitor {
    /// A figure that should fall, such as `val_loss`.
    pub fn min(name: &str) -> Monitor {
        Monitor { sign: -1.0, ..Monitor::max(name) }
    }

    /// A figure that should rise, such as `val_accuracy`.
    pub fn max(name: &str) -> Monitor {
        Monitor { name: name.to_owned(), sign: 1.0, min_delta: 0.0, best: None }
    }

    /// Counts only a gain of more than this as one.
    #[must_use]
    pub fn min_delta(self, min_delta: f32) -> Monitor {
        Monitor { min_delta: min_delta.abs(), ..self }
    }

    fn improves(&mut self, logs: &Logs) -> Result<bool> {
        let score = logs.get(&self.name)? * self.sign;
        let is_best = !score.is_nan() && self.best.is_none_or(|best| score > best + self.min_delta);
        self.best = if is_best { Some(score) } else { self.best };
        Ok(is_best)
    }
}

/// Stops training when a figure no longer improves.
#[derive(Clone, Debug)]
#[must_use]
pub struct EarlyStopping {
    monitor: Monitor,
    patience: usize,
    restores_best: bool,
    epochs_since_best: usize,
    best_weights: Option<BTreeMap<String, Tensor>>,
}

impl EarlyStopping {
    /// One that stops after `patience` epochs in a row without a gain, or after one if that is 0.
    pub fn new(monitor: Monitor, patience: usize) -> EarlyStopping {
        EarlyStopping { monitor, patience, restores_best: false, epochs_since_best: 0, best_weights: None }
    }

    /// At the end of training, goes back to the weights of the best epoch. In a cluster the chief does.
    pub fn restore_best_weights(self) -> EarlyStopping {
        EarlyStopping { restores_best: true, ..self }
    }
}

impl Callback for EarlyStopping {
    fn on_train_begin(&mut self, _: &Training<'_, '_>) -> Result<()> {
        (self.monitor.best, self.epochs_since_best, self.best_weights) = (None, 0, None);
        Ok(())
    }

    fn on_epoch_end(&mut self, training: &Training<'_, '_>, logs: &Logs) -> Result<()> {
        if self.monitor.improves(logs)? {
            let keeps_weights = self.restores_best && training.model.strategy.is_chief();
            (self.epochs_since_best, self.best_weights) =
                (0, keeps_weights.then(|| training.model.weights()).transpose()?);
        } else {
            self.epochs_since_best += 1;
            if self.epochs_since_best >= self.patience {
                training.stop();
            }
        }
        Ok(())
    }

    fn on_train_end(&mut self, training: &Training<'_, '_>) -> Result<()> {
        self.best_weights.take().map_or(Ok(()), |weights| training.model.set_weights(&weights))
    }
}

/// Saves the model after each epoch, as `epoch-{count}` in a folder. In a cluster the chief does.
#[derive(Clone, Debug)]
#[must_use]
pub struct Checkpoint {
    folder: PathBuf,
    max_to_keep: Option<usize>,
    monitor: Option<Monitor>,
    resumes: bool,
}

impl Checkpoint {
    const STEM: &str = "epoch";

    /// One that keeps the last five.
    pub fn new(folder: impl Into<PathBuf>) -> Checkpoint {
        Checkpoint { folder: folder.into(), max_to_keep: Some(5), monitor: None, resumes: false }
    }

    /// Sets how many are kept, or with `None`, keeps all.
    pub fn max_to_keep(self, max_to_keep: Option<usize>) -> Checkpoint {
        Checkpoint { max_to_keep, ..self }
    }

    /// Saves only after the epochs that improve on all earlier ones that it has seen.
    pub fn only_best(self, monitor: Monitor) -> Checkpoint {
        Checkpoint { monitor: Some(monitor), ..self }
    }

    /// Starts from the folder's latest checkpoint, if there is one, with the epoch after it. The dataset starts afresh.
    pub fn resume(self) -> Checkpoint {
        Checkpoint { resumes: true, ..self }
    }
}

impl Callback for Checkpoint {
    fn on_train_begin(&mut self, training: &Training<'_, '_>) -> Result<()> {
        let Some(latest) = self.resumes.then(|| latest_checkpoint(&self.folder)).transpose()?.flatten() else {
            return Ok(());
        };
        let name = latest.file_name().and_then(|name| name.to_str()?.strip_prefix(Checkpoint::STEM)?.strip_prefix('-'));
        training.resume_at(name.and_then(|count| count.parse().ok()).unwrap_or(0));
        if training.model.strategy.is_chief() { training.model.restore(latest) } else { Ok(()) }
    }

    fn on_epoch_end(&mut self, training: &Training<'_, '_>, logs: &Logs) -> Result<()> {
        let model = training.model;
        if self.monitor.as_mut().map_or(Ok(true), |monitor| monitor.improves(logs))? && model.strategy.is_chief() {
            let (saver, prefix) =
                (model.saver.clone().max_to_keep(self.max_to_keep), self.folder.join(Checkpoint::STEM));
            saver.save_at_step(&model.session, prefix, training.epoch() as i64 + 1)?;
        }
        Ok(())
    }
}

/// Writes the graph, and each epoch's figures as `epoch_{name}`, to the runs `train` and `validation` in a folder.
/// In a cluster the chief does.
#[derive(Debug)]
#[must_use]
pub struct TensorBoard {
    folder: PathBuf,
    has_histograms: bool,
    writers: BTreeMap<&'static str, FileWriter>,
}

impl TensorBoard {
    /// One that writes no histograms.
    pub fn new(folder: impl Into<PathBuf>) -> TensorBoard {
        TensorBoard { folder: folder.into(), has_histograms: false, writers: BTreeMap::new() }
    }

    /// Also writes a histogram of each variable after each epoch.
    pub fn histograms(self) -> TensorBoard {
        TensorBoard { has_histograms: true, ..self }
    }

    fn writer(&mut self, run: &'static str, training: &Training<'_, '_>) -> Result<&FileWriter> {
        if !self.writers.contains_key(run) {
            let writer = FileWriter::new(self.folder.join(run))?;
            writer.resume_at(training.epoch() as i64)?;
            if run == "train" {
                writer.add_graph(training.model.graph)?;
            }
            self.writers.insert(run, writer);
        }
        Ok(&self.writers[run])
    }
}

impl Callback for TensorBoard {
    fn on_epoch_end(&mut self, training: &Training<'_, '_>, logs: &Logs) -> Result<()> {
        if !training.model.strategy.is_chief() {
            return Ok(());
        }
        let epoch = training.epoch() as i64;
        for (name, value) in logs.iter() {
            let (run, name) = name.strip_prefix("val_").map_or(("train", name), |name| ("validation", name));
            self.writer(run, training)?.add_scalar(&format!("epoch_{name}"), value, epoch)?;
        }
        for (name, values) in if self.has_histograms { training.model.weights()? } else { BTreeMap::new() } {
            self.writer("train", training)?.add_histogram(&name, values, epoch)?;
        }
        self.writers.values().try_for_each(FileWriter::flush)
    }

    fn on_train_end(&mut self, _: &Training<'_, '_>) -> Result<()> {
        self.writers.clear();
        Ok(())
    }
}
