//! Which code answers which method.

use std::sync::Arc;

use prost::Message;
use tensorweir_core::{Result, bail, ensure};

use crate::ServerOptions;
use crate::grpc::{Incoming, Meter, Outgoing, Reply, Service};
use crate::leases::Presence;
use crate::master::Master;
use crate::proto::*;
use crate::runtime::unblocked;
use crate::worker::Worker;

const MASTER: &str = "tensorflow.MasterService";
const WORKER: &str = "tensorflow.WorkerService";
const HEALTH: &str = "grpc.health.v1.Health";
const SERVING: i32 = 1;
const SERVICE_UNKNOWN: i32 = 3;

pub struct Task {
    pub master: Master,
    pub worker: Arc<Worker>,
    pub options: ServerOptions,
    pub meter: Arc<Meter>,
}

impl Service for Task {
    fn options(&self) -> &ServerOptions {
        &self.options
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }

    async fn call(self: Arc<Self>, path: &str, request: Incoming, caller: Presence) -> Result<Reply> {
        let Task { master, worker, .. } = &*self;
        let answer = match path.trim_start_matches('/').split_once('/').unwrap_or_default() {
            (WORKER, "RecvTensor") => Outgoing::of(&worker.recv_tensor(request.decode()?.0).await?),
            ("tensorweir.Worker", "RecvBatch") => Outgoing::of(&worker.recv_batch(request.decode()?.0).await?),
            (WORKER, "RunGraph") => {
                let (request, backing) = request.decode()?;
                Outgoing::of(&Box::pin(worker.run_graph(request, backing, &caller)).await?)
            }
            (WORKER, "CleanupGraph") => {
                worker.steps.clean_up(request.decode::<CleanupGraphRequest>()?.0.step_id);
                Outgoing::of(&Empty {})
            }
            (WORKER, "GetStatus") => {
                Outgoing::of(&GetStatusResponse { device_attributes: worker.around.attributes.clone() })
            }
            // Transfers show in each step's own statistics.
            (WORKER, "Logging") => Outgoing::of(&Empty {}),
            (MASTER, "RunStep") => {
                let (request, backing) = request.decode()?;
                Outgoing::of(&Box::pin(master.run_step(request, backing, &caller)).await?)
            }
            (MASTER, "RunCallable") => {
                let (request, backing) = request.decode()?;
                Outgoing::of(&Box::pin(master.run_callable(request, backing, &caller)).await?)
            }
            (MASTER, "ListDevices") => {
                let local_device =
                    Box::pin(master.devices(&request.decode::<SessionRequest>()?.0.session_handle, &caller)).await?;
                Outgoing::of(&ListDevicesResponse { local_device, remote_device: Vec::new() })
            }
            (MASTER, "Reset") => {
                Box::pin(master.reset(request.decode()?.0)).await.and_then(|()| Outgoing::of(&Empty {}))
            }
            (HEALTH, method @ ("Check" | "Watch")) => {
                return health(&request.decode::<HealthRequest>()?.0.service, method == "Watch");
            }
            _ => {
                let (task, path) = (Arc::clone(&self), path.to_owned());
                unblocked(move || task.call_blocking(&path, request, &caller)).await
            }
        };
        answer.map(Reply::Final)
    }
}

fn health(service: &str, is_watched: bool) -> Result<Reply> {
    let is_known = ["", MASTER, WORKER].contains(&service);
    ensure!(is_known || is_watched, NotFound, "there is no service {service:?}");
    let answer = Outgoing::of(&HealthResponse { status: if is_known { SERVING } else { SERVICE_UNKNOWN } })?;
    Ok(if is_watched { Reply::Standing(answer) } else { Reply::Final(answer) })
}

fn with<Q: Message + Default, A: Message>(request: Incoming, answer: impl FnOnce(Q) -> Result<A>) -> Result<Outgoing> {
    Outgoing::of(&answer(request.decode()?.0)?)
}

impl Task {
    /// The methods that read, plan or free graphs, which can take long.
    fn call_blocking(&self, path: &str, request: Incoming, caller: &Presence) -> Result<Outgoing> {
        let Task { master, worker, .. } = self;
        let session = |handle: &str| master.sessions.get(handle, caller);
        match path.trim_start_matches('/').split_once('/').unwrap_or_default() {
            (MASTER, "CreateSession") => with(request, |request| master.create_session(request, caller)),
            (MASTER, "ExtendSession") => with(request, |request: ExtendSessionRequest| {
                let new_graph_version =
                    session(&request.session_handle)?.extend(request.graph_def, request.current_graph_version)?;
                Ok(ExtendSessionResponse { new_graph_version })
            }),
            (MASTER, "PartialRunSetup") => with(request, |request: PartialRunSetupRequest| {
                master.request_ids.admit(request.request_id)?;
                Ok(PartialRunSetupResponse {
                    partial_run_handle: session(&request.session_handle)?.begin_partial_run(&request)?,
                })
            }),
            (MASTER, "MakeCallable") => with(request, |request: MakeCallableRequest| {
                master.request_ids.admit(request.request_id)?;
                Ok(MakeCallableResponse { handle: session(&request.session_handle)?.make_callable(request.options)? })
            }),
            (MASTER, "ReleaseCallable") => with(request, |request: CallableRequest| {
                session(&request.session_handle).map(|session| session.release_callable(request.handle))
            }),
            (MASTER, "CloseSession") => {
                with(request, |request: SessionRequest| master.close_session(&request.session_handle, caller))
            }
            (WORKER, "CreateWorkerSession") => with(request, |request| worker.create_session(request, caller)),
            (WORKER, "DeleteWorkerSession") => with(request, |request: SessionRequest| {
                worker.sessions.remove(&request.session_handle);
                Ok(())
            }),
            (WORKER, "RegisterGraph") => with(request, |request: RegisterGraphRequest| {
                let session = worker.session(&request.session_handle, request.create_worker_session_called, caller)?;
                Ok(RegisterGraphResponse { graph_handle: session.register(request.graph_def)? })
            }),
            (WORKER, "DeregisterGraph") => with(request, |request: DeregisterGraphRequest| {
                let session = worker.session(&request.session_handle, request.create_worker_session_called, caller)?;
                session.deregister(&request.graph_handle);
                Ok(())
            }),
            (WORKER, "CleanupAll") => with(request, |request: CleanupAllRequest| {
                worker.reset(&request.container);
                Ok(())
            }),
            _ => bail!(Unimplemented, "there is no method {path:?}"),
        }
    }
}
