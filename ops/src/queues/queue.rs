//! A queue's state in a session.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use tensorweir_cpu::Philox;

use super::counter::Service;
use super::layout::{Layout, Order};
use crate::lists::pieces::row;
use crate::random::seeded_stream;
use crate::support::prelude::*;

type Element = Vec<Tensor>;

pub(super) struct Queue {
    name: String,
    pub layout: Arc<Layout>,
    pub elements: VecDeque<Element>,
    pub is_closed: bool,
    /// For a shuffling queue, its random stream and the number of words drawn from it.
    draws: Option<(Philox, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Portion {
    One,
    Batch,
    /// A batch, which is smaller if a closed queue has no more.
    UpTo,
}

pub(super) enum Request {
    Put(Element),
    /// A batch, and those of its rows that are still to go in.
    PutRows(Vec<Tensor>, Range<usize>),
    /// Waits behind the enqueues that came before it.
    Close,
    /// Elements are taken as they come, so that a batch may be larger than the queue.
    Take {
        portion: Portion,
        wanted: usize,
        taken: Vec<Element>,
        layout: Arc<Layout>,
    },
}

impl Queue {
    pub fn new(name: &str, layout: Arc<Layout>) -> Queue {
        let draws = match layout.order {
            Order::Shuffle { seeds: [seed, seed2], .. } => Some((seeded_stream(seed, seed2), 0)),
            _ => None,
        };
        Queue { name: name.to_owned(), layout, elements: VecDeque::new(), is_closed: false, draws }
    }

    fn room(&self) -> usize {
        self.layout.capacity.saturating_sub(self.elements.len())
    }

    fn put_rows(&mut self, batch: &[Tensor], rows: &mut Range<usize>) -> Result<()> {
        let count = rows.len().min(self.room());
        ensure!(self.elements.try_reserve(count).is_ok(), ResourceExhausted, "not enough memory for {count} elements");
        for at in rows.take(count) {
            self.elements.push_back(batch.iter().map(|component| row(component, at)).collect::<Result<_>>()?);
        }
        Ok(())
    }

    fn next(&mut self) -> Option<Element> {
        let (Order::Shuffle { least_left, .. }, Some((stream, drawn))) = (self.layout.order, &mut self.draws) else {
            return self.elements.pop_front();
        };
        if self.elements.len() <= if self.is_closed { 0 } else { least_left } {
            return None;
        }
        let word = stream.block(*drawn / 4)[(*drawn % 4) as usize];
        *drawn += 1;
        self.elements.swap_remove_back(word as usize % self.elements.len())
    }

    fn give_back(&mut self, taken: &mut Vec<Element>) {
        let put = if self.draws.is_some() { VecDeque::push_back } else { VecDeque::push_front };
        taken.drain(..).rev().for_each(|element| put(&mut self.elements, element));
    }

    fn take(&mut self, portion: Portion, wanted: &mut usize, taken: &mut Vec<Element>) -> Result<()> {
        if self.is_closed && taken.len() + self.elements.len() < *wanted {
            self.give_back(taken);
            let (name, left) = (&self.name, self.elements.len());
            let will_do = portion == Portion::UpTo && left > 0;
            ensure!(will_do, OutOfRange, "queue {name:?} is closed, and has {left} of the {wanted} elements asked for");
            *wanted = left;
        }
        let missing = *wanted - taken.len();
        taken.extend(std::iter::from_fn(|| self.next()).take(missing));
        Ok(())
    }
}

impl Service for Queue {
    type Request = Request;

    fn line(request: &Request) -> usize {
        usize::from(matches!(request, Request::Take { .. }))
    }

    fn serve(&mut self, request: &mut Request, has_moved: &mut bool) -> Poll<Result<()>> {
        let before = self.elements.len();
        let is_done = match request {
            Request::Take { portion, wanted, taken, .. } => {
                self.take(*portion, wanted, taken)?;
                taken.len() == *wanted
            }
            Request::PutRows(_, rows) if rows.start == rows.end => true,
            _ if self.is_closed => return Poll::Ready(Err(error!(Cancelled, "queue {:?} is closed", self.name))),
            Request::Put(_) if self.room() == 0 => false,
            Request::Put(element) => {
                self.elements.push_back(std::mem::take(element));
                true
            }
            Request::PutRows(batch, rows) => {
                self.put_rows(batch, rows)?;
                rows.start == rows.end
            }
            Request::Close => {
                self.is_closed = true;
                true
            }
        };
        *has_moved |= self.elements.len() != before;
        if is_done { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn withdraw(&mut self, request: &mut Request) {
        if let Request::Take { taken, .. } = request {
            self.give_back(taken);
        }
    }

    fn answer(request: Request) -> Result<Vec<Tensor>> {
        match request {
            Request::Take { portion: Portion::One, mut taken, .. } => Ok(taken.pop().unwrap_or_default()),
            Request::Take { taken, layout, .. } => layout.batch(&taken),
            _ => Ok(Vec::new()),
        }
    }
}
