//! Training through the death of a parameter server's process.

use std::cell::RefCell;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tensorweir::distributed::{ClusterSpec, Server, ServerOptions, connect};
use tensorweir::prelude::*;
use tensorweir::train::{Every, MonitorOptions, MonitoredSession, StopAtStepHook};
use tensorweir::{Code, Error, Result};

use crate::{Served, WEIR};

const LAST_STEP: i64 = 40;

/// A parameter server in a process of its own, and a worker in this one.
pub struct Cluster {
    /// The program and arguments that stand for `weir`.
    launcher: Vec<String>,
    folder: tempfile::TempDir,
    spec: ClusterSpec,
    ps: RefCell<Option<Served>>,
    worker: Server,
}

impl Cluster {
    pub fn start(launcher: &[&str], ps_host: &str, worker_host: &str, options: ServerOptions) -> Result<Cluster> {
        let launcher: Vec<_> = launcher.iter().map(|&word| word.to_owned()).collect();
        let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind((worker_host, 0)).unwrap());
        let spec = ClusterSpec::new().job("worker", [listener.local_addr().unwrap().to_string()]);
        let ps = serve(&launcher, folder.path(), &spec.clone().job("ps", [format!("{ps_host}:0")]));
        let spec = spec.job("ps", [&ps.address]);
        let worker = Server::on_listener(listener, &spec, "worker", 0, &options.allow_path(folder.path()))?;
        Ok(Cluster { launcher, folder, spec, ps: Some(ps).into(), worker })
    }

    pub fn kill_ps(&self) {
        assert_eq!(self.ps.take().unwrap().end_with("KILL").0, None);
    }

    pub fn revive_ps(&self) {
        self.ps.borrow_mut().get_or_insert_with(|| serve(&self.launcher, self.folder.path(), &self.spec));
    }

    /// Trains with a checkpoint every ten steps, and checks that the result is that of an undisturbed process. Before
    /// each step, `harm` sees the steps so far. `repair` is called once the session has noticed. Gives all steps.
    pub fn train(&self, mut harm: impl FnMut(&[i64]), mut repair: impl FnMut()) -> Result<Vec<i64>> {
        let (g, mut causes, mut steps) = (tensorweir::graph(), Vec::<Error>::new(), Vec::new());
        let (slope, update) = train::replica_device_setter(1, "/job:worker/task:0").scope(&g, || model(&g))?;
        let options = MonitorOptions::new()
            .checkpoint_dir(self.folder.path())
            .save_every(Every::Steps(10))
            .max_wait(Some(Duration::from_secs(90)))
            .hook(StopAtStepHook::new(LAST_STEP))
            .on_wait(|cause| {
                causes.push(cause.clone());
                repair();
            });
        let mut session = MonitoredSession::with_sessions(&g, options, || connect(&self.worker.target(), &g))?;
        while !session.should_stop() {
            steps.push(session.step());
            harm(&steps);
            session.run(&feeds(session.step()), update)?;
        }
        assert_eq!(session.close()?.run(&[], slope)?, trained_alone()?);
        let names_the_task = |cause: &Error| cause.message().contains("/job:ps/replica:0/task:0");
        assert!(causes[0].code() == Code::Unavailable && causes.iter().all(names_the_task), "{causes:?}");
        Ok(steps)
    }
}

/// Another test's connection may hold the port for a moment.
fn serve(launcher: &[String], folder: &Path, spec: &ClusterSpec) -> Served {
    let mut command = Command::new(&launcher[0]);
    command.args(&launcher[1..]).args(["serve", "--allow-path"]).arg(folder);
    command.env("TF_CONFIG", format!(r#"{{"cluster": {}, "task": {{"type": "ps"}}}}"#, spec.to_json()));
    for _ in 0..100 {
        match Served::start(&mut command) {
            Err((_, log)) if log.contains("cannot listen") => std::thread::sleep(Duration::from_millis(200)),
            outcome => return outcome.unwrap(),
        }
    }
    panic!("the port never became free");
}

/// It learns so slowly that a lost or repeated update, or lost momentum, shows in the end.
fn model(g: &Graph) -> Result<(Variable<'_>, Operation<'_>)> {
    let (x, slope) = (g.placeholder::<f32>("x", [1]), g.variable("slope", 0f32));
    let update = train::Momentum::new(0.001, 0.5).minimize(ops::sum(ops::square(x * slope - 3.0 * x)))?;
    Ok((slope, train::count_step(update)))
}

fn feeds(step: i64) -> [Feed; 1] {
    [Feed::named("x", [1.0 + (step % 3) as f32])]
}

fn trained_alone() -> Result<Tensor> {
    let g = tensorweir::graph();
    let ((slope, update), session) = (model(&g)?, Session::new(&g)?);
    session.run(&[], g.initializer())?;
    (0..LAST_STEP).try_for_each(|step| session.run(&feeds(step), update))?;
    session.run(&[], slope)
}

/// Whether the last of the steps is this one, for the first time.
pub fn has_just_reached(steps: &[i64], step: i64) -> bool {
    steps.iter().position(|&seen| seen == step) == Some(steps.len() - 1)
}

#[test]
fn training_goes_on_from_the_checkpoint_after_sigkill_and_a_restart() -> Result<()> {
    let cluster = Cluster::start(&[WEIR], "127.0.0.1", "127.0.0.1", ServerOptions::new())?;
    let harm = |steps: &[i64]| {
        if has_just_reached(steps, 25) {
            cluster.kill_ps();
        }
    };
    assert_eq!(cluster.train(harm, || cluster.revive_ps())?, Vec::from_iter((0..=25).chain(20..LAST_STEP)));
    Ok(())
}
