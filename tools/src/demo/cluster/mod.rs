//! The demo on a cluster of processes on loopback.
//!
//! Each task is this program again, with `--task`. It prints the address that it has bound, reads the cluster from
//! standard input, and exits when that closes. So no task outlives the launcher, however the launcher ends.

pub mod task;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tensorweir::custom::{ensure, error};
use tensorweir::distributed::ClusterSpec;
use tensorweir::{Error, Result};

/// The line that asks a worker to save and stop.
const STOP: &str = "stop";
const POLL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[group(id = "cluster")]
pub struct Arguments {
    /// Train on a cluster of processes on this machine, with this many parameter servers
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    pub ps: Option<u32>,
    /// The number of workers in the cluster
    #[arg(long, value_name = "N", default_value_t = 2, requires = "ps", value_parser = clap::value_parser!(u32).range(1..=64))]
    workers: u32,
    /// Split each batch among the workers and average their gradients, instead of letting each update on its own
    #[arg(long, requires = "ps")]
    sync: bool,
    /// Be the task with this position, counting the parameter servers first
    #[arg(long, hide = true, requires = "ps")]
    pub task: Option<u32>,
}

impl Arguments {
    fn task_at(&self, position: u32) -> (&'static str, u32) {
        position.checked_sub(self.ps.unwrap_or(0)).map_or(("ps", position), |number| ("worker", number))
    }
}

struct Process {
    job: &'static str,
    number: u32,
    child: Child,
    echo: Option<JoinHandle<()>>,
}

impl Process {
    /// Also gives the task's address.
    fn start(position: u32, (job, number): (&'static str, u32)) -> Result<(Process, String)> {
        let failed = |cause| error!(Internal, "cannot start /job:{job}/task:{number}: {cause}");
        let mut command = Command::new(std::env::current_exe().map_err(failed)?);
        command.args(std::env::args_os().skip(1)).arg(format!("--task={position}"));
        // Ctrl-C must not reach the parameter servers before the chief has saved.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(failed)?;
        let mut lines =
            child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines()).map_while(|line| line.ok());
        let mut process = Process { job, number, child, echo: None };
        let address = lines.next().ok_or_else(|| process.failure("ended before it had an address"))?;
        process.echo = Some(thread::spawn(move || lines.for_each(|line| say!("{line}"))));
        Ok((process, address))
    }

    /// A task that has ended is noticed by its exit status.
    fn tell(&mut self, line: &str) {
        let _ = self.child.stdin.as_mut().map(|input| writeln!(input, "{line}"));
    }

    fn failure(&self, what: impl std::fmt::Display) -> Error {
        error!(Unavailable, "/job:{}/task:{} {what}", self.job, self.number)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait(), self.echo.take().map(JoinHandle::join));
    }
}

/// Runs the cluster until its workers are done, or have stopped because `stop` was raised.
pub fn launch(arguments: &Arguments, stop: &AtomicBool) -> Result<()> {
    let (mut cluster, mut processes) = (ClusterSpec::new(), Vec::new());
    for position in 0..arguments.ps.unwrap_or(0) + arguments.workers {
        let (process, address) = Process::start(position, arguments.task_at(position))?;
        say!("/job:{}/task:{} is process {} on {address}", process.job, process.number, process.child.id());
        cluster = cluster.task(process.job, process.number, address);
        processes.push(process);
    }
    let spec = cluster.to_json().replace('\n', " ");
    processes.iter_mut().for_each(|process| process.tell(&spec));
    let (mut is_stopping, mut is_training) = (false, true);
    while std::mem::take(&mut is_training) {
        thread::sleep(POLL);
        if !is_stopping && stop.load(Ordering::Relaxed) {
            is_stopping = true;
            processes.iter_mut().for_each(|process| process.tell(STOP));
        }
        for process in &mut processes {
            match process.child.try_wait().map_err(|cause| error!(Internal, "cannot watch a task: {cause}"))? {
                None => is_training |= process.job == "worker",
                Some(status) => {
                    let is_done = status.success() && process.job == "worker";
                    let remedy = "the same command goes on from the last checkpoint";
                    ensure!(
                        is_done,
                        Unavailable,
                        "{}; {remedy}",
                        process.failure(format!("ended ({status})")).message()
                    );
                }
            }
        }
    }
    Ok(())
}
