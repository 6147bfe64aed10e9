//! An event writer that threads can share, and that flushes by itself.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::EventWriter;
use crate::proto::Event;
use crate::storage::Confinement;
use crate::{Error, Result, error};

/// Flushes a set time after the first event that is waiting, when too many wait, and on drop.
///
/// The next call returns the error of a timed flush. An error on drop goes to standard error.
pub struct TimedWriter {
    shared: Arc<Shared>,
    interval: Duration,
    max_queue: usize,
    timer: Option<JoinHandle<()>>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    file: EventWriter,
    waiting: usize,
    /// Without one, the timer sleeps until it is woken.
    deadline: Option<Instant>,
    unreported: Option<Error>,
    is_closed: bool,
}

impl State {
    fn flush(&mut self) -> Result<()> {
        self.deadline = None;
        self.file.flush().map(|()| self.waiting = 0)
    }

    fn report(&mut self, outcome: Result<()>) -> Result<()> {
        self.unreported.take().map_or(outcome, Err)
    }
}

impl TimedWriter {
    /// No event waits longer than `interval`, and no more than `max_queue` of them do.
    pub fn new(file: EventWriter, interval: Duration, max_queue: usize) -> Result<TimedWriter> {
        let state = Mutex::new(State { file, waiting: 0, deadline: None, unreported: None, is_closed: false });
        let shared = Arc::new(Shared { state, changed: Condvar::new() });
        let max_queue = if interval.is_zero() { 0 } else { max_queue };
        let for_timer = Arc::clone(&shared);
        let keep_time = Confinement::inherited_by(move || for_timer.keep_time());
        let spawn = || thread::Builder::new().name("weir-events".to_owned()).spawn(keep_time);
        let timer = (max_queue > 0).then(spawn).transpose();
        let timer = timer.map_err(|cause| error!(ResourceExhausted, "no thread to flush events: {cause}"))?;
        Ok(TimedWriter { shared, interval, max_queue, timer })
    }

    /// The file being written.
    pub fn path(&self) -> PathBuf {
        self.shared.state.lock().file.path().to_owned()
    }

    /// Appends an event. It is taken even if the error of an earlier flush comes back.
    pub fn write(&self, event: &Event) -> Result<()> {
        let mut state = self.shared.state.lock();
        let outcome = state.file.write(event).and_then(|()| {
            state.waiting += 1;
            if state.waiting > self.max_queue {
                return state.flush();
            }
            if state.deadline.is_none() {
                state.deadline = Instant::now().checked_add(self.interval);
                self.shared.changed.notify_one();
            }
            Ok(())
        });
        state.report(outcome)
    }

    /// Makes every event so far visible to readers.
    pub fn flush(&self) -> Result<()> {
        let mut state = self.shared.state.lock();
        let outcome = state.flush();
        state.report(outcome)
    }

    /// Flushes for the last time.
    pub fn close(mut self) -> Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.shared.state.lock().is_closed, true) {
            return Ok(());
        }
        self.shared.changed.notify_one();
        let _ = self.timer.take().map(JoinHandle::join);
        let mut state = self.shared.state.lock();
        let outcome = if state.waiting > 0 { state.flush() } else { Ok(()) };
        state.report(outcome)
    }
}

impl Shared {
    fn keep_time(&self) {
        let mut state = self.state.lock();
        while !state.is_closed {
            match state.deadline {
                None => self.changed.wait(&mut state),
                Some(deadline) if Instant::now() < deadline => _ = self.changed.wait_until(&mut state, deadline),
                Some(_) => {
                    if let Err(error) = state.flush() {
                        state.unreported.get_or_insert(error.context("an earlier flush failed"));
                    }
                }
            }
        }
    }
}

impl Drop for TimedWriter {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            // `eprintln!` would panic if standard error is closed.
            let _ = writeln!(io::stderr(), "tensorweir: events for TensorBoard may be lost: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Code;
    use crate::formats::event::read_events;

    fn await_timer(writer: &TimedWriter) {
        while writer.shared.state.lock().deadline.is_some() {
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[test]
    fn the_timer_flushes_and_its_failure_is_reported_once_by_the_next_call() -> Result<()> {
        let logs = tempfile::tempdir().unwrap();
        let writer = TimedWriter::new(EventWriter::create(&logs)?, Duration::from_millis(1), usize::MAX)?;
        writer.write(&Event::default())?;
        await_timer(&writer);
        assert_eq!(read_events(writer.path())?.count(), 2);
        std::fs::remove_file(writer.path()).unwrap();
        writer.write(&Event::default())?;
        await_timer(&writer);
        std::fs::write(writer.path(), "").unwrap();
        assert_eq!(writer.write(&Event::default()).unwrap_err().code(), Code::NotFound);
        writer.close()
    }

    #[test]
    fn a_full_queue_and_a_drop_flush() -> Result<()> {
        let logs = tempfile::tempdir().unwrap();
        let writer = TimedWriter::new(EventWriter::create(&logs)?, Duration::MAX, 2)?;
        let path = writer.path();
        for visible in [1, 1, 4, 4] {
            writer.write(&Event::default())?;
            assert_eq!(read_events(&path)?.count(), visible);
        }
        drop(writer);
        assert_eq!(read_events(&path)?.count(), 5);
        Ok(())
    }
}
