//! The ops of neural networks: activations, losses, convolutions, pooling and normalisation.

mod avg_pool;
mod bias;
mod blockwise;
mod conv;
mod conv_builders;
mod dropout;
mod layout;
mod max_pool;
mod pool_builders;
mod pool_window;
mod rectifiers;
mod sliding;
mod smooth;
mod softmax;

pub use bias::{bias_add, bias_add_with};
pub use conv_builders::*;
pub use dropout::{DropoutOptions, dropout, dropout_with};
pub use layout::DataFormat;
pub use pool_builders::*;
pub use rectifiers::{leaky_relu, relu, relu6};
pub use sliding::{Padding, Spatial};
pub use smooth::{elu, selu, softplus, softsign};
pub use softmax::{log_softmax, softmax, softmax_cross_entropy, sparse_softmax_cross_entropy};

pub(crate) static FAMILY: crate::Family =
    &[avg_pool::OPS, bias::OPS, conv::OPS, max_pool::OPS, rectifiers::OPS, smooth::OPS, softmax::OPS];
