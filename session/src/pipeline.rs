//! Datasets that have been fetched, and are iterated over from Rust.

use std::fmt;

use tensorweir_core::{Bytes, Result, Tensor};
use tensorweir_ops::data::{Dataset, IteratorStatistics, Pass, Stage, Statistics, Structure, Unpacking};

use crate::request::{Collector, Request};
use crate::{Fetched, Fetches};

/// What fetching a [`Dataset`] gives: its elements, to go through with `for` as often as you like.
///
/// Each pass shuffles anew, and all share the caches. It needs neither the graph nor the session any more.
pub struct Pipeline<V: Fetched> {
    dataset: Tensor,
    layout: (V::Layout, Unpacking),
}

/// One pass over a [`Pipeline`]. It may go on after an error. Dropping it stops the pipeline's threads.
pub struct Elements<V: Fetched> {
    /// A pass that could not begin gives its error once.
    pass: Option<Result<Pass>>,
    layout: (V::Layout, Unpacking),
}

impl<V: Fetched> Pipeline<V> {
    /// Begins a pass.
    pub fn iter(&self) -> Elements<V> {
        Elements {
            pass: Some(Stage::of(&self.dataset).and_then(|stage| Pass::new(&stage))),
            layout: self.layout.clone(),
        }
    }

    /// Goes on from the [`position`](Elements::position) of a pass over the same pipeline, in this program or another.
    pub fn resume(&self, position: impl Into<Bytes>) -> Result<Elements<V>> {
        let pass = Pass::resumed(&Stage::of(&self.dataset)?, position.into())?;
        Ok(Elements { pass: Some(Ok(pass)), layout: self.layout.clone() })
    }
}

impl<V: Fetched> Elements<V> {
    /// The place in the pass, with the contents of all its buffers.
    pub fn position(&mut self) -> Result<Bytes> {
        self.pass()?.position()
    }

    /// Where the time has gone so far.
    pub fn statistics(&self) -> Result<Statistics> {
        self.pass().map(Pass::statistics)
    }

    fn pass(&self) -> Result<&Pass> {
        let never_began = || tensorweir_core::error!(FailedPrecondition, "the pass could not begin");
        self.pass.as_ref().ok_or_else(never_began)?.as_ref().map_err(Clone::clone)
    }
}

impl<V: Fetched> Iterator for Elements<V> {
    type Item = Result<V>;

    fn next(&mut self) -> Option<Result<V>> {
        let Some(Ok(pass)) = &self.pass else { return self.pass.take()?.err().map(Err) };
        let tensors = pass.take().transpose()?.and_then(|element| self.layout.1.apply(element));
        Some(tensors.map(|tensors| V::assemble(&self.layout.0, &mut tensors.into_iter())))
    }
}

impl<V: Fetched> IntoIterator for &Pipeline<V> {
    type Item = Result<V>;
    type IntoIter = Elements<V>;

    fn into_iter(self) -> Elements<V> {
        self.iter()
    }
}

impl<V: Fetched> IntoIterator for Pipeline<V> {
    type Item = Result<V>;
    type IntoIter = Elements<V>;

    fn into_iter(self) -> Elements<V> {
        self.iter()
    }
}

impl<V: Fetched> Clone for Pipeline<V> {
    fn clone(&self) -> Pipeline<V> {
        Pipeline { dataset: self.dataset.clone(), layout: self.layout.clone() }
    }
}

impl<V: Fetched> fmt::Debug for Pipeline<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").finish_non_exhaustive()
    }
}

impl<V: Fetched> fmt::Debug for Elements<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Elements").finish_non_exhaustive()
    }
}

impl<'g, E: Structure<'g> + Fetches> Fetches for Dataset<'g, E> {
    type Values = Pipeline<E::Values>;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<<Self::Values as Fetched>::Layout> {
        self.handle().collect(collector)?;
        let form = self.form().collect(&mut Collector { store: collector.store, request: Request::default() })?;
        Ok((form, Unpacking::of(self)))
    }
}

impl<V: Fetched> Fetched for Pipeline<V> {
    type Layout = (V::Layout, Unpacking);

    fn assemble(layout: &Self::Layout, tensors: &mut std::vec::IntoIter<Tensor>) -> Pipeline<V> {
        Pipeline { dataset: Tensor::assemble(&(), tensors), layout: layout.clone() }
    }
}

impl Fetches for IteratorStatistics<'_> {
    type Values = Statistics;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<()> {
        self.0.collect(collector).map(drop)
    }
}

impl Fetched for Statistics {
    type Layout = ();

    fn assemble((): &(), tensors: &mut std::vec::IntoIter<Tensor>) -> Statistics {
        Statistics::from_tensors(&std::array::from_fn(|_| Tensor::assemble(&(), tensors)))
    }
}
