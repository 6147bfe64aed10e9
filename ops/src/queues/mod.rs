//! Queues and accumulators, through which runs hand tensors to each other.
//!
//! An op that has to wait holds no thread. If its run times out or is cancelled, it leaves the line and takes nothing.

mod accumulator;
mod accumulator_ops;
mod builders;
mod counter;
mod layout;
mod queue;
mod queue_ops;

pub use builders::{Accumulator, Queue};

use crate::support::prelude::*;

pub(crate) static FAMILY: crate::Family = &[accumulator_ops::OPS, queue_ops::OPS];

/// How the first version of each op passes its queue or accumulator.
const REFERENCE: &str = "handle: Ref(string)";
const CONTAINER: Attr = Attr::string_or("container", "");
const SHARED_NAME: Attr = Attr::string_or("shared_name", "");

/// The first version of an op that makes a handle.
const fn by_reference(op: Op, name: &'static str) -> Op {
    op.renamed(name).outputs(&[REFERENCE]).shape(|_| Ok(vec![[2].into()]))
}
