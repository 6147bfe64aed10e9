//! Arithmetic, comparisons, reductions and linear algebra.

mod absorbing;
mod algebraic;
mod argmax;
mod arithmetic;
mod bins;
mod bitwise;
mod cast;
mod compare;
mod contraction;
mod division;
mod einsum;
mod elementwise;
mod exponential;
mod incomplete_gamma;
mod last_axis;
mod limits;
mod lower_gamma;
mod matmul;
mod range;
mod reduce;
mod rounding;
mod rows;
mod scan;
mod segment;
mod select;
mod special;
mod top_k;
mod trigonometric;
mod unbroadcast;
mod working;

pub use absorbing::*;
pub use algebraic::*;
pub use argmax::*;
pub use arithmetic::*;
pub use bins::*;
pub use bitwise::*;
pub use cast::*;
pub use compare::*;
pub use division::*;
pub use einsum::*;
pub(crate) use elementwise::*;
pub use exponential::*;
pub use incomplete_gamma::*;
pub use last_axis::*;
pub use limits::*;
pub use matmul::*;
pub use range::*;
pub use reduce::*;
pub use rounding::*;
pub(crate) use rows::partition_points;
pub use scan::*;
pub use segment::*;
pub use select::*;
pub use special::*;
pub use top_k::*;
pub use trigonometric::*;
pub(crate) use unbroadcast::*;
pub(crate) use working::*;

pub(crate) static FAMILY: crate::Family = &[
    absorbing::OPS,
    algebraic::OPS,
    argmax::OPS,
    arithmetic::OPS,
    bins::OPS,
    bitwise::OPS,
    cast::OPS,
    compare::OPS,
    division::OPS,
    einsum::OPS,
    exponential::OPS,
    incomplete_gamma::OPS,
    last_axis::OPS,
    limits::OPS,
    matmul::OPS,
    range::OPS,
    reduce::OPS,
    rounding::OPS,
    scan::OPS,
    segment::OPS,
    select::OPS,
    special::OPS,
    top_k::OPS,
    trigonometric::OPS,
    unbroadcast::OPS,
];
