//! Model checks of the dataflow executor and the rendezvous. Shuttle fails a check in which every thread is blocked.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use shuttle::scheduler::{DfsScheduler, PctScheduler, RandomScheduler, Scheduler};
use shuttle::{Config, Runner, thread};
use tensorweir_core::op::{Kernel, Op};
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Code, Graph, GraphDef, Output, Result, Tensor, bail, error};

use crate::rendezvous::{LocalRendezvous, Rendezvous};
use crate::{Callable, RunOptions, Scheduling, Session, SessionOptions};

/// `WEIR_TRIALS` sets another number.
const SCHEDULES: usize = 300;

fn explore(scheduler: impl Scheduler + 'static, body: impl Fn() + Send + Sync + 'static) -> usize {
    let mut config = Config::new();
    (config.stack_size, config.silence_warnings) = (1 << 20, true);
    Runner::new(scheduler, config).run(body)
}

fn sample(body: impl Fn() + Send + Sync + 'static) {
    let (count, body) = (std::env::var("WEIR_TRIALS").map_or(SCHEDULES, |n| n.parse().unwrap()), Arc::new(body));
    let same_body = Arc::clone(&body);
    explore(RandomScheduler::new_from_seed(0, count), move || body());
    explore(PctScheduler::new_from_seed(0, 3, count), move || same_body());
}

fn plan(g: &Graph, fetches: &[Output<'_>]) -> Result<Callable<Vec<Tensor>>> {
    let options = SessionOptions::new().threads(3).cpu_devices(2).scheduling(Scheduling::Parallel).optimize(false);
    Session::with_options(g, &options)?.prepare(&[""; 0], fetches.to_vec())
}

const STEP: Op = Op::new("Step").inputs(&["x: int32"]).outputs(&["y: int32"]).stateful();

/// Adds one, on a thread of its own.
static LATER: Op = STEP.waits().kernel(|_| {
    Ok(Kernel::waiting(|cx, done| {
        let sum = cx.input(0).scalar::<i32>().map(|x| vec![(x + 1).into()]);
        thread::spawn(move || done.finish(sum));
    }))
});

/// Waits until its run is given up.
static NEVER: Op = STEP.waits().kernel(|_| {
    Ok(Kernel::waiting(|cx, done| {
        std::mem::forget(cx.cancellation().on_cancel(move || done.finish(Err(error!(Cancelled, "withdrawn")))));
    }))
});

#[test]
fn every_order_gives_each_receiver_its_tensor_or_the_abort_exactly_once() {
    let orders = explore(DfsScheduler::new(None, false), || {
        let (rendezvous, answers) = (Arc::new(LocalRendezvous::default()), Arc::new(std::sync::Mutex::new(Vec::new())));
        let (sender, aborter, log) = (Arc::clone(&rendezvous), Arc::clone(&rendezvous), Arc::clone(&answers));
        let sending = thread::spawn(move || sender.send(&"key".into(), Some(7.into())));
        let aborting = thread::spawn(move || aborter.abort(&error!(Aborted, "stop")));
        rendezvous.receive(&"key".into(), Box::new(move |answer| log.lock().unwrap().push(answer)));
        let (sent, ()) = (sending.join().unwrap(), aborting.join().unwrap());
        match &answers.lock().unwrap()[..] {
            [Ok(tensor)] => assert_eq!((tensor, sent), (&Some(7.into()), Ok(()))),
            [Err(error)] => assert_eq!(error.code(), Code::Aborted),
            other => panic!("the receiver got {other:?}"),
        }
    });
    assert!(orders > 6);
}

#[test]
fn each_node_runs_once_after_its_inputs() -> Result<()> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    static COUNTED: Op = STEP.kernel(|_| {
        Ok(Kernel::single(|cx| {
            thread::yield_now();
            CALLS.fetch_add(1, Ordering::Relaxed);
            Ok((cx.input(0).scalar::<i32>()? * 2).into())
        }))
    });
    let g = tensorweir_ops::graph();
    let root = g.constant(1).apply(&COUNTED).output();
    let (left, right) = (root.apply(&COUNTED).output(), g.device("/cpu:1", || root.apply(&COUNTED).output()));
    let waited = g.device("/cpu:1", || left.apply(&LATER).output());
    let step = plan(&g, &[(left + right * waited).apply(&COUNTED).output(), root])?;
    sample(move || {
        assert_eq!(step.call(&[]), Ok(vec![48.into(), 2.into()]));
        assert_eq!(CALLS.swap(0, Ordering::Relaxed), 4);
    });
    Ok(())
}

