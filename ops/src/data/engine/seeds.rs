//! The random numbers of a stage, drawn as TensorFlow draws them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tensorweir_cpu::Philox;

use super::{Context, Tape};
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
    origin: Arc<Mutex<Origin>>,
    renewal: Renewal,
}

/// When a pass gets other dice than the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Renewal {
    Never,
    EachPass,
    /// Each place in the pipeline that uses the stage counts its own passes, as TensorFlow's copies of it do.
    EachPassOfEachUse,
}

/// How many words each use of a stage has drawn.
pub(super) type Progress = BTreeMap<u64, u64>;

struct Origin {
    seeds: [u64; 2],
    progress: Progress,
    /// The progress when a cache further on began to fill. A restore refills it, and must draw the same.
    before_cache: Option<Progress>,
}

/// The seeds before a cache that is filling. Dropping it says that the cache was given up.
pub struct CachedSeeds(Vec<Seeds>);

impl Seeds {
    /// Two zeros ask for seeds that differ every time, and so between uses too.
    pub fn new(seed: i64, seed2: i64, renewal: Renewal) -> Seeds {
        let Philox { key, counter } = seeded_stream(seed, seed2);
        let origin = Origin { seeds: [key, (counter >> 64) as u64], progress: Progress::new(), before_cache: None };
        let is_unseeded = (seed, seed2) == (0, 0) && renewal != Renewal::Never;
        Seeds { origin: Arc::new(origin.into()), renewal: if is_unseeded { Renewal::EachPass } else { renewal } }
    }

    pub fn for_next_pass(&self, cx: &Context) -> Dice {
        let Origin { seeds, progress, .. } = &mut *self.origin.lock();
        let drawn = match self.renewal {
            Renewal::Never => return Dice { seeds: *seeds, drawn: 0 },
            Renewal::EachPass => progress.entry(0).or_default(),
            Renewal::EachPassOfEachUse => progress.entry(cx.branch).or_default(),
        };
        let mut dice = Dice { seeds: *seeds, drawn: *drawn };
        let seeds = [dice.roll(), dice.roll()].map(u64::from);
        *drawn = dice.drawn;
        Dice { seeds, drawn: 0 }
    }

    /// Transfers the origin, and gives the progress to set once all cursors are restored, which draw too.
    pub(super) fn transfer(&self, tape: &mut Tape) -> Result<Option<Progress>> {
        let Origin { seeds, progress, before_cache } = &mut *self.origin.lock();
        seeds.iter_mut().try_for_each(|seed| tape.field(seed))?;
        tape.field(progress)?;
        tape.field(before_cache)?;
        if let (true, Some(earlier)) = (tape.is_restoring(), &before_cache) {
            progress.clone_from(earlier);
        }
        Ok(before_cache.is_none().then(|| progress.clone()))
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        self.origin.lock().progress = progress;
    }
}

impl CachedSeeds {
    pub(super) fn new(seeds: &[Seeds]) -> CachedSeeds {
        let is_ours = |seeds: &&Seeds| {
            let Origin { progress, before_cache, .. } = &mut *seeds.origin.lock();
            before_cache.get_or_insert_with(|| progress.clone()) == progress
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
        self.0.iter().for_each(|seeds| seeds.origin.lock().before_cache = None);
    }
}
