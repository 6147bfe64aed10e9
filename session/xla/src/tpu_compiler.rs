//! The TPU's compiler, without a TPU.

use std::fmt;

use tensorweir_core::{Result, ensure};

use crate::pjrt::{AbsentDevices, Library, forbid_metadata_queries};
use crate::{MemoryUse, Plugin, Topology, compile_options};

/// Each generation, with the number of axes of its mesh and the GiB of memory that one of its chips has.
const GENERATIONS: [(&str, usize, u64); 6] =
    [("v2", 2, 16), ("v3", 2, 32), ("v4", 3, 32), ("v5e", 2, 16), ("v5p", 3, 95), ("v6e", 2, 32)];
/// The largest pod.
const MOST_CHIPS: usize = 8960;

/// Google's compiler for a kind of TPU that this machine need not have.
pub struct TpuCompiler {
    name: String,
    devices: AbsentDevices,
    topology: Topology,
    memory_per_core: u64,
}

impl TpuCompiler {
    /// The compiler for a generation and a mesh of chips, such as `v2:2x2`, `v4:2x2x2` or `v5e:2x4`.
    ///
    /// To keep libtpu from asking a metadata server about the machine, this sets `TPU_SKIP_MDS_QUERY` in the process's
    /// environment. So call it while no other thread runs C code that reads the environment.
    pub fn new(name: &str) -> Result<TpuCompiler> {
        let (generation, mesh) = name.split_once(':').unwrap_or((name, ""));
        let sizes: Vec<usize> = mesh.split('x').map(|size| size.parse().unwrap_or(0)).collect();
        let chips = sizes.iter().fold(1_usize, |chips, &size| chips.saturating_mul(size));
        let known = GENERATIONS.iter().find(|(own, axes, _)| *own == generation && *axes == sizes.len());
        let examples = "v2:2x2, v3:2x2, v4:2x2x2, v5e:2x4, v5p:2x2x1 or v6e:2x4";
        ensure!(
            known.is_some() && (1..=MOST_CHIPS).contains(&chips),
            InvalidArgument,
            "{name:?} is not a TPU like {examples}"
        );
        let path = Plugin::Tpu.path()?;
        forbid_metadata_queries();
        let devices = AbsentDevices::named(Library::load(&path)?, name).map_err(|error| error.context(name))?;
        let topology = Topology::new(devices.cores()?);
        let memory_per_core =
            known.map_or(0, |known| known.2 << 30) * chips as u64 / topology.cores().len().max(1) as u64;
        Ok(TpuCompiler { name: name.to_owned(), devices, topology, memory_per_core })
    }

    /// The devices that it compiles for.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The bytes of memory that each of them has. The TPU's own software keeps some for itself.
    pub fn memory_per_core(&self) -> u64 {
        self.memory_per_core
    }

    /// Compiles StableHLO with a replica on each of `devices`.
    #[doc(hidden)]
    pub fn compile(&self, code: &str, devices: &[usize]) -> Result<MemoryUse> {
        self.devices.compile(code, &compile_options::for_devices(Plugin::Tpu, self.topology.ids(devices)?))
    }
}

impl fmt::Debug for TpuCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TpuCompiler for {}", self.name)
    }
}
