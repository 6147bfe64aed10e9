//! Ops that make, fill, empty and close queues.

use std::sync::Arc;

use super::counter::Counter;
use super::layout::{Layout, Order};
use super::queue::{Portion, Queue, Request};
use super::{CONTAINER, REFERENCE, SHARED_NAME, by_reference};
use crate::lists::pieces::count_of;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &FIFO,
    &PADDING,
    &SHUFFLE,
    &ENQUEUE,
    &ENQUEUE_MANY,
    &DEQUEUE,
    &DEQUEUE_MANY,
    &DEQUEUE_UP_TO,
    &CLOSE,
    &SIZE,
    &IS_CLOSED,
    &by_reference(FIFO, "FIFOQueue"),
    &by_reference(PADDING, "PaddingFIFOQueue"),
    &by_reference(SHUFFLE, "RandomShuffleQueue"),
    &ENQUEUE.renamed("QueueEnqueue").inputs(&[REFERENCE, "components: Tcomponents"]),
    &ENQUEUE_MANY.renamed("QueueEnqueueMany").inputs(&[REFERENCE, "components: Tcomponents"]),
    &DEQUEUE.renamed("QueueDequeue").inputs(&[REFERENCE]),
    &DEQUEUE_MANY.renamed("QueueDequeueMany").inputs(&[REFERENCE, "n: int32"]),
    &DEQUEUE_UP_TO.renamed("QueueDequeueUpTo").inputs(&[REFERENCE, "n: int32"]),
    &CLOSE.renamed("QueueClose").inputs(&[REFERENCE]),
    &SIZE.renamed("QueueSize").inputs(&[REFERENCE]),
    &IS_CLOSED.renamed("QueueIsClosed").inputs(&[REFERENCE]),
];

const COMPONENT_TYPES: Attr = Attr::dtypes("component_types", DTypes::ANY);
const TIMEOUT: Attr = Attr::int_or("timeout_ms", -1);

/// The first three are only for shuffling.
const QUEUE_ATTRS: &[Attr] = &[
    Attr::int_or("min_after_dequeue", 0).at_least(0),
    Attr::int_or("seed", 0),
    Attr::int_or("seed2", 0),
    COMPONENT_TYPES,
    Attr::shapes("shapes").or_empty(),
    Attr::int_or("capacity", -1),
    CONTAINER,
    SHARED_NAME,
];

pub(super) static FIFO: Op = Op::new("FIFOQueueV2")
    .outputs(&["handle: resource"])
    .attrs(QUEUE_ATTRS.split_at(3).1)
    .shape(shapes::scalars)
    .known(|cx, _| cx.attr("shapes").map_or(Known::Nothing, Known::Components))
    .kernel(|setup| handle_kernel(setup, Order::Fifo))
    .stateful()
    .no_gradient();

pub(super) static PADDING: Op = FIFO.renamed("PaddingFIFOQueueV2").kernel(|setup| handle_kernel(setup, Order::Padding));

pub(super) static SHUFFLE: Op = FIFO
    .renamed("RandomShuffleQueueV2")
    .attrs(QUEUE_ATTRS)
    .kernel(|setup| handle_kernel(setup, Order::shuffle(setup.attrs())?));

fn handle_kernel(setup: &KernelSetup<'_>, order: Order) -> Result<Kernel> {
    let layout = Arc::new(Layout::new(setup.attrs(), order)?);
    let handle = setup.resource(|| Counter::new(Queue::new(setup.name(), Arc::clone(&layout))))?;
    let shared = layout_of(handle.get()?);
    ensure!(shared == layout, InvalidArgument, "the shared queue {:?} was made with other attributes", handle.name());
    Ok(Kernel::constant(handle.into()))
}

fn layout_of(counter: &Counter<Queue>) -> Arc<Layout> {
    counter.look(|queue| Arc::clone(&queue.layout))
}

fn check_no_timeout(setup: &KernelSetup<'_>) -> Result<()> {
    ensure!(setup.attr::<i64>("timeout_ms")? == -1, InvalidArgument, "timeout_ms must be -1; give the run a timeout");
    Ok(())
}

fn enqueue_kernel(setup: &KernelSetup<'_>, request: fn(&Layout, Vec<Tensor>) -> Result<Request>) -> Result<Kernel> {
    check_no_timeout(setup)?;
    Counter::kernel(move |counter, cx| {
        request(&layout_of(counter), (1..cx.input_count()).map(|index| cx.take_input(index)).collect())
    })
}

