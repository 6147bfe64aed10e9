//! Applying a function to each element.

use tensorweir_core::Code;

use super::prelude::*;

pub(crate) static OPS: &[&Op] = &[&MAP, &PARALLEL_MAP_V1, &PARALLEL_MAP];

const INTER_OP: Attr = Attr::flag("use_inter_op_parallelism", true);
pub(crate) const PRESERVES_COUNT: Attr = Attr::flag("preserve_cardinality", false);

pub(crate) static MAP: Op = dataset_op("MapDataset")
    .inputs(&["input_dataset: variant", "other_arguments: Targuments"])
    .attrs(&[
        FUNCTION,
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
        INTER_OP,
        PRESERVES_COUNT,
        Attr::flag("force_synchronous", false),
        METADATA,
    ])
    .kernel(|setup| {
        let mapping = Mapping::of(setup)?;
        Recipe::kernel(setup, "map", move |recipe| {
            let captured = 1..recipe.input_count();
            mapping.stage(recipe, captured, None)
        })
    });

static PARALLEL_MAP_V1: Op = PARALLEL_MAP
    .renamed("ParallelMapDataset")
    .inputs(&["input_dataset: variant", "other_arguments: Targuments", "num_parallel_calls: int32"])
    .attrs(&[
        FUNCTION,
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
        INTER_OP,
        Attr::flag("sloppy", false),
        PRESERVES_COUNT,
        METADATA,
    ]);

pub(crate) static PARALLEL_MAP: Op = dataset_op("ParallelMapDatasetV2")
    .inputs(&["input_dataset: variant", "other_arguments: Targuments", "num_parallel_calls: int64"])
    .attrs(&[
        FUNCTION,
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
        INTER_OP,
        DETERMINISTIC,
        PRESERVES_COUNT,
        Attr::flag("use_unbounded_threadpool", false),
        METADATA,
    ])
    .kernel(|setup| {
        let mapping = Mapping::of(setup)?;
        Recipe::kernel(setup, "map", move |recipe| {
            let last = recipe.input_count() - 1;
            let calls = parallel_calls(&recipe, last)?;
            mapping.stage(recipe, 1..last, Some(calls))
        })
    });

pub(crate) fn parallel_calls(recipe: &Recipe<'_, '_>, index: usize) -> Result<Amount> {
    Amount::of(int_of(recipe.tensor(index), "num_parallel_calls")?, 1, "num_parallel_calls")
}

/// The attributes of any kind of map.
pub(crate) struct Mapping {
    function: Function,
    order: Option<bool>,
    preserves_count: bool,
    is_synchronous: bool,
}

impl Mapping {
    pub fn of(setup: &KernelSetup<'_>) -> Result<Mapping> {
        Ok(Mapping {
            function: Function::of(setup, "f")?,
            order: chosen_order(setup),
            preserves_count: setup.attr("preserve_cardinality")?,
            is_synchronous: setup.attr("force_synchronous").unwrap_or(false),
        })
    }

    /// Without a number of `calls`, the map is parallel only where nobody can tell.
    pub fn stage(
        &self,
        mut recipe: Recipe<'_, '_>,
        captured: std::ops::Range<usize>,
        calls: Option<Amount>,
    ) -> Result<Stage> {
        let (cardinality, open) = self.parts(&mut recipe, captured, calls)?;
        recipe.finish(cardinality, open)
    }

    /// What makes the stage, for an op of which it is only a part.
    pub fn parts(
        &self,
        recipe: &mut Recipe<'_, '_>,
        captured: std::ops::Range<usize>,
        calls: Option<Amount>,
    ) -> Result<(Cardinality, impl Fn(&Context) -> Result<Map> + Send + Sync + use<>)> {
        let (input, function) = (recipe.stage(0)?, recipe.closure(&self.function, captured));
        let Mapping { order, preserves_count, is_synchronous, .. } = *self;
        let is_unobserved = function.is_pure() && input.is_pure() && !is_synchronous;
        Ok((if preserves_count { input.cardinality() } else { Cardinality::Unknown }, move |cx: &Context| {
            let (pace, is_ordered) = match calls {
                Some(calls) => (Pace::mapping(cx, calls, function.is_pure()), order.unwrap_or(cx.is_ordered())),
                None if is_unobserved && cx.may_parallelize() => (Pace::mapping(cx, Amount::Tuned, true), true),
                None => (Pace::on_demand(cx), true),
            };
            Ahead::open(cx, &input, Some(Arc::clone(&function)), is_ordered, pace)
                .map(|ahead| Map { ahead, preserves_count })
        }))
    }
}

pub(crate) struct Map {
    ahead: Ahead,
    /// If not, the function may end the dataset by reading past the end of something else.
    preserves_count: bool,
}

impl Cursor for Map {
    fn next(&mut self) -> Next {
        match self.ahead.next() {
            Err(error) if error.code() == Code::OutOfRange && self.preserves_count => {
                bail!(InvalidArgument, "the function ran out of data: {}", error.message())
            }
            Err(error) if error.code() == Code::OutOfRange => Ok(None),
            next => next,
        }
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.ahead.transfer(tape)
    }
}
