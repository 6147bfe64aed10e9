//! The forms in which a run can be asked for values, and in which it answers.

use std::collections::BTreeMap;

use tensorweir_core::graph::{GraphStore, Port};
use tensorweir_core::{Endpoint, Operation, Output, Result, Target, Tensor};
use tensorweir_ops::ragged::{RaggedTensor, RaggedTensorValue};
use tensorweir_ops::sparse::{SparseTensor, SparseTensorValue};
use tensorweir_ops::state::Variable;

use crate::request::{Collector, Fetch};

/// One tensor of a graph: an [`Output`], an [`Endpoint`], or a name such as `"logits"` or `"split:1"`.
pub trait TensorId {
    #[doc(hidden)]
    fn resolve(&self, store: &GraphStore) -> Result<Port>;
}

/// What a run computes. The result has the same form.
///
/// | Fetch | Result |
/// |---|---|
/// | an [`Output`], an [`Endpoint`], a tensor's name | [`Tensor`] |
/// | a [`Variable`] | [`Tensor`]: its value at the end of the run |
/// | an [`Operation`], a [`Target`], [`target("name")`](target) | `()`: the node is run for its effect |
/// | a [`SparseTensor`], a [`RaggedTensor`] | a [`SparseTensorValue`], a [`RaggedTensorValue`] |
/// | a [`Dataset`](tensorweir_ops::data::Dataset) | a [`Pipeline`](crate::Pipeline) to iterate over |
/// | a tuple, array, slice, `Vec`, `Option` or `BTreeMap` of fetches | the same collection of their results |
pub trait Fetches {
    /// The form of the result.
    type Values: Fetched;

    #[doc(hidden)]
    fn collect(&self, collector: &mut Collector<'_>) -> Result<Layout<Self>>;
}

type Layout<F> = <<F as Fetches>::Values as Fetched>::Layout;

/// The result of some [`Fetches`].
pub trait Fetched: Sized {
    #[doc(hidden)]
    type Layout: Clone + Send + Sync;

    #[doc(hidden)]
    fn assemble(layout: &Self::Layout, tensors: &mut std::vec::IntoIter<Tensor>) -> Self;
}

/// See [`target`].
#[derive(Clone, Debug)]
pub struct NamedTarget(String);

/// The node with this name, to be run for its effect.
pub fn target(name: impl Into<String>) -> NamedTarget {
    NamedTarget(name.into())
}

macro_rules! tensors {
    ($($type:ty: |$this:ident, $store:ident| $port:expr;)*) => {$(
        impl TensorId for $type {
            fn resolve(&self, $store: &GraphStore) -> Result<Port> {
                let $this = self;
                $port
            }
        }

        impl Fetches for $type {
            type Values = Tensor;

            fn collect(&self, collector: &mut Collector<'_>) -> Result<()> {
                collector.request.fetches.push(Fetch { port: self.resolve(collector.store)?, is_variable: false });
                Ok(())
            }
        }
    )*};
}

tensors! {
    Output<'_>: |output, store| output.endpoint()?.port_in(store.id());
    Endpoint: |endpoint, store| endpoint.port_in(store.id());
    str: |name, store| store.read().find_tensor(name);
    String: |name, store| store.read().find_tensor(name);
}

impl<T: TensorId + ?Sized> TensorId for &T {
    fn resolve(&self, store: &GraphStore) -> Result<Port> {
        T::resolve(self, store)
    }
}

macro_rules! targets {
    ($($type:ty: |$this:ident, $store:ident| $node:expr;)*) => {$(
        impl Fetches for $type {
            type Values = ();

            fn collect(&self, collector: &mut Collector<'_>) -> Result<()> {
                let ($this, $store) = (self, collector.store);
                collector.request.targets.push($node?);
                Ok(())
            }
        }
    )*};
}

targets! {
    Operation<'_>: |operation, store| operation.target()?.node_in(store.id());
    Target: |target, store| target.node_in(store.id());
    NamedTarget: |target, store| store.read().find_node(&target.0);
}

impl Fetches for Variable<'_> {
    type Values = Tensor;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<()> {
        collector.request.fetches.push(Fetch { port: self.handle().resolve(collector.store)?, is_variable: true });
        Ok(())
    }
}

impl Fetched for Tensor {
    type Layout = ();

