//! The random numbers of a stage, drawn as TensorFlow draws them.

use std::sync::Arc;

use parking_lot::Mutex;
use tensorweir_cpu::Philox;

use super::Tape;
use crate::random::seeded_stream;
use crate::support::prelude::*;

/// A stream of random words, and the place in it.
#[derive(Clone)]
pub struct Dice {
    seeds: [u64; 2],
    drawn: u64,
}

impl Dice {
    pub fn roll(&mut self) -> u32 {
        let block = Philox { key: self.seeds[0], counter: u128::from(self.seeds[1]) << 64 }.block(self.drawn / 4);
        let word = block[(self.drawn % 4) as usize];
        self.drawn = self.drawn.wrapping_add(1);
        word
    }

    pub fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.seeds.iter_mut().chain([&mut self.drawn]).try_for_each(|number| tape.field(number))
    }
}

/// Where a stage's passes get their dice.
#[derive(Clone)]
pub struct Seeds {
    source: Arc<Mutex<Dice>>,
    differ_by_pass: bool,
}

impl Seeds {
    /// Two zeros ask for seeds that differ every time.
    pub fn new(seed: i64, seed2: i64, differ_by_pass: bool) -> Seeds {
        let Philox { key, counter } = seeded_stream(seed, seed2);
        Seeds { source: Arc::new(Dice { seeds: [key, (counter >> 64) as u64], drawn: 0 }.into()), differ_by_pass }
    }

    pub fn for_next_pass(&self) -> Dice {
        let mut source = self.source.lock();
        let seeds = if self.differ_by_pass { [source.roll(), source.roll()].map(u64::from) } else { source.seeds };
        Dice { seeds, drawn: 0 }
    }

    /// Makes the next pass the first again.
    pub fn rewind(&self) {
        self.source.lock().drawn = 0;
    }

    pub(super) fn transfer_origin(&self, tape: &mut Tape) -> Result<()> {
        self.source.lock().seeds.iter_mut().try_for_each(|seed| tape.field(seed))
    }

    pub(super) fn transfer_progress(&self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.source.lock().drawn)
    }
}
