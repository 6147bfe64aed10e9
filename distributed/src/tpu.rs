//! Finding a TPU, on this machine or on a task.

use tensorweir_core::{Graph, Result, bail, ensure};
use tensorweir_session::{Session, SessionOptions};
use tensorweir_xla::{Accelerator, Topology};

use crate::{ConnectOptions, connect_with, list_devices};

/// Says where a TPU is, and makes sessions whose `/device:TPU:n` are its cores.
///
/// ```no_run
/// use tensorweir_distributed::tpu::{TpuClusterResolver, initialize_tpu_system};
///
/// let resolver = TpuClusterResolver::new("emulated")?;
/// assert_eq!(initialize_tpu_system(&resolver)?.cores().len(), 8);
/// let session = resolver.session(&tensorweir_ops::graph())?;
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TpuClusterResolver {
    place: Place,
    pub(crate) local: SessionOptions,
    pub(crate) remote: ConnectOptions,
}

#[derive(Clone, Debug)]
enum Place {
    Local,
    Emulated,
    Remote(String),
}

impl TpuClusterResolver {
    /// `local` is this machine's TPU, `emulated` is [`Accelerator::emulated_tpu`], and `grpc://host:port` is that of a
    /// task. An empty name stands for what `TPU_NAME` holds, or else for `local`.
    pub fn new(name: &str) -> Result<TpuClusterResolver> {
        let name = if name.is_empty() { std::env::var("TPU_NAME").unwrap_or_default() } else { name.to_owned() };
        let place = match name.trim() {
            "" | "local" => Place::Local,
            "emulated" => Place::Emulated,
            target if target.starts_with("grpc://") => Place::Remote(target.to_owned()),
            other => bail!(
                InvalidArgument,
                "no cloud is asked where the TPU {other:?} is; give \"local\", \"emulated\" or a task's grpc:// address"
            ),
        };
        Ok(TpuClusterResolver { place, local: SessionOptions::new(), remote: ConnectOptions::new() })
    }

    /// Sets the options of its sessions, if the TPU is in this process.
    #[must_use]
    pub fn session_options(self, local: SessionOptions) -> TpuClusterResolver {
        TpuClusterResolver { local, ..self }
    }

    /// Sets the options of its sessions, if the TPU is a task's.
    #[must_use]
    pub fn connect_options(self, remote: ConnectOptions) -> TpuClusterResolver {
        TpuClusterResolver { remote, ..self }
    }

    /// The address of the task that has the TPU, unless it is in this process.
    pub fn master(&self) -> Option<&str> {
        if let Place::Remote(target) = &self.place { Some(target) } else { None }
    }

    /// A session that has the TPU's cores.
    pub fn session(&self, graph: &Graph) -> Result<Session> {
        match self.master() {
            Some(target) => connect_with(target, graph, &self.remote),
            None => Session::with_options(graph, &self.local.clone().accelerator(&self.accelerator()?)),
        }
    }

    pub(crate) fn accelerator(&self) -> Result<Accelerator> {
        if matches!(self.place, Place::Emulated) { Accelerator::emulated_tpu() } else { Accelerator::tpu() }
    }
}

/// Starts the TPU if it is in this process, and gives its cores. Variables are kept, unlike in TensorFlow.
///
/// # Errors
/// `NotFound` if there is no TPU there, or no plugin for it.
pub fn initialize_tpu_system(resolver: &TpuClusterResolver) -> Result<Topology> {
    let Some(target) = resolver.master() else { return Ok(resolver.accelerator()?.topology().clone()) };
    let mut devices = list_devices(target, &resolver.remote)?;
    devices.retain(|device| device.name.kind() == Some("TPU"));
    ensure!(
        !devices.is_empty(),
        NotFound,
        "no task at {target} has a TPU; start one with `weir serve --accelerator tpu`"
    );
    let task = devices[0].name.task_only();
    Ok(Topology::new(
        devices.into_iter().filter(|device| task.admits(&device.name)).filter_map(|device| device.core).collect(),
    ))
}
