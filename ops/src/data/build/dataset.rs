//! The dataset handle, and the stages that leave the form of the elements alone.

use tensorweir_core::NodeBuilder;
use tensorweir_core::proto::Message;

use super::{Count, DatasetOptions, ShuffleOptions, Structure};
use crate::data::stages::{cache, combine, count, filter, shuffle, tuning};
use crate::support::prelude::*;

/// For each tensor of an element, one of the same type, and its static shape.
pub(super) type Components<'g> = Vec<(Output<'g>, PartialShape)>;

/// A sequence of elements of the form `E`, described by nodes of a graph.
///
/// Nothing is read until an [`iterator`](Dataset::iterator) is asked for an element in a run, or the dataset itself is
/// fetched and iterated over.
#[derive(Clone, Debug)]
#[must_use = "a dataset does nothing until it is iterated over"]
pub struct Dataset<'g, E> {
    pub(super) handle: Output<'g>,
    /// Only its form means anything.
    pub(super) form: E,
    pub(super) components: Components<'g>,
}

/// Declares the types and shapes of the elements.
pub(super) fn declared<'g>(node: NodeBuilder<'g>, components: &Components<'g>) -> NodeBuilder<'g> {
    let dtypes: Vec<_> = components.iter().map(|(like, _)| like.dtype()).collect();
    with_shapes(node.attr("output_types", dtypes), components)
}

pub(super) fn with_shapes<'g>(node: NodeBuilder<'g>, components: &Components<'g>) -> NodeBuilder<'g> {
    node.attr("output_shapes", components.iter().map(|(_, shape)| shape.clone()).collect::<Vec<_>>())
}

/// The operand as an `int64` tensor, whichever integer type it has.
#[track_caller]
pub(super) fn int64<'g>(graph: &'g Graph, operand: impl Operand<'g>) -> Output<'g> {
    match operand.into_input() {
        tensorweir_core::graph::Input::Literal(value) => {
            value.convert(DType::I64).map_or_else(|error| graph.mistake(error), |value| graph.constant(value))
        }
        input => crate::math::cast(graph.operand(input), DType::I64),
    }
}

