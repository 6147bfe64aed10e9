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
    source: Arc<Mutex<Source>>,
    differ_by_pass: bool,
}

struct Source {
    dice: Dice,
    /// How much had been drawn when a cache further on began to fill. A restore refills it, and must draw the same.
    before_cache: Option<u64>,
}

/// The seeds before a cache that is filling. Dropping it says that the cache was given up.
pub struct CachedSeeds(Vec<Seeds>);

impl Seeds {
    /// Two zeros ask for seeds that differ every time.
    pub fn new(seed: i64, seed2: i64, differ_by_pass: bool) -> Seeds {
        let Philox { key, counter } = seeded_stream(seed, seed2);
        let dice = Dice { seeds: [key, (counter >> 64) as u64], drawn: 0 };
        Seeds { source: Arc::new(Source { dice, before_cache: None }.into()), differ_by_pass }
    }

    pub fn for_next_pass(&self) -> Dice {
        let dice = &mut self.source.lock().dice;
        let seeds = if self.differ_by_pass { [dice.roll(), dice.roll()].map(u64::from) } else { dice.seeds };
        Dice { seeds, drawn: 0 }
    }

    /// Transfers the source, and gives how much of it is drawn once all cursors are restored, which draw too.
    pub(super) fn transfer(&self, tape: &mut Tape) -> Result<Option<u64>> {
        let Source { dice, before_cache } = &mut *self.source.lock();
        dice.transfer(tape)?;
        tape.field(before_cache)?;
        if tape.is_restoring() {
            dice.drawn = before_cache.unwrap_or(dice.drawn);
        }
        Ok(before_cache.is_none().then_some(dice.drawn))
    }

    pub(super) fn set_drawn(&self, drawn: u64) {
        self.source.lock().dice.drawn = drawn;
    }
}

impl CachedSeeds {
    pub(super) fn new(seeds: &[Seeds]) -> CachedSeeds {
        let is_ours = |seeds: &&Seeds| {
            let Source { dice, before_cache } = &mut *seeds.source.lock();
            *before_cache.get_or_insert(dice.drawn) == dice.drawn
        };
        CachedSeeds(seeds.iter().filter(is_ours).cloned().collect())
    }

    /// The cache is whole.
    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for CachedSeeds {
    fn drop(&mut self) {
        self.0.iter().for_each(|seeds| seeds.source.lock().before_cache = None);
    }
}
