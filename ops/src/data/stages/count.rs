//! Stages that go by the number of elements: take, skip, shard and repeat.

use super::prelude::*;

pub(crate) static OPS: &[&Op] = &[&TAKE, &SKIP, &SHARD, &REPEAT];

pub(crate) static TAKE: Op =
    dataset_op("TakeDataset").inputs(&["input_dataset: variant", "count: int64"]).kernel(|setup| {
        Recipe::kernel(setup, "take", |mut recipe| {
            let (input, count) = (recipe.stage(0)?, count_or_all(&recipe, 1)?);
            let cardinality = match (input.cardinality(), count) {
                (_, Some(0)) => Cardinality::Finite(0),
                (Cardinality::Infinite, Some(count)) => Cardinality::Finite(count),
                (whole, count) => whole.map(|whole| whole.min(count.unwrap_or(whole))),
            };
            let left = count.unwrap_or(u64::MAX);
            recipe.finish(cardinality, move |cx| Ok(Stride { input: input.open(cx)?, to_skip: 0, gap: 0, left }))
        })
    });

pub(crate) static SKIP: Op = TAKE.renamed("SkipDataset").kernel(|setup| {
    Recipe::kernel(setup, "skip", |mut recipe| {
        let (input, count) = (recipe.stage(0)?, count_or_all(&recipe, 1)?);
        let (to_skip, left) = count.map_or((0, 0), |count| (count, u64::MAX));
        let cardinality = input.cardinality().map(|whole| whole.saturating_sub(to_skip).min(left));
        recipe.finish(cardinality, move |cx| Ok(Stride { input: input.open(cx)?, to_skip, gap: 0, left }))
    })
});

pub(crate) static SHARD: Op = dataset_op("ShardDataset")
    .inputs(&["input_dataset: variant", "num_shards: int64", "index: int64"])
    .attrs(&[Attr::flag("require_non_empty", false), TYPES, SHAPES, METADATA])
    .kernel(|setup| {
        let needs_one_each: bool = setup.attr("require_non_empty")?;
        Recipe::kernel(setup, "shard", move |mut recipe| {
            let (input, shards) = (recipe.stage(0)?, recipe.count(1, "num_shards", 1)? as u64);
            let index = recipe.count(2, "index", 0)? as u64;
            ensure!(index < shards, InvalidArgument, "index {index} is not below num_shards, which is {shards}");
            if let (true, Cardinality::Finite(count)) = (needs_one_each, input.cardinality()) {
                ensure!(count >= shards, InvalidArgument, "{count} elements are too few for {shards} shards");
            }
            recipe.finish(input.cardinality().map(|whole| whole.saturating_sub(index).div_ceil(shards)), move |cx| {
                Ok(Stride { input: input.open(cx)?, to_skip: index, gap: shards - 1, left: u64::MAX })
            })
        })
    });

pub(crate) static REPEAT: Op = TAKE.renamed("RepeatDataset").kernel(|setup| {
    Recipe::kernel(setup, "repeat", |mut recipe| {
        let (input, passes) = (recipe.stage(0)?, count_or_all(&recipe, 1)?);
        recipe.finish(repeated(input.cardinality(), passes), move |cx| Repeat::open(cx, &input, passes))
    })
});

/// A negative count means no limit.
pub(crate) fn count_or_all(recipe: &Recipe<'_, '_>, index: usize) -> Result<Option<u64>> {
    Ok(recipe.scalar::<i64>(index, "count")?.try_into().ok())
}

pub(crate) fn repeated(each: Cardinality, passes: Option<u64>) -> Cardinality {
    match (each, passes) {
        (Cardinality::Finite(0), _) | (_, Some(0)) => Cardinality::Finite(0),
        (_, None) => Cardinality::Infinite,
        (_, Some(passes)) => each.map(|each| each.saturating_mul(passes)),
    }
}

/// Up to `left` elements, with `gap` others between each two.
struct Stride {
    input: Reader,
    to_skip: u64,
    gap: u64,
    left: u64,
}

impl Cursor for Stride {
    fn next(&mut self) -> Next {
        while self.left > 0 {
            let Some(item) = self.input.next()? else { break };
            if self.to_skip == 0 {
                (self.to_skip, self.left) = (self.gap, self.left - 1);
                return Ok(Some(item));
            }
            self.to_skip -= 1;
        }
        Ok(None)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.to_skip)?;
        tape.field(&mut self.left)?;
        self.input.transfer(tape)
    }
}

pub(crate) struct Repeat {
    cx: Context,
    stage: Stage,
    input: Reader,
    /// The passes that have not ended, unless they are endless.
    left: Option<u64>,
    has_given_any: bool,
}

impl Repeat {
    pub fn open(cx: &Context, stage: &Stage, passes: Option<u64>) -> Result<Repeat> {
        Ok(Repeat { cx: cx.clone(), stage: stage.clone(), input: stage.open(cx)?, left: passes, has_given_any: false })
    }
}

impl Cursor for Repeat {
    fn next(&mut self) -> Next {
        while self.left != Some(0) {
            if let Some(item) = self.input.next().transpose() {
                self.has_given_any = true;
                return item.map(Some);
            }
            if self.left.is_none() && !std::mem::take(&mut self.has_given_any) {
                break;
            }
            self.left = self.left.map(|left| left - 1);
            // TensorFlow begins a pass after the last one too, and so uses up one order of each shuffle.
            self.input = self.stage.open(&self.cx)?;
        }
        Ok(None)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.left)?;
        tape.field(&mut self.has_given_any)?;
        self.input.transfer(tape)
    }
}
