//! Runs that are prepared once and called many times.

use std::fmt;
use std::sync::Arc;

use tensorweir_core::{Result, Tensor, ensure};

use crate::execute::Program;
use crate::{Fetched, Placement, RunOptions};

/// A run with fixed feeds and fetches, from [`Session::prepare`](crate::Session::prepare).
///
/// It shares its session's variables, keeps them alive, and can be called from many threads at once.
pub struct Callable<V: Fetched> {
    pub(crate) program: Arc<Program>,
    pub(crate) layout: V::Layout,
}

impl<V: Fetched> Callable<V> {
    /// Runs with one value for each feed, in the order they were given to `prepare`.
    pub fn call(&self, feeds: &[Tensor]) -> Result<V> {
        self.call_with(&RunOptions::new(), feeds)
    }

    /// Like [`call`](Callable::call), with a timeout, cancellation, tracing or checks.
    pub fn call_with(&self, options: &RunOptions, feeds: &[Tensor]) -> Result<V> {
        let (wanted, given) = (self.program.feed_count(), feeds.len());
        ensure!(wanted == given, InvalidArgument, "the callable takes {wanted} feeds, but was given {given}");
        let tensors = self.program.run(&|index| &feeds[index], options)?;
        Ok(V::assemble(&self.layout, &mut tensors.into_iter()))
    }

    /// The nodes that a call runs once it is optimised, and their devices, with the `_Send` and `_Recv` nodes that join
    /// the devices.
    pub fn placement(&self) -> Vec<Placement> {
        self.program.placement()
    }

    /// Those nodes as a drawing in Graphviz's DOT language, with a box for each device.
    pub fn to_dot(&self) -> String {
        self.program.to_dot()
    }
}

impl<V: Fetched> Clone for Callable<V> {
    fn clone(&self) -> Callable<V> {
        Callable { program: Arc::clone(&self.program), layout: self.layout.clone() }
    }
}

impl<V: Fetched> fmt::Debug for Callable<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Callable of {} feeds", self.program.feed_count())
    }
}
