//! What a program costs besides its steps: `cargo bench --bench footprint`. Memory and processor time need Linux.

use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use tensorweir::prelude::*;

const CONCURRENT_STEPS: usize = 200_000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A training step of a small perceptron, or its output alone, to be run a given number of times on one batch.
fn small_model(trains: bool) -> Result<impl Fn(usize) + Sync> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1, 32]);
    let layer =
        |x, name| ops::tanh(ops::matmul(x, g.get_variable::<f32>(name, [32, 32], Initializer::glorot_uniform())));
    let loss = ops::mean(ops::square(layer(layer(x, "first"), "second") - x));
    let update = trains.then(|| train::Adam::new(0.001).minimize(loss)?.target()).transpose()?;
    let (session, x, loss) = (Session::new(&g)?, x.endpoint()?, loss.endpoint()?);
    session.run(&[], g.initializer())?;
    Ok(move |steps| {
        let feeds = [x.feed(Tensor::full([8, 32], 0.5_f32))];
        (0..steps).for_each(|_| _ = session.run(&feeds, (loss, update)).expect("the step is sound"));
    })
}

fn this_program(role: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(role);
    Ok(command)
}

fn median(mut measure: impl FnMut() -> Result<Duration>, rounds: usize) -> Result<Duration> {
    let mut times = (0..rounds).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    Ok(*times.select_nth_unstable(rounds / 2).1)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|_kept| start.elapsed())
}

fn resident_memory() -> Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    Ok(status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?.trim().to_owned())
}

fn processor_time() -> Result<Duration> {
    let of_thread = |entry: std::io::Result<std::fs::DirEntry>| -> Result<Duration> {
        let counts = std::fs::read_to_string(entry?.path().join("schedstat"))?;
        Ok(Duration::from_nanos(counts.split(' ').next().unwrap_or_default().parse()?))
    };
    std::fs::read_dir("/proc/self/task")?.map(of_thread).sum()
}

fn large_graph(nodes: usize) -> Result<Duration> {
    let (g, file) = (tensorweir::graph(), tempfile::NamedTempFile::new()?);
    let x = g.placeholder::<f32>("x", [4]);
    (0..nodes / 2).fold(x, |y, _| ops::maximum(y * x, x)).named("y");
    g.to_graph_def()?.write(file.path())?;
    drop(g);
    timed(|| {
        let g = tensorweir::graph();
        g.import(&GraphDef::read(file.path())?)?;
        let session = Session::new(&g)?;
        session.run(&[Feed::named("x", [0.5_f32; 4])], "y")?;
        Ok((g, session))
    })
}

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("--one-step") => return small_model(false).map(|run| run(1)),
        Some("--many-steps") => return small_model(false).map(|run| run(CONCURRENT_STEPS)),
        _ => {}
    }
    let start = median(|| timed(|| Ok(this_program("--one-step")?.status()?)), 21)?;
    println!("from starting a process to its end after one result: {start:.1?}");

    let train = small_model(true)?;
    let memory_after = |steps: usize| (train(steps), resident_memory()).1;
    println!(
        "memory after 1,000 and 100,000 more training steps: {} and {}",
        memory_after(1000)?,
        memory_after(100_000)?
    );

    let serve = small_model(false)?;
    let steps = || serve(CONCURRENT_STEPS);
    let threads = || timed(|| Ok(std::thread::scope(|scope| _ = [scope.spawn(steps), scope.spawn(steps)])));
    let processes = || {
        timed(|| {
            let children = [this_program("--many-steps")?.spawn()?, this_program("--many-steps")?.spawn()?];
            Ok(children.map(|mut child| child.wait()))
        })
    };
    let shares = (0..9).map(|_| Ok(processes()?.div_duration_f64(threads()?))).collect::<Result<Vec<_>>>();
    let share = *shares?.select_nth_unstable_by(4, f64::total_cmp).1;
    println!("two threads on one session have {:.0}% of the throughput of two processes", share * 100.0);

    // A large product starts the pool's threads.
    let g = tensorweir::graph();
    let (x, session) = (g.placeholder::<f32>("x", [512, 512]), Session::new(&g)?);
    session.run(&[x.feed(Tensor::zeros::<f32>([512, 512]))], ops::matmul(x, x))?;
    std::thread::sleep(Duration::from_millis(50));
    let before = processor_time()?;
    std::thread::sleep(Duration::from_secs(2));
    println!("processor time of idle sessions in 2 s, measuring included: {:.1?}", processor_time()? - before);

    for nodes in [100_000, 1_000_000] {
        println!("import, plan and first run of {nodes} nodes: {:.2?}", large_graph(nodes)?);
    }
    Ok(())
}
