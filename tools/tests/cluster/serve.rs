//! How `weir serve` learns its task, ends, and refuses what is wrong.

use std::process::Command;

use tensorweir::distributed::{ConnectOptions, connect, connect_with};
use tensorweir::{Code, Result};

use crate::{Served, WEIR};

const SECOND_PS: &str = r#"{"cluster": {"ps": {"1": "127.0.0.1:0"}}, "task": {"type": "ps", "index": 1}}"#;

/// It sees nothing of a scheduler that the tests themselves may run under.
fn serve(flags: &str) -> Command {
    let mut command = Command::new(WEIR);
    command.arg("serve").args(flags.split_whitespace()).env_remove("TF_CONFIG").env_remove("SLURM_PROCID");
    command
}

fn answer_on(device: &str, served: &Served, options: &ConnectOptions) -> Result<i32> {
    let g = tensorweir::graph();
    let answer = g.device(device, || g.constant(6) * 7);
    connect_with(&served.address, &g, options)?.run(&[], answer)?.scalar()
}

#[test]
fn it_is_the_task_of_tf_config_and_a_signal_ends_it_with_success() -> Result<()> {
    for signal in ["TERM", "INT"] {
        let served = Served::start(serve("--log-json").env("TF_CONFIG", SECOND_PS)).unwrap();
        assert_eq!(answer_on("/job:ps/task:1", &served, &ConnectOptions::new())?, 42);
        let g = tensorweir::graph();
        let (constant, open_session) = (g.constant(1), connect(&served.address, &g)?);

        let (code, log) = served.end_with(signal);
        assert_eq!(code, Some(0), "{log}");
        let events: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!([&events[0]["message"], &events[0]["task"]], ["listening", "/job:ps/replica:0/task:1"]);
        assert!(events.iter().any(|event| event["message"] == "stopped"), "{log}");
        assert_eq!(open_session.run(&[], constant).unwrap_err().code(), Code::Unavailable);
    }
    Ok(())
}

#[test]
fn a_cluster_file_wins_over_tf_config_and_a_token_file_guards_the_task() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cluster.json"), "\u{feff}{\"worker\": [\"127.0.0.1:0\"]}\r\n").unwrap();
    std::fs::write(folder.path().join("token"), "secret\n").unwrap();
    let mut command = serve("--cluster cluster.json --job worker --token-file token");
    let served = Served::start(command.current_dir(&folder).env("TF_CONFIG", SECOND_PS)).unwrap();
    assert_eq!(answer_on("/job:worker", &served, &ConnectOptions::new().token("secret"))?, 42);
    assert_eq!(answer_on("/job:worker", &served, &ConnectOptions::new()).unwrap_err().code(), Code::Unauthenticated);
    Ok(())
}

#[test]
fn a_bad_cluster_file_is_named_with_what_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || Served::start(serve("--cluster tasks.json --job ps --task 1").current_dir(&folder)).unwrap_err();
    let (code, log) = refusal();
    assert!(code == Some(1) && log.contains("tasks.json"), "{log}");
    let cases: [(&[u8], &str); 9] = [
        (b"", "is empty"),
        (b"ps = 1", "not JSON"),
        (b"\xff\xfe{\0}\0", "UTF-16"),
        (br#"["127.0.0.1:1"]"#, "a cluster is an object"),
        (br#"{"ps": "127.0.0.1:1"}"#, "a list of addresses"),
        (br#"{"ps": ["127.0.0.1"]}"#, "not an address"),
        (br#"{"ps": ["127.0.0.1:1", "127.0.0.1:1"]}"#, "both at"),
        (br#"{"worker": ["127.0.0.1:1"]}"#, "no \"ps\""),
        (br#"{"ps": ["127.0.0.1:1"]}"#, "but no 1"),
    ];
    for (content, reason) in cases {
        std::fs::write(folder.path().join("tasks.json"), content).unwrap();
        let (code, log) = refusal();
        assert!(code == Some(1) && log.contains("tasks.json") && log.contains(reason), "{reason}: {log}");
    }
}

#[test]
fn a_missing_scheduler_or_a_taken_port_is_explained() {
    let refused = |command: &mut Command, reason: &str| {
        let (code, log) = Served::start(command).unwrap_err();
        assert!(code == Some(1) && log.contains(reason), "{reason}: {log}");
    };
    refused(&mut serve(""), "or give --cluster");
    refused(serve("").env("TF_CONFIG", "{"), "TF_CONFIG: it is not JSON");
    refused(&mut serve("--slurm ps=1"), "inside srun");
    let first = Served::start(serve("").env("TF_CONFIG", SECOND_PS)).unwrap();
    let reason = format!("cannot listen at {}", first.address);
    refused(serve("--bind").arg(&first.address).env("TF_CONFIG", SECOND_PS), &reason);
}
