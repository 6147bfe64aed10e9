mod features;
mod gradients;
mod values;

pub use gradients::gradient_cases;
use tensorweir::prelude::*;
use tensorweir::sparse::SparseTensor;

/// A matrix of shape `[4, 3]` with four cells, of which none is in the second or the last row.
fn matrix(values: Output<'_>) -> SparseTensor<'_> {
    SparseTensor::new([[0, 0], [0, 2], [2, 1], [2, 2]], values, [4, 3])
}
