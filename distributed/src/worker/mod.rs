//! WorkerService: running a task's parts of steps, and handing tensors to the other tasks.

mod fetch;
mod session;
mod steps;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

pub use session::{RegisteredGraph, WorkerSession};
pub use steps::Step;
use steps::Steps;
use tensorweir_core::proto::TensorProto;
use tensorweir_core::runtime::Device;
use tensorweir_core::storage::Confinement;
use tensorweir_core::{DeviceSpec, Result, Tensor, error};
use tensorweir_session::cluster::Host;
use tensorweir_session::{DeviceInfo, RunOptions, SessionOptions, Tracer};
use tensorweir_xla::Core;

use crate::grpc::{Backing, to_wire};
use crate::leases::{Leases, Presence};
use crate::options::ServerOptions;
use crate::peer::Peer;
use crate::proto::{
    CreateWorkerSessionRequest, DeviceAttributes, NamedTensor, RecvBatchRequest, RecvBatchResponse, RecvTensorRequest,
    RecvTensorResponse, RunGraphRequest, RunGraphResponse,
};
use crate::request_ids::RequestIds;
use crate::runtime::{Finally, random_id, unblocked};

/// How our devices describe themselves, so that a master knows which workers are ours.
const DESCRIPTION: &str = "tensorweir";

impl DeviceAttributes {
    pub fn is_ours(&self) -> bool {
        self.physical_device_desc.starts_with(DESCRIPTION)
    }

    pub fn info(&self) -> Result<DeviceInfo> {
        let text = self.physical_device_desc.trim_start_matches(DESCRIPTION).trim_start_matches(": ");
        DeviceInfo::new(
            &self.name,
            (self.device_type != "CPU" && !text.is_empty()).then(|| Core::from_description(text)),
        )
    }
}

/// Where a task stands in its cluster.
pub struct Surroundings {
    pub task: DeviceSpec,
    pub attributes: Vec<DeviceAttributes>,
    /// The other tasks, by their names as text.
    pub peers: std::collections::BTreeMap<String, (DeviceSpec, Arc<Peer>)>,
}

pub struct Worker {
    pub around: Arc<Surroundings>,
    devices: Vec<Device>,
    session_options: SessionOptions,
    confinement: Confinement,
    /// Counts the resets, after which graphs must look their resources up anew.
    resets: Arc<AtomicU64>,
    pub sessions: Leases<WorkerSession>,
    pub steps: Steps,
    request_ids: RequestIds,
}

impl Worker {
    pub fn new(task: DeviceSpec, peers: Vec<(DeviceSpec, Arc<Peer>)>, options: &ServerOptions) -> Result<Worker> {
        let session_options = options.session.clone().cpu_devices(options.cpu_devices).loaded()?;
        let describe = |DeviceInfo { name, core, .. }| DeviceAttributes {
            name: name.to_string(),
            device_type: name.kind().unwrap_or_default().into(),
            // TensorFlow reports this for any CPU, and takes it for no limit.
            memory_limit: 256 << 20,
            incarnation: random_id() as u64,
            physical_device_desc: core.map_or(DESCRIPTION.into(), |core| format!("{DESCRIPTION}: {core}")),
        };
        let attributes: Vec<_> = session_options.devices_of(&task.to_string())?.into_iter().map(describe).collect();
        let devices = attributes.iter().map(|device| device.name.parse().map(Device::new)).collect::<Result<_>>()?;
        let peers = peers.into_iter().map(|peer| (peer.0.to_string(), peer)).collect();
        let around = Arc::new(Surroundings { task, attributes, peers });
        Ok(Worker {
            devices,
            session_options,
            confinement: Confinement::to(&options.allowed_paths)?,
            resets: Arc::default(),
            sessions: Leases::new(&around.task, options.max_sessions),
            steps: Steps::new(&around),
            request_ids: RequestIds::default(),
            around,
        })
    }

    pub fn new_session(&self, is_isolated: bool, master: (String, i64)) -> WorkerSession {
        let view = |device: &Device| {
            if is_isolated { Device::new(device.name().clone()) } else { device.for_another_session() }
        };
        WorkerSession::new(
            Host::new(self.devices.iter().map(view).collect(), &self.session_options),
            master,
            &self.confinement,
            &self.resets,
        )
    }

    pub fn create_session(&self, request: CreateWorkerSessionRequest, caller: &Presence) -> Result<()> {
        let CreateWorkerSessionRequest {
            session_handle, isolate_session_state, master_task, master_incarnation, ..
        } = request;
        // A master that has restarted will never come back for its old sessions.
        self.sessions.remove_if(|old| {
            !master_task.is_empty() && old.master.0 == master_task && old.master.1 != master_incarnation
        });
        let session = self.new_session(isolate_session_state, (master_task, master_incarnation));
        self.sessions.insert(&session_handle, session, caller).map(drop)
    }

