//! Datasets of tensors and of numbers.

use super::prelude::*;
use crate::lists::pieces::{row, rows_of};

pub(crate) static OPS: &[&Op] = &[&TENSORS, &SLICES, &RANGE];

const COMPONENT_TYPES: Attr = Attr::dtypes("Toutput_types", DTypes::ANY);
const REPLICATE: Attr = Attr::flag("replicate_on_split", false);

pub(crate) static TENSORS: Op = dataset_op("TensorDataset")
    .inputs(&["components: Toutput_types"])
    .attrs(&[COMPONENT_TYPES, SHAPES, METADATA])
    .kernel(|setup| {
        Recipe::kernel(setup, "tensors", |recipe| {
            let item = recipe.tensors(0..recipe.input_count());
            by_index(recipe, 1, move |_| Ok(item.clone()))
        })
    });

pub(crate) static SLICES: Op = TENSORS
    .renamed("TensorSliceDataset")
    .attrs(&[COMPONENT_TYPES, SHAPES, Attr::flag("is_files", false), METADATA, REPLICATE])
    .kernel(|setup| {
        Recipe::kernel(setup, "slices", |recipe| {
            let whole = recipe.tensors(0..recipe.input_count());
            by_index(recipe, common_rows(&whole)? as u64, move |index| row_of_each(&whole, index as usize))
        })
    });

pub(crate) static RANGE: Op = dataset_op("RangeDataset")
    .inputs(&["start: int64", "stop: int64", "step: int64"])
    .attrs(&[TYPES, SHAPES, METADATA, REPLICATE])
    .kernel(|setup| {
        let [dtype] = setup.attr::<Vec<DType>>("output_types")?[..] else {
            bail!(InvalidArgument, "a range has one output type")
        };
        ensure!(DTypes::NUMBER.contains(dtype), InvalidArgument, "a range cannot be of {dtype}");
        Recipe::kernel(setup, "range", move |recipe| {
            let number = |index, what| recipe.scalar::<i64>(index, what).map(i128::from);
            let (start, stop, step) = (number(0, "start")?, number(1, "stop")?, number(2, "step")?);
            ensure!(step != 0, InvalidArgument, "step must not be zero");
            let count = ((stop - start + step - step.signum()) / step).max(0);
            by_index(recipe, count as u64, move |index| {
                let value = Tensor::from((start + i128::from(index) * step) as i64);
                Ok(vec![if dtype == DType::I64 { value } else { value.convert(dtype)? }])
            })
        })
    });

/// The first dimension, which all the tensors must share.
pub(crate) fn common_rows(tensors: &[Tensor]) -> Result<usize> {
    let counts = tensors.iter().map(|tensor| Ok(rows_of(tensor)?.0)).collect::<Result<Vec<_>>>()?;
    let is_common = counts.iter().all(|&count| count == counts[0]);
    ensure!(is_common, InvalidArgument, "the tensors' first dimensions differ: {counts:?}");
    Ok(counts.first().copied().unwrap_or(0))
}

pub(crate) fn row_of_each(tensors: &[Tensor], index: usize) -> Result<Item> {
    tensors.iter().map(|tensor| row(tensor, index)).collect()
}

/// A dataset whose elements are a function of their positions.
pub(crate) fn by_index(
    recipe: Recipe<'_, '_>,
    count: u64,
    item: impl Fn(u64) -> Result<Item> + Send + Sync + 'static,
) -> Result<Stage> {
    let item = Arc::new(item);
    recipe.finish(Cardinality::Finite(count), move |_| Ok(Indexed::new(count, Arc::clone(&item) as _)))
}

pub(crate) struct Indexed {
    item: Arc<dyn Fn(u64) -> Result<Item> + Send + Sync>,
    index: u64,
    count: u64,
}

impl Indexed {
    pub fn new(count: u64, item: Arc<dyn Fn(u64) -> Result<Item> + Send + Sync>) -> Indexed {
        Indexed { item, index: 0, count }
    }
}

impl Cursor for Indexed {
    fn next(&mut self) -> Next {
        if self.index >= self.count {
            return Ok(None);
        }
        self.index += 1;
        (self.item)(self.index - 1).map(Some)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.index)
    }
}
