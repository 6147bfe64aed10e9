//! Batches that are mapped in the same stage, or cut to new sizes.

use tensorweir_core::Code;

use super::batch::{Batch, stack};
use super::map::{Map, Mapping, PRESERVES_COUNT, parallel_calls};
use super::memory::common_rows;
use super::prelude::*;
use crate::lists::pieces::{common_row_shape, concatenated, vector};

pub(crate) static OPS: &[&Op] = &[
    &MAP_AND_BATCH,
    &MAP_AND_BATCH.renamed("ExperimentalMapAndBatchDataset").attrs(&[
        FUNCTION,
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
        PRESERVES_COUNT,
    ]),
    &REBATCH,
];

static MAP_AND_BATCH: Op = dataset_op("MapAndBatchDataset")
    .inputs(&[
        "input_dataset: variant",
        "other_arguments: Targuments",
        "batch_size: int64",
        "num_parallel_calls: int64",
        "drop_remainder: bool",
    ])
    .attrs(&[FUNCTION, CAPTURED_TYPES, TYPES, SHAPES, PRESERVES_COUNT, METADATA])
    .kernel(|setup| {
        let mapping = Mapping::of(setup)?;
        Recipe::kernel(setup, "batch", move |mut recipe| {
            let first = recipe.input_count() - 3;
            let (size, calls) = (recipe.count(first, "batch_size", 1)?, parallel_calls(&recipe, first + 1)?);
            let drops_rest: bool = recipe.scalar(first + 2, "drop_remainder")?;
            let (count, open) = mapping.parts(&mut recipe, 1..first, Some(calls))?;
            let mapped = Stage::source("map", count, move |cx| Ok(WholeBatches { map: open(cx)?, size, place: 0 }));
            let batches = |count: u64| if drops_rest { count / size as u64 } else { count.div_ceil(size as u64) };
            recipe.finish(count.map(batches), move |cx| {
                Ok(Batch { input: mapped.open(cx)?, size, drops_rest, join: Arc::new(stack) })
            })
        })
    });

/// As in TensorFlow, a failure uses up the rest of its batch.
struct WholeBatches {
    map: Map,
    size: usize,
    /// Always zero between batches, where positions are saved.
    place: usize,
}

impl Cursor for WholeBatches {
    fn next(&mut self) -> Next {
        self.place = (self.place + 1) % self.size;
        let next = self.map.next();
        while next.is_err() && self.place > 0 {
            let goes_on = self.map.next().map_or_else(|error| error.code() != Code::Cancelled, |item| item.is_some());
            self.place = if goes_on { (self.place + 1) % self.size } else { 0 };
        }
        next
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.map.transfer(tape)
    }
}

static REBATCH: Op = dataset_op("RebatchDatasetV2")
    .inputs(&["input_dataset: variant", "batch_sizes: int64", "drop_remainder: bool"])
    .attrs(&[TYPES, SHAPES])
    .kernel(|setup| {
        let (dtypes, shapes): (Vec<DType>, Vec<PartialShape>) =
            (setup.attr("output_types")?, setup.attr("output_shapes")?);
        let empty = |(dtype, shape): (DType, PartialShape)| {
            let inner = shape.dims().into_iter().flatten().skip(1).map(|dim| dim.get().unwrap_or(0));
            Tensor::try_zeros(dtype, [0].into_iter().chain(inner).collect::<Shape>())
        };
        let empty: Item = dtypes.into_iter().zip(shapes).map(empty).collect::<Result<_>>()?;
        Recipe::kernel(setup, "rebatch", move |mut recipe| {
            let (input, drops_rest, empty) = (recipe.stage(0)?, recipe.scalar(2, "drop_remainder")?, empty.clone());
            let sizes = recipe.tensor(1);
            let sizes =
                if sizes.rank() == 0 { sizes.as_slice()? } else { vector::<i64>(sizes, "batch_sizes")? }.to_vec();
            let fits = sizes.iter().all(|&size| size >= 0) && sizes.iter().any(|&size| size > 0);
            ensure!(fits, InvalidArgument, "batch_sizes cannot be {sizes:?}");
            recipe.finish(Cardinality::Unknown, move |cx| {
                let (input, sizes, empty) = (input.open(cx)?, sizes.clone(), empty.clone());
                Ok(Rebatch { input, sizes, drops_rest, empty, turn: 0, batch: Vec::new(), taken: 0 })
            })
        })
    });

struct Rebatch {
    input: Reader,
    /// They take turns.
    sizes: Vec<i64>,
    drops_rest: bool,
    empty: Item,
    turn: usize,
    batch: Item,
    /// The rows of `batch` that have been given out.
    taken: usize,
}

impl Cursor for Rebatch {
    fn next(&mut self) -> Next {
        let turn = self.turn % self.sizes.len();
        let (mut left, mut pieces, mut lengths) = (self.sizes[turn] as usize, Vec::<Item>::new(), Vec::new());
        self.turn = turn + 1;
        if left == 0 {
            return Ok((!self.input.has_ended()).then(|| self.empty.clone()));
        }
        while left > 0 {
            let rows = common_rows(&self.batch)?.saturating_sub(self.taken).min(left);
            if rows == 0 {
                let Some(batch) = self.input.next()? else { break };
                ensure!(batch.len() == self.empty.len(), InvalidArgument, "the elements are not as declared");
                common_rows(&batch)?;
                (self.batch, self.taken) = (batch, 0);
                continue;
            }
            pieces
                .push(self.batch.iter().map(|whole| whole.rows(self.taken..self.taken + rows)).collect::<Result<_>>()?);
            lengths.push(rows as i64);
            (self.taken, left) = (self.taken + rows, left - rows);
        }
        let Some(first) = pieces.first().filter(|_| left == 0 || !self.drops_rest) else { return Ok(None) };
        let join = |position: usize| {
            let each = common_row_shape(&PartialShape::UNKNOWN, pieces.iter().map(|piece| &piece[position]))?;
            concatenated(first[position].dtype(), &lengths, &each.unwrap_or(Shape::SCALAR), |at| {
                Some(&pieces[at][position])
            })
        };
        (0..first.len()).map(join).collect::<Result<_>>().map(Some)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.turn)?;
        tape.field(&mut self.batch)?;
        tape.field(&mut self.taken)?;
        self.input.transfer(tape)
    }
}
