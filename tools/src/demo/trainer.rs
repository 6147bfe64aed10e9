//! The demo's training loop.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tensorweir::prelude::*;
use tensorweir::summary::FileWriter;
use tensorweir::trace::Tracer;
use tensorweir::train::Saver;
use tensorweir::{Result, RunOptions};

use super::data::{Data, Examples};
use super::model::Model;

pub const BATCH: usize = 100;
pub const STEPS_PER_SUMMARY: u64 = 10;
/// The second step, since the first also warms up caches and threads.
pub const TRACED_STEP: u64 = 1;
const IMAGES_SHOWN: usize = 4;

pub fn steps_per_epoch(data: &Data) -> u64 {
    data.train.len().div_ceil(BATCH) as u64
}

pub fn epoch_order(data: &Data, epoch: u64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..data.train.len()).collect();
    order.shuffle(&mut SmallRng::seed_from_u64(epoch));
    order
}

pub fn test_accuracy(session: &Session, model: &Model<'_>, data: &Data) -> Result<f64> {
    let all: Vec<usize> = (0..data.test.len()).collect();
    let correct = |chosen| session.run(&feeds(model, &data.test, chosen)?, model.correct)?.scalar::<i64>();
    Ok(all.chunks(BATCH).map(correct).sum::<Result<i64>>()? as f64 / all.len() as f64)
}

pub fn feeds(model: &Model<'_>, examples: &Examples, chosen: &[usize]) -> Result<[Feed; 2]> {
    let [images, labels] = examples.batch(chosen)?;
    Ok([model.images.feed(images), model.labels.feed(labels)])
}

pub struct Trainer<'a> {
    pub data: &'a Data,
    pub model: &'a Model<'a>,
    pub session: &'a Session,
    pub saver: Saver,
    pub writer: FileWriter,
    pub checkpoint: PathBuf,
    pub step: u64,
}

impl Trainer<'_> {
    /// Trains up to the end of epoch number `epochs`, or until `stop` is raised. It saves after each epoch and on
    /// stopping, and returns whether it finished.
    pub fn train(&mut self, epochs: u64, stop: &AtomicBool) -> Result<bool> {
        let per_epoch = steps_per_epoch(self.data);
        for epoch in self.step / per_epoch..epochs {
            let (began, first_step) = (Instant::now(), self.step);
            let loss = self.train_epoch(epoch, epochs, stop)?;
            let speed = (self.step - first_step) as f64 * BATCH as f64 / began.elapsed().as_secs_f64();
            self.saver.save_at_step(self.session, &self.checkpoint, self.step as i64)?;
            if self.step < (epoch + 1) * per_epoch {
                return Ok(false);
            }
            let accuracy = test_accuracy(self.session, self.model, self.data)?;
            self.writer.add_scalar("test_accuracy", accuracy as f32, self.step as i64)?;
            self.writer.add_summary(&self.session.run(&[], self.model.histograms)?, self.step as i64)?;
            say!("epoch {}/{epochs}: loss {loss:.4}, accuracy {accuracy:.4}, {speed:.0} images/s", epoch + 1);
        }
        Ok(true)
    }

    /// Each epoch's order follows from its number, so a resumed run goes on exactly where the stopped one left off.
    /// Returns the mean loss.
    fn train_epoch(&mut self, epoch: u64, epochs: u64, stop: &AtomicBool) -> Result<f32> {
        let order = epoch_order(self.data, epoch);
        let per_epoch = steps_per_epoch(self.data);
        let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len} {msg}, {eta} left");
        let bar = ProgressBar::new(per_epoch)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "))
            .with_prefix(format!("epoch {}/{epochs}", epoch + 1))
            .with_position(self.step % per_epoch);
        let (mut total_loss, mut batches) = (0.0, 0.0);
        for chosen in order.chunks(BATCH).skip((self.step % per_epoch) as usize) {
            if stop.load(Ordering::Relaxed) {
                break;
            }
            let Model { loss, train, scalars, .. } = *self.model;
            let scalars = self.step.is_multiple_of(STEPS_PER_SUMMARY).then_some(scalars);
            let tracer = (self.step == TRACED_STEP).then(Tracer::new);
            let options = tracer.iter().fold(RunOptions::new(), RunOptions::traced_by);
            let (loss, scalars, ()) = self.session.run_with(
                &options,
                &feeds(self.model, &self.data.train, chosen)?,
                (loss, scalars, train),
            )?;
            if let Some(tracer) = tracer {
                self.writer.add_trace("training step", &tracer.take(), self.step as i64)?;
                self.log_images(chosen)?;
            }
            if let Some(scalars) = scalars {
                self.writer.add_summary(&scalars, self.step as i64)?;
            }
            self.step += 1;
            (total_loss, batches) = (total_loss + loss.scalar::<f32>()?, batches + 1.0);
            bar.set_message(format!("loss {:.4}", total_loss / batches));
            bar.inc(1);
        }
        bar.finish_and_clear();
        Ok(total_loss / batches)
    }

    fn log_images(&self, chosen: &[usize]) -> Result<()> {
        for (number, &index) in chosen.iter().take(IMAGES_SHOWN).enumerate() {
            let [image, _] = self.data.train.batch(&[index])?;
            let image = image.reshape(self.data.train.image_size())?;
            self.writer.add_image(&format!("images/{number}"), image, self.step as i64)?;
        }
        Ok(())
    }
}
