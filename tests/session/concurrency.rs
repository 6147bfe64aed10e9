use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use tensorweir::custom::{Attr, Done, Kernel, Op};
use tensorweir::prelude::*;
use tensorweir::{CancelToken, Code, Result, RunOptions, Scheduling};

use crate::every_mode;

#[test]
fn many_threads_run_one_session_and_lose_no_update() -> Result<()> {
    for options in every_mode() {
        let g = tensorweir::graph();
        let (x, total) = (g.placeholder::<i64>("x", []), g.variable("total", Tensor::zeros::<i64>([64])));
        let doubled = g.device("/cpu:1", || x * 2);
        let add = total.assign_add(ops::fill(&g, [64], doubled)).target()?;
        let (session, x, doubled) = (Session::with_options(&g, &options)?, x.endpoint()?, doubled.endpoint()?);
        session.run(&[], g.initializer())?;
        thread::scope(|scope| {
            for n in 1..=4_i64 {
                let session = &session;
                let step = move |_| assert_eq!(session.run(&[x.feed(n)], (doubled, add)).unwrap().0, (2 * n).into());
                scope.spawn(move || (0..200).for_each(step));
            }
        });
        assert_eq!(session.run(&[], total)?, Tensor::full([64], 4000_i64));
    }
    Ok(())
}

#[test]
fn independent_nodes_run_at_the_same_time() -> Result<()> {
    static MEETING: Barrier = Barrier::new(3);
    static MEET: Op = Op::new("Meet")
        .outputs(&["is_leader: bool"])
        .stateful()
        .kernel(|_| Ok(Kernel::single(|_| Ok(MEETING.wait().is_leader().into()))));
    for scheduling in [Scheduling::Auto, Scheduling::Parallel] {
        let g = tensorweir::graph();
        let session = Session::with_options(&g, &SessionOptions::new().threads(3).scheduling(scheduling))?;
        let leaders = session.run(&[], [(); 3].map(|()| g.node(&MEET).output()))?;
        assert_eq!(leaders.iter().filter(|&leader| *leader == true.into()).count(), 1);
    }
    Ok(())
}

/// Waits until the test, which gets the `Done` through the channel with the node's `line`, finishes it.
static WAIT: Op = Op::new("Wait").outputs(&["value: int32"]).attrs(&[Attr::int("line")]).waits().kernel(|setup| {
    let sender = LINES.lock().unwrap()[setup.attr::<usize>("line")?].clone();
    Ok(Kernel::waiting(move |_, done| sender.send(done).unwrap()))
});
static LINES: Mutex<Vec<mpsc::Sender<Done>>> = Mutex::new(Vec::new());

fn waiting_node(g: &Graph) -> (Output<'_>, mpsc::Receiver<Done>) {
    let ((sender, receiver), mut lines) = (mpsc::channel(), LINES.lock().unwrap());
    lines.push(sender);
    (g.node(&WAIT).named("dequeue").attr("line", lines.len() - 1).output(), receiver)
}

#[test]
fn a_waiting_node_holds_no_thread() -> Result<()> {
    let g = tensorweir::graph();
    let ((first, first_waits), (second, second_waits)) = (waiting_node(&g), waiting_node(&g));
    let session = Session::with_options(&g, &SessionOptions::new().threads(1))?;
    let producer = thread::spawn(move || {
        let both = [first_waits.recv().unwrap(), second_waits.recv().unwrap()];
        both.into_iter().zip([5, 3]).for_each(|(done, value)| done.finish(Ok(vec![value.into()])));
    });
    assert_eq!(session.run(&[], first - second)?, 2.into());
    producer.join().unwrap();
    Ok(())
}

#[test]
fn a_timeout_or_a_cancellation_ends_a_wait_and_names_the_node() -> Result<()> {
    for options in every_mode() {
        let g = tensorweir::graph();
        let (value, waits) = waiting_node(&g);
        let (fetch, session) = (g.device("/cpu:1", || value + 1).endpoint()?, Session::with_options(&g, &options)?);
        let error = session.run_with(&RunOptions::new().timeout(Duration::from_millis(20)), &[], fetch).unwrap_err();
        assert_eq!(error.code(), Code::DeadlineExceeded);
        waits.try_iter().for_each(|late| late.finish(Ok(vec![0.into()])));

        let token = CancelToken::new();
        let run = || session.run_with(&RunOptions::new().cancelled_by(&token), &[], fetch);
        let error = thread::scope(|scope| {
            let (running, _unfinished) = (scope.spawn(run), waits.recv());
            token.cancel();
            running.join().unwrap().unwrap_err()
        });
        assert_eq!(
            (error.code(), error.message()),
            (Code::Cancelled, "the run was cancelled while waiting for \"dequeue\" (Wait)")
        );
        assert_eq!(session.run(&[value.feed(1)], fetch)?, 2.into());
    }
    Ok(())
}

#[test]
fn a_run_that_is_late_or_cancelled_starts_no_more_nodes() -> Result<()> {
    let g = tensorweir::graph();
    let counter = g.variable("counter", 0);
    let token = CancelToken::new();
    token.cancel();
    let limits = [
        (RunOptions::new().cancelled_by(&token), Code::Cancelled),
        (RunOptions::new().timeout(Duration::ZERO), Code::DeadlineExceeded),
    ];
    for options in every_mode() {
        let session = Session::with_options(&g, &options)?;
        session.run_with(&RunOptions::new().timeout(Duration::MAX), &[], g.initializer())?;
        for (limit, code) in &limits {
            assert_eq!(session.run_with(limit, &[], counter.assign_add(1)).unwrap_err().code(), *code);
        }
        assert_eq!(session.run(&[], counter)?, 0.into());
    }
    Ok(())
}

#[test]
fn a_faulty_kernel_fails_its_own_run_only() -> Result<()> {
    const FAULTY: Op = Op::new("Faulty").outputs(&["y: int32"]);
    static FAULTS: [(Op, &str); 4] = [
        (FAULTY.kernel(|_| Ok(Kernel::new(|_| panic!("boom")))), "the op panicked: boom"),
        (FAULTY.kernel(|_| Ok(Kernel::new(|_| Ok(())))), "the kernel did not set output 0"),
        (FAULTY.kernel(|_| Ok(Kernel::single(|_| Ok(1.5.into())))), "the kernel gave float64 for output 0, not int32"),
        (FAULTY.waits().kernel(|_| Ok(Kernel::waiting(|_, _| {}))), "the kernel ended without a result"),
    ];
    for options in every_mode() {
        for (op, cause) in &FAULTS {
            let g = tensorweir::graph();
            let session = Session::with_options(&g, &options)?;
            let error = session.run(&[], g.node(op).output() + 1).unwrap_err();
            assert_eq!((error.code(), error.message(), error.node()), (Code::Internal, *cause, Some("Faulty")));
            assert_eq!(session.run(&[], g.constant(1) + 1)?, 2.into());
        }
    }
    Ok(())
}
