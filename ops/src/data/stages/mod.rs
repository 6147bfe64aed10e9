//! The dataset ops. Each file holds a few with their cursors.

pub(super) mod batch;
pub(super) mod cache;
pub(super) mod combine;
pub(super) mod count;
pub(super) mod csv;
pub(super) mod files;
pub(super) mod filter;
pub(super) mod generator;
pub(super) mod interleave;
pub(super) mod map;
pub(super) mod memory;
pub(super) mod padded_batch;
pub(super) mod parse;
pub(super) mod rebatch;
pub(super) mod sample;
pub(super) mod scan;
pub(super) mod shuffle;
pub(super) mod sparse;
pub(super) mod tuning;
pub(super) mod window;

/// What the files of dataset ops share.
pub(super) mod prelude {
    pub(crate) use std::sync::Arc;

    pub(in crate::data) use crate::data::engine::{
        Ahead, Amount, Cardinality, Closure, Context, Cursor, Function, Item, Next, Pace, Reader, Recipe, Stage, Tape,
    };
    pub(crate) use crate::support::prelude::*;

    pub(crate) const TYPES: Attr = Attr::dtypes("output_types", DTypes::ANY);
    pub(crate) const SHAPES: Attr = Attr::shapes("output_shapes");
    pub(crate) const METADATA: Attr = Attr::string_or("metadata", "");
    pub(crate) const CAPTURED_TYPES: Attr = Attr::dtypes("Targuments", DTypes::ANY);
    pub(crate) const FUNCTION: Attr = Attr::function("f");
    pub(crate) const DETERMINISTIC: Attr = Attr::choice_or("deterministic", &["default", "true", "false"], "default");

    /// The start of an op that gives a dataset. Each run makes a new one, with a cache and seeds of its own.
    pub(crate) const fn dataset_op(name: &'static str) -> Op {
        Op::new(name)
            .outputs(&["handle: variant"])
            .attrs(&[TYPES, SHAPES, METADATA])
            .shape(shapes::scalars)
            .only_reads()
            .no_gradient()
    }

    /// Whether the node wants its elements in order, unless it leaves that to the pipeline's options.
    pub(crate) fn chosen_order(setup: &KernelSetup<'_>) -> Option<bool> {
        let by_name = setup.attr::<String>("deterministic").ok().and_then(|choice| choice.parse().ok());
        by_name.or(setup.attr("sloppy").unwrap_or(false).then_some(false))
    }
}
