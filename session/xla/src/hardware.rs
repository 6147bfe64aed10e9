//! What the machine has, found out without loading a plugin.

use std::fs;

const GOOGLE: &str = "0x1ae0";
/// Google's other PCI devices are the disks, network cards and displays of its virtual machines.
const TPU_CHIPS: &[&str] = &["0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076", "0x007c", "0x0083"];

/// libtpu cannot be asked, since without a TPU it waits for a metadata server.
pub fn has_tpu() -> bool {
    fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().any(|device| {
        let id = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
        id("vendor").trim() == GOOGLE && TPU_CHIPS.contains(&id("device").trim())
    })
}

/// Text that differs between processors that cannot run each other's code.
pub fn processor() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let features = info.lines().find(|line| line.starts_with("flags") || line.starts_with("Features"));
    format!("{} {}", std::env::consts::ARCH, features.unwrap_or_default())
}
