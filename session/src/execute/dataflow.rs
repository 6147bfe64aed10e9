//! The executor that starts each task when its inputs exist, on as many threads as have work.
//!
//! The calling thread takes part and can finish the run alone, so helpers affect only speed. A waiting task holds no
//! thread. One lock guards a run's state: it is taken once per task, and never held inside a kernel.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use tensorweir_core::op::{Done, KernelContext, catch_panic};
use tensorweir_core::runtime::{CancelToken, StepContext, ThreadPool};
use tensorweir_core::storage::Confinement;
use tensorweir_core::wording::listing;
use tensorweir_core::{Error, Result, Tensor};

use super::schedule::{Schedule, Ticket};
use super::watch::Began;
use super::{Body, Limits, Program, Task};
use crate::rendezvous::{LocalRendezvous, Rendezvous};
use crate::sync::{AtomicBool, Mutex, MutexGuard, helpers_in};

struct Run<S> {
    program: Arc<Program>,
    limits: Limits,
    most_helpers: usize,
    is_timed: bool,
    /// That of the calling thread, which helpers take on.
    confinement: Option<Confinement>,
    rendezvous: Option<Arc<dyn Rendezvous>>,
    /// Raised on failure, for the kernels that wait and the loops that are running.
    abort: CancelToken,
    state: Mutex<State<S>>,
    /// Ends the idle caller's wait.
    has_news: AtomicBool,
}

struct State<S> {
    /// Taken when the run is over, so that a helper or a waiting kernel that holds on to the run keeps no tensor alive.
    schedule: Option<S>,
    /// Tasks whose kernels have returned, or will, without their results.
    waiting: BTreeSet<Ticket>,
    /// The first error. No task starts after it.
    failure: Option<Error>,
    /// Threads inside a kernel.
    computing: usize,
    /// Pool threads that have been asked to help and have not left yet.
    helpers: usize,
    is_caller_idle: bool,
}

impl<S: Schedule> State<S> {
    /// The schedule, while tasks may still start and finish.
    fn live(&mut self) -> Option<&mut S> {
        self.schedule.as_mut().filter(|_| self.failure.is_none())
    }

    fn next_ready(&mut self) -> Option<Ticket> {
        self.live()?.next_ready()
    }

    /// Whether the caller can return. After a failure it does not wait for waiting tasks.
    fn is_over(&mut self) -> bool {
        self.computing == 0 && self.live().is_none_or(|schedule| schedule.is_done())
    }
}

type Guard<'a, S> = MutexGuard<'a, State<S>>;

pub(super) fn run(
    program: &Arc<Program>,
    schedule: impl Schedule,
    limits: &Limits,
    rendezvous: Option<Arc<dyn Rendezvous>>,
    most_helpers: usize,
    is_timed: bool,
) -> Result<Vec<Tensor>> {
    let state = State {
        schedule: Some(schedule),
        waiting: BTreeSet::new(),
        failure: None,
        computing: 0,
        helpers: 0,
        is_caller_idle: false,
    };
    let run = Arc::new(Run {
        program: Arc::clone(program),
        limits: limits.clone(),
        most_helpers,
        is_timed,
        confinement: Confinement::current(),
        rendezvous: rendezvous
            .or_else(|| program.straight_line.is_none().then(|| Arc::new(LocalRendezvous::default()) as _)),
        abort: CancelToken::new(),
        state: Mutex::new(state),
        has_news: AtomicBool::new(false),
    });
    let _registration = limits.cancel.as_ref().map(|token| {
        let run = Arc::clone(&run);
        token.on_cancel(move || {
            run.enforce_limits(&mut run.state.lock());
            // Even if this run is just failing by itself, its requests must be void before an outer run returns.
            run.abort.cancel();
        })
    });
    let mut state = run.lead();
    let (schedule, failure) = (state.schedule.take(), state.failure.clone());
    drop(state);
    if let (Some(error), Some(rendezvous)) = (&failure, &run.rendezvous) {
        rendezvous.abort(error);
        // The thread that failed may not have come to this yet, and requests must be withdrawn before we return.
        run.abort.cancel();
    }
    failure.map_or_else(|| schedule.expect("only the caller takes the schedule").results(program), Err)
}

impl<S: Schedule> Run<S> {
    fn pool(&self) -> &ThreadPool {
        &self.program.pool
    }

