//! Conditionals, loops and calls.

mod backward;
mod branch;
mod branch_gradient;
mod frames;
mod functional;
mod loop_gradient;
mod nest;
mod repeat;
mod replicas;
mod scan;

pub use branch::{call, cond, switch_case};
pub use functional::{truth_of, truth_of_item};
pub use nest::Nest;
pub use repeat::{LoopOptions, while_loop, while_loop_with};
pub use replicas::{
    cross_replica_concat, cross_replica_sum, cross_replica_sum_in_groups, own_rows, replica_id, replicate,
    replicate_tensors,
};
pub use scan::{map_fn, scan};
use tensorweir_core::{Dim, Output, PartialShape, Result, ensure};

pub(crate) static FAMILY: crate::Family = &[frames::OPS, functional::OPS, replicas::OPS];

/// TensorFlow takes any tensor that is not empty as true, which is never what a caller means, so only scalars choose.
fn scalar_choice(choice: Output<'_>) -> Result<Output<'_>> {
    let rank = choice.check()?.shape().rank();
    ensure!(rank.is_none_or(|rank| rank == 0), InvalidArgument, "the condition {choice:?} must be a scalar");
    Ok(if rank.is_none() { crate::array::ensure_shape(choice, []) } else { choice })
}

/// What is known of a tensor that has one of these shapes.
pub(crate) fn either_shape(shapes: impl Iterator<Item = PartialShape>) -> PartialShape {
    let common = |a: PartialShape, b: PartialShape| match a.dims().zip(b.dims()).filter(|(a, b)| a.len() == b.len()) {
        Some((a, b)) => a.iter().zip(b).map(|(&a, &b)| if a == b { a } else { Dim::UNKNOWN }).collect(),
        None => PartialShape::UNKNOWN,
    };
    shapes.reduce(common).unwrap_or(PartialShape::UNKNOWN)
}
