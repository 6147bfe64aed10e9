//! WorkerService. Fields from 1000 on are our own, and TensorFlow passes over them. Only our tasks exchange batches.

use tensorweir_core::proto::{GraphProto, StepStats, TensorProto};

use super::{DeviceAttributes, NamedTensor};

messages! {
    GetStatusResponse {
        "1" [message, repeated] device_attributes: Vec<DeviceAttributes>,
    }
    ServerDef {
        "2" [string] job_name: String,
        "3" [int32] task_index: i32,
        "5" [string] protocol: String,
    }
    CreateWorkerSessionRequest {
        "1" [string] session_handle: String,
        "2" [message, required] server_def: ServerDef,
        "3" [bool] isolate_session_state: bool,
        "5" [string] master_task: String,
        "6" [int64] master_incarnation: i64,
    }
    RegisterGraphRequest {
        "1" [string] session_handle: String,
        "2" [message, required] graph_def: GraphProto,
        "6" [bool] create_worker_session_called: bool,
    }
    RegisterGraphResponse {
        "1" [string] graph_handle: String,
    }
    DeregisterGraphRequest {
        "1" [string] graph_handle: String,
        "2" [string] session_handle: String,
        "3" [bool] create_worker_session_called: bool,
    }
    CleanupAllRequest {
        "1" [string, repeated] container: Vec<String>,
    }
    ExecutorOptions {
        "3" [bool] record_timeline: bool,
        "4" [bool] record_partition_graphs: bool,
        "1000" [bool] check_numerics: bool,
    }
    RunGraphRequest {
        "1" [string] graph_handle: String,
        "2" [int64] step_id: i64,
        "3" [message, repeated] send: Vec<NamedTensor>,
        "4" [string, repeated] recv_key: Vec<String>,
        "5" [message, required] exec_opts: ExecutorOptions,
        "6" [bool] is_partial: bool,
        "7" [bool] is_last_partial_run: bool,
        "8" [string] session_handle: String,
        "9" [bool] store_errors_in_response_body: bool,
        "10" [bool] create_worker_session_called: bool,
        "11" [int64] request_id: i64,
    }
    RunGraphResponse {
        "1" [message, repeated] recv: Vec<NamedTensor>,
        "2" [message, optional] step_stats: Option<StepStats>,
        "4" [message, repeated] partition_graph: Vec<GraphProto>,
        "5" [int32] status_code: i32,
        "6" [string] status_error_message: String,
    }
    CleanupGraphRequest {
        "1" [int64] step_id: i64,
    }
    RecvTensorRequest {
        "1" [int64] step_id: i64,
        "2" [string] rendezvous_key: String,
        "7" [int64] request_id: i64,
        "1000" [bool] knows_batches: bool,
    }
    RecvTensorResponse {
        "1" [message, required] tensor: TensorProto,
        "2" [bool] is_dead: bool,
        "3" [int64] send_start_micros: i64,
        "1000" [bool] takes_batches: bool,
        "1001" [uint32] position: u32,
    }
    RecvBatchRequest {
        "1" [int64] step_id: i64,
        "2" [int64] batch_id: i64,
        "3" [string, repeated] keys: Vec<String>,
    }
    RecvBatchResponse {
        "1" [message, repeated] tensors: Vec<RecvTensorResponse>,
    }
}
