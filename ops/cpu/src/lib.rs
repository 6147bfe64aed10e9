//! SIMD loops, GEMM, convolution and pooling over plain slices. Knows nothing of graphs.

mod workers;

pub use workers::{Serial, Workers};
