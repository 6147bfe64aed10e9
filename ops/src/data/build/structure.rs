//! The forms that the elements of a dataset can have.

use std::collections::BTreeMap;

use crate::support::prelude::*;

/// An element of a dataset: a tensor, a sparse or ragged one, or a tuple, array, `Vec` or `BTreeMap` of such.
/// Implement it for a struct of your own by calling it on each field in turn.
pub trait Structure<'g>: Clone {
    /// Appends the tensors in which the element travels through a pipeline.
    fn pack(&self, components: &mut Vec<Output<'g>>);

    /// Like [`pack`](Structure::pack), for an element that is about to be cut along its first dimension.
    fn pack_rows(&self, components: &mut Vec<Output<'g>>) {
        self.pack(components);
    }

    /// An element of the same form, from such tensors. `next` never runs out.
    fn unpack(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self;
}

pub(super) fn packed<'g>(element: &impl Structure<'g>) -> Vec<Output<'g>> {
    let mut components = Vec::new();
    element.pack(&mut components);
    components
}

pub(super) fn packed_rows<'g>(element: &impl Structure<'g>) -> Vec<Output<'g>> {
    let mut components = Vec::new();
    element.pack_rows(&mut components);
    components
}

#[track_caller]
pub(super) fn unpacked<'g, E: Structure<'g>>(graph: &'g Graph, form: &E, components: &[Output<'g>]) -> E {
    let mut rest = components.iter().copied();
    // After a mistake there may be fewer, and the first stands for the others.
    let missing = || {
        let poisoned = components.first().copied().filter(|first| first.is_poisoned());
        poisoned.unwrap_or_else(|| graph.mistake(error!(InvalidArgument, "the element has too few tensors")))
    };
    graph.as_caller(|| form.unpack(&mut || rest.next().unwrap_or_else(missing)))
}

impl<'g> Structure<'g> for Output<'g> {
    fn pack(&self, components: &mut Vec<Output<'g>>) {
        components.push(*self);
    }

    fn unpack(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        next()
    }
}

macro_rules! collections {
    ($([$($generics:tt)*] $type:ty, $items:ident, |$this:ident, $next:ident| $unpack:expr;)*) => {$(
        impl<'g, E: Structure<'g>, $($generics)*> Structure<'g> for $type {
            fn pack(&self, components: &mut Vec<Output<'g>>) {
                self.$items().for_each(|item| item.pack(components));
            }

            fn pack_rows(&self, components: &mut Vec<Output<'g>>) {
                self.$items().for_each(|item| item.pack_rows(components));
            }

            fn unpack(&self, $next: &mut dyn FnMut() -> Output<'g>) -> Self {
                let $this = self;
                $unpack
            }
        }
    )*};
}

collections! {
    [] Vec<E>, iter, |items, next| items.iter().map(|item| item.unpack(next)).collect();
    [const N: usize] [E; N], iter, |items, next| items.each_ref().map(|item| item.unpack(next));
    [K: Clone + Ord] BTreeMap<K, E>, values, |items, next| {
        items.iter().map(|(key, item)| (key.clone(), item.unpack(next))).collect()
    };
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        impl<'g, $($item: Structure<'g>),*> Structure<'g> for ($($item,)*) {
            fn pack(&self, components: &mut Vec<Output<'g>>) {
                $(self.$index.pack(components);)*
            }

            fn pack_rows(&self, components: &mut Vec<Output<'g>>) {
                $(self.$index.pack_rows(components);)*
            }

            fn unpack(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
                ($(self.$index.unpack(next),)*)
            }
        }
    )*};
}

tuples! { (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }
