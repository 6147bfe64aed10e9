//! Which plugins there are, and where they are kept.

use std::env::var_os;
use std::fmt;
use std::path::PathBuf;

use tensorweir_core::{Result, ensure, error};

const OWN_FILE: &str = "WEIR_PJRT_PLUGIN";

/// A build of XLA for one kind of hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Plugin {
    /// OpenXLA's for CPUs, which also emulates a TPU.
    Cpu,
    /// Google's libtpu.
    Tpu,
    /// JAX's for NVIDIA's GPUs.
    Cuda,
}

/// The Python package in which a plugin's makers ship it, for Linux on x86-64.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Wheel {
    /// Its name on PyPI.
    pub package: &'static str,
    /// The version that is tested.
    pub version: &'static str,
    /// The hash of that version's file, in hexadecimal.
    pub sha256: &'static str,
    /// The name of the shared library in it.
    pub library: &'static str,
}

impl Plugin {
    /// Every plugin.
    pub const ALL: &[Plugin] = &[Plugin::Cpu, Plugin::Tpu, Plugin::Cuda];

    /// Its name for `weir plugin install`.
    pub fn name(self) -> &'static str {
        match self {
            Plugin::Cpu => "cpu",
            Plugin::Tpu => "tpu",
            Plugin::Cuda => "cuda",
        }
    }

    /// Where it comes from.
    #[doc(hidden)]
    pub fn wheel(self) -> Wheel {
        let (package, version, sha256, library) = match self {
            Plugin::Cpu => (
                "xla-cpu-pjrt",
                "0.0.1",
                "55837b6b7b47daa717f2d9a5a03563ea0ceaa338d06a81a1e2d3f060d960decc",
                "xla_cpu_pjrt.so",
            ),
            Plugin::Tpu => {
                ("libtpu", "0.0.55", "42f11fcd905b03e50d555eb1abfe769a1483695a30cd80e52f7c6c86b8902abc", "libtpu.so")
            }
            Plugin::Cuda => (
                "jax-cuda13-pjrt",
                "0.12.1",
                "d98d4a601453f21d3b385daea4a54b0b5b4ee61007c95b2029f7db0b2a7fbe87",
                "xla_cuda_plugin.so",
            ),
        };
        Wheel { package, version, sha256, library }
    }

    /// The folder that it is installed in: below `WEIR_CACHE`, or else below `tensorweir` in the user's cache.
    pub fn folder(self) -> Result<PathBuf> {
        let named = |variable| var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let of_user =
            || named("XDG_CACHE_HOME").or(named("LOCALAPPDATA")).or(named("HOME").map(|home| home.join(".cache")));
        let cache = named("WEIR_CACHE").or_else(|| Some(of_user()?.join("tensorweir")));
        let cache =
            cache.ok_or_else(|| error!(NotFound, "there is no home folder to keep plugins in; set WEIR_CACHE"))?;
        Ok(cache.join("plugins").join(format!("{self}-{}", self.wheel().version)))
    }

    /// Its shared library: the file that `WEIR_PJRT_PLUGIN` names if that is of this kind, or else the installed one.
    ///
    /// # Errors
    /// `NotFound`, with the command that installs it.
    pub fn path(self) -> Result<PathBuf> {
        if let Some((_, path)) = Plugin::chosen().filter(|(kind, _)| *kind == self) {
            ensure!(path.is_file(), NotFound, "{OWN_FILE} names {}, which is not a file", path.display());
            return Ok(path);
        }
        let path = self.folder()?.join(self.wheel().library);
        ensure!(path.is_file(), NotFound, "XLA's {self} plugin is not installed; run `weir plugin install {self}`");
        Ok(path)
    }

    /// The plugin that the user has named. Its kind goes by the file's name, since libtpu must not be loaded to ask.
    pub(crate) fn chosen() -> Option<(Plugin, PathBuf)> {
        let path = PathBuf::from(var_os(OWN_FILE).filter(|path| !path.is_empty())?);
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let signs = [("tpu", Plugin::Tpu), ("cuda", Plugin::Cuda), ("gpu", Plugin::Cuda)];
        Some((signs.into_iter().find(|(sign, _)| name.contains(sign)).map_or(Plugin::Cpu, |sign| sign.1), path))
    }
}

impl fmt::Display for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
