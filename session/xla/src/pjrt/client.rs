//! A plugin's devices.

use tensorweir_core::{Result, ensure};

use super::abi::{self, Handle};
use super::library::{Library, items, text};
use crate::topology::Core;

/// It lasts as long as the process, so that buffers and executables may too.
pub struct Client {
    pub library: &'static Library,
    pub(super) handle: Handle,
    pub(super) devices: Vec<Handle>,
    pub platform: String,
    pub cores: Vec<Core>,
}

// SAFETY: PJRT's clients and devices may be used from any thread.
unsafe impl Send for Client {}
// SAFETY: as for `Send`.
unsafe impl Sync for Client {}

impl Client {
    pub fn create(library: &'static Library, options: &[(&str, i64)]) -> Result<Client> {
        let named = |&(name, int64_value): &(&str, i64)| abi::NamedValue {
            name: name.as_ptr(),
            name_size: name.len(),
            r#type: abi::INTEGER,
            int64_value,
            value_size: 1,
            ..Default::default()
        };
        let options: Vec<_> = options.iter().map(named).collect();
        let (create_options, num_options) = (options.as_ptr(), options.len());
        // SAFETY: the options outlive the call, and all else belongs to the client, which is never destroyed.
        unsafe {
            let client = library.call(abi::ClientCreate { create_options, num_options, ..Default::default() })?.client;
            let name = library.call(abi::ClientPlatformName { client, ..Default::default() })?;
            let found = library.call(abi::ClientAddressableDevices { client, ..Default::default() })?;
            let devices = items(found.addressable_devices, found.num_addressable_devices).to_vec();
            ensure!(!devices.is_empty(), NotFound, "the plugin finds no device");
            let describe = |&device: &Handle| {
                library.describe(
                    library.call(abi::DeviceGetDescription { device, ..Default::default() })?.device_description,
                )
            };
            let cores = devices.iter().map(describe).collect::<Result<_>>()?;
            Ok(Client {
                library,
                handle: client,
                devices,
                platform: text(name.platform_name, name.platform_name_size),
                cores,
            })
        }
    }
}
