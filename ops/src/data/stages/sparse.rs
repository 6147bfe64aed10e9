//! Stages that take or give sparse tensors.

use super::batch::{Join, batched};
use super::memory::by_index;
use super::prelude::*;
use crate::lists::pieces::{concatenated, vector};
use crate::sparse::serialize::{SparseRows, wrapped};

pub(crate) static OPS: &[&Op] =
    &[&SLICES, &DENSE_TO_SPARSE, &DENSE_TO_SPARSE.renamed("ExperimentalDenseToSparseBatchDataset")];

static SLICES: Op = dataset_op("SparseTensorSliceDataset")
    .inputs(&["indices: int64", "values: Tvalues", "dense_shape: int64"])
    .attrs(&[Attr::dtype("Tvalues", DTypes::ANY)])
    .kernel(|setup| {
        Recipe::kernel(setup, "sparse_slices", |recipe| {
            let rows = SparseRows::new(recipe.tensor(0), recipe.tensor(1), recipe.tensor(2))?;
            by_index(recipe, rows.count as u64, move |index| rows.row(index as usize).map(Vec::from))
        })
    });

static DENSE_TO_SPARSE: Op = dataset_op("DenseToSparseBatchDataset")
    .inputs(&["input_dataset: variant", "batch_size: int64", "row_shape: int64"])
    .attrs(&[TYPES, SHAPES])
    .kernel(|setup| {
        Recipe::kernel(setup, "sparse_batch", |recipe| {
            let sizes = vector::<i64>(recipe.tensor(2), "row_shape")?;
            ensure!(sizes.iter().all(|&size| size >= -1), InvalidArgument, "row_shape cannot be {sizes:?}");
            let limits: Vec<Dim> = sizes.iter().copied().map(Dim::from_signed).collect();
            let join: Join = Arc::new(move |_, pieces| as_sparse(pieces, &limits));
            batched(recipe, None, join)
        })
    });

/// Every cell of every piece is stored. An unknown limit is the size of the largest piece.
fn as_sparse(pieces: &[&Tensor], limits: &[Dim]) -> Result<Tensor> {
    let mut shape: Vec<i64> = limits.iter().map(|limit| limit.to_signed().max(0)).collect();
    let (mut coordinates, mut flat) = (Vec::new(), Vec::new());
    for (row, &piece) in pieces.iter().enumerate() {
        let own = piece.shape();
        let fits = own.rank() == limits.len()
            && own.iter().zip(limits).all(|(&size, limit)| limit.get().is_none_or(|limit| size <= limit));
        ensure!(
            fits,
            InvalidArgument,
            "shape {own} does not fit row_shape {}",
            PartialShape::new(limits.iter().copied())
        );
        shape.iter_mut().zip(own.iter()).for_each(|(size, &own)| *size = (own as i64).max(*size));
        for mut rest in 0..piece.len() {
            let start = coordinates.len() + 1;
            coordinates.resize(start + own.rank(), row as i64);
            for (at, &size) in coordinates[start..].iter_mut().zip(&own[..]).rev() {
                (*at, rest) = ((rest % size) as i64, rest / size);
            }
        }
        flat.push(piece.clone().reshape([piece.len()])?);
    }
    shape.insert(0, pieces.len() as i64);
    let lengths: Vec<i64> = flat.iter().map(|piece| piece.len() as i64).collect();
    let values = concatenated(pieces[0].dtype(), &lengths, &Shape::SCALAR, |index| Some(&flat[index]))?;
    wrapped(DType::Variant, [Tensor::from_vec([values.len(), shape.len()], coordinates)?, values, shape.into()].iter())
}
