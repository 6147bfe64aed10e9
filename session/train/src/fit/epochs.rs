//! The loop over epochs.

use std::cell::Cell;

use tensorweir_core::{Result, ensure};
use tensorweir_ops::data::Structure;

use super::passes::Purpose;
use super::progress::Progress;
use super::{Callback, CompiledModel, FitOptions, History, Training};
use crate::strategy::{Batch, Distributable};

impl<'g> CompiledModel<'g> {
    /// Trains on `data`, whose elements are batches of features and their labels, and gives the figures of each epoch.
    /// Those of training are means over the epoch. A second call goes on from the weights that the first has left.
    #[track_caller]
    pub fn fit<X, Y>(&mut self, data: &impl Distributable<'g, (X, Y)>, options: FitOptions<'_, 'g>) -> Result<History>
    where
        X: Structure<'g> + Batch<'g>,
        Y: Structure<'g> + Batch<'g>,
    {
        let FitOptions { epochs, steps_per_epoch, validation, validation_steps, mut callbacks, is_quiet } = options;
        let has_steps = steps_per_epoch != Some(0) && validation_steps != Some(0);
        ensure!(has_steps, InvalidArgument, "steps_per_epoch and validation_steps must be at least 1");
        let graph = self.graph;
        let pass = graph.as_caller(|| self.pass(data, Purpose::Training))?;
        let validation = graph.as_caller(|| validation.map(|build| build(self)).transpose())?;
        let (epoch, stops, mut history) = (Cell::new(0), Cell::new(false), History::default());
        let mut tell = |model: &CompiledModel<'g>,
                        event: &dyn Fn(&mut dyn Callback, &Training<'_, 'g>) -> Result<()>| {
            let training = Training { model, epoch: &epoch, stops: &stops };
            callbacks.iter_mut().try_for_each(|callback| event(&mut **callback, &training))
        };
        tell(self, &|callback, training| callback.on_train_begin(training))?;
        let length = self.rewind(pass)?;
        let length = steps_per_epoch.map(|steps| steps as u64).or(length);
        while epoch.get() < epochs && !stops.get() {
            let mut progress = Progress::new(epoch.get(), epochs, length, is_quiet);
            let mut logs = self.go_through(pass, steps_per_epoch, &mut |model, steps| {
                progress.advance(steps, || model.figures(pass))?;
                tell(model, &|callback, training| callback.on_steps_end(training, steps)).map(|()| !stops.get())
            })?;
            if stops.get() {
                break;
            }
            progress.end_training();
            if let Some(validation) = validation {
                let figures = self.go_through(validation, validation_steps, &mut |_, _| Ok(true))?;
                logs.0.extend(figures.0.into_iter().map(|(name, value)| (format!("val_{name}"), value)));
            }
            progress.finish(&logs);
            tell(self, &|callback, training| callback.on_epoch_end(training, &logs))?;
            history.0.push(logs);
            epoch.set(epoch.get() + 1);
        }
        tell(self, &|callback, training| callback.on_train_end(training)).map(|()| history)
    }
}
