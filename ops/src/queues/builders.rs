//! Building with queues and accumulators.

use tensorweir_core::NodeBuilder;

use super::{accumulator_ops, queue_ops};
use crate::math::cast;
use crate::random::RandomOptions;
use crate::support::prelude::*;

/// A queue in a session. Each element is one tensor for each component.
///
/// An enqueue waits while the queue is full, and a dequeue while it is empty. Once it is closed, an enqueue fails with
/// `Cancelled`, and a dequeue that finds too little with `OutOfRange`.
#[derive(Clone, Copy, Debug)]
pub struct Queue<'g> {
    handle: Output<'g>,
    component_count: usize,
}

impl<'g> Queue<'g> {
    /// A first-in, first-out queue. It can give batches only if all shapes are known in full.
    #[track_caller]
    pub fn fifo(graph: &'g Graph, capacity: usize, components: &[(DType, PartialShape)]) -> Queue<'g> {
        Queue::new(graph.node(&queue_ops::FIFO), capacity, components, whole_shapes(components))
    }

    /// A first-in, first-out queue whose batches are padded with zeros to their largest element. Ranks must be known.
    #[track_caller]
    pub fn padding(graph: &'g Graph, capacity: usize, components: &[(DType, PartialShape)]) -> Queue<'g> {
        let shapes = components.iter().map(|(_, shape)| shape.clone()).collect();
        Queue::new(graph.node(&queue_ops::PADDING), capacity, components, shapes)
    }

    /// A queue that gives its elements in random order. Until it is closed it keeps `min_after_dequeue` of them back,
    /// so that there are enough to mix.
    #[track_caller]
    pub fn shuffle(
        graph: &'g Graph,
        capacity: usize,
        min_after_dequeue: usize,
        components: &[(DType, PartialShape)],
    ) -> Queue<'g> {
        Queue::shuffle_with(graph, capacity, min_after_dequeue, components, RandomOptions::default())
    }

    /// Like [`shuffle`](Queue::shuffle), with a seed.
    #[track_caller]
    pub fn shuffle_with(
        graph: &'g Graph,
        capacity: usize,
        min_after_dequeue: usize,
        components: &[(DType, PartialShape)],
        options: RandomOptions,
    ) -> Queue<'g> {
        let node = options.node(graph, &queue_ops::SHUFFLE).attr("min_after_dequeue", min_after_dequeue);
        Queue::new(node, capacity, components, whole_shapes(components))
    }

    #[track_caller]
    fn new(
        node: NodeBuilder<'g>,
        capacity: usize,
        components: &[(DType, PartialShape)],
        shapes: Vec<PartialShape>,
    ) -> Queue<'g> {
        let dtypes: Vec<_> = components.iter().map(|&(dtype, _)| dtype).collect();
        let capacity = i32::try_from(capacity).map_or(-1, i64::from);
        let handle = node.attr("component_types", dtypes).attr("shapes", shapes).attr("capacity", capacity).output();
        Queue { handle, component_count: components.len() }
    }

    /// The `resource` tensor that stands for the queue.
    pub fn handle(self) -> Output<'g> {
        self.handle
    }

    /// Adds one element.
    #[track_caller]
    pub fn enqueue(self, components: impl IntoIterator<Item = impl Operand<'g>>) -> Operation<'g> {
        self.node(&queue_ops::ENQUEUE, "Tcomponents").inputs(components).operation()
    }

    /// Adds one element for each row of the components.
    #[track_caller]
    pub fn enqueue_many(self, components: impl IntoIterator<Item = impl Operand<'g>>) -> Operation<'g> {
        self.node(&queue_ops::ENQUEUE_MANY, "Tcomponents").inputs(components).operation()
    }

    /// Removes one element.
    #[track_caller]
    pub fn dequeue(self) -> Vec<Output<'g>> {
        self.node(&queue_ops::DEQUEUE, "component_types").all_outputs()
    }

    /// Removes `count` elements, and stacks each component of them.
    #[track_caller]
    pub fn dequeue_many(self, count: impl Operand<'g>) -> Vec<Output<'g>> {
        self.node(&queue_ops::DEQUEUE_MANY, "component_types").input(count).all_outputs()
    }

    /// Like [`dequeue_many`](Queue::dequeue_many), but the last batch of a closed queue may be smaller.
    #[track_caller]
    pub fn dequeue_up_to(self, count: impl Operand<'g>) -> Vec<Output<'g>> {
        self.node(&queue_ops::DEQUEUE_UP_TO, "component_types").input(count).all_outputs()
    }

    /// Closes the queue, once the enqueues that are waiting have gone in.
    #[track_caller]
    pub fn close(self) -> Operation<'g> {
        self.handle.apply(&queue_ops::CLOSE).operation()
    }

    /// Closes the queue at once. The enqueues that are waiting fail with `Cancelled`.
    #[track_caller]
    pub fn close_and_cancel(self) -> Operation<'g> {
        self.handle.apply(&queue_ops::CLOSE).attr("cancel_pending_enqueues", true).operation()
    }

    /// The number of elements, as `int32`.
    #[track_caller]
    pub fn size(self) -> Output<'g> {
        self.handle.apply(&queue_ops::SIZE).output()
    }

    /// Whether the queue is closed.
    #[track_caller]
    pub fn is_closed(self) -> Output<'g> {
        self.handle.apply(&queue_ops::IS_CLOSED).output()
    }

    #[track_caller]
    fn node(self, op: &'static Op, types_attr: &'static str) -> NodeBuilder<'g> {
        // After a mistake the types are lost, but callers still index the outputs.
        let dtypes = self.handle.operation().attrs().get("component_types");
        self.handle.apply(op).attr(types_attr, dtypes.unwrap_or_else(|_| vec![DType::F32; self.component_count]))
    }
}

