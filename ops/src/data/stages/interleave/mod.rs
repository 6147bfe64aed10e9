//! Making a dataset of each element, and reading several of those in turn.

mod cycle;

use cycle::{Cycle, Turns};
use tensorweir_core::runtime::ThreadPool;

use super::map::parallel_calls;
use super::prelude::*;
use crate::data::engine::AUTOTUNE;

pub(crate) static OPS: &[&Op] = &[
    &FLAT_MAP,
    &INTERLEAVE,
    &PARALLEL_V2,
    &PARALLEL_V3,
    &PARALLEL_INTERLEAVE,
    &LEGACY_V1,
    &LEGACY_V2,
    &LEGACY_V1.renamed("ExperimentalParallelInterleaveDataset").attrs(SEQUENTIAL_ATTRS.split_at(4).0),
];

const SEQUENTIAL_ATTRS: &[Attr] = &[FUNCTION, CAPTURED_TYPES, TYPES, SHAPES, METADATA];
const PARALLEL_ATTRS: &[Attr] = &[FUNCTION, DETERMINISTIC, CAPTURED_TYPES, TYPES, SHAPES, METADATA];

/// An op of this family, with the inputs that follow the captured ones.
macro_rules! interleaving {
    ($name:literal, $attrs:expr, $($input:literal),*) => {
        dataset_op($name)
            .inputs(&["input_dataset: variant", "other_arguments: Targuments", $($input),*])
            .attrs($attrs)
            .kernel(|setup| kernel(setup, &[$($input),*]))
    };
}

pub(crate) static FLAT_MAP: Op = interleaving!("FlatMapDataset", SEQUENTIAL_ATTRS,);

pub(crate) static INTERLEAVE: Op =
    interleaving!("InterleaveDataset", SEQUENTIAL_ATTRS, "cycle_length: int64", "block_length: int64");

static PARALLEL_V2: Op = PARALLEL_V3.renamed("ParallelInterleaveDatasetV2").attrs(&[
    FUNCTION,
    CAPTURED_TYPES,
    TYPES,
    SHAPES,
    Attr::flag("sloppy", false),
    METADATA,
]);

static PARALLEL_V3: Op = interleaving!(
    "ParallelInterleaveDatasetV3",
    PARALLEL_ATTRS,
    "cycle_length: int64",
    "block_length: int64",
    "num_parallel_calls: int64"
);

pub(crate) static PARALLEL_INTERLEAVE: Op = interleaving!(
    "ParallelInterleaveDatasetV4",
    PARALLEL_ATTRS,
    "cycle_length: int64",
    "block_length: int64",
    "buffer_output_elements: int64",
    "prefetch_input_elements: int64",
    "num_parallel_calls: int64"
);

static LEGACY_V1: Op = interleaving!(
    "ParallelInterleaveDataset",
    SEQUENTIAL_ATTRS,
    "cycle_length: int64",
    "block_length: int64",
    "sloppy: bool",
    "buffer_output_elements: int64",
    "prefetch_input_elements: int64"
);

static LEGACY_V2: Op = interleaving!(
    "LegacyParallelInterleaveDatasetV2",
    PARALLEL_ATTRS,
    "cycle_length: int64",
    "block_length: int64",
    "buffer_output_elements: int64",
    "prefetch_input_elements: int64"
);

fn kernel(setup: &KernelSetup<'_>, settings: &'static [&'static str]) -> Result<Kernel> {
    let (function, order) = (Function::of(setup, "f")?, chosen_order(setup));
    Recipe::kernel(setup, if settings.is_empty() { "flat_map" } else { "interleave" }, move |mut recipe| {
        let first = recipe.input_count() - settings.len();
        let (input, function) = (recipe.stage(0)?, recipe.closure(&function, 1..first));
        let index_of = |name: &str| Some(first + settings.iter().position(|input| input.starts_with(name))?);
        let number = |name, default| index_of(name).map_or(Ok(default), |index| recipe.scalar::<i64>(index, name));
        let is_sloppy = index_of("sloppy").map_or(Ok(false), |index| recipe.scalar(index, "sloppy"))?;
        let calls = index_of("num_parallel_calls").map(|index| parallel_calls(&recipe, index)).transpose()?;
        let lanes = match Amount::of(number("cycle_length", 1)?, 1, "cycle_length")? {
            Amount::Fixed(lanes) => lanes,
            Amount::Tuned => default_lanes(calls),
        };
        let block = index_of("block_length").map_or(Ok(1), |index| recipe.count(index, "block_length", 1))?;
        let ahead = match Amount::of(number("buffer_output", AUTOTUNE)?, 1, "buffer_output_elements")? {
            Amount::Fixed(elements) => elements,
            Amount::Tuned => block.saturating_mul(2),
        };
        // The older parallel ops have a thread for each lane.
        let calls = calls.or(index_of("buffer_output").map(|_| Amount::Fixed(lanes)));
        recipe.finish(Cardinality::Unknown, move |cx| {
            let is_ordered = calls.is_none() || (!is_sloppy && order.unwrap_or(cx.is_ordered()));
            let pace = calls.map_or_else(|| Pace::on_demand(cx), |calls| Pace::interleaving(cx, calls, lanes));
            Cycle::open(cx, &input, &function, Turns { lanes, block, ahead, is_ordered }, pace)
        })
    })
}

/// As in TensorFlow, the order of the elements then depends on the machine.
fn default_lanes(calls: Option<Amount>) -> usize {
    let cores = ThreadPool::global().threads();
    match calls {
        None => cores,
        Some(Amount::Fixed(calls)) => calls.min(cores),
        Some(Amount::Tuned) => cores.div_ceil(3),
    }
}
