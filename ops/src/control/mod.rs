//! Conditionals, loops and calls.

mod frames;
mod functional;

pub use functional::truth_of;
use tensorweir_core::{Dim, PartialShape};

pub(crate) static FAMILY: crate::Family = &[frames::OPS, functional::OPS];

/// What is known of a tensor that has one of these shapes.
fn either_shape(shapes: impl Iterator<Item = PartialShape>) -> PartialShape {
    let common = |a: PartialShape, b: PartialShape| match a.dims().zip(b.dims()).filter(|(a, b)| a.len() == b.len()) {
        Some((a, b)) => a.iter().zip(b).map(|(&a, &b)| if a == b { a } else { Dim::UNKNOWN }).collect(),
        None => PartialShape::UNKNOWN,
    };
    shapes.reduce(common).unwrap_or(PartialShape::UNKNOWN)
}
