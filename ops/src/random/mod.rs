//! Random tensors. Each run draws new values, unless the op is stateless.
//!
//! After [`Graph::set_seed`](tensorweir_core::Graph::set_seed), or with a seed of its own, an op draws the same sequence
//! in every session, whatever the number of threads.

mod builders;
mod choose;
mod draw;
mod lower_rejection;
mod rejection;
mod source;
mod stream;

pub use builders::*;
pub use rejection::*;
pub(crate) use source::seeded_stream;
pub use source::{REPLICA_SPREAD, RandomOptions};

pub(crate) static FAMILY: crate::Family = &[choose::OPS, draw::OPS, rejection::OPS, source::OPS];
