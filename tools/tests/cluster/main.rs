//! Clusters of real `weir serve` processes.

#![cfg(unix)]

#[cfg(target_os = "linux")]
mod namespaces;
mod recovery;
mod serve;

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

const WEIR: &str = env!("CARGO_BIN_EXE_weir");

/// A `weir serve` that is ready. Dropping it sends SIGKILL.
#[derive(Debug)]
struct Served {
    child: Child,
    /// Its `host:port`.
    address: String,
}

impl Served {
    /// If it ends instead of listening, the error has its exit code and log.
    fn start(command: &mut Command) -> Result<Served, (Option<i32>, String)> {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut served, mut line) = (Served { child, address: String::new() }, String::new());
        BufReader::new(served.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let Some(address) = line.trim().strip_prefix("listening on grpc://") else { return Err(served.wait()) };
        served.address = address.to_owned();
        Ok(served)
    }

    /// Sends a signal such as `TERM`, and gives the exit code and the log.
    fn end_with(mut self, signal: &str) -> (Option<i32>, String) {
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self.wait()
    }

    fn wait(&mut self) -> (Option<i32>, String) {
        let mut log = String::new();
        self.child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        (self.child.wait().unwrap().code(), log)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
