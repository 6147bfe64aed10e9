//! `weir profile`: where a step's time goes.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tensorweir::trace::{Activity, NodeTrace, Tracer};
use tensorweir::{Result, RunOptions};

use super::steps::Step;
use super::{Measured, Work, run_step};
use crate::model::ModelArguments;

/// Time a step op by op, and write its trace
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    work: Work,
    /// Run this node once beforehand, such as an initializer
    #[arg(long, value_name = "NAME")]
    init: Vec<String>,
    /// How many runs to average, after three that warm up
    #[arg(long, value_name = "N", default_value = "10")]
    runs: NonZero<u32>,
    /// How many op types and nodes to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Where to write the last run's trace, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE", default_value = "trace.json")]
    trace: PathBuf,
}

/// The first runs plan, fill caches and choose an executor.
const WARM_UP_RUNS: usize = 3;

#[derive(Default)]
struct Cost {
    time: Duration,
    calls: usize,
    bytes: usize,
}

/// The costs over all runs, by label.
#[derive(Default)]
struct Table(BTreeMap<String, Cost>);

impl Table {
    fn add(&mut self, label: String, node: &NodeTrace) {
        let cost = self.0.entry(label).or_default();
        (cost.time, cost.calls, cost.bytes) = (cost.time + node.duration, cost.calls + 1, cost.bytes + node.bytes);
    }

    fn print(&self, heading: &str, Arguments { runs, top, .. }: &Arguments) {
        let (mut rows, total) = (Vec::from_iter(&self.0), self.0.values().map(|cost| cost.time).sum::<Duration>());
        rows.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.time));
        if !rows.is_empty() {
            say!("\n{:>10}  {:>6}  {:>7}  {:>12}  {heading}", "time", "share", "calls", "output bytes");
        }
        for (label, Cost { time, calls, bytes }) in rows.into_iter().take(*top) {
            let share = 100.0 * time.as_secs_f64() / total.as_secs_f64().max(f64::MIN_POSITIVE);
            let [calls, bytes] = [calls, bytes].map(|count| count / runs.get() as usize);
            say!("{:>10.1?}  {share:>5.1}%  {calls:>7}  {bytes:>12}  {}", *time / runs.get(), label.escape_debug());
        }
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let graph = tensorweir::graph();
    let (opened, plain, tracer) = (arguments.model.open(&graph)?, RunOptions::new(), Tracer::new());
    let init = Step { targets: arguments.init.clone(), ..Step::default() };
    run_step(&graph, &opened, &init, None, &plain, &mut Measured::default())?;
    let (step, mut seconds) = (arguments.work.step(&opened.model)?, Vec::new());
    let time = |options: &RunOptions| {
        let mut measured = Measured::default();
        arguments.work.perform(&graph, &opened, &step, options, &mut measured).map(|_| measured.seconds)
    };
    (0..WARM_UP_RUNS).try_for_each(|_| time(&plain).map(drop))?;
    let ([mut ops, mut nodes, mut waits], mut trace) = (<[Table; 3]>::default(), tracer.take());
    for _ in 0..arguments.runs.get() {
        seconds.push(time(&RunOptions::new().traced_by(&tracer))?);
        trace = tracer.take();
        for node in trace.nodes() {
            let label = format!("{} ({})", node.name, node.op);
            match node.activity {
                Activity::Computing => {
                    ops.add(node.op.clone(), node);
                    nodes.add(label, node);
                }
                Activity::Waiting => waits.add(label, node),
                _ => {}
            }
        }
    }
    seconds.sort_by(f64::total_cmp);
    let median = Duration::from_secs_f64(seconds[seconds.len() / 2]);
    say!("A traced run takes {median:.1?}, as the median of {}. The figures below are for one run.", seconds.len());
    [(ops, "op type"), (nodes, "node"), (waits, "waiting node")]
        .iter()
        .for_each(|(table, heading)| table.print(heading, arguments));
    if trace.left_out() > 0 {
        eprintln!("warning: the last {} executions of nodes in a run are not counted", trace.left_out());
    }
    trace.write_chrome_trace(&arguments.trace)?;
    say!("\nThe trace is in {}.", arguments.trace.display());
    Ok(ExitCode::SUCCESS)
}
