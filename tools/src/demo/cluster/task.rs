//! One process of the demo's cluster.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use tensorweir::custom::error;
use tensorweir::distributed::{ClusterSpec, ConnectOptions, Server, ServerOptions, connect_with};
use tensorweir::prelude::*;
use tensorweir::summary::FileWriter;
use tensorweir::trace::Tracer;
use tensorweir::train::{
    Every, MonitorOptions, MonitoredSession, NanHook, PsStrategy, Saver, StepCounterHook, StopAtStepHook, SummaryHook,
};
use tensorweir::{CancelToken, Code, Result, RunOptions};

use super::{Arguments, STOP};
use crate::demo::data::Data;
use crate::demo::model::Model;
use crate::demo::trainer::{BATCH, STEPS_PER_SUMMARY, TRACED_STEP, epoch_order, feeds, steps_per_epoch, test_accuracy};
use crate::demo::{FINGERPRINT, TRACE_FILE};

pub struct Task<'a> {
    pub arguments: &'a Arguments,
    pub logdir: &'a Path,
    pub data: &'a Data,
    pub epochs: u64,
}

impl Task<'_> {
    pub fn run(&self, position: u32) -> Result<()> {
        let (job, number) = self.arguments.task_at(position);
        let unusable = |cause| error!(Unavailable, "/job:{job}/task:{number} cannot start: {cause}");
        let listener = TcpListener::bind("127.0.0.1:0").map_err(unusable)?;
        say!("{}", listener.local_addr().map_err(unusable)?);
        let mut spec = String::new();
        if std::io::stdin().read_line(&mut spec).map_err(unusable)? == 0 {
            return Ok(());
        }
        let options = ServerOptions::new().allow_path(self.logdir);
        let server = Server::on_listener(listener, &ClusterSpec::from_json(&spec)?, job, number, &options)?;
        let stop = CancelToken::new();
        if job == "ps" {
            follow_launcher(&stop);
        }
        let token = stop.clone();
        std::thread::spawn(move || follow_launcher(&token));
        match self.train(&server, number as usize, &stop) {
            Err(error) if error.code() == Code::Cancelled && stop.is_cancelled() => Ok(()),
            outcome => outcome,
        }
    }

    fn train(&self, server: &Server, worker: usize, stop: &CancelToken) -> Result<()> {
        let (data, workers, per_epoch) = (self.data, self.arguments.workers as usize, steps_per_epoch(self.data));
        let (g, device) = (tensorweir::graph(), format!("/job:worker/task:{worker}"));
        let setter = train::replica_device_setter(self.arguments.ps.unwrap_or(0) as usize, &device);
        let (total_steps, replica) = (self.epochs * per_epoch, self.arguments.sync.then_some((worker, workers)));
        let mut model = setter.strategy(PsStrategy::BySize).scope(&g, || {
            g.untrained_variable(FINGERPRINT, data.fingerprint()?);
            Model::build(&g, data.train.image_size(), data.class_count(), total_steps, replica)
        })?;
        let mut options = MonitorOptions::new()
            .chief(worker == 0)
            .checkpoint_dir(self.logdir)
            .saver(Saver::new(&g)?.max_to_keep(Some(2)))
            .save_every(Every::Steps(per_epoch))
            .cancelled_by(stop)
            .on_wait(|_| {})
            .hook(StopAtStepHook::new(total_steps as i64))
            .hook(NanHook::new(model.loss)?);
        options = model.sync.take().into_iter().fold(options, MonitorOptions::hook);
        let writer = (worker == 0).then(|| FileWriter::new(self.logdir).map(Arc::new)).transpose()?;
        if let Some(writer) = &writer {
            writer.add_graph(&g)?;
            options = options
                .hook(SummaryHook::new(model.scalars, Arc::clone(writer), Every::Steps(STEPS_PER_SUMMARY))?)
                .hook(SummaryHook::new(model.histograms, Arc::clone(writer), Every::Steps(per_epoch))?)
                .hook(StepCounterHook::new(Arc::clone(writer), Every::Steps(STEPS_PER_SUMMARY)));
        }
        let filters = ConnectOptions::new().device_filter("/job:ps").device_filter(&*device);
        let mut session =
            MonitoredSession::with_sessions(&g, options, || connect_with(&server.target(), &g, &filters))?;

        let first_step = session.step() as u64;
        let (mut own_steps, mut reported) = (0, (first_step, Instant::now()));
        while !session.should_stop() {
            let feeds = feeds(&model, &data.train, &self.chosen(worker, session.step() as u64, first_step, own_steps))?;
            let tracer = (worker == 0 && own_steps == TRACED_STEP).then(Tracer::new);
            let options = tracer.iter().fold(RunOptions::new(), RunOptions::traced_by);
            let outcome = session.run_with(&options, &feeds, (model.loss, model.train))?;
            own_steps += 1;
            let (Some((loss, ())), Some(writer)) = (outcome, &writer) else { continue };
            let step = session.step() as u64;
            if let Some(trace) = tracer.map(|tracer| tracer.take()) {
                writer.add_trace("training step", &trace, step as i64)?;
                trace.write_chrome_trace(self.logdir.join(TRACE_FILE))?;
            }
            if step / per_epoch > reported.0 / per_epoch {
                let speed = (step - reported.0) as f64 * BATCH as f64 / reported.1.elapsed().as_secs_f64();
                let (loss, accuracy) = (loss.scalar::<f32>()?, test_accuracy(session.session(), &model, data)?);
                writer.add_scalar("test_accuracy", accuracy as f32, step as i64)?;
                let (epoch, epochs) = ((step / per_epoch).min(self.epochs), self.epochs);
                say!("epoch {epoch}/{epochs}: loss {loss:.4}, accuracy {accuracy:.4}, {speed:.0} images/s");
                reported = (step, Instant::now());
            }
        }
        session.close()?;
        writer.map_or(Ok(()), |writer| writer.flush())
    }

    /// Synchronous workers share the batch of the global step. Asynchronous ones take whole batches in turn.
    fn chosen(&self, worker: usize, step: u64, first_step: u64, own_steps: u64) -> Vec<usize> {
        let (workers, per_epoch) = (self.arguments.workers as usize, steps_per_epoch(self.data));
        let number = if self.arguments.sync { step } else { first_step + own_steps * workers as u64 + worker as u64 };
        let order = epoch_order(self.data, number / per_epoch);
        let batch = order.chunks(BATCH).nth((number % per_epoch) as usize).unwrap_or_default();
        let sharers = if self.arguments.sync { workers } else { 1 };
        // An epoch's last batch may have fewer images than there are workers.
        batch.iter().copied().skip(worker % sharers.min(batch.len())).step_by(sharers).collect()
    }
}

fn follow_launcher(stop: &CancelToken) -> ! {
    std::io::stdin().lines().map_while(|line| line.ok()).filter(|line| line == STOP).for_each(|_| stop.cancel());
    std::process::exit(1)
}
