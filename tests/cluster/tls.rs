//! Mutual TLS, with certificates from the `openssl` command.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tensorweir::distributed::{self, ConnectOptions, ServerOptions, Tls};
use tensorweir::prelude::*;
use tensorweir::{Code, Result};

use crate::{Cluster, PS};

/// Makes `{name}.crt` and `{name}.key`: an authority, or with a `signer` a certificate for loopback.
fn certify(folder: &Path, name: &str, signer: Option<&str>) {
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let signing = signer.map(|signer| format!("-CA {signer}.crt -CAkey {signer}.key {leaf}")).unwrap_or_default();
    let line = format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt {signing}");
    let output = Command::new("openssl").args(line.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn both_sides_must_show_a_certificate_of_the_same_authority() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for (name, signer) in [("ours", None), ("theirs", None), ("member", Some("ours")), ("stranger", Some("theirs"))] {
        certify(folder.path(), name, signer);
    }
    let file = |name: &str, ending| folder.path().join(format!("{name}.{ending}"));
    let tls = |authority, own| Tls::from_pem_files(file(authority, "crt"), file(own, "crt"), file(own, "key"));
    let (cluster, g) =
        (Cluster::with_options(1, 1, ServerOptions::new().tls(tls("ours", "member")?))?, tensorweir::graph());
    let (x, plain) = (g.placeholder::<f32>("x", [-1]), ConnectOptions::new().startup_timeout(Duration::ZERO));
    let doubled = g.device(PS, || x * 2.0);
    let connect = |options| distributed::connect_with(&cluster.target("worker", 0), &g, &options);
    let session = connect(plain.clone().tls(tls("ours", "member")?))?;
    assert_eq!(session.run(&[x.feed(Tensor::full([500_000], 1f32))], doubled)?, Tensor::full([500_000], 2f32));
    assert_eq!(connect(plain.clone().tls(tls("theirs", "member")?)).unwrap_err().code(), Code::Unauthenticated);
    assert!(connect(plain.clone().tls(tls("ours", "stranger")?)).is_err() && connect(plain).is_err());
    let mismatched = Tls::from_pem_files(file("ours", "crt"), file("member", "crt"), file("stranger", "key"));
    assert!(mismatched.unwrap_err().message().contains("stranger.key"));
    Ok(())
}
