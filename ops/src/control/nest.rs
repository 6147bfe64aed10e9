//! Structures of tensors, as branches return them and loops carry them.

use std::collections::BTreeMap;

use crate::lists::TensorList;
use crate::ragged::RaggedTensor;
use crate::sparse::SparseTensor;
use crate::support::prelude::*;

/// A tensor, a sparse or ragged one, a [`TensorList`], or a tuple, array, `Vec` or `BTreeMap` of such.
/// Implement it to carry a struct of your own.
pub trait Nest<'g>: Sized {
    /// The tensors, in a fixed order.
    fn tensors(&self) -> Vec<Output<'g>>;

    /// The same structure around other tensors, taken in that order. `next` never runs out.
    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self;
}

/// The structure of `template` around `tensors`, or around the mistake.
#[track_caller]
pub(super) fn rebuild<'g, N: Nest<'g>>(graph: &'g Graph, template: &N, tensors: Result<Vec<Output<'g>>>) -> N {
    let wanted = template.tensors().len();
    let counted = tensors.and_then(|tensors| {
        ensure!(tensors.len() >= wanted, InvalidArgument, "there are {} tensors for {wanted} places", tensors.len());
        Ok(tensors)
    });
    let tensors = counted.unwrap_or_else(|error| vec![graph.mistake(error); wanted]);
    let mut tensors = tensors.into_iter();
    template.with_tensors(&mut || {
        tensors.next().unwrap_or_else(|| graph.mistake(error!(InvalidArgument, "a Nest took more tensors than it has")))
    })
}

impl<'g> Nest<'g> for Output<'g> {
    fn tensors(&self) -> Vec<Output<'g>> {
        vec![*self]
    }

    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        next()
    }
}

impl<'g> Nest<'g> for TensorList<'g> {
    fn tensors(&self) -> Vec<Output<'g>> {
        vec![self.handle()]
    }

    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        self.with_handle(next())
    }
}

impl<'g> Nest<'g> for SparseTensor<'g> {
    fn tensors(&self) -> Vec<Output<'g>> {
        vec![self.indices, self.values, self.dense_shape]
    }

    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        SparseTensor::of([next(), next(), next()])
    }
}

impl<'g> Nest<'g> for RaggedTensor<'g> {
    fn tensors(&self) -> Vec<Output<'g>> {
        vec![self.values, self.row_splits]
    }

    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        RaggedTensor { values: next(), row_splits: next() }
    }
}

impl<'g, K: Clone + Ord, N: Nest<'g>> Nest<'g> for BTreeMap<K, N> {
    fn tensors(&self) -> Vec<Output<'g>> {
        self.values().flat_map(N::tensors).collect()
    }

    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        self.iter().map(|(key, item)| (key.clone(), item.with_tensors(next))).collect()
    }
}

impl<'g, N: Nest<'g>> Nest<'g> for Vec<N> {
    fn tensors(&self) -> Vec<Output<'g>> {
        self.iter().flat_map(N::tensors).collect()
    }

    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        self.iter().map(|item| item.with_tensors(next)).collect()
    }
}

impl<'g, N: Nest<'g>, const COUNT: usize> Nest<'g> for [N; COUNT] {
    fn tensors(&self) -> Vec<Output<'g>> {
        self.iter().flat_map(N::tensors).collect()
    }

    fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        self.each_ref().map(|item| item.with_tensors(next))
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit)]
        impl<'g, $($item: Nest<'g>),*> Nest<'g> for ($($item,)*) {
            fn tensors(&self) -> Vec<Output<'g>> {
                <[Vec<Output<'g>>]>::concat(&[$(self.$index.tensors()),*])
            }

            fn with_tensors(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
                ($(self.$index.with_tensors(next),)*)
            }
        }
    )*};
}

tuples! { () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }
