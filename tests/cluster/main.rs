//! Servers on loopback, and sessions that run on them.

mod faults;
mod guards;
mod sessions;
mod spanning;
#[cfg(feature = "tls")]
mod tls;
mod training;

use std::net::TcpListener;
use std::time::{Duration, Instant};

use tensorweir::Result;
use tensorweir::distributed::{self, ClusterSpec, Server, ServerOptions};
use tensorweir::prelude::*;

const PS: &str = "/job:ps/task:0";

/// Parameter servers and workers in this process, on ports that the system has chosen.
struct Cluster {
    spec: ClusterSpec,
    options: ServerOptions,
    /// The parameter servers come first.
    servers: Vec<((&'static str, u32), Option<Server>)>,
}

impl Cluster {
    fn start(ps: u32, workers: u32) -> Result<Cluster> {
        Cluster::with_options(ps, workers, ServerOptions::new())
    }

    fn with_options(ps: u32, workers: u32, options: ServerOptions) -> Result<Cluster> {
        let tasks = (0..ps).map(|number| ("ps", number)).chain((0..workers).map(|number| ("worker", number)));
        let listeners: Vec<_> = tasks.map(|task| (task, TcpListener::bind("127.0.0.1:0").unwrap())).collect();
        let spec = listeners.iter().fold(ClusterSpec::new(), |spec, ((job, number), listener)| {
            spec.task(job, *number, listener.local_addr().unwrap().to_string())
        });
        let start = |(task @ (job, number), listener)| {
            Ok((task, Some(Server::on_listener(listener, &spec, job, number, &options)?)))
        };
        Ok(Cluster { servers: listeners.into_iter().map(start).collect::<Result<_>>()?, spec, options })
    }

    fn target(&self, job: &str, number: u32) -> String {
        format!("grpc://{}", self.spec.address(job, number).unwrap())
    }

    /// A session on the first worker.
    fn connect(&self, g: &Graph) -> Result<Session> {
        distributed::connect(&self.target("worker", 0), g)
    }

    fn servers(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().flat_map(|(_, server)| server)
    }

    fn kill(&mut self, job: &str, number: u32) {
        self.servers.iter_mut().filter(|(task, _)| *task == (job, number)).for_each(|(_, server)| *server = None);
    }

    /// Starts a task anew. Another test's connection may hold its port for a moment.
    fn restart(&mut self, job: &str, number: u32) {
        self.kill(job, number);
        let (_, server) = self.servers.iter_mut().find(|(task, _)| *task == (job, number)).unwrap();
        until("the port is free", || {
            *server = Server::start(&self.spec, job, number, &self.options).ok();
            server.is_some()
        });
    }
}

fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(90), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
