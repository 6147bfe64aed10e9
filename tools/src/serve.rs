//! `weir serve`: one task of a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use signal_hook::consts::{SIGINT, SIGTERM};
use tensorweir::Result;
use tensorweir::custom::error;
use tensorweir::distributed::{ClusterSpec, Server, ServerOptions};

/// Run one task of a cluster, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON file such as {"ps": ["127.0.0.1:2222"], "worker": ["127.0.0.1:2223"]}
    #[arg(long, value_name = "FILE")]
    cluster: PathBuf,
    /// This task's job
    #[arg(long, value_name = "NAME")]
    job: String,
    /// This task's number in its job
    #[arg(long, value_name = "N")]
    task: u32,
    /// The number of CPU devices
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpu_devices: usize,
    /// Let graphs read and write files below this folder; can be repeated
    #[arg(long, value_name = "DIR")]
    allow_path: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let text = tensorweir::io::storage::read(&arguments.cluster)?;
    let cluster = ClusterSpec::from_json(&String::from_utf8_lossy(&text))
        .map_err(|error| error.context(arguments.cluster.display()))?;
    let options = arguments
        .allow_path
        .iter()
        .fold(ServerOptions::new(), ServerOptions::allow_path)
        .cpu_devices(arguments.cpu_devices);
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])
        .map_err(|cause| error!(Internal, "cannot catch signals: {cause}"))?;
    let server = Server::start(&cluster, &arguments.job, arguments.task, &options)?;
    say!("listening on {}", server.target());
    signals.forever().next();
    Ok(ExitCode::SUCCESS)
}
