//! Datasets that give each replica its part of a step's input.

use tensorweir_core::{DType, Graph, Operation, Output, PartialShape};
use tensorweir_ops::control::cond;
use tensorweir_ops::data::{Dataset, DatasetIterator, Structure};
use tensorweir_ops::{array, math};

use super::batch::parts;
use super::sharding::{declared_batch_size, shard_of};
use super::{Batch, PerReplica, Strategy};

/// What a function that builds one worker's input needs to know.
#[derive(Clone, Copy, Debug)]
pub struct InputContext {
    pipeline: usize,
    pipelines: usize,
    replicas: usize,
}

impl InputContext {
    /// This worker's position among those that read input.
    pub fn input_pipeline_id(self) -> usize {
        self.pipeline
    }

    /// How many workers read input.
    pub fn num_input_pipelines(self) -> usize {
        self.pipelines
    }

    /// How many replicas share a step.
    pub fn num_replicas_in_sync(self) -> usize {
        self.replicas
    }

    /// Each replica's part of a global batch, which must come out even.
    pub fn per_replica_batch_size(self, global_batch_size: usize) -> tensorweir_core::Result<usize> {
        let (replicas, is_even) = (self.replicas, global_batch_size.is_multiple_of(self.replicas));
        tensorweir_core::ensure!(
            is_even,
            InvalidArgument,
            "{replicas} replicas cannot share {global_batch_size} evenly"
        );
        Ok(global_batch_size / replicas)
    }
}

/// The input of a sequence of steps.
#[derive(Clone, Debug)]
pub struct DistributedDataset<'g, E> {
    /// For each step a vector of optionals, each of which holds the tensors of one batch.
    pub(super) steps: Dataset<'g, Output<'g>>,
    form: E,
    spec: Vec<(DType, PartialShape)>,
    /// The size of a whole global batch, or 0 if that is unknown. Absent if each replica has a batch of its own.
    global_size: Option<usize>,
    pub(super) strategy: Strategy,
}

/// A place in a [`DistributedDataset`].
#[derive(Clone, Debug)]
pub struct DistributedIterator<'g, E> {
    dataset: DistributedDataset<'g, E>,
    iterator: DatasetIterator<'g, Output<'g>>,
}

/// What a model can read: a dataset of global batches, or one that is distributed already.
pub trait Distributable<'g, E>: Clone {
    #[doc(hidden)]
    fn source(&self) -> Output<'g>;

    /// Unless `is_shared_out`, each worker reads all of it.
    #[doc(hidden)]
    fn distributed(&self, strategy: &Strategy, is_shared_out: bool) -> DistributedDataset<'g, E>;
}

impl<'g, E: Structure<'g> + Batch<'g>> Distributable<'g, E> for Dataset<'g, E> {
    fn source(&self) -> Output<'g> {
        self.handle()
    }

    fn distributed(&self, strategy: &Strategy, is_shared_out: bool) -> DistributedDataset<'g, E> {
        let (worker, workers) = strategy.position();
        strategy.scope(self.graph(), || {
            let own = if is_shared_out && workers > 1 { &shard_of(self, worker, workers) } else { self };
            DistributedDataset::new(own, Some(declared_batch_size(self.handle())), strategy)
        })
    }
}

impl<'g, E: Clone> Distributable<'g, E> for DistributedDataset<'g, E> {
    fn source(&self) -> Output<'g> {
        self.steps.handle()
    }

    fn distributed(&self, _: &Strategy, _: bool) -> DistributedDataset<'g, E> {
        self.clone()
    }
}

