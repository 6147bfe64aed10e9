//! A session that sets up its variables, calls hooks, and recovers when a task fails.

mod hook;
mod hooks;
mod options;
mod scaffold;

use std::fmt;
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub use hook::{Hook, HookContext};
pub use hooks::{CheckpointHook, Every, NanHook, StepCounterHook, StopAtStepHook, SummaryHook};
pub use options::MonitorOptions;
use scaffold::{FINISHED, Scaffold};
use tensorweir_core::{Code, Error, Feed, Graph, Result, Tensor, bail, ensure, error};
use tensorweir_session::{Fetches, RunOptions, Session};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A session for a training loop, on one machine or as one worker of a cluster.
///
/// The chief restores the latest checkpoint or initializes the variables, and the other workers wait for that. When a
/// step fails with `Unavailable` or `Aborted`, each makes a new session and does the same again, though variables that
/// have all survived are kept. Local variables, tables and iterators start afresh in each new session.
///
/// Call [`close`](MonitoredSession::close) at the end. Merely dropping the session counts as a crash: nothing is
/// saved, and the other workers expect this one back.
pub struct MonitoredSession<'g> {
    options: MonitorOptions<'g>,
    connect: Box<dyn FnMut() -> Result<Session> + 'g>,
    scaffold: Scaffold,
    cx: HookContext,
    /// The error that ended training. The variables may then be unfit to save.
    failure: Option<Error>,
}

fn is_passing(error: &Error) -> bool {
    matches!(error.code(), Code::Unavailable | Code::Aborted)
}

impl<'g> MonitoredSession<'g> {
    /// A monitored local session. The graph must have all its variables by now.
    #[track_caller]
    pub fn new(graph: &'g Graph, options: MonitorOptions<'g>) -> Result<Self> {
        // A local session has no task to lose, and its variables would not survive a new one.
        let session = Session::new(graph)?;
        Self::with_sessions(graph, options, move || Ok(session.clone()))
    }

    /// Like [`new`](MonitoredSession::new), with the sessions that `connect` makes for `graph`.
    ///
    /// # Errors
    /// `DeadlineExceeded` or `Cancelled` if waiting ends before the variables are ready.
    #[track_caller]
    pub fn with_sessions(
        graph: &'g Graph,
        mut options: MonitorOptions<'g>,
        mut connect: impl FnMut() -> Result<Session> + 'g,
    ) -> Result<Self> {
        graph.check()?;
        let build = || graph.name_scope("monitored_session/", || Scaffold::new(graph, &options));
        let mut scaffold = graph.as_caller(|| graph.init_scope(build))?;
        if let Some((folder, saver)) = scaffold.checkpoints.clone() {
            // It comes last, so that it saves nothing that another hook refuses.
            options.hooks.push(Box::new(CheckpointHook::new(saver, folder.join("model.ckpt"), options.save_every)));
        }
        let cx = establish(&mut options, &mut scaffold, &mut connect, None)?;
        Ok(MonitoredSession { options, connect: Box::new(connect), scaffold, cx, failure: None })
    }

    /// Runs one step with the hooks. It gives `None` if the step did not finish: because it failed and the session has
    /// recovered, or because the data has ended or training is stopping.
    ///
    /// A failed step is never repeated, since some of its updates may have been applied.
    pub fn run<F: Fetches>(&mut self, feeds: &[Feed], fetches: F) -> Result<Option<F::Values>> {
        self.run_with(&RunOptions::new(), feeds, fetches)
    }

