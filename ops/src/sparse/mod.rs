//! Sparse tensors, and sums over some rows of a dense one.

mod add;
mod cross;
mod dense;
mod elementwise;
mod embedding;
mod entries;
mod fill_rows;
mod lower;
mod matmul;
mod parts;
mod rearrange;
mod reduce;
mod rows;
mod rowwise;
mod segment;
pub(crate) mod serialize;
mod tensor;

pub use add::add;
pub use cross::{cross, cross_hashed};
pub use dense::{add_dense, from_dense, to_dense, to_dense_or};
pub use elementwise::{divide, multiply};
pub use embedding::{Combiner, embedding_lookup_sparse};
pub use fill_rows::fill_empty_rows;
pub use matmul::{matmul, matmul_with};
pub use parts::{concat, slice, split};
pub use rearrange::{reorder, reshape, transpose};
pub use reduce::{reduce_max, reduce_sum};
pub use rowwise::{bincount, softmax};
pub use segment::{segment_mean, segment_sqrt_n, segment_sum};
pub use tensor::{SparseTensor, SparseTensorValue};

pub(crate) static FAMILY: crate::Family = &[
    add::OPS,
    cross::OPS,
    dense::OPS,
    elementwise::OPS,
    fill_rows::OPS,
    matmul::OPS,
    parts::OPS,
    rearrange::OPS,
    reduce::OPS,
    rowwise::OPS,
    segment::OPS,
    serialize::OPS,
];
