//! The ops that TensorFlow's optimizer puts in place of several others, and that its master sends to workers. Each runs
//! the kernels of the ops that it stands for. They have no builders and no gradients.

mod chain;
mod normalize;
mod part;
mod products;
mod unary;

pub(crate) static FAMILY: crate::Family = &[normalize::OPS, products::OPS, unary::OPS];
