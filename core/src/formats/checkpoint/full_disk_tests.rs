//! Saves on a real disk, in a process whose files may grow only so far.

use std::env;
use std::process::Command;

use super::{CheckpointReader, CheckpointWriter};
use crate::{Result, Tensor};

const PREFIX_VARIABLE: &str = "WEIR_TEST_LIMITED_SAVE";

/// The long name makes the index larger than the data, so that some limits stop the one and some the other.
fn save(prefix: &str, step: i32) -> Result<()> {
    let mut writer = CheckpointWriter::create(prefix)?;
    writer.add(&"w".repeat(4000), &vec![step; 500].into())?;
    writer.finish()
}

#[test]
fn a_save_that_fails_or_is_killed_at_any_size_keeps_a_whole_checkpoint() {
    if let Ok(prefix) = env::var(PREFIX_VARIABLE) {
        std::process::exit(i32::from(save(&prefix, 2).is_err()));
    }
    let this_test = std::thread::current().name().unwrap().to_owned();
    // Going over the limit kills the process in the middle of a write, unless it ignores the signal.
    for (prelude, failed_status) in [("trap '' XFSZ", Some(1)), ("ulimit -c 0", None)] {
        let folder = tempfile::tempdir().unwrap();
        let prefix = format!("{}/model", folder.path().display());
        save(&prefix, 1).unwrap();
        let saves_within = |blocks: &usize| {
            let script = format!("{prelude}; ulimit -f {blocks}; exec \"$0\" --exact {this_test}");
            let mut command = Command::new("sh");
            command.args(["-c", &script]).arg(env::current_exe().unwrap()).env(PREFIX_VARIABLE, &prefix);
            let status = command.output().unwrap().status;
            assert!(status.success() || status.code() == failed_status, "{status}");
            let reader = CheckpointReader::open(&prefix).unwrap();
            let expected = Tensor::from(vec![1 + i32::from(status.success()); 500]);
            assert_eq!(reader.tensor(reader.names().next().unwrap()).unwrap(), expected);
            status.success()
        };
        assert!((0..40).find(saves_within).is_some_and(|blocks| blocks >= 4));
    }
}
