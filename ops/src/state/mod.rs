//! Variables, and the ops that read and change them.
//!
//! A reference variable is kept like a resource variable, and its edges carry the same kind of handle. So one kernel
//! serves both forms of an op: the reference form only passes the handle on as its output.

mod assign;
mod cell;
mod gather;
mod handle;
mod initializer;
mod partitioned;
mod scatter;
mod shared;
mod variable;

pub(crate) use cell::pass_on_reference;
#[doc(hidden)]
pub use cell::{Contents, Resident, VariableCell};
#[doc(hidden)]
pub use handle::READ_VARIABLE;
pub use initializer::Initializer;
pub use partitioned::{PartitionedVariable, Partitioner};
pub use shared::SharedVariable;
pub use variable::{LOCAL_VARIABLES, TRAINABLE_VARIABLES, Variable, Variables};

pub(crate) static FAMILY: crate::Family = &[assign::OPS, gather::OPS, handle::OPS, scatter::OPS];