impl Strategy {
    /// Cuts each batch of `dataset` into a part for each replica. In a smaller last batch, the first replicas get as
    /// much as before, and the others less or nothing.
    ///
    /// In a cluster each worker reads its share of the files. If the dataset does not come from enough files, each
    /// takes its share of the elements, and warns on standard error.
    #[track_caller]
    pub fn distribute_dataset<'g, E: Structure<'g> + Batch<'g>>(
        &self,
        dataset: &Dataset<'g, E>,
    ) -> DistributedDataset<'g, E> {
        dataset.graph().as_caller(|| dataset.distributed(self, true))
    }

    /// Gives the batches of the dataset that `build` makes to the replicas in turn, as they are. Sharding is up to
    /// `build`. If they run out within a step, the other replicas get empty ones.
    #[track_caller]
    pub fn distribute_datasets_from_function<'g, E: Structure<'g> + Batch<'g>>(
        &self,
        graph: &'g Graph,
        build: impl FnOnce(InputContext) -> Dataset<'g, E>,
    ) -> DistributedDataset<'g, E> {
        let (pipeline, pipelines) = self.position();
        let context = InputContext { pipeline, pipelines, replicas: self.cores.len() };
        self.scope(graph, || DistributedDataset::new(&build(context), None, self))
    }
}

impl<'g, E: Structure<'g> + Batch<'g>> DistributedDataset<'g, E> {
    fn new(batches: &Dataset<'g, E>, global_size: Option<usize>, strategy: &Strategy) -> Self {
        let (graph, mut seen) = (batches.graph(), None);
        let boxed = batches.map(|batch| {
            let mut tensors = Vec::new();
            batch.pack(&mut tensors);
            seen = Some((batch, tensors.iter().map(|tensor| (tensor.dtype(), tensor.shape())).collect()));
            graph.node_of("OptionalFromValue").inputs(tensors).output()
        });
        let (form, spec) = seen.unwrap_or_else(|| (batches.form().clone(), batches.element_spec()));
        let per_step = if global_size.is_some() { 1 } else { strategy.cores.len() };
        DistributedDataset { steps: boxed.batch(per_step), form, spec, global_size, strategy: strategy.clone() }
    }

    /// The number of steps in a pass, as `int64`: -1 if it has no end, and -2 if that is unknown.
    #[track_caller]
    pub fn cardinality(&self) -> Output<'g> {
        self.strategy.scope(self.steps.graph(), || self.steps.cardinality())
    }

    /// An iterator, whose initializer must be run first.
    #[track_caller]
    pub fn iterator(&self) -> DistributedIterator<'g, E> {
        DistributedIterator { dataset: self.clone(), iterator: self.steps.iterator() }
    }

    /// The replicas' input, from an element of `steps`.
    pub(super) fn unboxed(&self, boxes: Output<'g>) -> PerReplica<'g, E> {
        let (graph, count) = (boxes.graph(), self.strategy.cores.len());
        let batch = |position: usize| {
            let (dtypes, shapes): (Vec<_>, Vec<_>) = self.spec.iter().cloned().unzip();
            let node = graph.node_of("OptionalGetValue").input(array::gather(boxes, position as i32));
            let mut tensors = node.attr("output_types", dtypes).attr("output_shapes", shapes).all_outputs().into_iter();
            self.form.unpack(&mut || tensors.next().unwrap_or(boxes))
        };
        let first = batch(0);
        let own = |position: usize| {
            let none = || first.rows(graph.constant(0), graph.constant(0));
            cond(math::greater(array::size(boxes), position), || batch(position), none)
        };
        let values = match self.global_size {
            Some(full_size) => parts(graph, &first, count, full_size),
            None => std::iter::once(first.clone()).chain((1..count).map(own)).collect(),
        };
        PerReplica::new(graph, values, None)
    }
}

impl<'g, E: Structure<'g> + Batch<'g>> DistributedIterator<'g, E> {
    /// Starts the dataset from its beginning.
    pub fn initializer(&self) -> Operation<'g> {
        self.iterator.initializer()
    }

    /// The input of the next step. A run that needs it fails with `OutOfRange` at the end.
    #[track_caller]
    pub fn get_next(&self) -> PerReplica<'g, E> {
        let (dataset, graph) = (&self.dataset, self.dataset.steps.graph());
        graph.as_caller(|| dataset.strategy.scope(graph, || dataset.unboxed(self.iterator.get_next())))
    }
}
