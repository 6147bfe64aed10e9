//! Random numbers, and choosing among several datasets.

use super::prelude::*;
use crate::data::engine::{Dice, Renewal};

pub(crate) static OPS: &[&Op] =
    &[
        &RANDOM,
        &RANDOM.renamed("ExperimentalRandomDataset").attrs(&[TYPES, SHAPES]),
        &RANDOM
            .renamed("RandomDatasetV2")
            .inputs(&["seed: int64", "seed2: int64", "seed_generator: resource"])
            .attrs(&[Attr::flag("rerandomize_each_iteration", false), TYPES, SHAPES, METADATA]),
        &DIRECTED,
        &DIRECTED.renamed("ExperimentalDirectedInterleaveDataset").attrs(&[TYPES, SHAPES, Attr::int("N").at_least(1)]),
    ];

pub(crate) static RANDOM: Op = dataset_op("RandomDataset").inputs(&["seed: int64", "seed2: int64"]).kernel(|setup| {
    let differs_by_pass = setup.attr("rerandomize_each_iteration").unwrap_or(false);
    Recipe::kernel(setup, "random", move |mut recipe| {
        let seeds = recipe.seeds(0, if differs_by_pass { Renewal::EachPass } else { Renewal::Never })?;
        recipe.finish(Cardinality::Infinite, move |cx| Ok(Random(seeds.for_next_pass(cx))))
    })
});

struct Random(Dice);

impl Cursor for Random {
    fn next(&mut self) -> Next {
        Ok(Some(vec![i64::from(self.0.roll()).into()]))
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.0.transfer(tape)
    }
}

pub(crate) static DIRECTED: Op = dataset_op("DirectedInterleaveDataset")
    .inputs(&["selector_input_dataset: variant", "data_input_datasets: N * variant"])
    .attrs(&[TYPES, SHAPES, Attr::int("N").at_least(1), Attr::flag("stop_on_empty_dataset", false)])
    .kernel(|setup| {
        let ends_with_any = setup.attr("stop_on_empty_dataset").unwrap_or(false);
        Recipe::kernel(setup, "choose", move |mut recipe| {
            let choices = recipe.stage(0)?;
            let inputs = (1..recipe.input_count()).map(|index| recipe.stage(index)).collect::<Result<Vec<_>>>()?;
            let is_endless = inputs.iter().any(|input| input.cardinality() == Cardinality::Infinite);
            recipe.finish(if is_endless { Cardinality::Infinite } else { Cardinality::Unknown }, move |cx| {
                let choices = choices.open(cx)?;
                let inputs = Stage::open_all(&inputs, cx)?;
                Ok(Directed { choices, inputs, ends_with_any })
            })
        })
    });

struct Directed {
    choices: Reader,
    inputs: Vec<Reader>,
    ends_with_any: bool,
}

impl Cursor for Directed {
    fn next(&mut self) -> Next {
        while let Some(choice) = self.choices.next()? {
            let [choice] = &choice[..] else { bail!(InvalidArgument, "each choice must be one int64 scalar") };
            let (choice, count) = (choice.scalar::<i64>()?, self.inputs.len());
            let Some(input) = self.inputs.get_mut(choice as usize) else {
                bail!(InvalidArgument, "the choice {choice} is none of the {count} datasets")
            };
            match input.next()? {
                None if self.ends_with_any || self.inputs.iter().all(Reader::has_ended) => break,
                None => {}
                item => return Ok(item),
            }
        }
        Ok(None)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.inputs.iter_mut().chain([&mut self.choices]).try_for_each(|input| input.transfer(tape))
    }
}
