//! Reading one input ahead of time, and applying a function to its elements on several threads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tensorweir_core::runtime::{CancelRegistration, CancelToken};

use super::crew::stopped;
use super::meter::nanos_since;
use super::{Closure, Context, Crew, Cursor, Desk, Item, Next, Pace, Reader, Stage, Tape, Work};
use crate::support::prelude::*;

pub struct Ahead(Crew<Queue>);

type Chunk = VecDeque<Result<Item>>;
type Answer = Box<dyn FnOnce(Next) + Send>;

struct Queue {
    /// Absent while a thread reads from it.
    input: Option<Reader>,
    function: Option<Arc<Closure>>,
    is_ordered: bool,
    /// In the input's order, by number. One that is under way has no elements yet.
    chunks: VecDeque<(u64, Option<Chunk>)>,
    claimed: u64,
    /// The elements in all chunks.
    held: usize,
    is_reader_blocked: bool,
    waiters: VecDeque<Waiter>,
    pace: Pace,
}

/// A run that waits for an element. Its answer is taken away if the run ends first.
struct Waiter {
    answer: Arc<Mutex<Option<Answer>>>,
    _registration: CancelRegistration,
}

enum Job {
    Fill { number: u64, count: usize, input: Reader, function: Option<Arc<Closure>> },
    Answer(Answer, Next),
}

impl Ahead {
    pub fn open(
        cx: &Context,
        input: &Stage,
        function: Option<Arc<Closure>>,
        is_ordered: bool,
        pace: Pace,
    ) -> Result<Ahead> {
        let start = |cx: &Context| {
            Ok(Queue {
                input: Some(input.open(cx)?),
                function,
                is_ordered,
                chunks: VecDeque::new(),
                claimed: 0,
                held: 0,
                is_reader_blocked: false,
                waiters: VecDeque::new(),
                pace,
            })
        };
        Crew::new(cx, start).map(Ahead)
    }

    /// Waits for the next element.
    pub fn take(&self) -> Next {
        self.0.wait_for(|queue| {
            let next = queue.pop();
            queue.is_reader_blocked = next.is_none();
            next
        })?
    }

    /// Gives `answer` the next element, now or from another thread. If `withdrawn` is raised first, the element stays.
    pub fn ask(&self, withdrawn: &CancelToken, answer: impl FnOnce(Next) + Send + 'static) {
        match self.0.request(|queue| queue.waiters.is_empty().then(|| queue.pop()).flatten()) {
            Ok(None) => {}
            Ok(Some(next)) => return answer(next),
            Err(error) => return answer(Err(error)),
        }
        let answer = Arc::new(Mutex::new(Some(Box::new(answer) as Answer)));
        let theirs = Arc::clone(&answer);
        let _registration = withdrawn.on_cancel(move || refuse(&theirs, stopped()));
        let waiter = Waiter { answer: Arc::clone(&answer), _registration };
        let queued = self.0.request(|queue| {
            queue.waiters.retain(|waiter| waiter.answer.lock().is_some());
            queue.waiters.push_back(waiter);
            queue.pace.note_starved();
        });
        if let Some(error) = queued.err().or_else(|| self.0.context().cancel.is_cancelled().then(stopped)) {
            refuse(&answer, error);
        }
    }

    /// Transfers the position of a whole pipeline, which ends in `stage`, and serves those who came meanwhile.
    pub fn transfer_pipeline(&self, tape: &mut Tape, stage: &Stage) -> Result<()> {
        let mut has_begun = false;
        let outcome = self.0.at_rest(|queue| {
            has_begun = queue.claimed > 0 || !queue.waiters.is_empty();
            stage.transfer(tape, |tape| queue.transfer(tape))
        });
        if has_begun { outcome.and(self.0.request(|_| ())) } else { outcome }
    }

    /// Ends all work, and fails those who wait.
    pub fn stop(&self) {
        let waiters = self.0.dismiss(|queue| std::mem::take(&mut queue.waiters));
        waiters.into_iter().for_each(|waiter| refuse(&waiter.answer, stopped()));
    }
}

fn refuse(answer: &Mutex<Option<Answer>>, error: tensorweir_core::Error) {
    let answer = answer.lock().take();
    answer.into_iter().for_each(|answer| answer(Err(error.clone())));
}

