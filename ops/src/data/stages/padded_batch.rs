//! Batches of elements whose shapes differ.

use super::batch::{Join, PARALLEL_COPY, batched};
use super::prelude::*;
use crate::lists::pieces::vector;

pub(crate) static OPS: &[&Op] = &[&PADDED_BATCH_V1, &PADDED_BATCH];

const PADDING_TYPES: Attr = Attr::dtypes("Toutput_types", DTypes::ANY);
const COMPONENTS: Attr = Attr::int("N").at_least(1);

static PADDED_BATCH_V1: Op = PADDED_BATCH
    .renamed("PaddedBatchDataset")
    .inputs(&[
        "input_dataset: variant",
        "batch_size: int64",
        "padded_shapes: N * int64",
        "padding_values: Toutput_types",
    ])
    .attrs(&[PADDING_TYPES, SHAPES, COMPONENTS, METADATA]);

pub(crate) static PADDED_BATCH: Op = dataset_op("PaddedBatchDatasetV2")
    .inputs(&[
        "input_dataset: variant",
        "batch_size: int64",
        "padded_shapes: N * int64",
        "padding_values: Toutput_types",
        "drop_remainder: bool",
    ])
    .attrs(&[PARALLEL_COPY, PADDING_TYPES, SHAPES, COMPONENTS, METADATA])
    .kernel(|setup| {
        let (count, values) = (setup.attr::<usize>("N")?, setup.attr::<Vec<DType>>("Toutput_types")?.len());
        ensure!(count == values, InvalidArgument, "there are {count} padded shapes for {values} padding values");
        Recipe::kernel(setup, "padded_batch", move |recipe| {
            let padding = |index| Padding::new(recipe.tensor(2 + index), recipe.tensor(2 + count + index));
            let paddings = (0..count).map(padding).collect::<Result<Vec<_>>>()?;
            let join: Join = Arc::new(move |component, pieces| match paddings.get(component) {
                Some(padding) => padding.join(pieces).map_err(|error| error.context(format!("tensor {component}"))),
                None => bail!(InvalidArgument, "there are only {count} padded shapes"),
            });
            let drops_at = Some(2 + 2 * count).filter(|&index| index < recipe.input_count());
            batched(recipe, drops_at, join)
        })
    });

struct Padding {
    /// An unknown size is that of the batch's longest element.
    sizes: Vec<Dim>,
    value: Tensor,
}

impl Padding {
    fn new(shape: &Tensor, value: &Tensor) -> Result<Padding> {
        let sizes = vector::<i64>(shape, "a padded shape")?;
        ensure!(sizes.iter().all(|&size| size >= -1), InvalidArgument, "a padded shape cannot be {sizes:?}");
        ensure!(
            value.rank() == 0,
            InvalidArgument,
            "a padding value must be a scalar, but has shape {}",
            value.shape()
        );
        Ok(Padding { sizes: sizes.iter().copied().map(Dim::from_signed).collect(), value: value.clone() })
    }

    fn join(&self, pieces: &[&Tensor]) -> Result<Tensor> {
        let (dtype, padded) = (pieces[0].dtype(), || PartialShape::new(self.sizes.iter().copied()));
        ensure!(dtype == self.value.dtype(), InvalidArgument, "{dtype} cannot be padded with {}", self.value.dtype());
        let mut shape = Shape::from([pieces.len()]);
        self.sizes.iter().for_each(|size| shape.push(size.get().unwrap_or(0)));
        for piece in pieces {
            let own = piece.shape();
            ensure!(own.rank() == self.sizes.len(), InvalidArgument, "shape {own} cannot be padded to {}", padded());
            for ((size, &needed), limit) in shape[1..].iter_mut().zip(own.iter()).zip(&self.sizes) {
                // TensorFlow has this code for it.
                ensure!(limit.get().is_none_or(|limit| needed <= limit), DataLoss, "shape {own} exceeds {}", padded());
                *size = needed.max(*size);
            }
        }
        let mut batch = Tensor::for_overwrite(dtype, &shape)?;
        let each = (batch.len() / pieces.len()).max(1);
        dispatch_cells!(dtype, T => {
            let cells = batch.cells_mut::<T>()?;
            cells.fill(T::clone(&self.value.cells::<T>()?[0]));
            for (target, piece) in cells.chunks_mut(each).zip(pieces) {
                place(target, &shape[1..], piece.cells()?, piece.shape());
            }
        });
        Ok(batch)
    }
}

/// Copies `source` into the first corner of `target`.
fn place<T: Clone>(target: &mut [T], target_shape: &[usize], source: &[T], shape: &[usize]) {
    let width = shape.last().map_or(1, |&width| width.max(1));
    for (row, values) in source.chunks(width).enumerate() {
        let (mut rest, mut stride, mut offset) = (row, 1, 0);
        for axis in (1..shape.len()).rev() {
            stride *= target_shape[axis];
            offset += rest % shape[axis - 1] * stride;
            rest /= shape[axis - 1];
        }
        target[offset..offset + width].clone_from_slice(values);
    }
}
