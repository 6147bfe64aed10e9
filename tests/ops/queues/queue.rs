use std::thread;

use tensorweir::prelude::*;
use tensorweir::queues::Queue;
use tensorweir::random::RandomOptions;
use tensorweir::{CancelToken, Code, PartialShape, RunOptions};

use super::{assert_waits, sessions};

const NUMBERS: &[(DType, PartialShape)] = &[(DType::I32, PartialShape::SCALAR)];

fn wait_for_size(session: &Session, size: Output<'_>, wanted: i32) {
    while session.run(&[], size).unwrap() != wanted.into() {
        thread::yield_now();
    }
}

#[test]
fn elements_come_out_in_order_until_the_queue_is_closed() {
    let g = tensorweir::graph();
    let queue = Queue::fifo(&g, 10, &[(DType::I64, [2].into()), (DType::String, [].into())]);
    let fill = queue.enqueue_many([Tensor::from([[1, 2], [3, 4], [5, 6], [7, 8]]), ["a", "b", "c", "d"].into()]);
    let (one, two, rest, close) = (queue.dequeue(), queue.dequeue_many(2), queue.dequeue_up_to(2), queue.close());
    assert_eq!([one[0].shape(), two[0].shape(), rest[1].shape()], [[2].into(), [2, 2].into(), [-1].into()]);
    let state = [queue.size(), queue.is_closed()];
    for session in sessions(&g) {
        session.run(&[], fill).unwrap();
        assert_eq!(session.run(&[], &one).unwrap(), [[1_i64, 2].into(), "a".into()]);
        assert_eq!(session.run(&[], two[1]).unwrap(), ["b", "c"].into());
        session.run(&[], close).unwrap();
        assert_eq!(session.run(&[], fill).unwrap_err().code(), Code::Cancelled);
        assert_eq!(session.run(&[], &two).unwrap_err().code(), Code::OutOfRange);
        assert_eq!(session.run(&[], state).unwrap(), [1.into(), true.into()]);
        assert_eq!(session.run(&[], rest[1]).unwrap(), ["d"].into());
        assert_eq!(session.run(&[], &rest).unwrap_err().code(), Code::OutOfRange);
    }
}

#[test]
fn one_run_passes_more_than_the_capacity() {
    let g = tensorweir::graph();
    let queue = Queue::fifo(&g, 2, NUMBERS);
    let (batch, fill) = (queue.dequeue_many(50)[0], queue.enqueue_many([ops::range(&g, 0, 50, 1)]));
    for session in sessions(&g) {
        assert_eq!(session.run(&[], (batch, fill)).unwrap().0.to_vec::<i32>().unwrap(), Vec::from_iter(0..50));
    }
}

#[test]
fn a_run_that_times_out_neither_takes_nor_leaves_anything() {
    let g = tensorweir::graph();
    let queue = Queue::fifo(&g, 2, NUMBERS);
    let (fill, extra) = (queue.enqueue_many([[1, 2]]), queue.enqueue([3]));
    let (two, three, size) = (queue.dequeue_many(2)[0], queue.dequeue_many(3)[0], queue.size());
    for session in sessions(&g) {
        assert_waits(&session, two);
        session.run(&[], fill).unwrap();
        assert_waits(&session, extra);
        assert_waits(&session, three);
        assert_eq!(session.run(&[], two).unwrap(), [1, 2].into());
        assert_eq!(session.run(&[], size).unwrap(), 0.into());
    }
}

#[test]
fn a_cancelled_batch_goes_back_to_the_front() {
    let g = tensorweir::graph();
    let queue = Queue::fifo(&g, 10, NUMBERS);
    let (fill, size, two) = (queue.enqueue_many([[1, 2]]), queue.size(), queue.dequeue_many(2)[0]);
    let five = queue.dequeue_many(5)[0].endpoint().unwrap();
    for session in sessions(&g) {
        let token = CancelToken::new();
        session.run(&[], fill).unwrap();
        thread::scope(|scope| {
            let taker = scope.spawn(|| session.run_with(&RunOptions::new().cancelled_by(&token), &[], &five));
            wait_for_size(&session, size, 0);
            token.cancel();
            assert_eq!(taker.join().unwrap().unwrap_err().code(), Code::Cancelled);
        });
        assert_eq!(session.run(&[], two).unwrap(), [1, 2].into());
    }
}

#[test]
fn closing_waits_for_pending_enqueues_unless_it_cancels_them() {
    let g = tensorweir::graph();
    let queue = Queue::fifo(&g, 1, NUMBERS);
    let fill = queue.enqueue_many([[1, 2]]).target().unwrap();
    let (size, close, cancel) = (queue.size(), queue.close(), queue.close_and_cancel());
    for session in sessions(&g) {
        thread::scope(|scope| {
            let giver = scope.spawn(|| session.run(&[], &fill));
            wait_for_size(&session, size, 1);
            assert_waits(&session, close);
            session.run(&[], cancel).unwrap();
            assert_eq!(giver.join().unwrap().unwrap_err().code(), Code::Cancelled);
        });
    }
}

