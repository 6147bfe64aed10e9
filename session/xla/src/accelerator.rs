//! The devices of one plugin, and the programs that are compiled for them.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::hlo::Type;
use tensorweir_core::{Result, Tensor, ensure};

use crate::pjrt::{Client, Library};
use crate::{Buffer, Executable, Plugin, Topology, cache, compile_options, hardware};

const EMULATED_CORES: i64 = 8;

/// Devices that run XLA's programs. A session gets them through `SessionOptions::accelerator`.
///
/// Each kind is set up once, and lasts as long as the process.
#[derive(Clone)]
pub struct Accelerator(&'static Devices);

struct Devices {
    plugin: Plugin,
    client: Client,
    topology: Topology,
    /// Names this build of the plugin on this kind of machine.
    identity: String,
    loaded: Mutex<HashMap<cache::Key, Weak<Executable>>>,
}

/// Where an executable came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Provenance {
    Memory,
    Disk,
    Compiler,
}

/// An executable, and where it came from.
pub type Compiled = (Arc<Executable>, Provenance);

impl Accelerator {
    /// The device `XLA_CPU:0`.
    pub fn cpu() -> Result<Accelerator> {
        Accelerator::open(Plugin::Cpu, false)
    }

    /// Eight `TPU` devices on the CPU plugin. They run what a TPU would, at a CPU's speed and with its rounding.
    pub fn emulated_tpu() -> Result<Accelerator> {
        Accelerator::open(Plugin::Cpu, true)
    }

    /// The `TPU` devices of this machine.
    ///
    /// # Errors
    /// `NotFound` if it has none. Nothing takes their place.
    pub fn tpu() -> Result<Accelerator> {
        ensure!(
            hardware::has_tpu(),
            NotFound,
            "this machine has no TPU; to try a program without one, ask for an emulated TPU"
        );
        Accelerator::open(Plugin::Tpu, false)
    }

    /// The `XLA_GPU` devices of this machine.
    pub fn gpu() -> Result<Accelerator> {
        Accelerator::open(Plugin::Cuda, false)
    }

    /// Where `jit` runs: on the plugin that `WEIR_PJRT_PLUGIN` names, or else on that for CPUs.
    pub fn for_jit() -> Result<Accelerator> {
        match Plugin::chosen().map_or(Plugin::Cpu, |(kind, _)| kind) {
            Plugin::Cpu => Accelerator::cpu(),
            Plugin::Tpu => Accelerator::tpu(),
            Plugin::Cuda => Accelerator::gpu(),
        }
    }

    fn open(plugin: Plugin, is_emulated: bool) -> Result<Accelerator> {
        static OPEN: Mutex<Vec<&'static Devices>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(devices) = open.iter().find(|own| own.plugin == plugin && own.topology.is_emulated() == is_emulated)
        {
            return Ok(Accelerator(devices));
        }
        let library = Library::load(&plugin.path()?)?;
        let count = [("cpu_device_count", if is_emulated { EMULATED_CORES } else { 1 })];
        let client = Client::create(library, if plugin == Plugin::Cpu { &count } else { &[] });
        let client = client.map_err(|error| error.context(format_args!("XLA's {plugin} plugin cannot start")))?;
        let topology = Topology::new(client.cores.clone());
        let topology = if is_emulated { topology.emulating_tpu() } else { topology };
        let build = library.path().metadata().map(|file| (file.len(), file.modified().ok())).ok();
        let flags = ["XLA_FLAGS", "LIBTPU_INIT_ARGS"].map(std::env::var_os);
        let identity = format!("{} {build:?} {flags:?} {topology:?} {}", client.platform, hardware::processor());
        open.push(Box::leak(Box::new(Devices { plugin, client, topology, identity, loaded: Mutex::default() })));
        Ok(Accelerator(open[open.len() - 1]))
    }

    /// `TPU`, `XLA_CPU` or `XLA_GPU`, as in the names of its devices.
    pub fn device_type(&self) -> &'static str {
        match self.0.plugin {
            Plugin::Cpu if !self.topology().is_emulated() => "XLA_CPU",
            Plugin::Cpu | Plugin::Tpu => "TPU",
            Plugin::Cuda => "XLA_GPU",
        }
    }

    /// Its devices.
    pub fn topology(&self) -> &Topology {
        &self.0.topology
    }

    /// Copies a tensor to a device. With `may_share` no copy is made where none is needed, and the buffer must not be
    /// donated.
    #[doc(hidden)]
    pub fn upload(&self, tensor: &Tensor, device: usize, may_share: bool) -> Result<Buffer> {
        self.topology().ids(&[device])?;
        Buffer::upload(&self.0.client, tensor, device, may_share)
    }

    /// The executable with a replica on each of `devices`, for StableHLO with these results. It is looked for in
    /// memory, and then in `folder`.
    #[doc(hidden)]
    pub fn compile(&self, code: &str, results: &[Type], devices: &[usize], folder: Option<&Path>) -> Result<Compiled> {
        let Devices { client, topology, identity, loaded, .. } = self.0;
        let options = compile_options::for_devices(self.0.plugin, topology.ids(devices)?);
        let key = cache::key(&[identity.as_bytes(), &options, code.as_bytes()]);
        if let Some(executable) = loaded.lock().get(&key).and_then(Weak::upgrade) {
            return Ok((executable, Provenance::Memory));
        }
        let stored = folder.and_then(|folder| cache::load(folder, &key));
        let (executable, provenance) =
            match stored.map(|bytes| Executable::from_bytes(client, &bytes, devices.len(), results)) {
                Some(Ok(executable)) => (executable, Provenance::Disk),
                _ => (Executable::compile(client, code, &options, devices.len(), results)?, Provenance::Compiler),
            };
        if let (Some(folder), Provenance::Compiler) = (folder, provenance) {
            let _ = executable.to_bytes().map(|bytes| cache::store(folder, &key, &bytes));
        }
        let (executable, mut loaded) = (Arc::new(executable), loaded.lock());
        loaded.retain(|_, executable| executable.strong_count() > 0);
        loaded.insert(key, Arc::downgrade(&executable));
        Ok((executable, provenance))
    }
}

/// Two are equal if they are the same devices.
impl PartialEq for Accelerator {
    fn eq(&self, other: &Accelerator) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl fmt::Debug for Accelerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cores = self.topology().cores();
        write!(f, "{} {} devices ({})", cores.len(), self.device_type(), cores[0].model())
    }
}