#[test]
fn a_failure_ends_the_waits_and_outlives_no_kernel() -> Result<()> {
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static FAILING: Op = STEP.kernel(|_| Ok(Kernel::single(|_| bail!(DataLoss, "broken"))));
    static SLOW: Op = STEP.kernel(|_| {
        Ok(Kernel::single(|cx| {
            RUNNING.fetch_add(1, Ordering::Relaxed);
            thread::yield_now();
            RUNNING.fetch_sub(1, Ordering::Relaxed);
            Ok(cx.take_input(0))
        }))
    });
    let g = tensorweir_ops::graph();
    let [never, slow, later] = [&NEVER, &SLOW, &LATER].map(|op| g.constant(1).apply(op).output());
    let step =
        plan(&g, &[never, slow.apply(&SLOW).output(), g.device("/cpu:1", || later.apply(&FAILING).output()) + slow])?;
    sample(move || {
        assert_eq!(step.call(&[]).unwrap_err().code(), Code::DataLoss);
        assert_eq!(RUNNING.load(Ordering::Relaxed), 0);
    });
    Ok(())
}

#[test]
fn a_cancellation_at_any_moment_ends_the_run() -> Result<()> {
    let g = tensorweir_ops::graph();
    let later = g.device("/cpu:1", || g.constant(1).apply(&LATER).output());
    let steps = [plan(&g, &[later + 1])?, plan(&g, &[later.apply(&NEVER).output(), later + 1])?];
    sample(move || {
        for step in &steps {
            let token = CancelToken::new();
            let options = RunOptions::new().cancelled_by(&token);
            thread::spawn(move || token.cancel());
            let outcome = step.call_with(&options, &[]).map_err(|error| error.code());
            assert!([Ok(vec![3.into()]), Err(Code::Cancelled)].contains(&outcome), "{outcome:?}");
        }
    });
    Ok(())
}

#[test]
fn overlapping_iterations_of_a_frame_keep_their_values_apart() -> Result<()> {
    let int = "attr { key: 'T' value { type: DT_INT32 } }";
    let frame = format!("{int} attr {{ key: 'frame_name' value {{ s: 'loop' }} }}");
    let invariant = format!("{frame} attr {{ key: 'is_constant' value {{ b: true }} }}");
    let pair = format!("{int} attr {{ key: 'N' value {{ i: 2 }} }}");
    let number = |n| {
        format!(
            "attr {{ key: 'dtype' value {{ type: DT_INT32 }} }} attr {{ key: 'value' value {{ tensor {{ dtype: DT_INT32 int_val: {n} }} }} }}"
        )
    };
    // `i` counts to 3, and may run ahead of `sum`, which adds each `i + 1` when that has come.
    let nodes = [
        ("zero", "Const", "", &*number(0)),
        ("one", "Const", "", &number(1)),
        ("three", "Const", "", &number(3)),
        ("step", "Enter", "one", &invariant),
        ("limit", "Enter", "three", &invariant),
        ("first_i", "Enter", "zero", &frame),
        ("first_sum", "Enter", "zero", &frame),
        ("i", "Merge", "first_i next_i", &pair),
        ("sum", "Merge", "first_sum next_sum", &pair),
        ("less", "Less", "i limit", int),
        ("goes_on", "LoopCond", "less", ""),
        ("own_i", "Switch", "i goes_on", int),
        ("own_sum", "Switch", "sum goes_on", int),
        ("new_i", "AddV2", "own_i:1 step", int),
        ("term", "Step", "own_i:1", ""),
        ("new_sum", "AddV2", "own_sum:1 term", int),
        ("next_i", "NextIteration", "new_i", int),
        ("next_sum", "NextIteration", "new_sum", int),
        ("result", "Exit", "own_sum", int),
    ];
    let text = nodes.map(|(name, op, inputs, attrs)| {
        format!("node {{ name: '{name}' op: '{op}' input: {:?} {attrs} }}", Vec::from_iter(inputs.split_whitespace()))
    });
    let g = tensorweir_ops::graph();
    g.register(&LATER)?;
    g.import(&GraphDef::from_bytes(text.concat())?)?;
    let step = plan(&g, &[g.tensor("result")?])?;
    sample(move || assert_eq!(step.call(&[]), Ok(vec![6.into()])));
    Ok(())
}
