//! Random programs whose branches, loops and variables are spread over tasks, against the same in one process.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::distributed::{self, ConnectOptions};
use tensorweir::prelude::*;
use tensorweir::{Code, Result};

use crate::{Cluster, PS, until};

const TASKS: [&str; 3] = ["/job:ps/task:0", "/job:ps/task:1", "/job:worker/task:0"];

fn program<'g>(seed: u64, depth: u32, x: Output<'g>, state: &[Variable<'g>]) -> Output<'g> {
    let (g, rng) = (x.graph(), &mut SmallRng::seed_from_u64(seed));
    (0..rng.random_range(1..3)).fold(x, |x, _| {
        let (seeds, variable, trips) =
            (rng.random::<[u64; 3]>(), state[rng.random_range(0..state.len())], rng.random_range(0..3));
        let inner = |which: usize, x| program(seeds[which], depth - 1, x, state);
        g.device(TASKS[rng.random_range(0..3)], || match rng.random_range(0..if depth == 0 { 3 } else { 6 }) {
            0 => ops::sin(x) * 1.5,
            1 => x * variable + 0.25,
            2 => g.control_dependencies([state[2].assign_add(ops::stop_gradient(x))], || x + 0.5),
            3 => ops::cond(ops::greater(x, 0.5), || inner(0, x), || inner(1, x)),
            4 => ops::switch_case(ops::cast(x * 2.0, DType::I32), &[&|| inner(0, x), &|| x], || inner(2, x)),
            _ => ops::while_loop(g, (g.constant(0), x), |(n, _)| ops::less(n, trips), |(n, x)| (n + 1, inner(0, x))).1,
        })
    })
}

#[test]
fn any_placement_gives_the_values_and_effects_of_one_process() -> Result<()> {
    let cluster = Cluster::start(2, 1)?;
    for seed in 0..60 {
        let g = tensorweir::graph();
        let state = [0, 1, 2].map(|number| g.device(TASKS[number], || g.variable(&format!("v{number}"), 0.75f32)));
        let x = g.placeholder::<f32>("x", []);
        let (y, init) = (program(seed, 3, x, &state), g.initializer());
        let local = Session::with_options(&g, &SessionOptions::new().soft_placement(true))?;
        let remote =
            distributed::connect_with(&cluster.target("worker", 0), &g, &ConnectOptions::new().isolate_state(true))?;
        for start in [0.2f32, 0.7, -1.3] {
            let run =
                |session: &Session| session.run(&[], init).and_then(|()| session.run(&[x.feed(start)], (y, state[2])));
            assert_eq!(run(&remote), run(&local), "seed {seed}");
        }
    }
    until("no step is left", || cluster.servers().all(|server| server.open_steps() == 0));
    Ok(())
}

#[test]
fn a_dead_tensor_crosses_tasks_and_cannot_be_fetched() -> Result<()> {
    let (cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let choice = g.placeholder::<bool>("choice", []);
    let [no, yes] = g.node_of("Switch").input(g.constant(3)).input(choice).outputs();
    let doubled = g.device(PS, || (yes * 2).named("doubled"));
    let (merged, session) = (g.node_of("Merge").inputs([no, doubled]).output(), cluster.connect(&g)?);
    assert_eq!([false, true].map(|way| session.run(&[choice.feed(way)], merged).unwrap()), [3.into(), 6.into()]);
    let error = session.run(&[choice.feed(false)], doubled).unwrap_err();
    assert!(error.code() == Code::InvalidArgument && error.message().contains("\"doubled\" has no value"), "{error}");
    Ok(())
}

#[test]
fn small_tensors_travel_together_even_if_some_wait_for_others_or_grow() -> Result<()> {
    let (cluster, g) = (Cluster::start(1, 1)?, tensorweir::graph());
    let x = g.placeholder::<i32>("x", [-1]);
    let sent = ops::identity(x + 0);
    let firsts: Vec<_> = (0..300).map(|number| g.device(PS, || sent + number)).collect();
    let total = ops::add_n(&firsts);
    let last = g.device(PS, || ops::gather(total, ops::reduce_min(sent, 0))) + 1;
    let (session, messages) = (cluster.connect(&g)?, || cluster.servers().next().unwrap().traffic().messages_received);
    for (length, least) in [(1, 0), (2, 1), (5000, 3), (2, 0), (2, 1)] {
        let expected = 300 * least + 299 * 150 + 1;
        let before = messages();
        assert_eq!(session.run(&[x.feed(vec![least; length])], last)?, expected.into());
        // After a large tensor, and at first, each has a call of its own.
        assert!(least != 0 || messages() - before > 300);
    }
    // How many are ready for one answer depends on timing, but not all can come alone each time.
    until("tensors share messages", || {
        let before = messages();
        session.run(&[x.feed([0])], last).is_ok() && messages() - before < 200
    });
    let error = session.run(&[x.feed([2, 2])], last).unwrap_err();
    assert!(error.code() == Code::InvalidArgument && error.node() == Some("GatherV2"), "{error}");
    until("no step is left", || cluster.servers().all(|server| server.open_steps() == 0));
    Ok(())
}
