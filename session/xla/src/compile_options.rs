//! XLA's `CompileOptionsProto`, as far as we set it.

use prost::Message;

#[derive(Message)]
struct CompileOptions {
    #[prost(message, optional, tag = "3")]
    executable_build_options: Option<BuildOptions>,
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
pub fn for_devices(replica_device_ids: Vec<i64>) -> Vec<u8> {
    let replicas = replica_device_ids.len();
    let computation_devices = vec![ComputationDevice { replica_device_ids }];
    let device_assignment =
        Some(DeviceAssignment { replica_count: replicas as i32, computation_count: 1, computation_devices });
    let build =
        BuildOptions { device_ordinal: -1, num_replicas: replicas as i64, num_partitions: 1, device_assignment };
    CompileOptions { executable_build_options: Some(build) }.encode_to_vec()
}