impl Cursor for Ahead {
    fn next(&mut self) -> Next {
        self.take()
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.0.at_rest(|queue| queue.transfer(tape))
    }
}

impl Queue {
    /// The elements that are ready, and the position of the input after them.
    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        let mut ready: Chunk = self.chunks.iter().flat_map(|(_, chunk)| chunk).flatten().cloned().collect();
        tape.field(&mut ready)?;
        self.held = ready.len();
        self.chunks = Some((0, Some(ready))).filter(|_| self.held > 0).into_iter().collect();
        self.input.as_mut().map_or(Ok(()), |input| input.transfer(tape))
    }

    /// The position of the chunk with the next element.
    fn ready_chunk(&self) -> Option<usize> {
        self.chunks.iter().take(if self.is_ordered { 1 } else { usize::MAX }).position(|(_, chunk)| chunk.is_some())
    }

    fn is_exhausted(&self) -> bool {
        self.chunks.is_empty() && self.input.as_ref().is_some_and(Reader::has_ended)
    }

    fn pop(&mut self) -> Option<Next> {
        let Some(position) = self.ready_chunk() else { return self.is_exhausted().then_some(Ok(None)) };
        if self.held + self.pace.chunk() > self.pace.capacity() && self.chunks.iter().all(|chunk| chunk.1.is_some()) {
            self.pace.note_full();
        }
        let chunk = self.chunks[position].1.as_mut()?;
        let item = chunk.pop_front()?;
        if chunk.is_empty() {
            self.chunks.remove(position);
        }
        self.held -= 1;
        Some(item.map(Some))
    }

    fn can_answer(&self) -> bool {
        !self.waiters.is_empty() && (self.ready_chunk().is_some() || self.is_exhausted())
    }

    /// How many elements to read now.
    fn room(&self) -> Option<usize> {
        self.input.as_ref().filter(|input| !input.has_ended())?;
        let (chunk, demand) = (self.pace.chunk(), self.waiters.len() + usize::from(self.is_reader_blocked));
        if self.held + chunk <= self.pace.capacity() { Some(chunk) } else { (self.held < demand).then_some(1) }
    }

    fn deliver(&mut self, number: u64, reserved: usize, chunk: Chunk) {
        self.held = self.held + chunk.len() - reserved;
        let Some(position) = self.chunks.iter().rposition(|&(other, _)| other == number) else { return };
        match chunk.is_empty() {
            true => _ = self.chunks.remove(position),
            false => self.chunks[position].1 = Some(chunk),
        }
    }
}

impl Work for Queue {
    type Job = Job;

    fn pace(&mut self) -> &mut Pace {
        &mut self.pace
    }

    fn has_job(&self) -> bool {
        self.can_answer() || self.room().is_some()
    }

    fn claim(&mut self) -> Option<Job> {
        while self.can_answer() {
            let answer = self.waiters.pop_front()?.answer.lock().take();
            if let Some(answer) = answer {
                return Some(Job::Answer(answer, self.pop()?));
            }
        }
        let count = self.room()?;
        self.claimed += 1;
        self.held += count;
        self.chunks.push_back((self.claimed, None));
        Some(Job::Fill { number: self.claimed, count, input: self.input.take()?, function: self.function.clone() })
    }

    fn perform(job: Job, desk: &Arc<Desk<Queue>>) {
        let (number, count, mut input, function) = match job {
            Job::Answer(answer, next) => return answer(next),
            Job::Fill { number, count, input, function } => (number, count, input, function),
        };
        let began = Instant::now();
        let mut chunk = input.take_up_to(count, desk.context());
        let (read_nanos, mut input) = (nanos_since(began), Some(input));
        if let Some(function) = function {
            desk.update(|queue| queue.input = input.take());
            for item in &mut chunk {
                *item = std::mem::replace(item, Ok(Vec::new())).and_then(|item| function.call(item, desk.context()));
            }
        }
        let nanos = nanos_since(began);
        desk.update(|queue| {
            queue.input = queue.input.take().or(input);
            queue.pace.observe(chunk.iter(), nanos, nanos - read_nanos);
            queue.deliver(number, count, chunk);
        });
    }
}