    /// The caller's part: works and waits until the run is over.
    fn lead(self: &Arc<Self>) -> Guard<'_, S> {
        let mut state = self.state.lock();
        loop {
            self.work(&mut state);
            self.enforce_limits(&mut state);
            if state.is_over() {
                return state;
            }
            let deadline = self.limits.deadline.filter(|_| state.failure.is_none());
            state.is_caller_idle = true;
            MutexGuard::unlocked(&mut state, || {
                helpers_in(self.pool()).help_until(deadline, || self.has_news.load(Ordering::Acquire))
            });
            state.is_caller_idle = false;
            self.has_news.store(false, Ordering::Relaxed);
        }
    }

    /// Runs tasks until none is ready.
    fn work(self: &Arc<Self>, state: &mut Guard<'_, S>) {
        let mut slots = Vec::new();
        while let Some(ticket) = state.next_ready() {
            if self.enforce_limits(state) {
                break;
            }
            if let Err(error) = self.take_turn(state, ticket, &mut slots) {
                self.fail(state, error);
            }
            slots.clear();
        }
        self.wake_caller_if_over(state);
    }

    fn take_turn(
        self: &Arc<Self>,
        state: &mut Guard<'_, S>,
        ticket: Ticket,
        slots: &mut Vec<Option<Tensor>>,
    ) -> Result<()> {
        if !state.live().map_or(Ok(false), |schedule| schedule.start(&self.program, ticket, slots))? {
            return Ok(());
        }
        let task = &self.program.tasks[ticket.task];
        slots.resize(task.inputs.len() + task.output_dtypes.len(), None);
        if task.body.waits() {
            state.waiting.insert(ticket);
        } else if !self.program.profile.is_cheap(ticket.task) {
            self.share_ready_tasks(state);
        }
        state.computing += 1;
        let place = state.schedule.as_ref().map_or((0, 0), |schedule| schedule.place(ticket));
        let outcome = MutexGuard::unlocked(state, || self.call_kernel(ticket, place, slots));
        state.computing -= 1;
        if let (Ok(()), false, Some(schedule)) = (&outcome, task.body.waits(), state.live()) {
            schedule.finish(&self.program, ticket, &mut slots[task.inputs.len()..]);
        }
        outcome
    }

    fn call_kernel(self: &Arc<Self>, ticket: Ticket, place: (u64, usize), slots: &mut [Option<Tensor>]) -> Result<()> {
        let (program, task) = (&self.program, &self.program.tasks[ticket.task]);
        let input_count = task.inputs.len();
        let (inputs, outputs) = (&program.own_inputs[..input_count], &program.own_slots[input_count..slots.len()]);
        let step = StepContext { pool: self.pool(), abort: Some(&self.abort) };
        let began = self.is_timed.then(|| (Instant::now(), ThreadPool::loops_shared_by_this_thread()));
        let watched = self.limits.watch.as_ref().map(|_| Began::now());
        let done = || {
            let run = Arc::clone(self);
            Done::new(move |outputs| {
                run.resume(ticket, watched, outputs.map(|all| all.into_iter().map(Some).collect()))
            })
        };
        let outcome = catch_panic(|| {
            if let (Body::Transfer(transfer), Some(rendezvous)) = (&task.body, &self.rendezvous) {
                let (key, run) = (transfer.key(place), Arc::clone(self));
                if transfer.is_send {
                    return rendezvous.send(&key, slots[0].take());
                }
                rendezvous.receive(
                    &key,
                    Box::new(move |tensor| run.resume(ticket, watched, tensor.map(|tensor| vec![tensor]))),
                );
                return Ok(());
            }
            let cx = &mut KernelContext::new(slots, inputs, outputs, step);
            match &task.body {
                Body::Immediate(kernel) => kernel(cx)?,
                Body::Nested(nested) => nested.run_in(cx, &self.limits.cancelled_by(&self.abort))?,
                Body::Launch(launch) => launch.run_in(cx, &self.limits.cancelled_by(&self.abort))?,
                Body::Waiting(start) => start(cx, done()),
                Body::Detached(nested) => nested.detach(cx, self.limits.cancelled_by(&self.abort), done()),
                Body::Flow(_) | Body::Transfer(_) => unreachable!("these have no kernel"),
            }
            let outputs = slots[input_count..].iter().enumerate().filter(|_| !task.body.waits());
            outputs.into_iter().try_for_each(|(index, output)| task.check_output(index, output))
        });
        if let Some((time, loops)) = began {
            program.profile.record(ticket.task, time.elapsed(), ThreadPool::loops_shared_by_this_thread() != loops);
        }
        let outcome =
            outcome.and_then(|()| self.observe(task, watched.filter(|_| !task.body.waits()), &slots[input_count..]));
        outcome.map_err(|error| program.blame(error, task, slots[..input_count].iter()))?;
        slots[..input_count].fill(None);
        Ok(())
    }

    #[inline]
    fn observe(&self, task: &Task, began: Option<Began>, outputs: &[Option<Tensor>]) -> Result<()> {
        self.limits
            .watch
            .as_ref()
            .zip(began)
            .map_or(Ok(()), |(watch, began)| watch.observe(&self.program, task, began, outputs))
    }

    /// Takes the results of a waiting task, on whichever thread has them.
    fn resume(self: &Arc<Self>, ticket: Ticket, began: Option<Began>, outputs: Result<Vec<Option<Tensor>>>) {
        let task = &self.program.tasks[ticket.task];
        let checked = outputs.and_then(|mut outputs| {
            outputs.resize(task.output_dtypes.len(), None);
            outputs.iter().enumerate().try_for_each(|(index, output)| task.check_output(index, output))?;
            self.observe(task, began, &outputs).map(|()| outputs)
        });
        let checked = checked.map_err(|error| self.program.blame(error, task, std::iter::empty()));
        let mut state = self.state.lock();
        state.waiting.remove(&ticket);
        match (checked, state.live()) {
            (_, None) => {}
            (Ok(mut outputs), Some(schedule)) => schedule.finish(&self.program, ticket, &mut outputs),
            (Err(error), Some(_)) => self.fail(&mut state, error),
        }
        self.wake_caller_if_over(&mut state);
        self.share_ready_tasks(&mut state);
    }

    /// Finds one more thread for the ready tasks. That one finds the next, if there is still work to share.
    fn share_ready_tasks(self: &Arc<Self>, state: &mut State<S>) {
        if state.next_ready().is_none() {
        } else if state.is_caller_idle {
            self.wake_caller(state);
        } else if state.helpers < self.most_helpers {
            state.helpers += 1;
            let run = Arc::clone(self);
            helpers_in(self.pool()).offer_task(move || {
                let _confined = Confinement::adopt(run.confinement.clone());
                let mut state = run.state.lock();
                run.work(&mut state);
                state.helpers -= 1;
            });
        }
    }

    fn wake_caller(&self, state: &mut State<S>) {
        if std::mem::take(&mut state.is_caller_idle) {
            self.has_news.store(true, Ordering::Release);
            helpers_in(self.pool()).wake();
        }
    }

    fn wake_caller_if_over(&self, state: &mut State<S>) {
        if state.is_over() {
            self.wake_caller(state);
        }
    }

    /// Counts as computing while it tells the others, so that their requests are withdrawn before the caller returns.
    fn fail(&self, state: &mut Guard<'_, S>, error: Error) {
        if state.failure.is_none() {
            state.failure = Some(error);
            state.computing += 1;
            MutexGuard::unlocked(state, || self.abort.cancel());
            state.computing -= 1;
            self.wake_caller_if_over(state);
        }
    }

    /// Fails an unfinished run if it is cancelled or late, and returns whether it did.
    fn enforce_limits(&self, state: &mut Guard<'_, S>) -> bool {
        let must_end = self.limits.are_reached() && state.live().is_some_and(|schedule| !schedule.is_done());
        if must_end {
            let error = self.limit_error(state);
            self.fail(state, error);
        }
        must_end
    }

    #[cold]
    fn limit_error(&self, state: &mut State<S>) -> Error {
        let node = |ticket: &Ticket| self.program.node_of(&self.program.tasks[ticket.task]);
        // A Recv only waits for some other node, which tells the user more.
        let waiting: Vec<_> = state.waiting.iter().map(node).filter(|node| node.is_original()).collect();
        self.limits.error(&match (&waiting[..], state.next_ready()) {
            ([], Some(next)) => format!("before node {:?}", node(&next).name()),
            ([], None) => "while nodes were computing".to_owned(),
            _ => {
                let names = waiting.iter().map(|node| format!("{:?} ({})", node.name(), node.op().name()));
                format!("while waiting for {}", listing(names, 8))
            }
        })
    }
}
