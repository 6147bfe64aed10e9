//! Ops that shape, slice, join and pick from tensors.

mod band;
mod diagonal;
mod fill;
mod gather;
mod ints;
mod join;
mod measure;
mod one_hot;
mod pad;
mod partition;
mod reshape;
mod rows;
mod slice;
mod slice_spec;
mod split;
mod strided_slice;
mod subscript;
mod transpose;
mod unique;
mod view;

pub use diagonal::{eye, matrix_diag, matrix_diag_part, matrix_set_diag};
pub use fill::{broadcast_to, fill, ones, ones_like, tile, zeros, zeros_like};
pub use gather::{GatherOptions, gather, gather_with};
pub use join::{concat, stack};
pub(crate) use measure::shape_as;
pub use measure::{broadcast_dynamic_shape, rank, shape, size};
pub use one_hot::{OneHotOptions, one_hot, one_hot_with};
pub use pad::{Mirror, mirror_pad, pad, pad_constant};
pub use partition::{dynamic_partition, dynamic_stitch};
pub use reshape::{bitcast, ensure_shape, expand_dims, reshape, squeeze};
pub use slice::slice;
pub use split::{split, split_sizes, unstack};
pub use strided_slice::{strided_slice, strided_slice_update};
pub use subscript::{Subscript, Subscripts};
pub use transpose::{invert_permutation, transpose};
pub use unique::{setdiff1d, unique, unique_with_counts};

use crate::math;

pub(crate) static FAMILY: crate::Family = &[
    diagonal::OPS,
    fill::OPS,
    gather::OPS,
    join::OPS,
    measure::OPS,
    one_hot::OPS,
    pad::OPS,
    partition::OPS,
    reshape::OPS,
    slice::OPS,
    split::OPS,
    strided_slice::OPS,
    transpose::OPS,
    unique::OPS,
];
