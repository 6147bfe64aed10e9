//! Tensors that hold tensors: lists, optionals, arrays and stacks. Loops collect their results in them.

mod algebra;
mod array;
mod array_ops;
mod builder;
mod bulk;
mod item;
mod list;
mod lowered;
mod lowered_algebra;
mod optional;
pub(crate) mod pieces;
mod portable;
mod slots;
mod stack;
mod statics;

pub(crate) use algebra::{add_inputs, add_into, zeros_like};
pub use builder::TensorList;
pub(crate) use lowered_algebra::{lower_sum, lower_zeros_like};
pub(crate) use optional::Optional;
pub(crate) use portable::register_codecs;
pub(crate) use statics::same_contents;

pub(crate) static FAMILY: crate::Family = &[array_ops::OPS, bulk::OPS, item::OPS, optional::OPS, stack::OPS];
