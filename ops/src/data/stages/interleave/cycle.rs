//! The lanes of an interleave, and whose turn it is.

use std::collections::VecDeque;
use std::time::Instant;

use crate::data::engine::{Crew, Desk, Work};
use crate::data::stages::prelude::*;

/// However long the cycle, no more lanes are opened before their first turn.
const MOST_LANES_AHEAD: usize = 256;

#[derive(Clone, Copy)]
pub struct Turns {
    pub lanes: usize,
    /// How many elements a lane gives in one turn.
    pub block: usize,
    /// How many it may have ready.
    pub ahead: usize,
    pub is_ordered: bool,
}

pub struct Cycle(Crew<Lanes>);

/// The dataset of one input element.
struct Lane {
    number: u64,
    args: Item,
    stage: Stage,
    /// Absent while a thread reads from it.
    reader: Option<Reader>,
    ready: VecDeque<Result<Item>>,
}

struct Lanes {
    /// Absent while a thread reads from it.
    input: Option<Reader>,
    function: Arc<Closure>,
    turns: Turns,
    /// The first one has the turn. A lane that has ended leaves a vacancy, which is filled at its next turn.
    ring: VecDeque<Option<Lane>>,
    /// The places that have not had their first turn. They come before the rest of the ring.
    unused: usize,
    given_this_turn: usize,
    upcoming: VecDeque<Result<Lane>>,
    opened: u64,
    pace: Pace,
}

enum Job {
    Open { number: u64, input: Reader, function: Arc<Closure> },
    Read { number: u64, reader: Reader, count: usize },
}

impl Cycle {
    pub fn open(cx: &Context, input: &Stage, function: &Arc<Closure>, turns: Turns, pace: Pace) -> Result<Cycle> {
        let start = |cx: &Context| {
            Ok(Lanes {
                input: Some(input.open(cx)?),
                function: Arc::clone(function),
                turns,
                ring: VecDeque::from([None]),
                unused: turns.lanes - 1,
                given_this_turn: 0,
                upcoming: VecDeque::new(),
                opened: 0,
                pace,
            })
        };
        Crew::new(cx, start).map(Cycle)
    }
}

impl Cursor for Cycle {
    fn next(&mut self) -> Next {
        self.0.wait_for(Lanes::poll)?
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.0.at_rest(|lanes| lanes.transfer(tape, self.0.context()))
    }
}

impl Lane {
    fn open(number: u64, args: Item, function: &Closure, cx: &Context) -> Result<Lane> {
        let stage = function.stage(args.clone(), cx)?;
        Ok(Lane { number, args, reader: Some(stage.open(&cx.nested())?), stage, ready: VecDeque::new() })
    }

    fn can_read(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| !reader.has_ended())
    }

    /// Whether its turn need not wait.
    fn is_settled(&self) -> bool {
        !self.ready.is_empty() || self.reader.as_ref().is_some_and(Reader::has_ended)
    }
}

impl Lanes {
    /// The next element, unless that has to be waited for.
    fn poll(&mut self) -> Option<Next> {
        let mut passed_over = 0;
        while passed_over <= self.ring.len().min(self.turns.lanes) {
            let is_drained = self.upcoming.is_empty() && self.input.as_ref().is_some_and(Reader::has_ended);
            let Some(place) = self.ring.front_mut() else { return Some(Ok(None)) };
            match place {
                None if is_drained => {
                    self.ring.pop_front();
                    (self.unused, passed_over) = (0, 0);
                }
                None if !self.upcoming.is_empty() => match self.upcoming.pop_front()? {
                    Ok(lane) => *place = Some(lane),
                    Err(error) => return Some(Err(error)),
                },
                Some(lane) if lane.is_settled() => {
                    let Some(item) = lane.ready.pop_front() else {
                        (*place, passed_over) = (None, 0);
                        self.end_turn();
                        continue;
                    };
                    // TensorFlow's sequential interleave does not count a failure towards the block.
                    self.given_this_turn += usize::from(item.is_ok() || self.pace.threads() > 0);
                    if self.given_this_turn >= self.turns.block {
                        self.end_turn();
                    }
                    return Some(item.map(Some));
                }
                _ if self.turns.is_ordered => return None,
                _ => {
                    self.end_turn();
                    passed_over += 1;
                }
            }
        }
        None
    }

    fn end_turn(&mut self) {
        self.given_this_turn = 0;
        self.ring.rotate_left(1);
        // Where order does not matter, one vacancy at a time is enough.
        if self.unused > 0 && (self.turns.is_ordered || self.ring.iter().all(Option::is_some)) {
            self.unused -= 1;
            self.ring.push_front(None);
        }
    }

