//! `weir serve`: one task of a cluster.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tensorweir::distributed::{ClusterSpec, ClusterTask, ServerOptions};
use tensorweir::{Result, SessionOptions};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::text_files::{read_json, read_text};
use crate::xla::XlaArguments;

/// Run one task of a cluster, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON file such as {"ps": ["127.0.0.1:2222"], "worker": ["127.0.0.1:2223"]} [default: from TF_CONFIG]
    #[arg(long, value_name = "FILE", requires = "job")]
    cluster: Option<PathBuf>,
    /// This task's job
    #[arg(long, value_name = "NAME", requires = "cluster")]
    job: Option<String>,
    /// This task's number in its job
    #[arg(long, value_name = "N", default_value_t = 0, requires = "cluster")]
    task: u32,
    /// Take the cluster from the srun step, with these numbers of tasks
    #[arg(long, value_name = "JOB=N,...", value_delimiter = ',', value_parser = job_and_count, conflicts_with = "cluster")]
    slurm: Vec<(String, u32)>,
    /// The port of the first task on each Slurm node
    #[arg(long, value_name = "PORT", default_value_t = 8888, requires = "slurm")]
    first_port: u16,
    /// Listen here instead of at the task's address in the cluster
    #[arg(long, value_name = "HOST:PORT")]
    bind: Option<String>,
    /// The number of CPU devices
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpu_devices: usize,
    #[command(flatten)]
    xla: XlaArguments,
    /// Let graphs read and write files below this folder; can be repeated
    #[arg(long, value_name = "DIR")]
    allow_path: Vec<PathBuf>,
    /// Demand the secret in this file of every caller
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Use mutual TLS, with ca.crt, tls.crt and tls.key in this folder
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// Refuse larger messages [default: 2048]
    #[arg(long, value_name = "MIB")]
    max_message_size: Option<usize>,
    /// Refuse more sessions [default: 1024]
    #[arg(long, value_name = "N")]
    max_sessions: Option<usize>,
    /// The least important events to log: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// Log a JSON object on each line, instead of text
    #[arg(long)]
    log_json: bool,
}

fn job_and_count(argument: &str) -> Result<(String, u32), &'static str> {
    let parsed = argument.split_once('=').and_then(|(job, count)| Some((job.to_owned(), count.parse().ok()?)));
    parsed.ok_or("write it as ps=2,worker=4")
}

impl Arguments {
    fn task(&self) -> Result<ClusterTask> {
        match self.cluster.as_ref().zip(self.job.as_ref()) {
            Some((file, job)) => {
                let json = read_json::<serde_json::Value>(file)?.to_string();
                let task = ClusterSpec::from_json(&json).and_then(|spec| ClusterTask::new(spec, job, self.task));
                task.map_err(|error| error.context(file.display()))
            }
            None if !self.slurm.is_empty() => ClusterTask::from_slurm(&self.slurm, self.first_port),
            None => ClusterTask::from_tf_config()
                .map_err(|error| error.note("or give --cluster, --job and --task, or --slurm")),
        }
    }

    fn options(&self) -> Result<ServerOptions> {
        let options = self
            .allow_path
            .iter()
            .fold(ServerOptions::new().xla(self.xla.apply(SessionOptions::new())?), ServerOptions::allow_path);
        let options = self.bind.iter().fold(options.cpu_devices(self.cpu_devices), ServerOptions::bind);
        let options = self.max_sessions.into_iter().fold(options, ServerOptions::max_sessions);
        let bytes = self.max_message_size.map(|mebibytes| mebibytes.saturating_mul(1 << 20));
        let options = bytes.into_iter().fold(options, ServerOptions::max_message_bytes);
        let options = self
            .token_file
            .as_deref()
            .map(read_text)
            .transpose()?
            .into_iter()
            .fold(options, |options, token| options.token(token.trim()));
        self.tls.iter().try_fold(options, |options, folder| with_tls(options, folder))
    }

    fn log_to_stderr(&self) {
        let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let layer = if self.log_json { layer.json().flatten_event(true).boxed() } else { layer.boxed() };
        tracing_subscriber::registry()
            .with(layer)
            .with(Targets::new().with_target("tensorweir", self.log_level))
            .init();
    }
}

#[cfg(feature = "tls")]
fn with_tls(options: ServerOptions, folder: &Path) -> Result<ServerOptions> {
    let [authority, certificate, key] = ["ca.crt", "tls.crt", "tls.key"].map(|name| folder.join(name));
    Ok(options.tls(tensorweir::distributed::Tls::from_pem_files(authority, certificate, key)?))
}

#[cfg(not(feature = "tls"))]
fn with_tls(_: ServerOptions, _: &Path) -> Result<ServerOptions> {
    Err(tensorweir::custom::error!(Unimplemented, "--tls needs a build with the cargo feature \"tls\""))
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let wait_for_signal = crate::signals::catch()?;
    arguments.log_to_stderr();
    let server = arguments.task()?.start(&arguments.options()?)?;
    say!("listening on {}", server.target());
    wait_for_signal();
    Ok(ExitCode::SUCCESS)
}
