//! Shuffling within a buffer.

use std::collections::VecDeque;

use tensorweir_core::runtime::ResourceHandle;

use super::count::{Repeat, count_or_all, repeated};
use super::prelude::*;
use crate::data::engine::{Dice, Renewal, Seeds};

pub(crate) static OPS: &[&Op] = &[&SHUFFLE, &SHUFFLE_V3, &SHUFFLE_AND_REPEAT, &DUMMY_SEED_GENERATOR];

const RESHUFFLES: Attr = Attr::flag("reshuffle_each_iteration", true);
/// The buffer size that asks for the whole dataset.
const UNKNOWN_CARDINALITY: i64 = -2;

pub(crate) static SHUFFLE: Op = dataset_op("ShuffleDataset")
    .inputs(&["input_dataset: variant", "buffer_size: int64", "seed: int64", "seed2: int64"])
    .attrs(&[RESHUFFLES, TYPES, SHAPES, METADATA])
    .kernel(|setup| {
        let reshuffles = setup.attr("reshuffle_each_iteration")?;
        Recipe::kernel(setup, "shuffle", move |mut recipe| {
            let shuffling = Shuffling::of(&mut recipe, reshuffles)?;
            recipe.finish(shuffling.input.cardinality(), move |cx| shuffling.open(cx))
        })
    });

static SHUFFLE_V3: Op = SHUFFLE.renamed("ShuffleDatasetV3").inputs(&[
    "input_dataset: variant",
    "buffer_size: int64",
    "seed: int64",
    "seed2: int64",
    "seed_generator: resource",
]);

static SHUFFLE_AND_REPEAT: Op = SHUFFLE
    .renamed("ShuffleAndRepeatDataset")
    .inputs(&["input_dataset: variant", "buffer_size: int64", "seed: int64", "seed2: int64", "count: int64"])
    .kernel(|setup| {
        let reshuffles = setup.attr("reshuffle_each_iteration")?;
        Recipe::kernel(setup, "repeat", move |mut recipe| {
            let (shuffling, passes) = (Shuffling::of(&mut recipe, reshuffles)?, count_or_all(&recipe, 4)?);
            let shuffled = Stage::source("shuffle", shuffling.input.cardinality(), move |cx| shuffling.open(cx));
            recipe.finish(repeated(shuffled.cardinality(), passes), move |cx| Repeat::open(cx, &shuffled, passes))
        })
    });

/// A handle to nothing, which tells the dataset that takes it to keep its state itself.
pub(crate) static DUMMY_SEED_GENERATOR: Op = Op::new("DummySeedGenerator")
    .outputs(&["handle: resource"])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::constant(ResourceHandle::default().into())))
    .only_reads()
    .no_gradient();

struct Shuffling {
    input: Stage,
    size: usize,
    seeds: Seeds,
}

impl Shuffling {
    fn of(recipe: &mut Recipe<'_, '_>, reshuffles: bool) -> Result<Shuffling> {
        let input = recipe.stage(0)?;
        let size = match recipe.scalar(1, "buffer_size")? {
            UNKNOWN_CARDINALITY if input.cardinality() != Cardinality::Infinite => usize::MAX,
            _ => recipe.count(1, "buffer_size", 1)?,
        };
        let has_generator = recipe.tensor(recipe.input_count() - 1).dtype() == DType::Resource;
        let renewal = match (reshuffles, has_generator) {
            (false, _) => Renewal::Never,
            (true, true) => Renewal::EachPass,
            (true, false) => Renewal::EachPassOfEachUse,
        };
        Ok(Shuffling { input, size, seeds: recipe.seeds(2, renewal)? })
    }

    fn open(&self, cx: &Context) -> Result<Shuffle> {
        let (dice, stage) = (self.seeds.for_next_pass(cx), self.input.clone());
        Ok(Shuffle { cx: cx.clone(), stage, input: None, size: self.size, buffer: VecDeque::new(), dice })
    }
}

struct Shuffle {
    cx: Context,
    stage: Stage,
    /// As in TensorFlow it is opened late, which decides the orders that the shuffles before it draw.
    input: Option<Reader>,
    size: usize,
    buffer: VecDeque<Item>,
    dice: Dice,
}

impl Shuffle {
    fn input(&mut self) -> Result<&mut Reader> {
        let input = self.input.take().map_or_else(|| self.stage.open(&self.cx), Ok)?;
        Ok(self.input.insert(input))
    }
}

impl Cursor for Shuffle {
    fn next(&mut self) -> Next {
        while self.buffer.len() < self.size {
            let Some(item) = self.input()?.next()? else { break };
            self.buffer.push_back(item);
        }
        if self.buffer.is_empty() {
            return Ok(None);
        }
        let chosen = self.dice.roll() as usize % self.buffer.len();
        Ok(self.buffer.swap_remove_front(chosen))
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.dice.transfer(tape)?;
        tape.field(&mut self.buffer)?;
        if tape.value(self.input.is_some())? { self.input()?.transfer(tape) } else { Ok(()) }
    }
}
