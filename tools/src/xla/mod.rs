//! The flags and commands for XLA.

pub mod compile;
pub mod devices;
pub mod plugin;

use std::path::PathBuf;

use tensorweir::xla::Accelerator;
use tensorweir::{Result, SessionOptions};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum AcceleratorKind {
    /// This machine's TPU
    Tpu,
    /// Eight TPU devices on XLA's CPU plugin
    TpuEmulated,
    /// The device XLA_CPU:0
    Cpu,
    /// This machine's NVIDIA GPUs, as XLA_GPU devices
    Cuda,
}

impl AcceleratorKind {
    pub fn open(self) -> Result<Accelerator> {
        match self {
            AcceleratorKind::Tpu => Accelerator::tpu(),
            AcceleratorKind::TpuEmulated => Accelerator::emulated_tpu(),
            AcceleratorKind::Cpu => Accelerator::cpu(),
            AcceleratorKind::Cuda => Accelerator::gpu(),
        }
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct XlaArguments {
    /// Add the devices of an accelerator; can be repeated
    #[arg(long, value_name = "KIND")]
    accelerator: Vec<AcceleratorKind>,
    /// Compile the nodes on CPUs with XLA too
    #[arg(long)]
    jit: bool,
    /// Have XLA multiply float32 matrices and convolve in bfloat16
    #[arg(long)]
    bfloat16: bool,
    /// Keep what XLA compiles in this folder, for the next time
    #[arg(long, value_name = "DIR")]
    compile_cache: Option<PathBuf>,
}

impl XlaArguments {
    pub fn apply(&self, options: SessionOptions) -> Result<SessionOptions> {
        let options = self
            .compile_cache
            .iter()
            .fold(options.jit(self.jit).bfloat16(self.bfloat16), SessionOptions::compile_cache);
        self.accelerator.iter().try_fold(options, |options, kind| Ok(options.accelerator(&kind.open()?)))
    }
}
