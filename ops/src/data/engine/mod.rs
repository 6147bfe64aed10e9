//! What runs a pipeline.
//!
//! A dataset op computes a [`Stage`], which describes the data and never changes. Opening it gives a [`Reader`] for one
//! pass, which pulls elements from the readers of its inputs. Stages that work ahead do so on threads of their own.

mod ahead;
mod context;
mod crew;
mod function;
mod meter;
mod pace;
mod pass;
mod reader;
mod seeds;
mod stage;
mod tape;
mod threads;

pub(super) use ahead::Ahead;
pub(super) use context::Context;
pub(super) use crew::{Crew, Desk, Work};
pub(super) use function::{Closure, Function};
pub use meter::{StageStatistics, Statistics};
pub(super) use pace::{AUTOTUNE, Amount, Pace};
pub use pass::Pass;
pub(super) use reader::{Cursor, Reader};
pub(super) use seeds::{CachedSeeds, Dice, Renewal, Seeds};
pub use stage::Stage;
pub(super) use stage::{Cardinality, Recipe};
pub(super) use tape::{Stored, Tape};
pub(super) use threads::{on_own_thread, on_own_thread_until};

use crate::support::prelude::*;

/// The tensors of one element of a dataset.
pub(super) type Item = Vec<Tensor>;

/// An element, the end of the data, or a failure. Reading may go on after a failure.
pub(super) type Next = Result<Option<Item>>;
