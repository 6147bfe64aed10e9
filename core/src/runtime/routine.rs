//! How a kernel runs a function of its own, as a dataset does for each element.

use std::sync::Arc;

use super::CancelToken;
use crate::graph::FunctionBody;
use crate::{Result, Tensor};

/// A planned function. It can be called from any thread, also after the run that made it has ended.
pub trait Routine: Send + Sync {
    /// Runs the function's nodes one after another on the calling thread.
    fn call(&self, args: Vec<Tensor>, cancel: &CancelToken) -> Result<Vec<Tensor>>;
}

/// Plans a function for the device of the node that holds it.
pub type RoutineMaker<'a> = dyn Fn(&FunctionBody) -> Result<Arc<dyn Routine>> + 'a;
