//! A typed emitter of StableHLO, the language that XLA compiles. Only this module writes its text.
//!
//! All shapes are static. A [`Value`] is a `Copy` handle with operators, and elementwise ones broadcast as NumPy does.
//! A mistake gives a stand-in value and is kept by the [`Builder`], so lowerings need no `?` on each line.
//! No name or other text of a user's ever enters the program.

mod builder;
mod contract;
mod control;
mod elementwise;
mod indexing;
mod reduce;
mod shaping;
mod types;

pub use builder::{Builder, Module, Region, Value};
pub use contract::{Convolution, Layout};
pub use elementwise::Operand;
pub use indexing::{Gather, Scatter};
pub use reduce::{Reducer, Window};
pub use types::Type;
