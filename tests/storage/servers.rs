//! Servers that the tests start for themselves, on loopback.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub const KEY_ID: &str = "test-key";
pub const SECRET: &str = "test-secret";

/// An object store with one empty bucket, called `bucket`. Dropping it stops it.
pub struct Server {
    process: Child,
    port: u16,
    folder: TempDir,
}

impl Server {
    /// SeaweedFS, from the program that `WEIR_SEAWEEDFS` names.
    pub fn s3() -> Server {
        let program = program("WEIR_SEAWEEDFS");
        let folder = tempfile::tempdir().unwrap();
        let identities = format!(
            r#"{{"identities": [{{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
                "credentials": [{{"accessKey": "{KEY_ID}", "secretKey": "{SECRET}"}}]}}]}}"#
        );
        fs::write(folder.path().join("s3.json"), identities).unwrap();
        let ports = free_ports::<8>();
        let mut command = Command::new(&program);
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        command.args(["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
        command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        for (service, ports) in ["s3", "master", "volume", "filer"].into_iter().zip(ports.chunks(2)) {
            command.args([format!("-{service}.port={}", ports[0]), format!("-{service}.port.grpc={}", ports[1])]);
        }
        let server = Server::start(command, ports[0], folder);

        let mut shell = Command::new(program);
        shell.args(["shell", &format!("-master=127.0.0.1:{}.{}", ports[2], ports[3])]);
        let mut shell = isolated(&mut shell, server.folder.path()).stdin(Stdio::piped()).spawn().unwrap();
        writeln!(shell.stdin.take().unwrap(), "s3.bucket.create -name bucket").unwrap();
        assert!(shell.wait().unwrap().success(), "{}", server.log());
        server
    }

    fn start(mut command: Command, port: u16, folder: TempDir) -> Server {
        let process = isolated(&mut command, folder.path()).spawn().unwrap();
        let (mut server, deadline) = (Server { process, port, folder }, Instant::now() + Duration::from_secs(90));
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(Instant::now() < deadline && server.process.try_wait().unwrap().is_none(), "{}", server.log());
            sleep(Duration::from_millis(100));
        }
        server
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn program(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to the absolute path of the server's program"))
}

/// Keeps the user's credentials and configuration from the server.
fn isolated<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let log = File::options().append(true).create(true).open(folder.join("log")).unwrap();
    command.env_clear().env("HOME", folder).current_dir(folder).stdout(log.try_clone().unwrap()).stderr(log)
}

fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().port())
}
