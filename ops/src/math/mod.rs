//! Arithmetic, comparisons, reductions and linear algebra.

mod algebraic;
mod argmax;
mod arithmetic;
mod cast;
mod compare;
mod division;
mod elementwise;
mod exponential;
mod foreign;
mod matmul;
mod range;
mod reduce;
mod segment;
mod select;
mod unbroadcast;
mod working;

pub use algebraic::*;
pub use argmax::*;
pub use arithmetic::*;
pub use cast::*;
pub use compare::*;
pub use division::*;
pub(crate) use elementwise::*;
pub use exponential::*;
pub use matmul::*;
pub use range::*;
pub use reduce::*;
pub use segment::*;
pub use select::*;
pub(crate) use unbroadcast::*;
pub(crate) use working::*;

pub(crate) static FAMILY: crate::Family = &[
    algebraic::OPS,
    argmax::OPS,
    arithmetic::OPS,
    cast::OPS,
    compare::OPS,
    division::OPS,
    exponential::OPS,
    matmul::OPS,
    range::OPS,
    reduce::OPS,
    segment::OPS,
    select::OPS,
    unbroadcast::OPS,
];
