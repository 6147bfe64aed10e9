//! Counts what parameter servers send and receive in a training step: `cargo bench --bench cluster_traffic`.
//!
//! All tasks are in this process and talk over loopback. Timing decides which small tensors share a message.

use std::net::TcpListener;
use std::sync::mpsc;

use tensorweir::Result;
use tensorweir::custom::error;
use tensorweir::distributed::{ClusterSpec, ConnectOptions, Server, ServerOptions, connect_with};
use tensorweir::prelude::*;
use tensorweir::train::{MonitorOptions, MonitoredSession, PsStrategy, SyncReplicas};

const SERVERS: usize = 2;
const LAYERS: [usize; 4] = [784, 256, 128, 10];
/// Only parameters and gradients pass through the servers, so the batch's size does not matter.
const BATCH: usize = 4;
/// Each worker's steps in a round. The first round also plans and registers the graphs, so the second is counted.
const ROUNDS: [usize; 2] = [3, 50];

fn main() -> Result<()> {
    println!("| Training | Workers | Messages | Bytes from servers | Bytes to servers | From the busier one |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, is_sync) in [("asynchronous", false), ("synchronous", true)] {
        for workers in 1..=8 {
            let counts = measure(workers, is_sync)?;
            let [messages, sent, received] = [0, 1, 2].map(|kind| counts.iter().map(|each| each[kind]).sum::<f64>());
            let most_sent = counts.iter().map(|each| each[1]).fold(0.0, f64::max);
            println!("| {name} | {workers} | {messages:.1} | {sent:.0} | {received:.0} | {most_sent:.0} |");
        }
    }
    Ok(())
}

/// Each server's messages, bytes sent and bytes received, while every worker takes one step.
fn measure(workers: usize, is_sync: bool) -> Result<Vec<[f64; 3]>> {
    let tasks = start_cluster(workers)?;
    let (servers, masters) = tasks.split_at(SERVERS);
    let read = || {
        let all = servers.iter().map(Server::traffic);
        all.map(|it| [it.messages_sent + it.messages_received, it.bytes_sent, it.bytes_received]).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let (report, reports) = mpsc::channel();
        let start = |(worker, master): (usize, &Server)| {
            let ((order, orders), report, target) = (mpsc::channel(), report.clone(), master.target());
            scope.spawn(move || {
                if let Err(error) = work(&target, worker, is_sync.then_some(workers), &orders, &report) {
                    // The others may be waiting for this worker's gradient.
                    eprintln!("error: {error}");
                    std::process::exit(1);
                }
            });
            order
        };
        let orders: Vec<_> = masters.iter().enumerate().map(start).collect();
        let [before, after] = ROUNDS.map(|steps| {
            orders.iter().for_each(|order| _ = order.send(steps));
            reports.iter().take(workers).for_each(drop);
            read()
        });
        let per_step = |(a, b): (&[u64; 3], &[u64; 3])| [0, 1, 2].map(|i| (b[i] - a[i]) as f64 / ROUNDS[1] as f64);
        Ok(before.iter().zip(&after).map(per_step).collect())
    })
}

/// The parameter servers come first.
fn start_cluster(workers: usize) -> Result<Vec<Server>> {
    let (mut cluster, mut listeners) = (ClusterSpec::new(), Vec::new());
    let unusable = |cause| error!(Unavailable, "cannot listen on loopback: {cause}");
    for (job, count) in [("ps", SERVERS), ("worker", workers)] {
        for number in 0..count as u32 {
            let listener = TcpListener::bind("127.0.0.1:0").map_err(unusable)?;
            cluster = cluster.task(job, number, listener.local_addr().map_err(unusable)?.to_string());
            listeners.push((listener, job, number));
        }
    }
    let start = |(listener, job, number)| Server::on_listener(listener, &cluster, job, number, &ServerOptions::new());
    listeners.into_iter().map(start).collect()
}

/// Takes as many steps as each order says, and reports when they are done.
fn work(
    target: &str,
    worker: usize,
    replicas: Option<usize>,
    orders: &mpsc::Receiver<usize>,
    report: &mpsc::Sender<()>,
) -> Result<()> {
    let (g, device) = (tensorweir::graph(), format!("/job:worker/task:{worker}"));
    let setter = train::replica_device_setter(SERVERS, &device).strategy(PsStrategy::BySize);
    let (loss, adam) = (setter.scope(&g, || perceptron_loss(&g)), train::Adam::new(0.001));
    let mut options = MonitorOptions::new().chief(worker == 0).on_wait(|_| {});
    let update = if let Some(total) = replicas {
        let optimizer = SyncReplicas::new(adam, worker, total);
        let update = setter.scope(&g, || optimizer.minimize(loss))?;
        options = options.hook(optimizer.hook()?);
        update
    } else {
        setter.scope(&g, || adam.minimize(loss).map(train::count_step))?
    };
    let filters = ConnectOptions::new().device_filter("/job:ps");
    let mut session = MonitoredSession::with_sessions(&g, options, || connect_with(target, &g, &filters))?;
    let feeds = [Feed::named("x", Tensor::full([BATCH, LAYERS[0]], 0.5f32))];
    for steps in orders {
        for _ in 0..steps {
            session.run(&feeds, (loss, update))?.ok_or_else(|| error!(Aborted, "a step did not finish"))?;
        }
        _ = report.send(());
    }
    Ok(())
}

fn perceptron_loss(g: &Graph) -> Output<'_> {
    let input = g.placeholder::<f32>("x", [BATCH as i64, LAYERS[0] as i64]);
    let output = LAYERS.windows(2).fold(input, |x, sizes| {
        g.variable_scope(&format!("dense_{}", sizes[1]), || {
            let kernel = g.get_variable::<f32>("kernel", [sizes[0], sizes[1]], Initializer::glorot_uniform());
            nn::relu(ops::matmul(x, kernel) + g.get_variable::<f32>("bias", [sizes[1]], Initializer::zeros()))
        })
    });
    ops::mean(ops::square(output - 1.0))
}
