//! Tensors that hold tensors: lists, optionals, arrays and stacks. Loops collect their results in them.

mod algebra;
mod builder;
mod bulk;
mod item;
mod list;
mod optional;
pub(crate) mod pieces;
mod slots;
mod statics;

pub(crate) use algebra::{add_inputs, zeros_like};
pub use builder::TensorList;
pub(crate) use statics::same_contents;

pub(crate) static FAMILY: crate::Family = &[bulk::OPS, item::OPS, optional::OPS];
