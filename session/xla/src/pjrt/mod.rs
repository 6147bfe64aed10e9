//! Safe wrappers around a plugin. PJRT lets any thread use its objects at any time.

mod abi;
mod ahead;
mod buffer;
mod client;
mod executable;
#[cfg(test)]
mod layout_test;
mod library;

pub use ahead::{AbsentDevices, MemoryUse, forbid_metadata_queries};
pub use buffer::Buffer;
pub use client::Client;
pub use executable::Executable;
pub use library::Library;