#[test]
fn threads_get_every_element_once_despite_timeouts() {
    let g = tensorweir::graph();
    let queue = Queue::shuffle(&g, 5, 2, NUMBERS);
    let fill = |start| queue.enqueue_many([ops::range(&g, start, start + 100, 1)]).target().unwrap();
    let (fills, close) = ([0, 100, 200].map(fill), queue.close());
    let [batch, too_many] =
        [queue.dequeue_up_to(7), queue.dequeue_many(1000)].map(|batch| batch[0].endpoint().unwrap());
    for session in &sessions(&g) {
        let mut taken: Vec<i32> = thread::scope(|scope| {
            let givers = fills.each_ref().map(|fill| scope.spawn(move || session.run(&[], fill).unwrap()));
            assert_waits(session, too_many);
            let take = || std::iter::from_fn(|| session.run(&[], &batch).ok()).collect::<Vec<_>>();
            let takers = [(); 3].map(|()| scope.spawn(take));
            givers.into_iter().for_each(|giver| giver.join().unwrap());
            session.run(&[], close).unwrap();
            takers.into_iter().flat_map(|taker| taker.join().unwrap()).flat_map(|x| x.to_vec().unwrap()).collect()
        });
        taken.sort_unstable();
        assert_eq!(taken, Vec::from_iter(0..300));
    }
}

#[test]
fn a_seeded_shuffle_has_tensorflows_order_and_keeps_some_back() {
    let g = tensorweir::graph();
    let queue = Queue::shuffle_with(&g, 10, 2, NUMBERS, RandomOptions::default().seed(7));
    let (fill, six, one) = (queue.enqueue_many([ops::range(&g, 0, 8, 1)]), queue.dequeue_many(6)[0], queue.dequeue());
    for session in sessions(&g) {
        session.run(&[], fill).unwrap();
        assert_eq!(session.run(&[], six).unwrap(), [7, 4, 1, 6, 0, 2].into());
        assert_waits(&session, &one);
    }
}

#[test]
fn batches_are_padded_to_their_largest_element() {
    let g = tensorweir::graph();
    let queue = Queue::padding(&g, 4, &[(DType::I32, [-1, -1].into())]);
    let fills = [queue.enqueue([[[1, 2, 3]]]), queue.enqueue([[[4], [5]]])];
    let batches = [2, 0].map(|count| queue.dequeue_many(count)[0]);
    let session = Session::new(&g).unwrap();
    fills.into_iter().for_each(|fill| session.run(&[], fill).unwrap());
    let expected = [[[[1, 2, 3], [0, 0, 0]], [[4, 0, 0], [5, 0, 0]]].into(), Tensor::zeros::<i32>([0, 0, 0])];
    assert_eq!(session.run(&[], batches).unwrap(), expected);
}

#[test]
fn references_and_resources_reach_one_queue_by_its_shared_name() {
    let g = tensorweir::graph();
    let queue = |op, capacity: i32| {
        g.node_of(op).attr("component_types", [DType::I32]).attr("capacity", capacity).attr("shared_name", "q").output()
    };
    let put = g.node_of("QueueEnqueue").input(queue("FIFOQueue", 2)).inputs([7]).operation();
    let take =
        g.node_of("QueueDequeueV2").input(queue("FIFOQueueV2", 2)).attr("component_types", [DType::I32]).output();
    let larger = g.node_of("QueueSizeV2").input(queue("FIFOQueueV2", 3)).output();
    let session = Session::new(&g).unwrap();
    assert_eq!(session.run(&[], (take, put)).unwrap().0, 7.into());
    assert_eq!(session.run(&[], larger).unwrap_err().code(), Code::InvalidArgument);
}

#[test]
fn misuse_is_an_invalid_argument() {
    let g = tensorweir::graph();
    let (queue, shapeless) = (Queue::fifo(&g, 4, NUMBERS), Queue::fifo(&g, 4, &[(DType::I32, [-1].into())]));
    let nodes = [
        queue.enqueue([[1, 2]]),
        queue.enqueue_many([1]),
        queue.dequeue_many(-1)[0].into(),
        g.node_of("QueueEnqueueV2").input(queue.handle()).inputs([1.5]).operation(),
        shapeless.dequeue_many(1)[0].into(),
        Queue::shuffle(&g, 2, 2, NUMBERS).size().into(),
    ];
    let session = Session::new(&g).unwrap();
    for node in nodes {
        assert_eq!(session.run(&[], node).unwrap_err().code(), Code::InvalidArgument, "{node:?}");
    }
}
