//! SIMD loops, GEMM, convolution and pooling over plain slices. Knows nothing of graphs.
//!
//! Every kernel here keeps the same promises:
//!
//! - Threads come only from the [`Workers`] it is given, and small problems stay on the calling thread.
//! - The bits of a result depend on the inputs and the [`Isa`], never on threads, scheduling or alignment.
//! - Outputs may hold stale values and are overwritten in full.
//! - Dimensions may be zero. Slices whose lengths disagree with the dimensions cause a panic.

mod conv;
mod elementwise;
mod gemm;
mod jpeg;
mod math;
mod number;
mod optimizer;
mod parallel;
mod philox;
mod pool;
mod real;
mod reduce;
mod scratch;
mod simd;
#[cfg(test)]
mod tests;
mod transpose;
mod windows;
mod workers;

pub use conv::Convolution;
pub use elementwise::{Shaped, for_each_broadcast_index, map, map_in_place, zip, zip_in_place};
pub use gemm::{GemmElement, Matrix, Prepared, gemm, gemm_batched, gemm_prepared};
pub use jpeg::BaselineJpeg;
pub use math::{Function, log_softmax, softmax};
pub use number::Number;
pub use optimizer::{Adam, Momentum, gradient_descent};
pub use parallel::{Outputs, for_each_chunk, for_each_range};
pub use philox::{Distribution, Philox};
pub use pool::Pooling;
pub use real::Real;
pub use reduce::{ReduceElement, Reduction, reduce};
pub use scratch::Scratch;
pub use simd::{Isa, prefetch_slice, vectorized};
pub use transpose::transpose;
pub use windows::{SpatialDim, Windows};
pub use workers::{Serial, Workers};
