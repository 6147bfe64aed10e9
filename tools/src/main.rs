//! The `weir` command.

mod run;

use std::process::ExitCode;

use clap::Parser;

/// Runs and trains TensorFlow graphs, without TensorFlow.
#[derive(Parser)]
#[command(version)]
enum Command {
    Run(run::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(arguments) => run::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
