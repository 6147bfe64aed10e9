//! Which devices a session or a task has.

use std::fmt;

use tensorweir_core::{DeviceSpec, Result};
use tensorweir_xla::{Accelerator, Core};

use crate::SessionOptions;

pub(crate) const LOCAL_TASK: &str = "/job:localhost/replica:0/task:0";

/// A device, and what it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its full name.
    pub name: DeviceSpec,
    /// What is known of it, if it belongs to an accelerator.
    pub core: Option<Core>,
}

impl DeviceInfo {
    #[doc(hidden)]
    pub fn new(name: &str, core: Option<Core>) -> Result<DeviceInfo> {
        Ok(DeviceInfo { name: name.parse()?, core })
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        self.core.iter().try_for_each(|core| write!(f, " ({core})"))
    }
}

pub(crate) fn cpus(task: &str, count: usize) -> impl Iterator<Item = Result<DeviceInfo>> {
    (0..count).map(move |index| DeviceInfo::new(&format!("{task}/device:CPU:{index}"), None))
}

pub(crate) fn cores(task: &str, kind: &str, cores: &[Core]) -> impl Iterator<Item = Result<DeviceInfo>> {
    let device = move |(index, core): (usize, &Core)| {
        DeviceInfo::new(&format!("{task}/device:{kind}:{index}"), Some(core.clone()))
    };
    cores.iter().enumerate().map(device)
}

#[doc(hidden)]
impl SessionOptions {
    /// The same options, with the accelerator that `jit` needs.
    pub fn loaded(&self) -> Result<SessionOptions> {
        let jit = self.jit.then(Accelerator::for_jit).transpose()?;
        Ok(jit.iter().fold(self.clone(), SessionOptions::accelerator))
    }

    pub(crate) fn accelerator_of(&self, device: &DeviceSpec) -> Option<&Accelerator> {
        self.accelerators.iter().find(|own| Some(own.device_type()) == device.kind())
    }

    /// The devices that they give to a task.
    pub fn devices_of(&self, task: &str) -> Result<Vec<DeviceInfo>> {
        let others = self.accelerators.iter().flat_map(|own| cores(task, own.device_type(), own.topology().cores()));
        cpus(task, self.cpu_devices).chain(others).collect()
    }
}