    /// In the order in which they will be needed.
    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.ring.iter().flatten().chain(self.upcoming.iter().flatten())
    }

    fn lane(&mut self, number: u64) -> Option<&mut Lane> {
        self.ring.iter_mut().flatten().chain(self.upcoming.iter_mut().flatten()).find(|lane| lane.number == number)
    }

    /// The lane to read from, and how many elements.
    fn lane_to_read(&self) -> Option<(u64, usize)> {
        if self.pace.threads() == 0 {
            return self.ring.front()?.as_ref().filter(|lane| lane.can_read()).map(|lane| (lane.number, 1));
        }
        let chunk = self.pace.chunk();
        let has_room = |lane: &&Lane| lane.can_read() && lane.ready.len() + chunk <= self.turns.ahead.max(2 * chunk);
        self.lanes().filter(has_room).min_by_key(|lane| lane.ready.len()).map(|lane| (lane.number, chunk))
    }

    fn wants_new_lane(&self) -> bool {
        let wanted = || match self.pace.threads() {
            0 => usize::from(matches!(self.ring.front(), Some(None))),
            // One more than there are vacancies, so that the next file is open when a lane ends.
            _ => self.ring.iter().filter(|place| place.is_none()).count() + self.unused.min(MOST_LANES_AHEAD) + 1,
        };
        self.input.as_ref().is_some_and(|input| !input.has_ended()) && self.upcoming.len() < wanted()
    }

    /// A lane is saved as its input element and its position, and restored by calling the function again.
    fn transfer(&mut self, tape: &mut Tape, cx: &Context) -> Result<()> {
        tape.field(&mut self.unused)?;
        tape.field(&mut self.given_this_turn)?;
        let mut ring: Vec<_> = self.ring.iter().map(|place| place.as_ref().map(|lane| lane.args.clone())).collect();
        let args_of = |lane: &Result<Lane>| lane.as_ref().map(|lane| lane.args.clone()).map_err(Clone::clone);
        let mut upcoming: Vec<_> = self.upcoming.iter().map(args_of).collect();
        tape.field(&mut ring)?;
        tape.field(&mut upcoming)?;
        if tape.is_restoring() {
            let mut open = |args| {
                self.opened += 1;
                Lane::open(self.opened, args, &self.function, cx)
            };
            self.ring = ring.into_iter().map(|args| args.map(&mut open).transpose()).collect::<Result<_>>()?;
            self.upcoming = upcoming
                .into_iter()
                .map(|args| args.map_or_else(|error| Ok(Err(error)), |args| open(args).map(Ok)))
                .collect::<Result<_>>()?;
        }
        for Lane { stage, reader, ready, .. } in
            self.ring.iter_mut().flatten().chain(self.upcoming.iter_mut().flatten())
        {
            tape.field(ready)?;
            stage.transfer(tape, |tape| reader.as_mut().map_or(Ok(()), |reader| reader.transfer(tape)))?;
        }
        self.input.as_mut().map_or(Ok(()), |input| input.transfer(tape))
    }
}

impl Work for Lanes {
    type Job = Job;

    fn pace(&mut self) -> &mut Pace {
        &mut self.pace
    }

    fn has_job(&self) -> bool {
        self.wants_new_lane() || self.lane_to_read().is_some()
    }

    fn claim(&mut self) -> Option<Job> {
        let is_turn_waiting = self
            .ring
            .front()
            .is_some_and(|place| place.as_ref().is_some_and(|lane| lane.can_read() && lane.ready.is_empty()));
        if !is_turn_waiting && self.wants_new_lane() {
            self.opened += 1;
            return Some(Job::Open {
                number: self.opened,
                input: self.input.take()?,
                function: Arc::clone(&self.function),
            });
        }
        let (number, count) = self.lane_to_read()?;
        Some(Job::Read { number, count, reader: self.lane(number)?.reader.take()? })
    }

    fn perform(job: Job, desk: &Arc<Desk<Lanes>>) {
        match job {
            Job::Open { number, mut input, function } => {
                let args = input.next().transpose();
                let lane = args.map(|args| Lane::open(number, args?, &function, desk.context()));
                desk.update(|lanes| {
                    lanes.upcoming.extend(lane);
                    lanes.input = Some(input);
                });
            }
            Job::Read { number, mut reader, count } => {
                let began = Instant::now();
                let chunk = reader.take_up_to(count, desk.context());
                let nanos = began.elapsed().as_nanos() as u64;
                desk.update(|lanes| {
                    lanes.pace.observe(chunk.iter(), nanos, nanos);
                    let Some(lane) = lanes.lane(number) else { return };
                    lane.ready.extend(chunk);
                    lane.reader = Some(reader);
                });
            }
        }
    }
}