    fn assemble((): &(), tensors: &mut std::vec::IntoIter<Tensor>) -> Tensor {
        tensors.next().expect("a run gives one tensor for each fetch")
    }
}

macro_rules! composites {
    ($($type:ident => $value:ident [$($part:ident),*] ($($argument:ident),*);)*) => {$(
        impl Fetches for $type<'_> {
            type Values = $value;

            fn collect(&self, collector: &mut Collector<'_>) -> Result<()> {
                [$(self.$part),*].collect(collector).map(drop)
            }
        }

        impl Fetched for $value {
            type Layout = ();

            fn assemble((): &(), tensors: &mut std::vec::IntoIter<Tensor>) -> $value {
                $(let $part = Tensor::assemble(&(), tensors);)*
                $value::new($($argument),*)
            }
        }
    )*};
}

// The parts are in the order in which the ops give them.
composites! {
    SparseTensor => SparseTensorValue [indices, values, dense_shape] (indices, values, dense_shape);
    RaggedTensor => RaggedTensorValue [row_splits, values] (values, row_splits);
}

impl<F: Fetches + ?Sized> Fetches for &F {
    type Values = F::Values;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<Layout<F>> {
        F::collect(self, collector)
    }
}

impl<F: Fetches> Fetches for [F] {
    type Values = Vec<F::Values>;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<Vec<Layout<F>>> {
        self.iter().map(|item| item.collect(collector)).collect()
    }
}

impl<F: Fetches> Fetches for Vec<F> {
    type Values = Vec<F::Values>;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<Vec<Layout<F>>> {
        self[..].collect(collector)
    }
}

impl<V: Fetched> Fetched for Vec<V> {
    type Layout = Vec<V::Layout>;

    fn assemble(layout: &Self::Layout, tensors: &mut std::vec::IntoIter<Tensor>) -> Self {
        layout.iter().map(|item| V::assemble(item, tensors)).collect()
    }
}

impl<F: Fetches, const N: usize> Fetches for [F; N] {
    type Values = [F::Values; N];

    fn collect(&self, collector: &mut Collector<'_>) -> Result<Vec<Layout<F>>> {
        self[..].collect(collector)
    }
}

impl<V: Fetched, const N: usize> Fetched for [V; N] {
    type Layout = Vec<V::Layout>;

    fn assemble(layout: &Self::Layout, tensors: &mut std::vec::IntoIter<Tensor>) -> Self {
        std::array::from_fn(|index| V::assemble(&layout[index], tensors))
    }
}

impl<F: Fetches> Fetches for Option<F> {
    type Values = Option<F::Values>;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<Option<Layout<F>>> {
        self.as_ref().map(|item| item.collect(collector)).transpose()
    }
}

impl<V: Fetched> Fetched for Option<V> {
    type Layout = Option<V::Layout>;

    fn assemble(layout: &Self::Layout, tensors: &mut std::vec::IntoIter<Tensor>) -> Self {
        layout.as_ref().map(|item| V::assemble(item, tensors))
    }
}

impl<K: Clone + Ord + Send + Sync, F: Fetches> Fetches for BTreeMap<K, F> {
    type Values = BTreeMap<K, F::Values>;

    fn collect(&self, collector: &mut Collector<'_>) -> Result<Vec<(K, Layout<F>)>> {
        self.iter().map(|(key, item)| Ok((key.clone(), item.collect(collector)?))).collect()
    }
}

impl<K: Clone + Ord + Send + Sync, V: Fetched> Fetched for BTreeMap<K, V> {
    type Layout = Vec<(K, V::Layout)>;

    fn assemble(layout: &Self::Layout, tensors: &mut std::vec::IntoIter<Tensor>) -> Self {
        layout.iter().map(|(key, item)| (key.clone(), V::assemble(item, tensors))).collect()
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        #[allow(unused_variables)]
        impl<$($item: Fetches),*> Fetches for ($($item,)*) {
            type Values = ($($item::Values,)*);

            fn collect(&self, collector: &mut Collector<'_>) -> Result<Layout<Self>> {
                Ok(($(self.$index.collect(collector)?,)*))
            }
        }

        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($item: Fetched),*> Fetched for ($($item,)*) {
            type Layout = ($($item::Layout,)*);

            fn assemble(layout: &Self::Layout, tensors: &mut std::vec::IntoIter<Tensor>) -> Self {
                ($($item::assemble(&layout.$index, tensors),)*)
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
