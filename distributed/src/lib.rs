//! Servers and remote sessions, which speak TensorFlow's MasterService and WorkerService.
//!
//! Every task serves both. A client gives its graph to one task's master, which plans each step and registers a part
//! with each task's worker. The workers then fetch tensors from each other.

mod client;
mod cluster;
mod grpc;
mod leases;
mod master;
mod options;
mod peer;
mod proto;
#[cfg(test)]
mod protocol_tests;
mod request_ids;
mod resolver;
mod runtime;
mod server;
mod service;
#[doc(hidden)]
pub mod strategy;
#[doc(hidden)]
pub mod tpu;
mod worker;

pub use client::{connect, connect_with, list_devices, reset, reset_with};
pub use cluster::ClusterSpec;
#[cfg(feature = "tls")]
pub use grpc::Tls;
pub use grpc::Traffic;
pub use options::{ConnectOptions, ServerOptions};
pub use resolver::ClusterTask;
pub use server::Server;