/// The shapes, or none unless all are known in full.
fn whole_shapes(components: &[(DType, PartialShape)]) -> Vec<PartialShape> {
    components.iter().map(|(_, shape)| shape.to_shape().map(Into::into)).collect::<Option<_>>().unwrap_or_default()
}

/// Averages the gradients of several runs, as synchronous training does.
///
/// It has a step, which starts at zero and goes up with each take. A gradient from an earlier step is dropped.
#[derive(Clone, Copy, Debug)]
pub struct Accumulator<'g> {
    handle: Output<'g>,
    dtype: DType,
    is_sparse: bool,
}

impl<'g> Accumulator<'g> {
    /// An accumulator of whole tensors.
    #[track_caller]
    pub fn dense(graph: &'g Graph, dtype: DType, shape: impl Into<PartialShape>) -> Accumulator<'g> {
        let handle = graph.node(&accumulator_ops::DENSE).attr("dtype", dtype).attr("shape", shape.into()).output();
        Accumulator { handle, dtype, is_sparse: false }
    }

    /// An accumulator of rows of a tensor of this shape. Each row is averaged over the gradients that have it.
    #[track_caller]
    pub fn sparse(graph: &'g Graph, dtype: DType, shape: impl Into<PartialShape>) -> Accumulator<'g> {
        let handle = graph.node(&accumulator_ops::SPARSE).attr("dtype", dtype).attr("shape", shape.into()).output();
        Accumulator { handle, dtype, is_sparse: true }
    }

    /// Adds a gradient that was computed at the `int64` step `local_step`. A sparse accumulator takes only slices.
    #[track_caller]
    pub fn apply(self, gradient: impl Into<Grad<'g>>, local_step: impl Operand<'g>) -> Operation<'g> {
        let gradient = gradient.into();
        if let (true, Grad::Slices(IndexedSlices { values, indices, dense_shape, .. })) = (self.is_sparse, gradient) {
            let node = self.node(&accumulator_ops::APPLY_SPARSE).input(local_step).input(cast(indices, DType::I64));
            return node.input(values).input(cast(dense_shape, DType::I64)).attr("has_known_shape", true).operation();
        }
        match gradient.to_dense().filter(|_| !self.is_sparse) {
            Some(dense) => self.node(&accumulator_ops::APPLY).input(local_step).input(dense).operation(),
            None => {
                self.handle.graph().mistake(error!(InvalidArgument, "the accumulator cannot take {gradient:?}")).into()
            }
        }
    }

    /// Waits until at least `count` gradients have come, gives their mean and starts on the next step.
    #[track_caller]
    pub fn take(self, count: impl Operand<'g>) -> Grad<'g> {
        if !self.is_sparse {
            return self.node(&accumulator_ops::TAKE).input(count).output().into();
        }
        let [indices, values, dense_shape] = self.node(&accumulator_ops::TAKE_SPARSE).input(count).outputs();
        IndexedSlices::new(values, indices, dense_shape).into()
    }

    /// Sets the step, which is `int64`.
    #[track_caller]
    pub fn set_global_step(self, step: impl Operand<'g>) -> Operation<'g> {
        let op = if self.is_sparse { &accumulator_ops::SET_STEP_BY_REFERENCE } else { &accumulator_ops::SET_STEP };
        self.handle.apply(op).input(step).operation()
    }

    /// The number of gradients since the last take, as `int32`.
    #[track_caller]
    pub fn num_accumulated(self) -> Output<'g> {
        self.handle
            .apply(if self.is_sparse { &accumulator_ops::COUNT_BY_REFERENCE } else { &accumulator_ops::COUNT })
            .output()
    }

    #[track_caller]
    fn node(self, op: &'static Op) -> NodeBuilder<'g> {
        self.handle.apply(op).attr("dtype", self.dtype)
    }
}
