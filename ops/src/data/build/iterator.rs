//! Taking the elements of a dataset inside the graph.

use tensorweir_core::graph::FunctionBody;

use super::dataset::declared;
use super::structure::unpacked;
use super::{Dataset, Structure};
use crate::data::iterator::{
    DESERIALIZE, FROM_STRING_HANDLE, GET_NEXT, ITERATOR, MAKE_ITERATOR, ONE_SHOT, SERIALIZE, STATISTICS,
    TO_STRING_HANDLE,
};
use crate::support::prelude::*;

const SAVED_ITERATORS: &str = "saved_iterators";

/// A place in a dataset. Each session keeps its own, and ends its work when it is dropped.
#[derive(Clone, Debug)]
pub struct DatasetIterator<'g, E> {
    handle: Output<'g>,
    dataset: Dataset<'g, E>,
    initializer: Operation<'g>,
}

/// A fetch that gives the [`Statistics`](crate::data::Statistics) of an iterator's current pass.
#[derive(Clone, Copy, Debug)]
pub struct IteratorStatistics<'g>(#[doc(hidden)] pub [Output<'g>; 3]);

impl<'g, E: Structure<'g>> Dataset<'g, E> {
    /// An iterator whose [`initializer`](DatasetIterator::initializer) must be run first. That run takes the feeds that
    /// the dataset needs.
    #[track_caller]
    pub fn iterator(&self) -> DatasetIterator<'g, E> {
        let graph = self.graph();
        let node = graph.node(&ITERATOR).named("iterator").attr("shared_name", "").attr("container", "");
        let handle = graph.colocate_with(self.handle, || declared(node, &self.components).output());
        DatasetIterator { handle, dataset: self.clone(), initializer: start(self, handle) }
    }

    /// An iterator that starts by itself. Its dataset cannot depend on placeholders or tables.
    #[track_caller]
    pub fn one_shot_iterator(&self) -> DatasetIterator<'g, E> {
        let graph = self.graph();
        let factory = || {
            graph
                .extract("make_dataset", &[], &[self.handle], &[])
                .and_then(|body| check_self_contained(&body).map(|()| body))
        };
        let handle = match (!self.handle.is_poisoned()).then(factory) {
            None => self.handle,
            Some(Err(error)) => graph.mistake(error),
            Some(Ok(factory)) => {
                let node = graph.node(&ONE_SHOT).named("iterator").attr("dataset_factory", factory);
                graph.colocate_with(self.handle, || declared(node, &self.components).output())
            }
        };
        DatasetIterator { handle, dataset: self.clone(), initializer: start(self, handle) }
    }
}

#[track_caller]
fn start<'g, E>(dataset: &Dataset<'g, E>, iterator: Output<'g>) -> Operation<'g> {
    dataset.handle.apply(&MAKE_ITERATOR).input(iterator).operation()
}

/// The function holds copies of the nodes, and a copy shares its resource only through a shared name.
fn check_self_contained(factory: &FunctionBody) -> Result<()> {
    for node in factory.store().read().all() {
        let is_unshared = node.attrs.get::<Bytes>("shared_name").is_ok_and(|name| name.is_empty());
        let remedy = "use an iterator with an initializer";
        ensure!(
            node.op.name() != "Placeholder" && !is_unshared,
            InvalidArgument,
            "a one-shot iterator cannot depend on {:?}; {remedy}",
            node.name
        );
    }
    Ok(())
}

impl<'g, E: Structure<'g>> DatasetIterator<'g, E> {
    /// The next element. Each run that needs any of it moves on by one, and fails with `OutOfRange` at the end.
    /// Call it once and use the result in all runs.
    #[track_caller]
    pub fn get_next(&self) -> E {
        let node = declared(self.handle.apply(&GET_NEXT).named("get_next"), &self.dataset.components);
        unpacked(self.handle.graph(), &self.dataset.form, &node.all_outputs())
    }

    /// Starts the dataset from its beginning, with empty caches and its first shuffled order, and stops the old pass.
    pub fn initializer(&self) -> Operation<'g> {
        self.initializer
    }

    /// Like [`initializer`](DatasetIterator::initializer), for another dataset whose elements fit, such as one for
    /// validation.
    #[track_caller]
    pub fn initializer_from(&self, dataset: &Dataset<'g, E>) -> Operation<'g> {
        let mut shapes = self.dataset.components.iter().zip(&dataset.components);
        let fits = self
            .dataset
            .check_same_types(dataset)
            .and_then(|()| shapes.try_for_each(|(own, other)| own.1.merge(&other.1).map(drop)));
        fits.map_or_else(|error| self.handle.graph().mistake(error).operation(), |()| start(dataset, self.handle))
    }

    /// A string that names this iterator to [`selected_by`](DatasetIterator::selected_by).
    #[track_caller]
    pub fn string_handle(&self) -> Output<'g> {
        self.handle.apply(&TO_STRING_HANDLE).output()
    }

    /// Whichever iterator with elements like these each run names, so that one model reads several in turn.
    #[track_caller]
    pub fn selected_by(&self, string_handle: Output<'g>) -> DatasetIterator<'g, E> {
        let node = || declared(string_handle.apply(&FROM_STRING_HANDLE), &self.dataset.components).output();
        let handle = self.handle.graph().colocate_with(self.handle, node);
        DatasetIterator { handle, dataset: self.dataset.clone(), initializer: start(&self.dataset, handle) }
    }

    /// Has every `Saver` made from now on save this iterator's position with the variables. Before a restore, the
    /// iterator must be initialized with the same pipeline.
    #[track_caller]
    pub fn save_with_checkpoints(&self) {
        let graph = self.handle.graph();
        if !graph.collection(SAVED_ITERATORS).contains(&self.handle) {
            graph.add_to_collection(SAVED_ITERATORS, self.handle);
        }
    }

    /// Where the time of the current pass has gone. Its node is an op of our own, which TensorFlow cannot load.
    #[track_caller]
    pub fn statistics(&self) -> IteratorStatistics<'g> {
        IteratorStatistics(self.handle.apply(&STATISTICS).outputs())
    }

    /// The `resource` tensor that stands for the iterator in the graph.
    pub fn handle(&self) -> Output<'g> {
        self.handle
    }
}

/// An iterator whose position goes into checkpoints.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct SavedIterator<'g>(Output<'g>);

impl<'g> SavedIterator<'g> {
    pub fn all(graph: &'g Graph) -> Vec<SavedIterator<'g>> {
        graph.collection(SAVED_ITERATORS).into_iter().map(SavedIterator).collect()
    }

    pub fn handle(self) -> Output<'g> {
        self.0
    }

    /// The name in a checkpoint.
    pub fn key(self) -> String {
        format!("{}_STATE", self.0.operation().name())
    }

    #[track_caller]
    pub fn position(self) -> Output<'g> {
        self.0.apply(&SERIALIZE).output()
    }

    #[track_caller]
    pub fn restore(self, position: Output<'g>) -> Operation<'g> {
        self.0.apply(&DESERIALIZE).input(position).operation()
    }
}
