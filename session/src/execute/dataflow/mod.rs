//! The executor that starts each task when its inputs exist, on as many threads as have work.
//!
//! The calling thread takes part and can finish the run alone, so helpers affect only speed. A waiting task holds no
//! thread. One lock guards a run's state: it is taken once per task, and never held inside a kernel.

mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
pub(super) use state::Dataflow;
use state::State;
use tensorweir_core::op::{Done, KernelContext, catch_panic};
use tensorweir_core::runtime::{CancelToken, Rendezvous, StepContext, ThreadPool};
use tensorweir_core::wording::listing;
use tensorweir_core::{Error, Result, Tensor};

use super::{Body, Feeds, Limits, Program};
use crate::rendezvous::LocalRendezvous;

struct Run {
    program: Arc<Program>,
    limits: Limits,
    most_helpers: usize,
    is_timed: bool,
    rendezvous: Option<Arc<dyn Rendezvous>>,
    /// Raised on failure, for the kernels that wait.
    abort: CancelToken,
    state: Mutex<State>,
    /// Ends the idle caller's wait.
    has_news: AtomicBool,
}

pub(super) fn run(
    program: &Arc<Program>,
    feeds: Feeds<'_, '_>,
    limits: Limits,
    most_helpers: usize,
    is_timed: bool,
) -> Result<Vec<Tensor>> {
    let rendezvous = program.straight_line.is_none().then(|| Arc::new(LocalRendezvous::new()) as Arc<dyn Rendezvous>);
    let (state, has_news) = (Mutex::new(State::new(program, feeds)), AtomicBool::new(false));
    let run = Arc::new(Run {
        program: Arc::clone(program),
        limits,
        most_helpers,
        is_timed,
        rendezvous,
        abort: CancelToken::new(),
        state,
        has_news,
    });
    let _registration = run.limits.cancel.as_ref().map(|token| {
        let run = Arc::clone(&run);
        token.on_cancel(move || run.wake_caller(&mut run.state.lock()))
    });
    let mut state = run.lead();
    let outcome = match state.failure.clone() {
        Some(error) => Err(error),
        None => Ok(program.fetches.iter().filter_map(|&value| state.use_value(value)).collect()),
    };
    let leftovers = state.release_values();
    drop((state, leftovers));
    if let (Err(error), Some(rendezvous)) = (&outcome, &run.rendezvous) {
        rendezvous.abort(error);
        run.abort.cancel();
    }
    outcome
}

impl Run {
    fn pool(&self) -> &ThreadPool {
        &self.program.environment.pool
    }

