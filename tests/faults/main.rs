//! Kills, a full disk, and long use from many threads. Each test does its work in a process of its own.

mod full_disk;
mod kills;
mod soak;
mod trainer;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const FOLDER: &str = "WEIR_TEST_CHILD_FOLDER";

/// The current test again, behind `wrapper`, in a process for which [`child_folder`] gives `folder`.
fn this_test_as_child(wrapper: &[&str], folder: &Path) -> Command {
    let mut line = wrapper.iter().map(PathBuf::from).chain([env::current_exe().unwrap()]);
    let mut command = Command::new(line.next().unwrap());
    let test = std::thread::current().name().unwrap().to_owned();
    command.args(line).args(["--exact", &test, "--include-ignored", "--nocapture"]).env(FOLDER, folder);
    command
}

fn child_folder() -> Option<PathBuf> {
    env::var_os(FOLDER).map(PathBuf::from)
}
