//! Working ahead, in parallel, and stopping.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tensorweir::custom::{Kernel, Op};
use tensorweir::data::{AUTOTUNE, DatasetOptions, InterleaveOptions, MapOptions};
use tensorweir::prelude::*;
use tensorweir::{Code, Result, RunOptions};

use crate::{Numbers, generated, numbers};

const PATIENCE: Duration = Duration::from_secs(60);

/// The numbers that are sent to a channel.
fn from_channel(g: &Graph) -> (mpsc::Sender<i64>, Numbers<'_>) {
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(Some(receiver));
    (sender, generated(g, move || receiver.lock().unwrap().take().into_iter().flatten()))
}

/// A dataset with no end and no element, and a channel that closes once nothing runs it any more.
fn endless_search(g: &Graph) -> (Numbers<'_>, mpsc::Receiver<()>) {
    let (sender, receiver) = mpsc::channel();
    let sender = Mutex::new(Some(sender));
    let source = generated(g, move || {
        let held = sender.lock().unwrap().take();
        (0..).inspect(move |_| _ = &held)
    });
    (source.map_with(MapOptions::parallel(2), |n| n + 1).prefetch(2).filter(|n| ops::less(n, 0)), receiver)
}

#[test]
fn a_run_that_times_out_loses_no_element() -> Result<()> {
    let g = tensorweir::graph();
    let (sender, source) = from_channel(&g);
    let (next, session) = (source.batch(2).one_shot_iterator().get_next(), Session::new(&g)?);
    sender.send(1).unwrap();
    let error = session.run_with(&RunOptions::new().timeout(Duration::from_millis(30)), &[], next).unwrap_err();
    assert_eq!(error.code(), Code::DeadlineExceeded);
    sender.send(2).unwrap();
    assert_eq!(session.run(&[], next)?, [1_i64, 2].into());
    Ok(())
}

#[test]
fn dropping_a_session_or_initializing_anew_stops_the_work() -> Result<()> {
    for drops_session in [true, false] {
        let g = tensorweir::graph();
        let (search, stopped) = endless_search(&g);
        let iterator = search.iterator();
        let (next, session) = (iterator.get_next(), Session::new(&g)?);
        session.run(&[], iterator.initializer())?;
        while session.run(&[], iterator.statistics())?.stages.iter().all(|stage| stage.elements == 0) {
            assert!(session.run_with(&RunOptions::new().timeout(Duration::from_millis(5)), &[], next).is_err());
        }
        let position = g.node_of("SerializeIterator").input(iterator.handle()).output();
        let saved = session.run_with(&RunOptions::new().timeout(Duration::from_millis(20)), &[], position);
        assert_eq!(saved.unwrap_err().code(), Code::DeadlineExceeded);
        if drops_session {
            drop(session)
        } else {
            session.run(&[], iterator.initializer())?
        }
        assert_eq!(stopped.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    }
    Ok(())
}

#[test]
fn dropping_a_pass_ends_its_calls() -> Result<()> {
    let g = tensorweir::graph();
    let calls = g.variable("calls", 0);
    let counted = Dataset::range(&g, 0..i64::MAX).map_with(MapOptions::parallel(2), |n| (calls.assign_add(1), n).1);
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    assert_eq!(session.run(&[], counted.prefetch(1_000_000))?.iter().take(3).count(), 3);
    let before = session.run(&[], calls)?;
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!(session.run(&[], calls)?, before);
    Ok(())
}

#[test]
fn calls_overlap_and_may_overtake_each_other() -> Result<()> {
    static FINISHED: AtomicUsize = AtomicUsize::new(0);
    static SLOW_ON_ZERO: Op = Op::new("SlowOnZero").inputs(&["n: int64"]).outputs(&["n: int64"]).kernel(|_| {
        Ok(Kernel::single(|cx| {
            while cx.input(0).scalar::<i64>()? == 0 && FINISHED.load(Ordering::SeqCst) == 0 {
                std::thread::yield_now();
            }
            Ok(cx.input(0).clone())
        }))
    });
    let g = tensorweir::graph();
    let slow = Dataset::range(&g, 0..2).map_with(MapOptions::parallel(2), |n| n.apply(&SLOW_ON_ZERO).output());
    let pipeline = Session::new(&g)?.run(&[], slow.with_options(&DatasetOptions::new().deterministic(false)))?;
    let order = pipeline.iter().inspect(|_| _ = FINISHED.fetch_add(1, Ordering::SeqCst)).collect::<Result<Vec<_>>>()?;
    assert_eq!(order, [1_i64.into(), 0_i64.into()]);
    Ok(())
}

#[test]
fn an_unordered_interleave_passes_over_a_stuck_lane() -> Result<()> {
    let g = tensorweir::graph();
    let (sender, stuck) = from_channel(&g);
    let lanes = Dataset::range(&g, 0..3).interleave(InterleaveOptions::cycle(2).parallel(2).unordered(), |n| {
        let is_first = ops::cast(ops::equal(n, 0), DType::I64);
        stuck.take(is_first).concatenate(&Dataset::from_tensors(&g, n).repeat(2))
    });
    let mut pass = Session::new(&g)?.run(&[], lanes)?.iter().map(|n| n.unwrap().scalar::<i64>().unwrap());
    assert_eq!(pass.by_ref().take(4).collect::<Vec<_>>(), [1, 1, 2, 2]);
    sender.send(7).unwrap();
    assert_eq!(pass.collect::<Vec<_>>(), [7, 0, 0]);
    Ok(())
}

#[test]
fn working_in_chunks_never_holds_back_what_a_channel_has_sent() -> Result<()> {
    let g = tensorweir::graph();
    let (sender, source) = from_channel(&g);
    let mut pass =
        Session::new(&g)?.run(&[], source.map_with(MapOptions::parallel(2), |n| n).prefetch(AUTOTUNE))?.iter();
    (0..3001).for_each(|n| sender.send(n).unwrap());
    assert_eq!(pass.nth(3000), Some(Ok(3000_i64.into())));
    Ok(())
}

#[test]
fn concurrent_runs_share_the_elements() -> Result<()> {
    let g = tensorweir::graph();
    let next = Dataset::range(&g, 0..2000).map(|n| n + 1).one_shot_iterator().get_next().endpoint()?;
    let session = Session::new(&g)?;
    let drain = || std::iter::from_fn(|| session.run(&[], next).ok()?.scalar::<i64>().ok()).collect::<Vec<_>>();
    let mut all =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(drain)).map(|run| run.join().unwrap())).concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(1..=2000));
    Ok(())
}

