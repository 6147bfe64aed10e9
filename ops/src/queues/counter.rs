//! Waiting in line for shared state, without holding a thread.

use std::collections::VecDeque;
use std::task::Poll;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tensorweir_core::op::Done;
use tensorweir_core::runtime::{CancelRegistration, CancelToken};

use crate::lists::pieces::handle_of;
use crate::support::prelude::*;

/// State that serves requests, each of which may need several turns.
pub(super) trait Service: Send + 'static {
    type Request: Send;

    /// Which of two lines a request waits in. Each is served in order.
    fn line(request: &Self::Request) -> usize;

    /// Does what can be done for a request now, and sets `has_moved` if that was anything.
    fn serve(&mut self, request: &mut Self::Request, has_moved: &mut bool) -> Poll<Result<()>>;

    /// Takes back what a request that is given up had been handed.
    fn withdraw(&mut self, _request: &mut Self::Request) {}

    /// The outputs of a request that has been served. The state is not locked meanwhile.
    fn answer(request: Self::Request) -> Result<Vec<Tensor>>;
}

struct Waiter<S: Service> {
    ticket: u64,
    request: S::Request,
    done: Done,
    run: CancelToken,
    registration: Option<CancelRegistration>,
}

type Served<S> = SmallVec<[(Waiter<S>, Result<()>); 2]>;

struct Room<S: Service> {
    service: S,
    lines: [VecDeque<Waiter<S>>; 2],
    tickets: u64,
}

/// A service and those who wait for it.
pub(super) struct Counter<S: Service>(Mutex<Room<S>>);

impl<S: Service> Counter<S> {
    pub fn new(service: S) -> Counter<S> {
        Counter(Mutex::new(Room { service, lines: Default::default(), tickets: 0 }))
    }

    pub fn of(handle: &Tensor) -> Result<&Counter<S>> {
        let handle = handle_of(handle)?;
        let wanted = std::any::type_name::<S>().rsplit("::").next().unwrap_or_default();
        handle.get().map_err(|_| error!(InvalidArgument, "resource {:?} is no {wanted}", handle.name()))
    }

    pub fn look<T>(&self, look: impl FnOnce(&S) -> T) -> T {
        look(&self.0.lock().service)
    }

    /// Changes the state out of turn, then serves whoever was waiting for that.
    pub fn change<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        self.settle(|room, _| change(&mut room.service))
    }

    /// A kernel that puts the request that `ask` makes in line, at the counter that its first input names.
    pub fn kernel(
        ask: impl Fn(&Counter<S>, &mut KernelContext<'_>) -> Result<S::Request> + Send + Sync + 'static,
    ) -> Result<Kernel> {
        Ok(Kernel::waiting(move |cx, done| {
            let handle = cx.take_input(0);
            match Counter::of(&handle).and_then(|counter| Ok((counter, ask(counter, cx)?))) {
                Ok((counter, request)) => counter.join(&handle, request, done, cx.cancellation()),
                Err(error) => done.finish(Err(error)),
            }
        }))
    }

    fn join(&self, handle: &Tensor, request: S::Request, done: Done, run: CancelToken) {
        let line = S::line(&request);
        let ticket = self.settle(|room, served| {
            room.tickets += 1;
            room.lines[line].push_back(Waiter {
                ticket: room.tickets,
                request,
                done,
                run: run.clone(),
                registration: None,
            });
            room.serve(served);
            room.lines[line].back().map(|waiter| waiter.ticket)
        });
        let Some(ticket) = ticket else { return };
        // The callback may run at once and takes the lock, so it is registered without it.
        let handle = handle.clone();
        let registration =
            run.on_cancel(move || _ = Counter::<S>::of(&handle).map(|counter| counter.leave(line, ticket)));
        let mut room = self.0.lock();
        if let Some(position) = room.position(line, ticket) {
            room.lines[line][position].registration = Some(registration);
        }
    }

    fn leave(&self, line: usize, ticket: u64) {
        self.settle(|room, served| {
            if let Some(mut waiter) = room.position(line, ticket).and_then(|at| room.lines[line].remove(at)) {
                let outcome = give_up(&mut room.service, &mut waiter.request);
                served.push((waiter, outcome));
            }
        });
    }

    fn settle<T>(&self, change: impl FnOnce(&mut Room<S>, &mut Served<S>) -> T) -> T {
        let (mut room, mut served) = (self.0.lock(), Served::new());
        let result = change(&mut room, &mut served);
        room.serve(&mut served);
        // A run that resumes may come straight back to this counter.
        drop(room);
        for (Waiter { request, done, .. }, outcome) in served {
            done.finish(outcome.and_then(|()| S::answer(request)));
        }
        result
    }
}

impl<S: Service> Room<S> {
    fn position(&self, line: usize, ticket: u64) -> Option<usize> {
        self.lines[line].binary_search_by_key(&ticket, |waiter| waiter.ticket).ok()
    }

    /// Serves both lines until neither can move.
    fn serve(&mut self, served: &mut Served<S>) {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for line in &mut self.lines {
                while let Some(first) = line.front_mut() {
                    let turn = if first.run.is_cancelled() {
                        Poll::Ready(give_up(&mut self.service, &mut first.request))
                    } else {
                        self.service.serve(&mut first.request, &mut has_moved)
                    };
                    let Poll::Ready(outcome) = turn else { break };
                    served.extend(line.pop_front().map(|waiter| (waiter, outcome)));
                    has_moved = true;
                }
            }
        }
    }
}

fn give_up<S: Service>(service: &mut S, request: &mut S::Request) -> Result<()> {
    service.withdraw(request);
    bail!(Cancelled, "the run ended while the op was waiting")
}
