//! Runs that are prepared once and called many times.

use std::fmt;

use tensorweir_core::{Result, Tensor, ensure};

use crate::execute::Program;
use crate::runnable::Runnable;
use crate::{Fetched, Placement, RunOptions};

/// A run with fixed feeds and fetches, from [`Session::prepare`](crate::Session::prepare).
///
/// It shares its session's variables, keeps them alive, and can be called from many threads at once.
pub struct Callable<V: Fetched> {
    pub(crate) runnable: Runnable,
    pub(crate) layout: V::Layout,
}

impl<V: Fetched> Callable<V> {
    /// Runs with one value for each feed, in the order they were given to `prepare`.
    pub fn call(&self, feeds: &[Tensor]) -> Result<V> {
        self.call_with(&RunOptions::new(), feeds)
    }

    /// Like [`call`](Callable::call), with a timeout, cancellation, tracing or checks.
    pub fn call_with(&self, options: &RunOptions, feeds: &[Tensor]) -> Result<V> {
        let (wanted, given) = (self.runnable.feed_count(), feeds.len());
        ensure!(wanted == given, InvalidArgument, "the callable takes {wanted} feeds, but was given {given}");
        let tensors = self.runnable.run(&|index| &feeds[index], options)?;
        Ok(V::assemble(&self.layout, &mut tensors.into_iter()))
    }

    /// The nodes that a call runs once it is optimised, and their devices, with the `_Send` and `_Recv` nodes that join
    /// the devices. A remote session does not know them and gives none; trace a run instead.
    pub fn placement(&self) -> Vec<Placement> {
        self.runnable.program().map(Program::placement).unwrap_or_default()
    }

    /// Those nodes as a drawing in Graphviz's DOT language, with a box for each device.
    pub fn to_dot(&self) -> String {
        self.runnable.program().map_or("digraph step {}\n".to_owned(), Program::to_dot)
    }

    #[doc(hidden)]
    pub fn partition_graphs(&self) -> Vec<tensorweir_core::proto::GraphProto> {
        if let Runnable::Elsewhere(delegated) = &self.runnable { delegated.1.partition_graphs() } else { Vec::new() }
    }
}

impl<V: Fetched> Clone for Callable<V> {
    fn clone(&self) -> Callable<V> {
        Callable { runnable: self.runnable.clone(), layout: self.layout.clone() }
    }
}

impl<V: Fetched> fmt::Debug for Callable<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Callable of {} feeds", self.runnable.feed_count())
    }
}
