//! Steps per second of a small model on a remote worker: `cargo bench --bench steps_per_execution`.
//!
//! The worker is another process, on loopback. A real network would cost each run more.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Instant;

use tensorweir::distributed::{ClusterSpec, ConnectOptions, Server, ServerOptions};
use tensorweir::fit::{CompileOptions, FitOptions};
use tensorweir::layers::{Dense, Network, Sequential};
use tensorweir::prelude::*;
use tensorweir::strategy::{self, Strategy};
use tensorweir::{Result, losses, metrics};

const SIZES: [usize; 4] = [1, 5, 50, 500];
const BATCH: usize = 32;
const STEPS: usize = 2000;
const ROUNDS: usize = 7;

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    if std::env::args().any(|flag| flag == "--worker") {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let cluster = ClusterSpec::new().job("worker", [listener.local_addr()?.to_string()]);
        let server = Server::on_listener(listener, &cluster, "worker", 0, &ServerOptions::new())?;
        println!("{}", server.target());
        // It ends with the benchmark, which holds the other end.
        return Ok(std::io::stdin().read_to_end(&mut Vec::new()).map(drop)?);
    }
    let mut worker =
        Command::new(std::env::current_exe()?).arg("--worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let target =
        BufReader::new(worker.stdout.take().ok_or("no pipe")?).lines().next().ok_or("the worker has ended")??;
    let speeds = measure(&strategy::remote(&target, &ConnectOptions::new())?);
    worker.wait()?;
    let speeds = speeds?;
    println!("| `steps_per_execution` | Steps per second | Gain |\n|--:|--:|--:|");
    SIZES.iter().zip(&speeds).for_each(|(size, speed)| println!("| {size} | {speed:.0} | {:.2}x |", speed / speeds[0]));
    Ok(())
}

/// The median speed for each size. The sizes take turns, so that a busy moment does not fall on one.
fn measure(strategy: &Strategy) -> Result<Vec<f64>> {
    let (graphs, mut trainers) = (SIZES.map(|_| tensorweir::graph()), Vec::new());
    for (g, size) in graphs.iter().zip(SIZES) {
        let network =
            Sequential::new().input::<f32>([64]).layer(Dense::new(64).activation(nn::relu)).layer(Dense::new(10));
        let options = CompileOptions::new(train::Adam::new(0.001), losses::sparse_categorical_crossentropy);
        let model = network.compile(
            g,
            strategy,
            options.metric(metrics::SparseCategoricalAccuracy).steps_per_execution(size),
        )?;
        let features = random::uniform(g, [100 * BATCH, 64], DType::F32);
        let labels = ops::argmax(ops::slice(features, [0, 0], [-1, 10]), 1);
        trainers.push((
            model,
            Dataset::from_tensor_slices(g, (features, labels)).repeat_forever().batch(BATCH),
            Vec::new(),
        ));
    }
    for _ in 0..=ROUNDS {
        for (model, data, speeds) in &mut trainers {
            let start = Instant::now();
            model.fit(data, FitOptions::new().steps_per_epoch(STEPS).quiet())?;
            speeds.push(STEPS as f64 / start.elapsed().as_secs_f64());
        }
    }
    // The first round also plans the steps.
    let median = |speeds: &mut Vec<f64>| *speeds[1..].select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1;
    Ok(trainers.iter_mut().map(|trainer| median(&mut trainer.2)).collect())
}
