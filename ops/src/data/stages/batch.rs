//! Joining elements into batches, and taking them apart.

use super::memory::{common_rows, row_of_each};
use super::prelude::*;
use crate::lists::pieces::stacked;

pub(crate) static OPS: &[&Op] = &[
    &BATCH_V1,
    &BATCH,
    &PARALLEL_BATCH,
    &UNBATCH,
    &UNBATCH.renamed("ExperimentalUnbatchDataset").attrs(&[TYPES, SHAPES]),
];

pub(crate) const PARALLEL_COPY: Attr = Attr::flag("parallel_copy", false);

static BATCH_V1: Op = dataset_op("BatchDataset")
    .inputs(&["input_dataset: variant", "batch_size: int64"])
    .kernel(|setup| Recipe::kernel(setup, "batch", |recipe| batched(recipe, None, Arc::new(stack))));

pub(crate) static BATCH: Op = dataset_op("BatchDatasetV2")
    .inputs(&["input_dataset: variant", "batch_size: int64", "drop_remainder: bool"])
    .attrs(&[PARALLEL_COPY, TYPES, SHAPES, METADATA])
    .kernel(|setup| Recipe::kernel(setup, "batch", |recipe| batched(recipe, Some(2), Arc::new(stack))));

static PARALLEL_BATCH: Op = dataset_op("ParallelBatchDataset")
    .inputs(&["input_dataset: variant", "batch_size: int64", "num_parallel_calls: int64", "drop_remainder: bool"])
    .attrs(&[PARALLEL_COPY, TYPES, SHAPES, DETERMINISTIC, METADATA])
    .kernel(|setup| Recipe::kernel(setup, "batch", |recipe| batched(recipe, Some(3), Arc::new(stack))));

pub(crate) static UNBATCH: Op = dataset_op("UnbatchDataset").inputs(&["input_dataset: variant"]).kernel(|setup| {
    Recipe::kernel(setup, "unbatch", |mut recipe| {
        let input = recipe.stage(0)?;
        recipe.finish(Cardinality::Unknown, move |cx| Ok(Unbatch { input: input.open(cx)?, batch: vec![], left: 0 }))
    })
});

/// Makes one tensor of those at one position in the elements, which all have the same type.
pub(crate) type Join = Arc<dyn Fn(usize, &[&Tensor]) -> Result<Tensor> + Send + Sync>;

/// The stage whose inputs are a dataset and a size, and at `drops_at` whether to drop a short last batch.
pub(crate) fn batched(mut recipe: Recipe<'_, '_>, drops_at: Option<usize>, join: Join) -> Result<Stage> {
    let (input, size) = (recipe.stage(0)?, recipe.count(1, "batch_size", 1)?);
    let drops_rest = drops_at.map_or(Ok(false), |index| recipe.scalar(index, "drop_remainder"))?;
    let batches = |count: u64| if drops_rest { count / size as u64 } else { count.div_ceil(size as u64) };
    recipe.finish(input.cardinality().map(batches), move |cx| {
        Ok(Batch { input: input.open(cx)?, size, drops_rest, join: Arc::clone(&join) })
    })
}

pub(crate) fn stack(component: usize, pieces: &[&Tensor]) -> Result<Tensor> {
    let first = pieces[0].shape();
    if let Some(position) = pieces.iter().position(|piece| piece.shape() != first) {
        let (other, remedy) = (pieces[position].shape(), "resize them, or use padded_batch");
        bail!(
            InvalidArgument,
            "tensor {component} has shape {first} in a batch's first element, but {other} in element {position}; {remedy}"
        );
    }
    stacked(pieces[0].dtype(), pieces.len(), first, |index| Some(pieces[index]))
}

pub(crate) struct Batch {
    pub input: Reader,
    pub size: usize,
    pub drops_rest: bool,
    pub join: Join,
}

impl Cursor for Batch {
    fn next(&mut self) -> Next {
        let mut items = Vec::with_capacity(self.size.min(1024));
        while items.len() < self.size {
            let Some(item) = self.input.next()? else { break };
            items.push(item);
        }
        let Some(first) = items.first().filter(|_| items.len() == self.size || !self.drops_rest) else {
            return Ok(None);
        };
        let is_alike = |item: &Item| item.iter().map(Tensor::dtype).eq(first.iter().map(Tensor::dtype));
        ensure!(items.iter().all(is_alike), InvalidArgument, "the elements of a batch differ in their types");
        let join = |position| (self.join)(position, &items.iter().map(|item| &item[position]).collect::<Vec<_>>());
        (0..first.len()).map(join).collect::<Result<_>>().map(Some)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.input.transfer(tape)
    }
}

struct Unbatch {
    input: Reader,
    batch: Item,
    /// The rows of `batch` that are still to come.
    left: usize,
}

impl Cursor for Unbatch {
    fn next(&mut self) -> Next {
        while self.left == 0 {
            let Some(batch) = self.input.next()? else { return Ok(None) };
            (self.left, self.batch) = (common_rows(&batch)?, batch);
        }
        let rows = self.batch[0].shape()[0];
        self.left -= 1;
        row_of_each(&self.batch, rows - self.left - 1).map(Some)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.batch)?;
        self.left = tape.value(self.left)?.min(common_rows(&self.batch)?);
        self.input.transfer(tape)
    }
}
