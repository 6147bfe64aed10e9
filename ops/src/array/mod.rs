//! Ops that shape, slice, join and pick from tensors.

mod band;
mod blocks;
pub(crate) mod combine;
mod diagonal;
mod fill;
pub(crate) mod gather;
pub(crate) mod gather_nd;
pub(crate) mod ints;
mod join;
mod mask;
mod measure;
mod one_hot;
mod pad;
mod part;
mod partition;
mod reshape;
mod reverse;
pub(crate) mod rows;
pub(crate) mod scatter_nd;
mod slice;
pub(crate) mod slice_spec;
mod split;
pub(crate) mod strided_slice;
pub(crate) mod subscript;
pub(crate) mod transpose;
mod unique;
pub(crate) mod view;

pub use blocks::{batch_to_space, depth_to_space, space_to_batch, space_to_depth};
pub use diagonal::{eye, matrix_diag, matrix_diag_part, matrix_set_diag};
pub use fill::{broadcast_to, fill, ones, ones_like, tile, zeros, zeros_like};
pub use gather::{GatherOptions, gather, gather_with};
pub use gather_nd::{gather_nd, unravel_index};
pub use join::{concat, stack};
pub use mask::{argwhere, boolean_mask, matrix_band_part, sequence_mask};
pub(crate) use measure::shape_as;
pub use measure::{broadcast_dynamic_shape, rank, shape, size};
pub use one_hot::{OneHotOptions, one_hot, one_hot_with};
pub use pad::{Mirror, mirror_pad, pad, pad_constant};
pub use partition::{dynamic_partition, dynamic_stitch};
pub use reshape::{bitcast, ensure_shape, expand_dims, reshape, squeeze};
pub use reverse::{reverse, reverse_sequence, roll};
pub use scatter_nd::{
    scatter_nd, tensor_scatter_nd_add, tensor_scatter_nd_max, tensor_scatter_nd_min, tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
};
pub use slice::slice;
pub use split::{split, split_sizes, unstack};
pub use strided_slice::{strided_slice, strided_slice_update};
pub use subscript::{Subscript, Subscripts};
pub use transpose::{invert_permutation, transpose};
pub use unique::{setdiff1d, unique, unique_with_counts};

use crate::math;

pub(crate) static FAMILY: crate::Family = &[
    blocks::OPS,
    diagonal::OPS,
    fill::OPS,
    gather::OPS,
    gather_nd::OPS,
    join::OPS,
    mask::OPS,
    measure::OPS,
    one_hot::OPS,
    pad::OPS,
    partition::OPS,
    reshape::OPS,
    reverse::OPS,
    scatter_nd::OPS,
    slice::OPS,
    split::OPS,
    strided_slice::OPS,
    transpose::OPS,
    unique::OPS,
];
