//! Stages with several inputs.

use super::prelude::*;

pub(crate) static OPS: &[&Op] = &[&ZIP, &CONCATENATE];

pub(crate) static ZIP: Op = dataset_op("ZipDataset")
    .inputs(&["input_datasets: N * variant"])
    .attrs(&[TYPES, SHAPES, Attr::int("N").at_least(1), METADATA])
    .kernel(|setup| {
        Recipe::kernel(setup, "zip", |mut recipe| {
            let inputs = (0..recipe.input_count()).map(|index| recipe.stage(index)).collect::<Result<Vec<_>>>()?;
            let shortest = inputs.iter().map(Stage::cardinality).fold(Cardinality::Infinite, |a, b| match (a, b) {
                (Cardinality::Infinite, other) | (other, Cardinality::Infinite) => other,
                (Cardinality::Finite(a), b) => b.map(|b| a.min(b)),
                (Cardinality::Unknown, _) => a,
            });
            recipe.finish(shortest, move |cx| Stage::open_all(&inputs, cx).map(Zip))
        })
    });

pub(crate) static CONCATENATE: Op =
    dataset_op("ConcatenateDataset").inputs(&["input_dataset: variant", "another_dataset: variant"]).kernel(|setup| {
        Recipe::kernel(setup, "concatenate", |mut recipe| {
            let (first, second) = (recipe.stage(0)?, recipe.stage(1)?);
            let total = match (first.cardinality(), second.cardinality()) {
                (Cardinality::Infinite, _) | (_, Cardinality::Infinite) => Cardinality::Infinite,
                (Cardinality::Finite(a), b) => b.map(|b| a.saturating_add(b)),
                (Cardinality::Unknown, _) => Cardinality::Unknown,
            };
            recipe.finish(total, move |cx| {
                Ok(Concatenate { input: first.open(&cx.branch(0))?, later: Some(second.clone()), cx: cx.branch(1) })
            })
        })
    });

struct Zip(Vec<Reader>);

impl Cursor for Zip {
    fn next(&mut self) -> Next {
        let mut joined = Ok(Vec::new());
        // After a failure the other inputs move on too, so that they stay in step.
        for input in &mut self.0 {
            match (input.next(), &mut joined) {
                (Ok(None), _) => return joined.map(|_| None),
                (Ok(Some(item)), Ok(joined)) => joined.extend(item),
                (Err(error), Ok(_)) => joined = Err(error),
                (_, Err(_)) => {}
            }
        }
        joined.map(Some)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.0.iter_mut().try_for_each(|input| input.transfer(tape))
    }
}

struct Concatenate {
    cx: Context,
    input: Reader,
    later: Option<Stage>,
}

impl Concatenate {
    fn move_on(&mut self) -> Result<()> {
        self.later.take().map_or(Ok(()), |later| later.open(&self.cx).map(|input| self.input = input))
    }
}

impl Cursor for Concatenate {
    fn next(&mut self) -> Next {
        match self.input.next()? {
            None => self.move_on().and_then(|()| self.input.next()),
            item => Ok(item),
        }
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        if tape.value(self.later.is_none())? {
            self.move_on()?;
        }
        self.input.transfer(tape)
    }
}
