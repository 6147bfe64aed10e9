//! The ops, in families. Each file holds a few related ops whole: signature, shape function, kernel, gradient and the
//! builder functions. Names, attributes and results are TensorFlow's.

pub mod array;
pub mod basic;
mod checkpoint;
pub mod control;
pub mod data;
pub mod example;
pub mod files;
mod fused;
mod gradients;
pub mod image;
pub mod lists;
pub mod lookup;
pub mod math;
pub mod nn;
pub mod queues;
pub mod ragged;
pub mod random;
pub mod sparse;
pub mod state;
pub mod strings;
pub mod summary;
mod support;
mod training;

use std::sync::{Arc, LazyLock};

pub use gradients::{Differentiable, gradients, weighted_gradients};
use tensorweir_core::Graph;
use tensorweir_core::op::{Op, Registry};
#[doc(hidden)]
pub use training::REPEATS_ARE_COPIES;

/// The ops of one family, file by file.
type Family = &'static [&'static [&'static Op]];

static FAMILIES: &[Family] = &[
    array::FAMILY,
    basic::FAMILY,
    checkpoint::FAMILY,
    control::FAMILY,
    example::FAMILY,
    files::FAMILY,
    fused::FAMILY,
    data::FAMILY,
    image::FAMILY,
    lists::FAMILY,
    lookup::FAMILY,
    math::FAMILY,
    nn::FAMILY,
    queues::FAMILY,
    ragged::FAMILY,
    random::FAMILY,
    sparse::FAMILY,
    state::FAMILY,
    strings::FAMILY,
    summary::FAMILY,
    training::FAMILY,
];

/// Every standard op.
pub fn registry() -> &'static Arc<Registry> {
    static STANDARD: LazyLock<Arc<Registry>> = LazyLock::new(|| {
        lists::register_codecs();
        let mut registry = Registry::new();
        for op in FAMILIES.iter().copied().flatten().copied().flatten() {
            registry.register(op).expect("the standard ops are well declared");
        }
        Arc::new(registry)
    });
    &STANDARD
}

/// An empty graph that knows the standard ops.
pub fn graph() -> Graph {
    Graph::new(Arc::clone(registry()))
}
