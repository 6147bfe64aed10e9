//! The `weir` command.

/// Like `println!`, but a closed pipe only means that the reader has seen enough.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($format)*);
    }};
}

mod demo;
mod freeze;
mod help;
mod inspect;
mod model;
mod ops;
mod records;
mod run;
mod serve;
mod signals;
mod text_files;
mod xla;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser};

/// Runs and trains TensorFlow graphs, without TensorFlow.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    Demo(demo::Arguments),
    Run(run::Arguments),
    Serve(serve::Arguments),
    Profile(run::profile::Arguments),
    Freeze(freeze::Arguments),
    Inspect(inspect::Arguments),
    Compile(xla::compile::Arguments),
    Devices(xla::devices::Arguments),
    #[command(subcommand)]
    Plugin(xla::plugin::Command),
    Ops(ops::Arguments),
    #[command(subcommand)]
    Records(records::Command),
    Completions(help::Completions),
}

fn main() -> ExitCode {
    let command = Command::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit());
    let outcome = match command {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Profile(arguments) => run::profile::run(&arguments),
        Command::Freeze(arguments) => freeze::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Compile(arguments) => xla::compile::run(&arguments),
        Command::Devices(arguments) => xla::devices::run(&arguments),
        Command::Plugin(command) => xla::plugin::run(&command),
        Command::Ops(arguments) => ops::run(&arguments),
        Command::Records(command) => records::run(&command),
        Command::Completions(arguments) => Ok(help::print_completions(&arguments)),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
