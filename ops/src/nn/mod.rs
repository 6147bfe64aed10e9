//! The ops of neural networks: activations, losses, convolutions, pooling and normalization.

mod avg_pool;
pub(crate) mod batch_norm;
mod bias;
mod blockwise;
mod channels;
mod composite;
pub(crate) mod conv;
mod conv_builders;
mod dropout;
pub(crate) mod layout;
mod local_response;
mod lower_conv;
mod lower_norm;
mod lower_patches;
mod lower_pool;
mod lower_windows;
mod max_pool;
mod normalize;
mod patches;
mod pool_builders;
mod pool_window;
mod rectifiers;
pub(crate) mod sliding;
mod smooth;
mod softmax;

pub use bias::{bias_add, bias_add_with};
pub use composite::*;
pub use conv_builders::*;
pub use dropout::{DropoutOptions, dropout, dropout_with};
pub use layout::DataFormat;
pub use local_response::local_response_normalization;
pub use normalize::*;
pub use patches::*;
pub use pool_builders::*;
pub use rectifiers::{leaky_relu, relu, relu6};
pub use sliding::{Padding, Spatial};
pub use smooth::{elu, selu, softplus, softsign};
pub use softmax::{log_softmax, softmax, softmax_cross_entropy, sparse_softmax_cross_entropy};

pub(crate) static FAMILY: crate::Family = &[
    avg_pool::OPS,
    batch_norm::OPS,
    bias::OPS,
    conv::OPS,
    local_response::OPS,
    max_pool::OPS,
    patches::OPS,
    rectifiers::OPS,
    smooth::OPS,
    softmax::OPS,
];
