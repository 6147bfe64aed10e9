//! The hooks that most training needs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tensorweir_core::{DType, Endpoint, Output, Result, Tensor, ensure};

use super::{Hook, HookContext};
use crate::{FileWriter, Saver};

/// How often a hook acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Every {
    /// When the global step has gone up by this much.
    Steps(u64),
    /// When this much time has passed.
    Period(Duration),
}

#[derive(Debug)]
struct Timer {
    every: Every,
    /// The step and time of the last action.
    last: Option<(i64, Instant)>,
}

impl Timer {
    fn new(every: Every) -> Timer {
        Timer { every, last: None }
    }

    fn is_due(&self, step: i64) -> bool {
        self.last.is_none_or(|(last_step, last_time)| match self.every {
            Every::Steps(steps) => step.abs_diff(last_step) >= steps.max(1),
            Every::Period(period) => step != last_step && last_time.elapsed() >= period,
        })
    }

    fn restart(&mut self, step: i64) -> Option<(i64, Instant)> {
        self.last.replace((step, Instant::now()))
    }
}

/// Stops training once the global step has reached a number. Asynchronous workers may each finish one step beyond it.
#[derive(Debug)]
pub struct StopAtStepHook(i64);

impl StopAtStepHook {
    /// The steps of earlier runs count, if their checkpoint is restored.
    pub fn new(last_step: i64) -> StopAtStepHook {
        StopAtStepHook(last_step)
    }
}

impl Hook for StopAtStepHook {
    fn after_create_session(&mut self, cx: &mut HookContext) -> Result<()> {
        self.after_run(cx, &[])
    }

    fn after_run(&mut self, cx: &mut HookContext, _: &[Tensor]) -> Result<()> {
        cx.stop_requested |= cx.step() >= self.0;
        Ok(())
    }
}

/// Fails the step with `InvalidArgument` when the loss is NaN or infinite. Its variables are then not saved.
#[derive(Debug)]
pub struct NanHook {
    loss: Endpoint,
    name: String,
}

impl NanHook {
    /// Watches a floating-point tensor, which is then fetched in every step.
    pub fn new(loss: Output<'_>) -> Result<NanHook> {
        let hook = NanHook { loss: loss.endpoint()?, name: loss.name() };
        ensure!(loss.dtype().is_float(), InvalidArgument, "the loss {loss:?} is not floating-point");
        Ok(hook)
    }
}

impl Hook for NanHook {
    fn before_run(&mut self, _: &mut HookContext) -> Result<Vec<Endpoint>> {
        Ok(vec![self.loss])
    }

    fn after_run(&mut self, cx: &mut HookContext, values: &[Tensor]) -> Result<()> {
        for loss in values {
            for value in loss.convert(DType::F64)?.as_slice::<f64>()? {
                let (name, step) = (&self.name, cx.step());
                ensure!(value.is_finite(), InvalidArgument, "training diverged: {name:?} is {value} at step {step}");
            }
        }
        Ok(())
    }
}

/// Has the chief save checkpoints: at the start, regularly, and on closing.
///
/// [`MonitorOptions::checkpoint_dir`](super::MonitorOptions::checkpoint_dir) adds one, so make your own only for a
/// second series.
#[derive(Debug)]
pub struct CheckpointHook {
    saver: Saver,
    prefix: PathBuf,
    timer: Timer,
}

impl CheckpointHook {
    /// Saves as `{prefix}-{step}`.
    pub fn new(saver: Saver, prefix: impl Into<PathBuf>, every: Every) -> CheckpointHook {
        CheckpointHook { saver, prefix: prefix.into(), timer: Timer::new(every) }
    }

    fn save_if(&mut self, is_due: bool, cx: &HookContext) -> Result<()> {
        if is_due && cx.is_chief() {
            self.saver.save_at_step(cx.session(), &self.prefix, cx.step())?;
            self.timer.restart(cx.step());
        }
        Ok(())
    }
}

impl Hook for CheckpointHook {
    /// An early save shows at once whether every task can write the folder.
    fn after_create_session(&mut self, cx: &mut HookContext) -> Result<()> {
        self.save_if(self.timer.last.is_none(), cx)
    }

    fn after_run(&mut self, cx: &mut HookContext, _: &[Tensor]) -> Result<()> {
        self.save_if(self.timer.is_due(cx.step()), cx)
    }

    fn end(&mut self, cx: &mut HookContext) -> Result<()> {
        self.save_if(true, cx)
    }
}

/// Has the chief fetch a summary with some of its steps, and record it for TensorBoard.
#[derive(Debug)]
pub struct SummaryHook {
    summary: Endpoint,
    writer: Arc<FileWriter>,
    timer: Timer,
}

impl SummaryHook {
    /// The first step is recorded too. After a recovery, TensorBoard is told to forget the steps that were lost.
    pub fn new(summary: Output<'_>, writer: impl Into<Arc<FileWriter>>, every: Every) -> Result<SummaryHook> {
        Ok(SummaryHook { summary: summary.endpoint()?, writer: writer.into(), timer: Timer::new(every) })
    }
}

impl Hook for SummaryHook {
    fn after_create_session(&mut self, cx: &mut HookContext) -> Result<()> {
        self.timer.last = None;
        if cx.is_chief() { self.writer.resume_at(cx.step().saturating_add(1)) } else { Ok(()) }
    }

    fn before_run(&mut self, cx: &mut HookContext) -> Result<Vec<Endpoint>> {
        let is_due = cx.is_chief() && self.timer.is_due(cx.step().saturating_add(1));
        Ok(is_due.then_some(self.summary).into_iter().collect())
    }

    fn after_run(&mut self, cx: &mut HookContext, values: &[Tensor]) -> Result<()> {
        let [summary] = values else { return Ok(()) };
        self.timer.restart(cx.step());
        self.writer.add_summary(summary, cx.step())
    }
}

/// Has the chief record the speed of the whole cluster, as `global_step/sec`.
#[derive(Debug)]
pub struct StepCounterHook {
    writer: Arc<FileWriter>,
    timer: Timer,
}

impl StepCounterHook {
    /// Each figure is the mean since the one before.
    pub fn new(writer: impl Into<Arc<FileWriter>>, every: Every) -> StepCounterHook {
        StepCounterHook { writer: writer.into(), timer: Timer::new(every) }
    }
}

impl Hook for StepCounterHook {
    fn after_create_session(&mut self, cx: &mut HookContext) -> Result<()> {
        self.timer.restart(cx.step());
        Ok(())
    }

    fn after_run(&mut self, cx: &mut HookContext, _: &[Tensor]) -> Result<()> {
        let step = cx.step();
        match (cx.is_chief() && self.timer.is_due(step)).then(|| self.timer.restart(step)).flatten() {
            Some((last, since)) => {
                let speed = step.saturating_sub(last) as f32 / since.elapsed().as_secs_f32();
                self.writer.add_scalar("global_step/sec", speed, step)
            }
            None => Ok(()),
        }
    }
}
