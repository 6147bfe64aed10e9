//! Compiling for devices that are not there.

use std::env::var_os;

use tensorweir_core::Result;

use super::Library;
use super::abi::{self, Handle};
use super::library::{items, program};
use crate::topology::Core;

/// What a program needs on each core, in bytes, with the padding that the core's layouts add.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// Feeds, variables and large constants.
    pub arguments: u64,
    /// Fetches, and the new values of variables.
    pub results: u64,
    /// The part of the results that takes the place of arguments.
    pub reused: u64,
    /// All that is needed only during a run.
    pub temporary: u64,
    /// The program itself.
    pub code: u64,
}

impl MemoryUse {
    /// All of it together.
    pub fn total(&self) -> u64 {
        (self.arguments + self.results + self.temporary + self.code).saturating_sub(self.reused)
    }
}

/// Has libtpu, if it is loaded after this, ask no metadata server about the machine.
pub fn forbid_metadata_queries() {
    /// Without these it complains, writes log files, and lets one process at a time have the TPU that is not there.
    const WITHOUT_A_TPU: [(&str, &str); 5] = [
        ("TPU_ACCELERATOR_TYPE", "v2-8"),
        ("TPU_WORKER_ID", "0"),
        ("TPU_WORKER_HOSTNAMES", "localhost"),
        ("TPU_LOG_DIR", "disabled"),
        ("ALLOW_MULTIPLE_LIBTPU_LOAD", "1"),
    ];
    let defaults = WITHOUT_A_TPU.into_iter().filter(|(name, _)| var_os(name).is_none() && !crate::hardware::has_tpu());
    let skip = Some(("TPU_SKIP_MDS_QUERY", "1")).filter(|(name, value)| var_os(name).is_none_or(|own| own != *value));
    for (name, value) in defaults.chain(skip) {
        // SAFETY: libtpu takes its settings in no other way. Rust's own accesses to the environment are locked, and
        // `TpuCompiler::new` documents that foreign code must not read it meanwhile.
        unsafe { std::env::set_var(name, value) };
    }
}

pub struct AbsentDevices {
    library: &'static Library,
    topology: Handle,
}

// SAFETY: PJRT's topologies may be used from any thread.
unsafe impl Send for AbsentDevices {}
// SAFETY: as for `Send`.
unsafe impl Sync for AbsentDevices {}

impl AbsentDevices {
    pub fn named(library: &'static Library, name: &str) -> Result<AbsentDevices> {
        let args = abi::TopologyDescriptionCreate {
            topology_name: name.as_ptr(),
            topology_name_size: name.len(),
            ..Default::default()
        };
        // SAFETY: the name outlives the call.
        Ok(AbsentDevices { library, topology: unsafe { library.call(args) }?.topology })
    }

    pub fn cores(&self) -> Result<Vec<Core>> {
        // SAFETY: the descriptions belong to the topology.
        unsafe {
            let all = self.library.call(abi::TopologyDescriptionGetDeviceDescriptions {
                topology: self.topology,
                ..Default::default()
            })?;
            items(all.descriptions, all.num_descriptions).iter().map(|&each| self.library.describe(each)).collect()
        }
    }

    pub fn compile(&self, code: &str, options: &[u8]) -> Result<MemoryUse> {
        let (library, program) = (self.library, program(code));
        let args = abi::Compile {
            topology: self.topology,
            program: &program,
            compile_options: options.as_ptr(),
            compile_options_size: options.len(),
            ..Default::default()
        };
        // SAFETY: the program and the options outlive the call, and the executable is ours.
        let sizes = unsafe {
            let executable = library.call(args)?.executable;
            let sizes = library.call(abi::ExecutableGetCompiledMemoryStats { executable, ..Default::default() });
            library.call(abi::ExecutableDestroy { executable, ..Default::default() }).and(sizes)?
        };
        Ok(MemoryUse {
            arguments: sizes.argument_size_in_bytes as u64,
            results: sizes.output_size_in_bytes as u64,
            reused: sizes.alias_size_in_bytes as u64,
            temporary: sizes.temp_size_in_bytes as u64,
            code: sizes.generated_code_size_in_bytes as u64,
        })
    }
}

impl Drop for AbsentDevices {
    fn drop(&mut self) {
        // SAFETY: the topology is ours.
        let _ = unsafe {
            self.library.call(abi::TopologyDescriptionDestroy { topology: self.topology, ..Default::default() })
        };
    }
}
