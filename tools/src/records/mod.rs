//! `weir records`: makes and inspects TFRecord files.

mod convert;
mod orientation;
mod pack;
mod photos;
mod show;

use std::process::ExitCode;

pub use show::show_file;
use tensorweir::Result;

/// Make and inspect TFRecord files
#[derive(clap::Subcommand)]
pub enum Command {
    Pack(pack::Arguments),
    Show(show::Arguments),
}

pub fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Pack(arguments) => pack::run(arguments),
        Command::Show(arguments) => show::run(arguments),
    }
}

/// `1 photo`, `2 photos`.
fn counted(count: usize, noun: &str) -> String {
    let ending = if noun.ends_with('s') { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}
