//! Recovery between two network namespaces, whose only link can be cut.
//!
//! Unlike a death on loopback, a cut closes no connection: packets just vanish.

use std::process::Command;
use std::time::Duration;

use tensorweir::Result;
use tensorweir::distributed::ServerOptions;

use crate::WEIR;
use crate::recovery::{Cluster, has_just_reached};

/// The test runs itself again in the worker's namespace, with the name of the server's in this variable.
const PS_NAMESPACE: &str = "WEIR_TEST_PS_NAMESPACE";
const PS_HOST: &str = "192.0.2.1";
const WORKER_HOST: &str = "192.0.2.2";

fn ip(arguments: &str) {
    let output = Command::new("ip").args(arguments.split(' ')).output().expect("iproute2 is installed");
    assert!(output.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Dropping it deletes the namespace, and with it the link.
struct Namespace(String);

impl Namespace {
    fn new(role: &str) -> Namespace {
        let name = format!("weir-{role}-{}", std::process::id());
        ip(&format!("netns add {name}"));
        Namespace(name)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = Command::new("ip").args(["netns", "delete", &self.0]).status();
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn training_survives_a_partition_and_a_restart_behind_one() -> Result<()> {
    if let Ok(ps) = std::env::var(PS_NAMESPACE) {
        return train_against(&ps);
    }
    let (ps, worker) = (Namespace::new("ps"), Namespace::new("worker"));
    ip(&format!("link add name wire netns {} type veth peer name wire netns {}", ps.0, worker.0));
    for (Namespace(name), host) in [(&ps, PS_HOST), (&worker, WORKER_HOST)] {
        ip(&format!("-n {name} address add {host}/24 dev wire"));
        ip(&format!("-n {name} link set dev wire up"));
        ip(&format!("-n {name} link set dev lo up"));
    }
    let mut inner = Command::new("ip");
    inner.args(["netns", "exec", &worker.0]).arg(std::env::current_exe().unwrap());
    let output = inner.args(["--ignored", "namespaces::"]).env(PS_NAMESPACE, &ps.0).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
    Ok(())
}

fn train_against(ps: &str) -> Result<()> {
    let options = ServerOptions::new().frozen_timeout(Duration::from_secs(4));
    let cluster = Cluster::start(&["ip", "netns", "exec", ps, WEIR], PS_HOST, WORKER_HOST, options)?;
    let set_link = |state| ip(&format!("-n {ps} link set dev wire {state}"));
    let harm = |steps: &[i64]| {
        if has_just_reached(steps, 15) {
            set_link("down");
        } else if has_just_reached(steps, 25) {
            set_link("down");
            cluster.kill_ps();
        }
    };
    let repair = || {
        set_link("up");
        cluster.revive_ps();
    };
    // The variables outlive the first cut, so only the second goes back to a checkpoint.
    assert_eq!(cluster.train(harm, repair)?, Vec::from_iter((0..=15).chain(15..=25).chain(20..40)));
    Ok(())
}
