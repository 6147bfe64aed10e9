//! What kernels and executors share while a graph runs.

mod cancel;
mod denormals;
mod pool;
mod resource;
mod routine;
mod shared_loop;

pub use cancel::{CancelRegistration, CancelToken};
pub use denormals::FlushDenormals;
pub use pool::ThreadPool;
pub use resource::{Device, ResourceHandle};
pub use routine::{Routine, RoutineMaker};

/// What every kernel of one step can reach.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    /// The threads for loops inside kernels.
    pub pool: &'a ThreadPool,
    /// Raised when the step fails or is given up. Present when the step has nodes that wait.
    pub abort: Option<&'a CancelToken>,
}
