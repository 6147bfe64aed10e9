//! Training with parameter servers.

mod monitoring;
mod partitions;
mod recovery;
mod replicas;

use std::time::Duration;

use tensorweir::Result;
use tensorweir::distributed::{ConnectOptions, connect_with};
use tensorweir::prelude::*;
use tensorweir::train::{MonitorOptions, MonitoredSession, StopAtStepHook, SyncReplicas};

const ROWS: usize = 7;

/// A model with a dense weight and a table of two shards, which must learn `3 * x + id`.
struct Model<'g> {
    x: Output<'g>,
    ids: Output<'g>,
    loss: Output<'g>,
    weights: [Output<'g>; 2],
}

impl<'g> Model<'g> {
    fn new(g: &'g Graph) -> Model<'g> {
        let (x, ids) = (g.placeholder::<f32>("x", [-1]), g.placeholder::<i64>("ids", [-1]));
        let slope = g.variable("slope", 0f32);
        let partitioner = tensorweir::Partitioner::FixedShards(2);
        let table = g.get_partitioned_variable::<f32>("table", [ROWS], Initializer::zeros(), partitioner);
        let loss = ops::mean(ops::square(x * slope + table.gather(ids) - 3.0 * x - ops::cast(ids, DType::F32)));
        Model { x, ids, loss, weights: [slope.read(), table.read()] }
    }

    /// The joined batches of some workers at a step.
    fn feeds(&self, step: i64, workers: std::ops::Range<usize>) -> [Feed; 2] {
        let examples = (workers.start * 3..workers.end * 3).map(|example| step * 11 + (example * example) as i64);
        let (x, ids): (Vec<_>, Vec<_>) = examples.map(|n| ((n % 5) as f32 / 2.0 - 1.0, n % ROWS as i64)).unzip();
        [self.x.feed(x), self.ids.feed(ids)]
    }

    fn values(&self, session: &Session) -> Result<Vec<f32>> {
        let [slope, table] = session.run(&[], self.weights)?;
        Ok([slope.to_vec()?, table.to_vec()?].concat())
    }
}

fn optimizer<'g>() -> train::Momentum<'g> {
    train::Momentum::new(0.05, 0.5)
}

/// The weights after these steps in one process, on the joined batches of some workers.
fn trained_alone(steps: i64, workers: usize) -> Result<Vec<f32>> {
    let g = tensorweir::graph();
    let model = Model::new(&g);
    let (update, session) = (optimizer().minimize(model.loss)?, Session::new(&g)?);
    session.run(&[], g.initializer())?;
    (0..steps).try_for_each(|step| session.run(&model.feeds(step, 0..workers), update))?;
    model.values(&session)
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    let is_close = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(is_close, "{found:?} is not {expected:?}");
}

/// One worker of a cluster with two parameter servers.
#[derive(Clone)]
struct Worker {
    target: String,
    number: usize,
    /// How many replicas are aggregated, of how many.
    sync: Option<(usize, usize)>,
    last_step: i64,
    checkpoints: Option<std::path::PathBuf>,
}

impl Worker {
    fn new(cluster: &crate::Cluster, number: usize, sync: Option<(usize, usize)>, last_step: i64) -> Worker {
        Worker { target: cluster.target("worker", number as u32), number, sync, last_step, checkpoints: None }
    }

    /// Trains, and gives the last step and weights. `goes_on` sees the step before each, and can end this worker.
    fn train(&self, mut goes_on: impl FnMut(i64) -> bool) -> Result<(i64, Vec<f32>)> {
        let (g, device) = (tensorweir::graph(), format!("/job:worker/task:{}", self.number));
        let (model, update, hook) = train::replica_device_setter(2, &device).scope(&g, || {
            let model = Model::new(&g);
            let Some((wanted, total)) = self.sync else {
                return optimizer().minimize(model.loss).map(|update| (model, train::count_step(update), None));
            };
            let sync = SyncReplicas::new(optimizer(), self.number, total).replicas_to_aggregate(wanted);
            let update = train::count_step(sync.minimize(model.loss)?);
            Ok((model, update, Some(sync.hook()?)))
        })?;
        let options = MonitorOptions::new().chief(self.number == 0).hook(StopAtStepHook::new(self.last_step));
        let options = options.max_wait(Some(Duration::from_secs(90))).save_every(train::Every::Steps(10));
        let options = self.checkpoints.iter().fold(options, MonitorOptions::checkpoint_dir);
        let filters = ConnectOptions::new().device_filter("/job:ps").device_filter(&*device);
        let connect = || connect_with(&self.target, &g, &filters);
        let mut session =
            MonitoredSession::with_sessions(&g, hook.into_iter().fold(options, MonitorOptions::hook), connect)?;
        while !session.should_stop() && goes_on(session.step()) {
            session.run(&model.feeds(session.step(), self.number..self.number + 1), update)?;
        }
        Ok((session.step(), model.values(&session.close()?)?))
    }

    fn spawn(self) -> std::thread::JoinHandle<Result<(i64, Vec<f32>)>> {
        std::thread::spawn(move || self.train(|_| true))
    }
}
