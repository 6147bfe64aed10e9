//! MasterService. Field 1000 is our own, and TensorFlow passes over it.

use bytes::Bytes;
use tensorweir_core::proto::{GraphProto, RunMetadata, TensorProto};

use super::{DeviceAttributes, NamedTensor};

messages! {
    Config {
        "4" [string, repeated] device_filters: Vec<String>,
        "7" [bool] allow_soft_placement: bool,
        "11" [int64] operation_timeout_in_ms: i64,
        "14" [bytes = "bytes"] cluster_def: Bytes,
        "15" [bool] isolate_session_state: bool,
    }
    StepOptions {
        "1" [int32] trace_level: i32,
        "2" [int64] timeout_in_ms: i64,
        "5" [bool] output_partition_graphs: bool,
        "1000" [bool] check_numerics: bool,
    }
    CreateSessionRequest {
        "1" [message, required] graph_def: GraphProto,
        "2" [message, required] config: Config,
        "3" [string] target: String,
    }
    CreateSessionResponse {
        "1" [string] session_handle: String,
        "2" [int64] graph_version: i64,
    }
    ExtendSessionRequest {
        "1" [string] session_handle: String,
        "2" [message, required] graph_def: GraphProto,
        "3" [int64] current_graph_version: i64,
    }
    ExtendSessionResponse {
        "4" [int64] new_graph_version: i64,
    }
    RunStepRequest {
        "1" [string] session_handle: String,
        "2" [message, repeated] feed: Vec<NamedTensor>,
        "3" [string, repeated] fetch: Vec<String>,
        "4" [string, repeated] target: Vec<String>,
        "5" [message, required] options: StepOptions,
        "6" [string] partial_run_handle: String,
        "7" [bool] store_errors_in_response_body: bool,
        "8" [int64] request_id: i64,
    }
    RunStepResponse {
        "1" [message, repeated] tensor: Vec<NamedTensor>,
        "2" [message, required] metadata: RunMetadata,
        "3" [int32] status_code: i32,
        "4" [string] status_error_message: String,
    }
    PartialRunSetupRequest {
        "1" [string] session_handle: String,
        "2" [string, repeated] feed: Vec<String>,
        "3" [string, repeated] fetch: Vec<String>,
        "4" [string, repeated] target: Vec<String>,
        "5" [int64] request_id: i64,
    }
    PartialRunSetupResponse {
        "1" [string] partial_run_handle: String,
    }
    SessionRequest {
        "1" [string] session_handle: String,
    }
    ResetRequest {
        "1" [string, repeated] container: Vec<String>,
        "2" [string, repeated] device_filters: Vec<String>,
    }
    ListDevicesResponse {
        "1" [message, repeated] local_device: Vec<DeviceAttributes>,
        "2" [message, repeated] remote_device: Vec<DeviceAttributes>,
    }
    CallableOptions {
        "1" [string, repeated] feed: Vec<String>,
        "2" [string, repeated] fetch: Vec<String>,
        "3" [string, repeated] target: Vec<String>,
        "4" [message, required] run_options: StepOptions,
        "5" [bytes = "bytes", repeated] tensor_connection: Vec<Bytes>,
    }
    MakeCallableRequest {
        "1" [string] session_handle: String,
        "2" [message, required] options: CallableOptions,
        "3" [int64] request_id: i64,
    }
    MakeCallableResponse {
        "1" [int64] handle: i64,
    }
    CallableRequest {
        "1" [string] session_handle: String,
        "2" [int64] handle: i64,
        "3" [message, repeated] feed: Vec<TensorProto>,
        "4" [int64] request_id: i64,
    }
    RunCallableResponse {
        "1" [message, repeated] fetch: Vec<TensorProto>,
        "2" [message, required] metadata: RunMetadata,
    }
}