#[test]
fn tuned_buffers_stay_within_the_memory_budget() -> Result<()> {
    let g = tensorweir::graph();
    let blocks = Dataset::range(&g, 0..200).map_with(MapOptions::parallel(AUTOTUNE), |n| ops::fill(&g, [1 << 15], n));
    let budgeted = blocks.prefetch(AUTOTUNE).with_options(&DatasetOptions::new().memory_budget(3 << 18));
    let mut pass = Session::new(&g)?.run(&[], budgeted)?.iter();
    while pass.next().is_some() {
        // Two blocks fit, and a stage that gets none of the budget still has room for one.
        assert!(pass.statistics()?.stages.iter().map(|stage| stage.buffer).sum::<usize>() <= 4);
    }
    Ok(())
}

#[test]
fn a_pipeline_with_effects_does_only_what_is_asked() -> Result<()> {
    let (g, made) = (tensorweir::graph(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&made);
    let source = generated(&g, move || {
        let counter = Arc::clone(&counter);
        (0..).inspect(move |_| _ = counter.fetch_add(1, Ordering::SeqCst))
    });
    assert_eq!(numbers(&source.map(|n| n * 2).take(500))?.len(), 500);
    assert_eq!(made.load(Ordering::SeqCst), 500);
    Ok(())
}

#[test]
fn statistics_point_at_the_stage_that_sleeps() -> Result<()> {
    let g = tensorweir::graph();
    let slow = generated(&g, || (0..6).inspect(|_| std::thread::sleep(Duration::from_millis(50))));
    let mut pass = Session::new(&g)?.run(&[], slow.batch(3).prefetch(1))?.iter();
    assert_eq!(pass.by_ref().count(), 2);
    let statistics = pass.statistics()?;
    let counts: Vec<_> = statistics.stages.iter().map(|stage| (&*stage.kind, stage.elements)).collect();
    assert_eq!(counts, [("rust_iterator", 6), ("map", 6), ("batch", 2), ("prefetch", 2)]);
    assert!(statistics.to_string().ends_with("slowest stage is \"rust_iterator\"."), "{statistics}");
    Ok(())
}
