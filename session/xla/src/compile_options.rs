//! XLA's `CompileOptionsProto`, as far as we set it.

use std::collections::BTreeMap;

use prost::Message;

use crate::Plugin;

/// By default, a maximum on the CPU may lose a NaN, and a cast to half precision and back may not round. On some
/// processors, large products go to XNNPACK, which goes on using the first value of weights that are updated in place.
const WRONG_ON_CPU: [&str; 3] = ["xla_cpu_enable_fast_min_max", "xla_allow_excess_precision", "xla_cpu_use_xnnpack"];

#[derive(Message)]
struct CompileOptions {
    #[prost(message, optional, tag = "3")]
    executable_build_options: Option<BuildOptions>,
    #[prost(btree_map = "string, message", tag = "7")]
    env_option_overrides: BTreeMap<String, Override>,
}

#[derive(PartialEq, Message)]
struct Override {
    #[prost(bool, optional, tag = "2")]
    bool_field: Option<bool>,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "1")]
    device_ordinal: i64,
    #[prost(int64, tag = "4")]
    num_replicas: i64,
    #[prost(int64, tag = "5")]
    num_partitions: i64,
    #[prost(message, optional, tag = "9")]
    device_assignment: Option<DeviceAssignment>,
}

#[derive(Message)]
struct DeviceAssignment {
    #[prost(int32, tag = "1")]
    replica_count: i32,
    #[prost(int32, tag = "2")]
    computation_count: i32,
    #[prost(message, repeated, tag = "3")]
    computation_devices: Vec<ComputationDevice>,
}

#[derive(Message)]
struct ComputationDevice {
    #[prost(int64, repeated, tag = "1")]
    replica_device_ids: Vec<i64>,
}

/// The options for one replica on each of the devices with these ids.
pub fn for_devices(plugin: Plugin, replica_device_ids: Vec<i64>) -> Vec<u8> {
    let replicas = replica_device_ids.len();
    let computation_devices = vec![ComputationDevice { replica_device_ids }];
    let device_assignment =
        Some(DeviceAssignment { replica_count: replicas as i32, computation_count: 1, computation_devices });
    let build =
        BuildOptions { device_ordinal: -1, num_replicas: replicas as i64, num_partitions: 1, device_assignment };
    let refused = WRONG_ON_CPU.into_iter().filter(|_| plugin == Plugin::Cpu);
    let env_option_overrides = refused.map(|name| (name.to_owned(), Override { bool_field: Some(false) })).collect();
    CompileOptions { executable_build_options: Some(build), env_option_overrides }.encode_to_vec()
}