    /// Old masters make no session of their own, and share one.
    pub fn session(&self, handle: &str, was_created: bool, caller: &Presence) -> Result<Arc<WorkerSession>> {
        if was_created {
            return self.sessions.get(handle, caller);
        }
        let create = |_| self.sessions.insert("", self.new_session(false, Default::default()), caller);
        self.sessions.get("", caller).or_else(create).or_else(|_| self.sessions.get("", caller))
    }

    pub fn reset(&self, containers: &[String]) {
        self.devices.iter().for_each(|device| device.reset(containers));
        self.resets.fetch_add(1, Ordering::SeqCst);
    }

    pub async fn run_graph(
        &self,
        request: RunGraphRequest,
        backing: Backing,
        caller: &Presence,
    ) -> Result<RunGraphResponse> {
        let stores_errors = request.store_errors_in_response_body;
        match self.try_run_graph(request, backing, caller).await {
            Err(error) if stores_errors => {
                let (status_code, status_error_message) = to_wire(&error);
                Ok(RunGraphResponse { status_code, status_error_message, ..Default::default() })
            }
            outcome => outcome,
        }
    }

    async fn try_run_graph(
        &self,
        request: RunGraphRequest,
        backing: Backing,
        caller: &Presence,
    ) -> Result<RunGraphResponse> {
        let RunGraphRequest { send, recv_key, exec_opts, is_partial, is_last_partial_run, .. } = request;
        self.request_ids.admit(request.request_id)?;
        let session = self.session(&request.session_handle, request.create_worker_session_called, caller)?;
        let (graph, step) =
            (session.graph(&request.graph_handle, &self.around.task)?, self.steps.join(request.step_id));
        let given_up = Finally::new(|| step.fail(&error!(Cancelled, "the master gave the step up")));
        let tracer = exec_opts.record_timeline.then(Tracer::new);
        let run = async {
            send.into_iter().try_for_each(|feed| step.feed(&feed.name, backing.tensor(&feed.tensor)?))?;
            drop(backing);
            if step.claim(is_partial) {
                let options = tracer
                    .iter()
                    .fold(RunOptions::new(), RunOptions::traced_by)
                    .check_numerics(exec_opts.check_numerics);
                let (graph, step) = (Arc::clone(&graph), self.steps.join(request.step_id));
                // The step keeps the outcome, for whichever call of a partial run is the last.
                drop(unblocked(move || step.execute(&graph, options)));
            }
            if !is_partial || is_last_partial_run {
                step.outcome().await?;
            }
            let mut recv = Vec::with_capacity(recv_key.len());
            for name in recv_key {
                recv.push(NamedTensor { tensor: TensorProto::from_tensor(&step.fetch(&name).await?)?, name });
            }
            Ok(recv)
        };
        let recv = run.await.inspect_err(|error| step.fail(error))?;
        given_up.withdraw();
        Ok(RunGraphResponse {
            recv,
            step_stats: tracer.map(|tracer| tracer.take().to_step_stats()),
            partition_graph: exec_opts.record_partition_graphs.then(|| graph.definition()).into_iter().collect(),
            ..Default::default()
        })
    }

    pub async fn recv_tensor(&self, request: RecvTensorRequest) -> Result<RecvTensorResponse> {
        self.request_ids.admit(request.request_id)?;
        let tensor = self.steps.join(request.step_id).take(&request.rendezvous_key).await?;
        // TensorFlow reads an answer more slowly if it has a field that it does not know.
        Ok(RecvTensorResponse { takes_batches: request.knows_batches, ..answer_with(tensor)? })
    }

    pub async fn recv_batch(&self, request: RecvBatchRequest) -> Result<RecvBatchResponse> {
        let taken = self.steps.join(request.step_id).take_some(request.batch_id, &request.keys).await?;
        let answer =
            |(position, tensor)| Ok(RecvTensorResponse { takes_batches: true, position, ..answer_with(tensor)? });
        Ok(RecvBatchResponse { tensors: taken.into_iter().map(answer).collect::<Result<_>>()? })
    }
}

fn answer_with(tensor: Option<Tensor>) -> Result<RecvTensorResponse> {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
    Ok(RecvTensorResponse {
        is_dead: tensor.is_none(),
        tensor: TensorProto::from_tensor(&tensor.unwrap_or_else(|| Tensor::zeros::<f32>([0])))?,
        send_start_micros: now.as_micros() as i64,
        ..Default::default()
    })
}
