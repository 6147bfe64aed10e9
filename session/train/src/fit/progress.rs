//! The progress bar of an epoch, and the line that takes its place.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tensorweir_core::Result;

use super::Logs;

/// Reading the figures is a run of its own, so it is done only as often as the eye can follow.
const REFRESH: Duration = Duration::from_millis(250);

pub(super) struct Progress {
    /// It is hidden unless standard error is a terminal.
    bar: ProgressBar,
    is_quiet: bool,
    refreshed: Instant,
    training_time: Duration,
}

impl Progress {
    pub fn new(epoch: usize, epochs: usize, steps: Option<u64>, is_quiet: bool) -> Progress {
        let (bar, template) = match steps {
            _ if is_quiet => (ProgressBar::hidden(), ""),
            Some(steps) => (ProgressBar::new(steps), "{prefix} [{bar:30}] {pos}/{len} {msg} ({eta} left)"),
            None => (ProgressBar::no_length(), "{prefix} step {pos} {msg}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar.with_style(style.progress_chars("=> ")).with_prefix(format!("epoch {}/{epochs}", epoch + 1));
        Progress {
            bar: bar.with_finish(ProgressFinish::AndClear),
            is_quiet,
            refreshed: Instant::now(),
            training_time: Duration::ZERO,
        }
    }

    pub fn advance(&mut self, steps: usize, figures: impl FnOnce() -> Result<Logs>) -> Result<()> {
        self.bar.set_position(steps as u64);
        if !self.bar.is_hidden() && self.refreshed.elapsed() >= REFRESH {
            self.bar.set_message(figures()?.to_string());
            self.refreshed = Instant::now();
        }
        Ok(())
    }

    pub fn end_training(&mut self) {
        self.training_time = self.bar.elapsed();
    }

    pub fn finish(self, logs: &Logs) {
        let (prefix, steps) = (self.bar.prefix(), self.bar.position());
        self.bar.finish_and_clear();
        if !self.is_quiet {
            let each = self.training_time.div_f64(steps.max(1) as f64);
            // Training goes on even if nobody reads this any more.
            let _ = writeln!(std::io::stderr(), "{prefix}: {steps} steps of {each:.1?}, {logs}");
        }
    }
}
