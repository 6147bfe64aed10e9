//! Cutting a batch into a part for each replica.

use std::collections::BTreeMap;

use tensorweir_core::{DType, Graph, Output, error};
use tensorweir_ops::control::Nest;
use tensorweir_ops::ragged::{self, RaggedTensor};
use tensorweir_ops::sparse::{self, SparseTensor};
use tensorweir_ops::{array, math};

use super::{PerReplica, Strategy};

/// Examples along a first axis: a dense, sparse or ragged tensor, or a tuple, array, `Vec` or `BTreeMap` of such.
/// Implement it for a struct of your own by calling it on each field.
pub trait Batch<'g>: Nest<'g> {
    /// The number of examples of each tensor, as `int32` scalars.
    fn row_counts(&self) -> Vec<Output<'g>>;

    /// `count` examples from the one at `start` on. Both are `int32` scalars.
    #[must_use]
    fn rows(&self, start: Output<'g>, count: Output<'g>) -> Self;
}

/// A constant if the size is known, so that the shapes of the parts are too.
#[track_caller]
pub(crate) fn row_count(x: Output<'_>) -> Output<'_> {
    match (x.shape().rank(), x.shape().dim(0).get()) {
        (Some(0), _) => x.graph().mistake(error!(InvalidArgument, "{x:?} is a scalar, and not a batch of examples")),
        (_, Some(count)) => x.graph().constant(count as i32),
        _ => array::gather(array::shape(x), 0),
    }
}

/// `first`, and then `rest` for each further element of `like`.
fn with_first<'g>(first: Output<'g>, rest: i32, like: Output<'g>) -> Output<'g> {
    let (graph, rank) = (first.graph(), like.shape().dim(0).get());
    match (first.static_value().and_then(|first| first.scalar::<i32>().ok()), rank) {
        (Some(first), Some(rank @ 1..)) => graph.constant([vec![first], vec![rest; rank - 1]].concat()),
        _ => math::select(math::equal(math::range(graph, 0, array::size(like), 1), 0), first, rest),
    }
}

impl<'g> Batch<'g> for Output<'g> {
    fn row_counts(&self) -> Vec<Output<'g>> {
        vec![row_count(*self)]
    }

    fn rows(&self, start: Output<'g>, count: Output<'g>) -> Self {
        let shape = array::shape(*self);
        let part = array::slice(*self, with_first(start, 0, shape), with_first(count, -1, shape));
        array::ensure_shape(part, tensorweir_core::PartialShape::of_rank(1).concat(&self.shape().skip(1)))
    }
}

impl<'g> Batch<'g> for SparseTensor<'g> {
    fn row_counts(&self) -> Vec<Output<'g>> {
        vec![math::cast(array::gather(self.dense_shape, 0), DType::I32)]
    }

    fn rows(&self, start: Output<'g>, count: Output<'g>) -> Self {
        let [start, count] = [(start, 0), (count, i32::MAX)]
            .map(|(first, rest)| math::cast(with_first(first, rest, self.dense_shape), DType::I64));
        sparse::slice(*self, start, math::minimum(count, self.dense_shape))
    }
}

impl<'g> Batch<'g> for RaggedTensor<'g> {
    fn row_counts(&self) -> Vec<Output<'g>> {
        vec![array::size(self.row_splits) - 1]
    }

    fn rows(&self, start: Output<'g>, count: Output<'g>) -> Self {
        ragged::gather(*self, math::range(start.graph(), start, start + count, 1))
    }
}

macro_rules! collections {
    ($([$($generics:tt)*] $type:ty, $items:ident, |$this:ident, $part:ident| $rows:expr;)*) => {$(
        impl<'g, B: Batch<'g>, $($generics)*> Batch<'g> for $type {
            fn row_counts(&self) -> Vec<Output<'g>> {
                self.$items().flat_map(B::row_counts).collect()
            }

            fn rows(&self, start: Output<'g>, count: Output<'g>) -> Self {
                let ($this, $part) = (self, |item: &B| item.rows(start, count));
                $rows
            }
        }
    )*};
}

collections! {
    [] Vec<B>, iter, |items, part| items.iter().map(part).collect();
    [const N: usize] [B; N], iter, |items, part| items.each_ref().map(part);
    [K: Clone + Ord] BTreeMap<K, B>, values, |items, part| {
        items.iter().map(|(key, item)| (key.clone(), part(item))).collect()
    };
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        impl<'g, $($item: Batch<'g>),*> Batch<'g> for ($($item,)*) {
            fn row_counts(&self) -> Vec<Output<'g>> {
                [$(self.$index.row_counts()),*].concat()
            }

            fn rows(&self, start: Output<'g>, count: Output<'g>) -> Self {
                ($(self.$index.rows(start, count),)*)
            }
        }
    )*};
}

tuples! { (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }

impl Strategy {
    /// Cuts a batch into a part for each replica. If that does not come out even, the first ones get one more example.
    ///
    /// # Panics
    /// If `batch` is a collection without any tensor.
    #[track_caller]
    pub fn split<'g, B: Batch<'g>>(&self, batch: &B) -> PerReplica<'g, B> {
        let graph = batch.tensors().first().expect("a batch has a tensor").graph();
        graph.as_caller(|| self.scope(graph, || PerReplica::new(graph, parts(graph, batch, self.cores.len(), 0), None)))
    }
}

/// The parts have the sizes that they would have in a batch of `full_size`, until the examples run out.
pub(super) fn parts<'g, B: Batch<'g>>(graph: &'g Graph, batch: &B, count: usize, full_size: usize) -> Vec<B> {
    if count == 1 {
        return vec![super::refilled(batch, &batch.tensors())];
    }
    graph.name_scope("split", || {
        // A tensor with fewer rows than the others then fails, and none is silently cut short.
        let counts = batch.row_counts();
        let known: Option<Vec<i32>> = counts.iter().map(|count| count.static_value()?.scalar().ok()).collect();
        let (count, full_size) = (count as i32, i32::try_from(full_size).unwrap_or(i32::MAX));
        if let Some(rows) = known.and_then(|counts| counts.into_iter().max()) {
            let full = rows.max(full_size);
            let start = |part: i32| rows.min(part * (full / count) + part.min(full % count));
            let part = |part| batch.rows(graph.constant(start(part)), graph.constant(start(part + 1) - start(part)));
            return (0..count).map(part).collect();
        }
        let rows = math::max(array::stack(&counts, 0));
        let (full, numbers) = (math::maximum(rows, full_size), graph.constant(Vec::from_iter(0..=count)));
        let starts = numbers * math::floor_div(full, count) + math::minimum(numbers, math::floor_mod(full, count));
        let starts = array::unstack(math::minimum(starts, rows), 0);
        (0..count as usize)
            .map(|part| match starts.get(part..part + 2) {
                Some(&[start, end]) => batch.rows(start, end - start),
                // After a mistake there are fewer.
                _ => batch.rows(rows, rows),
            })
            .collect()
    })
}