impl<'g, E: Structure<'g>> Dataset<'g, E> {
    /// The graph that the dataset is part of.
    pub fn graph(&self) -> &'g Graph {
        self.handle.graph()
    }

    /// The `variant` tensor that stands for the dataset in the graph.
    pub fn handle(&self) -> Output<'g> {
        self.handle
    }

    /// The type and static shape of each tensor of an element.
    pub fn element_spec(&self) -> Vec<(DType, PartialShape)> {
        self.components.iter().map(|(like, shape)| (like.dtype(), shape.clone())).collect()
    }

    #[doc(hidden)]
    pub fn form(&self) -> &E {
        &self.form
    }

    /// The dataset that another node gives, whose elements are like these.
    #[doc(hidden)]
    pub fn with_handle(&self, handle: Output<'g>) -> Dataset<'g, E> {
        Dataset { handle, ..self.clone() }
    }

    pub(super) fn new(node: NodeBuilder<'g>, form: E, components: Components<'g>) -> Dataset<'g, E> {
        Dataset { handle: declared(node, &components).output(), form, components }
    }

    /// The dataset of a node that gives elements like these.
    pub(super) fn then(&self, node: NodeBuilder<'g>) -> Dataset<'g, E> {
        Dataset::new(node, self.form.clone(), self.components.clone())
    }

    #[track_caller]
    pub(super) fn poisoned(&self, error: tensorweir_core::Error) -> Dataset<'g, E> {
        self.with_handle(self.graph().mistake(error))
    }

    #[track_caller]
    pub(super) fn start(&self, op: &'static Op, name: &str) -> NodeBuilder<'g> {
        self.handle.apply(op).named(name)
    }

    /// The first `count` elements, or all if that is negative.
    #[track_caller]
    pub fn take(&self, count: impl Operand<'g>) -> Dataset<'g, E> {
        self.then(self.start(&count::TAKE, "take").input(int64(self.graph(), count)))
    }

    /// All but the first `count` elements.
    #[track_caller]
    pub fn skip(&self, count: impl Operand<'g>) -> Dataset<'g, E> {
        self.then(self.start(&count::SKIP, "skip").input(int64(self.graph(), count)))
    }

    /// Every `shards`th element, from the one at `index` on. Shard the names of files, so that each is read once.
    #[track_caller]
    pub fn shard(&self, shards: impl Operand<'g>, index: impl Operand<'g>) -> Dataset<'g, E> {
        let graph = self.graph();
        self.then(self.start(&count::SHARD, "shard").input(int64(graph, shards)).input(int64(graph, index)))
    }

    /// `passes` passes over the elements, one after another.
    #[track_caller]
    pub fn repeat(&self, passes: impl Operand<'g>) -> Dataset<'g, E> {
        self.then(self.start(&count::REPEAT, "repeat").input(int64(self.graph(), passes)))
    }

    /// Passes over the elements without end, unless there are none.
    #[track_caller]
    pub fn repeat_forever(&self) -> Dataset<'g, E> {
        self.repeat(-1)
    }

    /// Draws each element at random from a buffer of the next `buffer_size`. Each pass has a new order.
    #[track_caller]
    pub fn shuffle(&self, buffer_size: impl Operand<'g>) -> Dataset<'g, E> {
        self.shuffle_with(buffer_size, ShuffleOptions::new())
    }

    /// [`shuffle`](Dataset::shuffle) with a seed, or with one order for all passes.
    #[track_caller]
    pub fn shuffle_with(&self, buffer_size: impl Operand<'g>, options: ShuffleOptions) -> Dataset<'g, E> {
        let [seed, seed2] = options.random.seeds(self.graph()).unwrap_or([0, 0]);
        let node = self.start(&shuffle::SHUFFLE, "shuffle").input(int64(self.graph(), buffer_size));
        self.then(node.input(seed).input(seed2).attr("reshuffle_each_iteration", !options.keeps_order))
    }

    /// Keeps the elements of the first whole pass in memory for the later ones. Shuffle after it, not before.
    #[track_caller]
    pub fn cache(&self) -> Dataset<'g, E> {
        self.cache_to("")
    }

    /// Like [`cache`](Dataset::cache), in the file `{prefix}.weir-cache`, which later programs use too. Delete it when
    /// the stages before it change.
    #[track_caller]
    pub fn cache_to(&self, prefix: impl Operand<'g>) -> Dataset<'g, E> {
        self.then(self.start(&cache::CACHE, "cache").input(prefix))
    }

    /// Has up to `elements` ready before they are asked for, so that the stages before run beside the consumer.
    #[track_caller]
    pub fn prefetch(&self, elements: impl Into<Count>) -> Dataset<'g, E> {
        self.then(self.start(&tuning::PREFETCH, "prefetch").input(elements.into().to_signed()))
    }

    /// Leaves out the elements that fail, and the rest of each damaged file, with a warning on standard error.
    #[track_caller]
    pub fn ignore_errors(&self) -> Dataset<'g, E> {
        self.then(self.start(&filter::IGNORE_ERRORS, "ignore_errors").attr("log_warning", true))
    }

    /// Applies `options` to the whole pipeline, the stages before and after alike.
    #[track_caller]
    pub fn with_options(&self, options: &DatasetOptions) -> Dataset<'g, E> {
        let encoded = Bytes::from(options.0.encode_to_vec());
        self.then(self.start(&tuning::OPTIONS, "options").attr("serialized_options", encoded))
    }

    /// Pairs of elements at equal positions, until either dataset ends.
    #[track_caller]
    pub fn zip<F: Structure<'g>>(&self, other: &Dataset<'g, F>) -> Dataset<'g, (E, F)> {
        let node = self.graph().node(&combine::ZIP).named("zip").inputs([self.handle, other.handle]);
        Dataset::new(node, (self.form.clone(), other.form.clone()), [&*self.components, &*other.components].concat())
    }

    /// Each element with its position, an `int64`.
    #[track_caller]
    pub fn enumerate(&self) -> Dataset<'g, (Output<'g>, E)> {
        Dataset::range(self.graph(), 0..i64::MAX).zip(self)
    }

    /// These elements, and then those of `other`, which must have the same types.
    #[track_caller]
    pub fn concatenate(&self, other: &Dataset<'g, E>) -> Dataset<'g, E> {
        if let Err(error) = self.check_same_types(other) {
            return self.poisoned(error);
        }
        let either = |((like, own), (_, theirs)): (&(Output<'g>, PartialShape), &(_, PartialShape))| {
            (*like, crate::control::either_shape([own.clone(), theirs.clone()].into_iter()))
        };
        let components = self.components.iter().zip(&other.components).map(either).collect();
        Dataset::new(
            self.start(&combine::CONCATENATE, "concatenate").input(other.handle),
            self.form.clone(),
            components,
        )
    }

    pub(super) fn check_same_types(&self, other: &Dataset<'g, E>) -> Result<()> {
        let [own, theirs] = [self, other].map(|dataset| {
            tensorweir_core::wording::listing(dataset.components.iter().map(|(like, _)| like.dtype()), usize::MAX)
        });
        let is_moot = self.handle.is_poisoned() || other.handle.is_poisoned();
        ensure!(
            own == theirs || is_moot,
            InvalidArgument,
            "one dataset has elements of [{own}], the other of [{theirs}]"
        );
        Ok(())
    }
}
