//! One task of a cluster.

use std::fmt;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Code, Error, Result, ensure, error};
use tokio::task::JoinHandle;

use crate::cluster::task_name;
use crate::grpc::{self, Meter};
use crate::master::Master;
use crate::peer::Peer;
use crate::runtime::{block_on, spawn, unblocked, unless_cancelled};
use crate::service::Task;
use crate::worker::Worker;
use crate::{ClusterSpec, ServerOptions, Traffic};

/// A task that serves as master for the clients that connect to it, and as worker for every master.
///
/// Its variables outlive sessions. Dropping it closes its connections, fails its steps and loses the variables.
///
/// ```
/// use tensorweir_distributed::{ClusterSpec, Server, ServerOptions, connect};
///
/// let server = Server::start(&ClusterSpec::new().job("ps", ["127.0.0.1:0"]), "ps", 0, &ServerOptions::new())?;
/// let g = tensorweir_ops::graph();
/// let answer = g.device("/job:ps", || g.constant(6) * 7);
/// assert_eq!(connect(&server.target(), &g)?.run(&[], answer)?, 42.into());
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
pub struct Server {
    task: Arc<Task>,
    address: SocketAddr,
    target: String,
    stop: CancelToken,
    serving: Option<JoinHandle<()>>,
}

impl Server {
    /// Listens at the task's address in the cluster, and nowhere else. The other tasks need not be up yet.
    pub fn start(cluster: &ClusterSpec, job: &str, task: u32, options: &ServerOptions) -> Result<Server> {
        cluster.task_names()?;
        let address = options.bind.as_deref().unwrap_or(cluster.address(job, task)?);
        let listener = TcpListener::bind(address).map_err(|cause| {
            let code = if cause.kind() == std::io::ErrorKind::PermissionDenied {
                Code::PermissionDenied
            } else {
                Code::Unavailable
            };
            Error::new(code, format!("task {task} of job {job:?} cannot listen at {address}: {cause}"))
        })?;
        Server::on_listener(listener, cluster, job, task, options)
    }

    /// Like [`start`](Server::start), on a socket that is open already, as it is when the system has chosen the port.
    pub fn on_listener(
        listener: TcpListener,
        cluster: &ClusterSpec,
        job: &str,
        task: u32,
        options: &ServerOptions,
    ) -> Result<Server> {
        let (public, name, count) = (cluster.address(job, task)?, task_name(job, task)?, options.cpu_devices);
        ensure!((1..=1024).contains(&count), InvalidArgument, "a task has 1 to 1024 CPU devices, not {count}");
        options.security.credentials()?;
        let meter = Arc::new(Meter::default());
        let peer = |(other, address): (tensorweir_core::DeviceSpec, &str)| {
            let peer = Peer::new(&other.to_string(), address, &options.security, options.patience, &meter);
            (other, Arc::new(peer))
        };
        let peers = cluster.task_names()?.into_iter().filter(|(other, _)| *other != name).map(peer).collect();
        let worker = Arc::new(Worker::new(name.clone(), peers, options)?);
        let task = Arc::new(Task { master: Master::new(&worker, options), worker, options: options.clone(), meter });

        let unusable = |cause| error!(Unavailable, "the socket of {name} cannot be used: {cause}");
        let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(unusable)?;
        let listener = block_on(async { tokio::net::TcpListener::from_std(listener) }).map_err(unusable)?;
        let stop = CancelToken::new();
        let (service, stopped) = (Arc::clone(&task), stop.clone());
        let serving = spawn(async move {
            grpc::serve(listener, Arc::clone(&service), unless_cancelled(&stopped, tidy(service))).await
        });
        let target = public.strip_suffix(":0").map_or(public.to_owned(), |host| format!("{host}:{}", address.port()));
        let server = Server { task, address, target: format!("grpc://{target}"), stop, serving: Some(serving) };
        tracing::info!(task = %name, %address, "listening");
        if server.is_exposed() {
            tracing::warn!(%address, "anyone who can reach this address can run graphs here; set a token or TLS");
        }
        Ok(server)
    }

    /// What a client connects to, such as `grpc://10.0.0.7:2222`.
    pub fn target(&self) -> String {
        self.target.clone()
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether other machines can reach it and it authenticates nobody.
    pub fn is_exposed(&self) -> bool {
        !self.address.ip().is_loopback() && !self.task.options.security.authenticates()
    }

    /// What it has sent and received so far.
    pub fn traffic(&self) -> Traffic {
        self.task.meter.reading()
    }

    /// How many sessions it keeps, of clients and of other tasks' masters.
    pub fn open_sessions(&self) -> usize {
        self.task.master.sessions.count() + self.task.worker.sessions.count()
    }

    /// How many steps are under way on it, or still hold something there.
    pub fn open_steps(&self) -> usize {
        self.task.worker.steps.count()
    }
}

/// Frees, without end, what vanished clients and masters have left behind.
async fn tidy(task: Arc<Task>) {
    let timeout = task.options.orphan_timeout;
    loop {
        tokio::time::sleep((timeout / 4).clamp(Duration::from_millis(10), Duration::from_secs(30))).await;
        let task = Arc::clone(&task);
        let sweep = move || {
            task.master.sessions.remove_orphans(timeout).iter().for_each(|session| session.close("its client is gone"));
            task.worker.sessions.remove_orphans(timeout);
            task.worker.steps.drop_abandoned();
            Ok(())
        };
        _ = unblocked(sweep).await;
    }
}

impl Drop for Server {
    /// The connections go first, so that the others see a task that is gone and not steps that were cancelled.
    fn drop(&mut self) {
        self.stop.cancel();
        self.serving.take().map(block_on);
        self.task.worker.steps.fail_all(&error!(Unavailable, "{} has stopped", self.task.worker.around.task));
        self.task.master.close_all("the task has stopped");
        self.task.worker.sessions.remove_if(|_| true);
        tracing::info!(task = %self.task.worker.around.task, "stopped");
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server for {} at {}", self.task.worker.around.task, self.address)
    }
}
