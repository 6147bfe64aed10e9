//! The threads of a stage that works ahead.
//!
//! They are not the session's: they block on files and on each other, and they outlive runs.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tensorweir_core::Error;
use tensorweir_core::runtime::{CancelRegistration, ThreadPool};

use super::meter::idly;
use super::threads::spawn;
use super::{Context, Pace};
use crate::support::prelude::*;

/// The state of a stage, which is kept under one lock and says what there is to do.
pub trait Work: Send + Sized + 'static {
    type Job: Send;

    /// It says how many threads may take jobs. With none, the reader does them itself.
    fn pace(&mut self) -> &mut Pace;

    fn has_job(&self) -> bool;

    fn claim(&mut self) -> Option<Self::Job>;

    /// Runs outside the lock, and hands in its results through [`Desk::update`].
    fn perform(job: Self::Job, desk: &Arc<Desk<Self>>);
}

pub struct Desk<W> {
    cx: Context,
    shift: Mutex<Shift<W>>,
    job_offered: Condvar,
    progressed: Condvar,
}

struct Shift<W> {
    work: W,
    hired: Vec<JoinHandle<()>>,
    idle: usize,
    busy: usize,
    /// No job starts until an element is asked for, at first and after the position has been saved.
    is_open: bool,
    /// The callers that wait for all jobs to end.
    pauses: usize,
}

impl<W> Shift<W> {
    fn may_start_jobs(&self) -> bool {
        self.is_open && self.pauses == 0
    }
}

/// Dropping it stops the threads.
pub struct Crew<W: Work> {
    desk: Arc<Desk<W>>,
    _registrations: [CancelRegistration; 2],
}

impl<W: Work> Crew<W> {
    /// `start` gets the context in which to open the stage's inputs, so that they stop with the crew.
    pub fn new(cx: &Context, start: impl FnOnce(&Context) -> Result<W>) -> Result<Crew<W>> {
        let (cx, link) = cx.cancellable();
        let shift = Shift { work: start(&cx)?, hired: Vec::new(), idle: 0, busy: 0, is_open: false, pauses: 0 };
        let desk = Arc::new(Desk { cx, shift: shift.into(), job_offered: Condvar::new(), progressed: Condvar::new() });
        let cancelled = Arc::clone(&desk);
        let alarm = desk.cx.cancel.on_cancel(move || {
            let _shift = cancelled.shift.lock();
            cancelled.job_offered.notify_all();
            cancelled.progressed.notify_all();
        });
        Ok(Crew { desk, _registrations: [link, alarm] })
    }

    pub fn context(&self) -> &Context {
        &self.desk.cx
    }

    /// Changes the state on the reader's behalf, and sets the threads to work.
    pub fn request<T>(&self, change: impl FnOnce(&mut W) -> T) -> Result<T> {
        let mut shift = self.desk.shift.lock();
        shift.is_open = true;
        let outcome = change(&mut shift.work);
        self.desk.offer_job(&mut shift).map(|()| outcome)
    }

    /// Waits until `poll` gives something.
    pub fn wait_for<T>(&self, mut poll: impl FnMut(&mut W) -> Option<T>) -> Result<T> {
        let desk = &self.desk;
        let mut shift = desk.shift.lock();
        shift.is_open = true;
        let mut has_waited = false;
        loop {
            let outcome = poll(&mut shift.work);
            if outcome.is_none() && !std::mem::replace(&mut has_waited, true) {
                shift.work.pace().note_starved();
            }
            desk.offer_job(&mut shift)?;
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
            desk.check_wanted()?;
            match (shift.work.pace().threads() == 0).then(|| shift.work.claim()).flatten() {
                Some(job) => MutexGuard::unlocked(&mut shift, || W::perform(job, desk)),
                None => idly(|| desk.progressed.wait(&mut shift)),
            }
        }
    }

    /// Lets `look` at the state once no job is under way. The crew then rests until it is asked again, so a whole
    /// pipeline can be brought to a stand from its end.
    pub fn at_rest<T>(&self, look: impl FnOnce(&mut W) -> Result<T>) -> Result<T> {
        let mut shift = self.desk.shift.lock();
        shift.pauses += 1;
        self.desk.progressed.wait_while(&mut shift, |shift| shift.busy > 0 && !self.desk.cx.cancel.is_cancelled());
        shift.pauses -= 1;
        shift.is_open = false;
        self.desk.check_wanted().and_then(|()| look(&mut shift.work))
    }

    /// Cancels the jobs under way, and changes the state a last time.
    pub fn dismiss<T>(&self, change: impl FnOnce(&mut W) -> T) -> T {
        self.desk.cx.cancel.cancel();
        change(&mut self.desk.shift.lock().work)
    }
}

impl<W: Work> Drop for Crew<W> {
    fn drop(&mut self) {
        self.desk.cx.cancel.cancel();
        let hired = std::mem::take(&mut self.desk.shift.lock().hired);
        // A thread inside the user's own iterator cannot be interrupted. It ends by itself once that returns.
        if !self.desk.cx.may_stall() {
            let others = hired.into_iter().filter(|worker| worker.thread().id() != thread::current().id());
            idly(|| others.for_each(|worker| _ = worker.join()));
        }
    }
}

impl<W: Work> Desk<W> {
    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Hands in a job's results.
    pub fn update(self: &Arc<Self>, change: impl FnOnce(&mut W)) {
        let mut shift = self.shift.lock();
        change(&mut shift.work);
        // Should no thread start, the reader's next call says so.
        _ = self.offer_job(&mut shift);
        drop(shift);
        self.progressed.notify_all();
    }

    fn check_wanted(&self) -> Result<()> {
        if self.cx.cancel.is_cancelled() { Err(stopped()) } else { Ok(()) }
    }

    /// Finds a thread for the next job. That one finds the next in turn.
    fn offer_job(self: &Arc<Self>, shift: &mut Shift<W>) -> Result<()> {
        let may_hire = shift.hired.len() < shift.work.pace().threads() && !self.cx.cancel.is_cancelled();
        if !(shift.may_start_jobs() && (shift.idle > 0 || may_hire) && shift.work.has_job()) {
        } else if shift.idle > 0 {
            self.job_offered.notify_one();
        } else {
            let desk = Arc::clone(self);
            match spawn(move || desk.serve()) {
                Ok(worker) => shift.hired.push(worker),
                Err(error) if shift.hired.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn serve(self: Arc<Self>) {
        let mut shift = self.shift.lock();
        while !self.cx.cancel.is_cancelled() {
            let Some(job) = shift.may_start_jobs().then(|| shift.work.claim()).flatten() else {
                shift.idle += 1;
                self.job_offered.wait(&mut shift);
                shift.idle -= 1;
                continue;
            };
            if shift.work.pace().threads() > 1 {
                ThreadPool::keep_loops_on_this_thread();
            }
            shift.busy += 1;
            _ = self.offer_job(&mut shift);
            MutexGuard::unlocked(&mut shift, || self.cx.meter.measure(|| W::perform(job, &self)));
            shift.busy -= 1;
            if shift.pauses > 0 {
                self.progressed.notify_all();
            }
        }
    }
}

#[cold]
pub(super) fn stopped() -> Error {
    error!(Cancelled, "the iterator was dropped or initialized anew")
}
