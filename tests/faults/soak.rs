//! Runs that overlap, time out and are cancelled, round after round. `WEIR_TRIALS` sets the number of rounds.
#![cfg(all(target_os = "linux", feature = "distributed"))]

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::data::{AUTOTUNE, MapOptions};
use tensorweir::distributed::{self, ClusterSpec, Server, ServerOptions};
use tensorweir::prelude::*;
use tensorweir::queues::Queue;
use tensorweir::{CancelToken, Code, Result, RunOptions, Target};

use crate::{child_folder, this_test_as_child};

const ROUNDS: u64 = 8;
const WARM_UP_ROUNDS: u64 = 4;
const THREADS: u64 = 4;
const RUNS_PER_THREAD: usize = 50;
/// Allocators keep a little of what is freed, and a server remembers the ids of its last 100,000 requests.
const MEMORY_SLACK_KIB: u64 = 8 << 10;
/// Far beyond what any round takes.
const DEADLOCK: &str = "3600";

/// Gives the steps to choose from, of which the first initialises.
fn build(g: &Graph) -> Result<Vec<Target>> {
    let weights = g.device("/cpu:1", || g.variable("weights", Tensor::full([64, 64], 0.01f32)));
    let train =
        train::GradientDescent::new(0.01).minimize(ops::mean(ops::square(ops::matmul(weights.read(), weights))))?;
    let queue = Queue::fifo(g, 2, &[(DType::F32, [64, 64].into())]);
    let pipeline = Dataset::range(g, 0..50).map_with(MapOptions::parallel(AUTOTUNE), |n| n * 2).prefetch(2).iterator();
    let endless = ops::while_loop(g, weights.read(), |_| g.constant(true), ops::tanh);
    let waits_in_a_loop = ops::while_loop(
        g,
        g.constant(0),
        |i| ops::less(i, 3),
        |i| {
            queue.dequeue();
            i + 1
        },
    );
    let failing = g.device("/cpu:1", || ops::gather(weights.read(), ops::size(queue.dequeue()[0])));
    let outputs = [endless, waits_in_a_loop, failing, pipeline.get_next(), queue.dequeue()[0]].map(Output::operation);
    let others = [g.initializer(), train, queue.enqueue([weights.read()]), pipeline.initializer()];
    others.into_iter().chain(outputs).map(Operation::target).collect()
}

fn run_at_random(sessions: &[&Session], steps: &[Target], seed: u64) {
    let rng = &mut SmallRng::seed_from_u64(seed);
    for _ in 0..RUNS_PER_THREAD {
        let (session, step) = (sessions[rng.random_range(0..sessions.len())], steps[rng.random_range(0..steps.len())]);
        let (delay, token) = (Duration::from_micros(rng.random_range(1..3000)), CancelToken::new());
        let outcome = match rng.random() {
            true => session.run_with(&RunOptions::new().timeout(delay), &[], step),
            false => thread::scope(|scope| {
                scope.spawn(|| (thread::sleep(delay), token.cancel()));
                session.run_with(&RunOptions::new().cancelled_by(&token), &[], step)
            }),
        };
        let expected = [Code::Cancelled, Code::DeadlineExceeded, Code::OutOfRange, Code::InvalidArgument];
        assert!(outcome.as_ref().err().is_none_or(|error| expected.contains(&error.code())), "{outcome:?}");
    }
}

fn status(name: &str) -> u64 {
    let all = std::fs::read_to_string("/proc/self/status").unwrap();
    all.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
}

/// Threads that are no longer needed take a while to end.
fn threads_once_down_to(count: u64) -> u64 {
    let began = Instant::now();
    while status("Threads:") > count && began.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(20));
    }
    status("Threads:")
}

fn soak() -> Result<()> {
    let (g, options) = (tensorweir::graph(), SessionOptions::new().cpu_devices(2));
    let steps = build(&g)?;
    let started = |session: Session| session.run(&[], [steps[0], steps[3]]).map(|_| session);
    let server =
        Server::start(&ClusterSpec::new().job("ps", ["127.0.0.1:0"]), "ps", 0, &ServerOptions::new().cpu_devices(2))?;
    let lasting =
        [started(Session::with_options(&g, &options)?)?, started(distributed::connect(&server.target(), &g)?)?];
    let round = |number: u64| {
        let brief = [
            started(Session::with_options(&g, &options.clone().threads(3))?)?,
            started(distributed::connect(&server.target(), &g)?)?,
        ];
        let (sessions, steps) = (&Vec::from_iter(lasting.iter().chain(&brief)), &steps);
        thread::scope(|scope| {
            (0..THREADS).for_each(|n| _ = scope.spawn(move || run_at_random(sessions, steps, number * THREADS + n)))
        });
        Ok(())
    };
    (0..WARM_UP_ROUNDS).try_for_each(round)?;
    let (threads, memory) = (status("Threads:"), status("RssAnon:"));
    let rounds = std::env::var("WEIR_TRIALS").map_or(ROUNDS, |count| count.parse().unwrap());
    (WARM_UP_ROUNDS..WARM_UP_ROUNDS + rounds).try_for_each(round)?;
    let (later_threads, later_memory) = (threads_once_down_to(threads), status("RssAnon:"));
    println!("{rounds} rounds: from {threads} threads and {memory} KiB to {later_threads} and {later_memory}");
    assert!(later_threads <= threads && later_memory <= memory + MEMORY_SLACK_KIB);
    lasting.iter().try_for_each(|session| session.run(&[], steps[1]))
}

#[test]
fn cancellations_and_timeouts_leave_no_deadlock_thread_or_memory() -> Result<()> {
    if child_folder().is_some() {
        return soak();
    }
    assert!(this_test_as_child(&["timeout", DEADLOCK], Path::new(".")).status().unwrap().success());
    Ok(())
}