pub(super) static ENQUEUE: Op = Op::new("QueueEnqueueV2")
    .inputs(&["handle: resource", "components: Tcomponents"])
    .attrs(&[Attr::dtypes("Tcomponents", DTypes::ANY), TIMEOUT])
    .kernel(|setup| enqueue_kernel(setup, |layout, element| layout.check(&element, 0).map(|()| Request::Put(element))))
    .waits()
    .no_gradient();

pub(super) static ENQUEUE_MANY: Op = ENQUEUE.renamed("QueueEnqueueManyV2").kernel(|setup| {
    enqueue_kernel(setup, |layout, batch| layout.batch_size(&batch).map(|size| Request::PutRows(batch, 0..size)))
});

fn dequeue_kernel(setup: &KernelSetup<'_>, portion: Portion) -> Result<Kernel> {
    check_no_timeout(setup)?;
    let dtypes: Vec<DType> = setup.attr("component_types")?;
    Counter::kernel(move |counter, cx| {
        let layout = layout_of(counter);
        layout.check_dtypes(dtypes.iter().copied())?;
        let wanted = match portion {
            Portion::One => 1,
            _ => layout.check_can_batch().and_then(|()| count_of(cx.input(1), "n"))?,
        };
        Ok(Request::Take { portion, wanted, taken: Vec::new(), layout })
    })
}

/// The shapes of the components, each after the `leading` dimensions.
fn component_shapes(cx: &ShapeContext<'_>, leading: PartialShape) -> Result<Vec<PartialShape>> {
    let Known::Components(shapes) = cx.known(0) else { return Ok(Vec::new()) };
    Ok(shapes.iter().map(|shape| leading.concat(shape)).collect())
}

pub(super) static DEQUEUE: Op = Op::new("QueueDequeueV2")
    .inputs(&["handle: resource"])
    .outputs(&["components: component_types"])
    .attrs(&[COMPONENT_TYPES, TIMEOUT])
    .shape(|cx| component_shapes(cx, PartialShape::SCALAR))
    .kernel(|setup| dequeue_kernel(setup, Portion::One))
    .waits()
    .no_gradient();

pub(super) static DEQUEUE_MANY: Op = DEQUEUE
    .renamed("QueueDequeueManyV2")
    .inputs(&["handle: resource", "n: int32"])
    .shape(|cx| component_shapes(cx, [cx.int(1).unwrap_or(-1)].into()))
    .kernel(|setup| dequeue_kernel(setup, Portion::Batch));

pub(super) static DEQUEUE_UP_TO: Op = DEQUEUE_MANY
    .renamed("QueueDequeueUpToV2")
    .shape(|cx| component_shapes(cx, [-1].into()))
    .kernel(|setup| dequeue_kernel(setup, Portion::UpTo));

pub(super) static CLOSE: Op = Op::new("QueueCloseV2")
    .inputs(&["handle: resource"])
    .attrs(&[Attr::flag("cancel_pending_enqueues", false)])
    .kernel(|setup| {
        if !setup.attr::<bool>("cancel_pending_enqueues")? {
            return Counter::<Queue>::kernel(|_, _| Ok(Request::Close));
        }
        Ok(Kernel::waiting(|cx, done| {
            let closed =
                Counter::<Queue>::of(cx.input(0)).map(|counter| counter.change(|queue| queue.is_closed = true));
            done.finish(closed.map(|()| Vec::new()));
        }))
    })
    .waits()
    .no_gradient();

fn looking(look: fn(&Queue) -> Tensor) -> Result<Kernel> {
    Ok(Kernel::single(move |cx| Ok(Counter::of(cx.input(0))?.look(look))))
}

pub(super) static SIZE: Op = Op::new("QueueSizeV2")
    .inputs(&["handle: resource"])
    .outputs(&["size: int32"])
    .shape(shapes::scalars)
    .kernel(|_| looking(|queue| i32::try_from(queue.elements.len()).unwrap_or(i32::MAX).into()))
    .only_reads()
    .no_gradient();

pub(super) static IS_CLOSED: Op =
    SIZE.renamed("QueueIsClosedV2").outputs(&["is_closed: bool"]).kernel(|_| looking(|queue| queue.is_closed.into()));