    /// Like [`run`](MonitoredSession::run), with a timeout, tracing or checks. To cancel, use
    /// [`MonitorOptions::cancelled_by`]: a token in `options` is ignored.
    pub fn run_with<F: Fetches>(
        &mut self,
        options: &RunOptions,
        feeds: &[Feed],
        fetches: F,
    ) -> Result<Option<F::Values>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if self.should_stop() {
            return Ok(None);
        }
        let mut values = None;
        if let Err(error) = self.step_with_hooks(options, feeds, fetches, &mut values) {
            let cause = self.cx.interrupter.cause.get().cloned().unwrap_or(error);
            self.recover(cause).inspect_err(|error| self.failure = Some(error.clone()))?;
        }
        Ok(values)
    }

    /// Whether training is over: a hook or the chief says so, the data has ended, or it was cancelled or has failed.
    pub fn should_stop(&self) -> bool {
        self.cx.stop_requested || self.cx.is_cancelled() || self.failure.is_some()
    }

    /// The global step as it was last seen. It goes back when a checkpoint is restored.
    pub fn step(&self) -> i64 {
        self.cx.step
    }

    /// The current session, for runs without hooks or recovery, such as an evaluation.
    pub fn session(&self) -> &Session {
        &self.cx.session
    }

    /// Ends the hooks, which saves a last checkpoint, and gives back the plain session. The chief also tells the other
    /// workers to stop, unless it was cancelled. After a failure this only returns that error.
    pub fn close(mut self) -> Result<Session> {
        self.failure.map_or(Ok(()), Err)?;
        let cx = &mut self.cx;
        if cx.is_chief {
            if !cx.is_cancelled() {
                cx.finish_training()?;
            }
            cx.step = cx.session.run(&[], cx.progress.reads[0])?.scalar()?;
        }
        let outcomes: Vec<_> = self.options.hooks.iter_mut().map(|hook| hook.end(cx)).collect();
        outcomes.into_iter().collect::<Result<()>>().map(|()| self.cx.session)
    }

    /// Sets `values` as soon as the step itself has finished.
    fn step_with_hooks<F: Fetches>(
        &mut self,
        options: &RunOptions,
        feeds: &[Feed],
        fetches: F,
        values: &mut Option<F::Values>,
    ) -> Result<()> {
        let (cx, hooks) = (&mut self.cx, &mut self.options.hooks);
        let wanted = hooks.iter_mut().map(|hook| hook.before_run(cx)).collect::<Result<Vec<_>>>()?;
        let options = options.clone().cancelled_by(&cx.interrupter.token);
        let reads = Some(cx.progress.reads).filter(|_| !cx.reads_progress_afterwards);
        let (own, for_hooks, progress) = cx.session.run_with(&options, feeds, (fetches, wanted, reads))?;
        *values = Some(own);
        let [step, generation]: [Tensor; 2] = progress.map_or_else(|| cx.run(&[], cx.progress.reads), Ok)?;
        let generation: i64 = generation.scalar()?;
        let is_current = generation == cx.generation || generation == FINISHED;
        ensure!(is_current, Aborted, "the chief has begun to set up the variables again");
        cx.step = step.scalar()?;
        cx.stop_requested |= generation == FINISHED;
        hooks.iter_mut().zip(for_hooks).try_for_each(|(hook, values)| hook.after_run(cx, &values))
    }

    fn recover(&mut self, cause: Error) -> Result<()> {
        let are_variables_lost = || match self.scaffold.missing(&self.cx) {
            Ok(missing) => !missing.is_empty(),
            Err(error) => is_passing(&error),
        };
        match cause.code() {
            Code::OutOfRange => self.cx.request_stop(),
            Code::Cancelled if self.cx.is_cancelled() => {}
            code if is_passing(&cause) || (code == Code::FailedPrecondition && are_variables_lost()) => {
                self.cx = establish(&mut self.options, &mut self.scaffold, &mut self.connect, Some(cause))?;
            }
            _ => return Err(cause),
        }
        Ok(())
    }
}

/// Keeps making sessions until one has its variables ready.
fn establish(
    options: &mut MonitorOptions<'_>,
    scaffold: &mut Scaffold,
    connect: &mut dyn FnMut() -> Result<Session>,
    mut reported: Option<Error>,
) -> Result<HookContext> {
    reported.iter().for_each(&mut options.on_wait);
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    let (wake, woken) = mpsc::channel();
    let _registration = options.cancel.on_cancel(move || _ = wake.send(()));
    loop {
        if reported.is_some() {
            options.hooks.iter_mut().for_each(|hook| hook.before_recovery());
        }
        let cause = match connect().and_then(|session| prepare(options, scaffold, session)) {
            Err(cause) if is_passing(&cause) => cause,
            outcome => return outcome,
        };
        if reported.as_ref() != Some(&cause) {
            (options.on_wait)(&cause);
        }
        let left = options.max_wait.map_or(pause, |limit| limit.saturating_sub(began.elapsed()));
        if left.is_zero() {
            return Err(error!(DeadlineExceeded, "gave up after {:.1?}: {}", began.elapsed(), cause.message()));
        }
        if woken.recv_timeout(pause.min(left)).is_ok() {
            bail!(Cancelled, "cancelled while waiting: {}", cause.message());
        }
        (reported, pause) = (Some(cause), LONGEST_PAUSE.min(pause * 2));
    }
}

fn prepare(options: &mut MonitorOptions<'_>, scaffold: &mut Scaffold, session: Session) -> Result<HookContext> {
    let interrupter = hook::Interrupter::default();
    let token = interrupter.token.clone();
    let mut cx = HookContext {
        session,
        progress: scaffold.progress,
        is_chief: options.is_chief,
        step: 0,
        stop_requested: false,
        generation: 0,
        reads_progress_afterwards: false,
        interrupter,
        user_cancel: options.cancel.clone(),
        _on_user_cancel: options.cancel.on_cancel(move || token.cancel()),
    };
    let mut steps = |cx: &mut HookContext| {
        if cx.is_chief { scaffold.set_up(cx) } else { scaffold.join(cx) }?;
        cx.step = cx.run(&[], cx.progress.reads[0])?.scalar()?;
        options.hooks.iter_mut().try_for_each(|hook| hook.after_create_session(cx))?;
        if cx.is_chief { scaffold.publish(cx) } else { Ok(()) }
    };
    steps(&mut cx).map_err(|error| cx.interrupter.cause.get().cloned().unwrap_or(error)).map(|()| cx)
}

impl fmt::Debug for MonitoredSession<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MonitoredSession").field(&self.cx).finish()
    }
}