    /// The caller's part: works and waits until the run is over.
    fn lead(self: &Arc<Self>) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        loop {
            self.work(&mut state);
            if !state.is_over() {
                self.enforce_limits(&mut state);
            }
            if state.is_over() {
                return state;
            }
            let deadline = self.limits.deadline.filter(|_| state.failure.is_none());
            state.is_caller_idle = true;
            MutexGuard::unlocked(&mut state, || {
                self.pool().help_until(deadline, || self.has_news.load(Ordering::Acquire))
            });
            state.is_caller_idle = false;
            self.has_news.store(false, Ordering::Relaxed);
        }
    }

    /// Runs tasks until none is ready.
    fn work(self: &Arc<Self>, state: &mut MutexGuard<'_, State>) {
        let mut slots = Vec::new();
        while let Some(position) = state.next_ready() {
            if self.enforce_limits(state) {
                break;
            }
            let task = &self.program.tasks[position];
            state.start(task, &mut slots);
            let waits = matches!(task.body, Body::Waiting(_));
            if waits {
                state.waiting.insert(position);
            } else if !self.program.profile.is_cheap(position) {
                self.share_ready_tasks(state);
            }
            state.computing += 1;
            let outcome = MutexGuard::unlocked(state, || self.call_kernel(position, &mut slots));
            state.computing -= 1;
            match outcome {
                Ok(()) if waits => {}
                Ok(()) => state.finish(&self.program, position, &mut slots[task.inputs.len()..]),
                Err(error) => _ = state.failure.get_or_insert(error),
            }
            slots.clear();
        }
        if state.is_over() {
            self.wake_caller(state);
        }
    }

    fn call_kernel(self: &Arc<Self>, position: usize, slots: &mut [Option<Tensor>]) -> Result<()> {
        let (program, task) = (&self.program, &self.program.tasks[position]);
        let input_count = task.inputs.len();
        let inputs = &program.dataflow.own_inputs[..input_count];
        let outputs = &program.dataflow.own_slots[input_count..slots.len()];
        let step = StepContext { pool: self.pool(), rendezvous: self.rendezvous.as_ref(), abort: Some(&self.abort) };
        let began = self.is_timed.then(|| (Instant::now(), ThreadPool::loops_shared_by_this_thread()));
        let outcome = catch_panic(|| match &task.body {
            Body::Immediate(kernel) => {
                kernel(&mut KernelContext::new(slots, inputs, outputs, step))?;
                slots[input_count..].iter().enumerate().try_for_each(|(index, output)| task.check_output(index, output))
            }
            Body::Waiting(start) => {
                let run = Arc::clone(self);
                let done = Done::new(move |outputs| run.resume(position, outputs));
                start(&mut KernelContext::new(slots, inputs, outputs, step), done);
                Ok(())
            }
        });
        if let Some((time, loops)) = began {
            program.profile.record(position, time.elapsed(), ThreadPool::loops_shared_by_this_thread() != loops);
        }
        outcome.map_err(|error| program.blame(error, task, slots[..input_count].iter()))?;
        slots[..input_count].fill(None);
        Ok(())
    }

    /// Takes the results of a waiting task, on whichever thread has them.
    fn resume(self: &Arc<Self>, position: usize, outputs: Result<Vec<Tensor>>) {
        let task = &self.program.tasks[position];
        let checked = outputs.and_then(|outputs| {
            let mut outputs: Vec<_> = outputs.into_iter().map(Some).collect();
            outputs.resize(task.output_dtypes.len(), None);
            outputs.iter().enumerate().try_for_each(|(index, output)| task.check_output(index, output))?;
            Ok(outputs)
        });
        let checked = checked.map_err(|error| self.program.blame(error, task, std::iter::empty()));
        let mut state = self.state.lock();
        state.waiting.remove(&position);
        match checked {
            _ if state.failure.is_some() => {}
            Ok(mut outputs) => state.finish(&self.program, position, &mut outputs),
            Err(error) => state.failure = Some(error),
        }
        if state.is_over() {
            self.wake_caller(&mut state);
        }
        self.share_ready_tasks(&mut state);
    }

    /// Finds one more thread for the ready tasks. That one finds the next, if there is still work to share.
    fn share_ready_tasks(self: &Arc<Self>, state: &mut State) {
        if state.next_ready().is_none() {
        } else if state.is_caller_idle {
            self.wake_caller(state);
        } else if state.helpers < self.most_helpers {
            state.helpers += 1;
            let run = Arc::clone(self);
            self.pool().offer_task(move || {
                let mut state = run.state.lock();
                run.work(&mut state);
                state.helpers -= 1;
            });
        }
    }

    fn wake_caller(&self, state: &mut State) {
        if std::mem::take(&mut state.is_caller_idle) {
            self.has_news.store(true, Ordering::Release);
            self.pool().wake();
        }
    }

    /// Fails the run if it is cancelled or late, and returns whether it is.
    fn enforce_limits(&self, state: &mut State) -> bool {
        let are_reached = self.limits.are_reached();
        if are_reached && state.failure.is_none() {
            state.failure = Some(self.limit_error(state));
        }
        are_reached
    }

    #[cold]
    fn limit_error(&self, state: &State) -> Error {
        let node = |&position: &usize| self.program.node_of(&self.program.tasks[position]);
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
