//! `weir plugin`: unpacking XLA's plugins from their makers' wheels.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode, Stdio};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sha2::{Digest, Sha256};
use tensorweir::custom::{bail, ensure, error};
use tensorweir::xla::{Plugin, Wheel};
use tensorweir::{Error, Result};

/// Install or remove one of XLA's plugins
#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch a plugin with pip, check its hash, and unpack it into your cache
    Install {
        /// Which one
        #[arg(value_parser = plugin_by_name())]
        plugin: Plugin,
        /// Take this file instead of running pip
        #[arg(long, value_name = "FILE")]
        wheel: Option<PathBuf>,
    },
    /// Delete a plugin from your cache
    Remove {
        /// Which one
        #[arg(value_parser = plugin_by_name())]
        plugin: Plugin,
    },
}

fn plugin_by_name() -> impl TypedValueParser<Value = Plugin> {
    let find = |name: String| Plugin::ALL.iter().copied().find(|plugin| plugin.name() == name).ok_or("no such plugin");
    PossibleValuesParser::new(Plugin::ALL.iter().map(|plugin| plugin.name())).try_map(find)
}

pub fn run(command: &Command) -> Result<ExitCode> {
    match *command {
        Command::Install { plugin, ref wheel } => install(plugin, wheel.as_deref())?,
        Command::Remove { plugin } => {
            let folder = plugin.folder()?;
            fs::remove_dir_all(&folder).map_err(|cause| Error::io(&folder, &cause))?;
            say!("removed {}", folder.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The plugin's folder appears whole or not at all.
fn install(plugin: Plugin, given: Option<&Path>) -> Result<()> {
    let is_supported = cfg!(all(target_os = "linux", target_arch = "x86_64"));
    ensure!(
        is_supported,
        Unimplemented,
        "the wheels are for Linux on x86-64; set WEIR_PJRT_PLUGIN to a plugin for this machine"
    );
    let (wheel, folder) = (plugin.wheel(), plugin.folder()?);
    if folder.join(wheel.library).is_file() {
        say!("{} {} is in {} already", wheel.package, wheel.version, folder.display());
        return Ok(());
    }
    let parent = folder.parent().unwrap_or(&folder);
    let scratch = fs::create_dir_all(parent)
        .and_then(|()| tempfile::tempdir_in(parent))
        .map_err(|cause| Error::io(parent, &cause))?;
    let file = given.map_or_else(|| download(&wheel, scratch.path()), |file| Ok(file.to_owned()))?;
    let draft = scratch.path().join("unpacked");
    unpack(&wheel, &file, &draft)?;
    let _ = fs::remove_dir_all(&folder);
    fs::rename(&draft, &folder).map_err(|cause| Error::io(&folder, &cause))?;
    say!("installed {} {} in {}", wheel.package, wheel.version, folder.display());
    match plugin {
        Plugin::Tpu => say!("libtpu is Google's, under the terms in the file LICENSE there"),
        Plugin::Cuda => say!("it needs NVIDIA's driver, and CUDA 13 and cuDNN on the library path"),
        _ => {}
    }
    Ok(())
}

/// The user's own pip knows their index, proxy and certificates.
fn download(wheel: &Wheel, folder: &Path) -> Result<PathBuf> {
    // The hash is that of one file, whichever Python this machine has.
    const FLAGS: &str = "download --no-deps --only-binary=:all: --disable-pip-version-check --python-version=3.11 \
        --platform=manylinux_2_27_x86_64 --platform=manylinux_2_31_x86_64";
    let wanted = format!("{}=={}", wheel.package, wheel.version);
    let remedy = format!("fetch {wanted} elsewhere and give it as --wheel");
    let pip = |words: &str| {
        let mut words = words.split(' ');
        let mut command = process::Command::new(words.next().unwrap_or_default());
        command.args(words).stdin(Stdio::null());
        command
    };
    let works = |words: &&str| pip(words).arg("--version").output().is_ok_and(|output| output.status.success());
    let Some(words) = ["pip3", "pip", "python3 -m pip"].into_iter().find(works) else {
        bail!(NotFound, "there is no pip; install it, or {remedy}")
    };
    let status =
        pip(words).args(FLAGS.split_whitespace()).arg("--dest").arg(folder).arg(&wanted).stdout(io::stderr()).status();
    ensure!(
        status.is_ok_and(|status| status.success()),
        Unavailable,
        "`{words} download` has failed; try again, or {remedy}"
    );
    let mut files =
        fs::read_dir(folder).map_err(|cause| Error::io(folder, &cause))?.flatten().map(|entry| entry.path());
    files
        .find(|file| file.extension().is_some_and(|own| own == "whl"))
        .ok_or_else(|| error!(NotFound, "pip has left no wheel"))
}

/// Takes the library, its header and its licences. The paths in the archive are not used.
fn unpack(wheel: &Wheel, path: &Path, folder: &Path) -> Result<()> {
    let (mut file, mut hash) = (File::open(path).map_err(|cause| Error::io(path, &cause))?, Sha256::new());
    io::copy(&mut file, &mut hash).and_then(|_| file.rewind()).map_err(|cause| Error::io(path, &cause))?;
    let (Wheel { package, version, sha256, library, .. }, found) = (wheel, format!("{:x}", hash.finalize()));
    ensure!(
        found == *sha256,
        DataLoss,
        "{} is not {package} {version}: its SHA-256 is {found}, not {sha256}; to use another build, unpack it and set WEIR_PJRT_PLUGIN",
        path.display()
    );
    let mut copy_all = || -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(&mut file)?;
        fs::create_dir(folder)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let name = entry.name().rsplit('/').next().unwrap_or_default().to_owned();
            if [library, "pjrt_c_api.h", "LICENSE", "THIRD_PARTY_NOTICES.txt"].contains(&&*name) {
                let mut copy = File::create(folder.join(name))?;
                io::copy(&mut entry, &mut copy).and_then(|_| copy.sync_all())?;
            }
        }
        Ok(())
    };
    copy_all().map_err(|cause| Error::io(folder, &cause))
}
