//! The tasks of one session, and the session that the master has on each.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tensorweir_core::proto::GraphProto;
use tensorweir_core::{DeviceSpec, Result, ensure, error};
use tokio::sync::OnceCell;

use crate::peer::Peer;
use crate::proto::{
    Config, CreateWorkerSessionRequest, DeviceAttributes, Empty, RegisterGraphRequest, RegisterGraphResponse,
    ServerDef, SessionRequest,
};
use crate::runtime::spawn;
use crate::worker::{Surroundings, Worker, WorkerSession};

pub struct Roster {
    pub handle: String,
    pub worker: Arc<Worker>,
    /// The master's own task is called directly.
    pub own: WorkerSession,
    /// Those of the master's own task come first.
    pub attributes: Vec<DeviceAttributes>,
    pub devices: Vec<(DeviceSpec, u64)>,
    others: Vec<Arc<Member>>,
    pub is_closed: AtomicBool,
}

pub struct Member {
    pub task: DeviceSpec,
    pub peer: Arc<Peer>,
    /// Our workers need no call to clean up after a step that went well.
    pub cleans_up_by_itself: bool,
    incarnations: Vec<u64>,
    opening: CreateWorkerSessionRequest,
    /// The session there is made when a step first needs the task.
    opened: OnceCell<()>,
}

/// The other tasks that the filters admit, which is all if there are none.
pub fn admitted(around: &Surroundings, filters: &[String]) -> Result<Vec<(DeviceSpec, Arc<Peer>)>> {
    let filters = filters.iter().map(|filter| filter.parse()).collect::<Result<Vec<DeviceSpec>>>()?;
    let is_admitted = |task: &DeviceSpec| filters.is_empty() || filters.iter().any(|filter| filter.admits(task));
    let mut peers: Vec<_> = around.peers.values().filter(|(task, _)| is_admitted(task)).cloned().collect();
    peers.sort_by_key(|(task, _)| (task.job().map(str::to_owned), task.task()));
    Ok(peers)
}

/// Asks all the tasks at once.
pub async fn devices_of(around: &Surroundings, filters: &[String]) -> Result<Vec<DeviceAttributes>> {
    let ask = |(task, peer): (DeviceSpec, Arc<Peer>)| (task, spawn(async move { peer.devices().await }));
    let mut all = around.attributes.clone();
    for (task, answer) in admitted(around, filters)?.into_iter().map(ask).collect::<Vec<_>>() {
        let devices = answer.await.map_err(|cause| error!(Internal, "{cause}"))??;
        let stranger = devices.iter().find(|device| !device.name.starts_with(&format!("{task}/")));
        let remedy = "do all tasks have the same cluster?";
        ensure!(
            stranger.is_none(),
            InvalidArgument,
            "the address of {task} is that of {:?}; {remedy}",
            stranger.map_or("", |device| &device.name)
        );
        all.extend(devices);
    }
    Ok(all)
}

impl Roster {
    pub async fn gather(worker: &Arc<Worker>, handle: &str, config: &Config) -> Result<Roster> {
        let around = &worker.around;
        let attributes = devices_of(around, &config.device_filters).await?;
        let devices: Vec<(DeviceSpec, u64)> =
            attributes.iter().map(|device| Ok((device.name.parse()?, device.incarnation))).collect::<Result<_>>()?;
        let member = |(task, peer): (DeviceSpec, Arc<Peer>)| {
            let (job_name, task_index) = (task.job().unwrap_or_default().to_owned(), task.task().unwrap_or(0) as i32);
            let opening = CreateWorkerSessionRequest {
                session_handle: handle.to_owned(),
                server_def: ServerDef { job_name, task_index, protocol: "grpc".into() },
                isolate_session_state: config.isolate_session_state,
                master_task: around.task.to_string(),
                master_incarnation: around.attributes[0].incarnation as i64,
            };
            let own =
                || devices.iter().zip(&attributes).filter(|((name, _), _)| task.admits(name)).map(|(_, device)| device);
            let cleans_up_by_itself = own().all(DeviceAttributes::is_ours);
            let incarnations = own().map(|device| device.incarnation).collect();
            Arc::new(Member { task, peer, cleans_up_by_itself, incarnations, opening, opened: OnceCell::new() })
        };
        Ok(Roster {
            others: admitted(around, &config.device_filters)?.into_iter().map(member).collect(),
            handle: handle.to_owned(),
            own: worker.new_session(config.isolate_session_state, Default::default()),
            worker: Arc::clone(worker),
            is_closed: AtomicBool::new(false),
            attributes,
            devices,
        })
    }

    /// It is `None` for the master's own task.
    pub fn member(&self, task: &DeviceSpec) -> Option<&Arc<Member>> {
        self.others.iter().find(|member| member.task == *task)
    }
}

impl Member {
    /// Gives the graph's handle.
    pub async fn register(self: Arc<Self>, graph_def: GraphProto) -> Result<String> {
        let open = || async {
            // A restart before the session is made there would otherwise go unnoticed.
            let now = self.peer.devices_now().await?;
            let is_same = now.iter().map(|device| device.incarnation).eq(self.incarnations.iter().copied());
            ensure!(is_same, Aborted, "{} has restarted since this session began", self.task);
            self.peer
                .call::<Empty>("/tensorflow.WorkerService/CreateWorkerSession", self.opening.clone())
                .await
                .map(drop)
        };
        self.opened.get_or_try_init(open).await?;
        let session_handle = self.opening.session_handle.clone();
        let request = RegisterGraphRequest { session_handle, graph_def, create_worker_session_called: true };
        let (answer, _) =
            self.peer.call::<RegisterGraphResponse>("/tensorflow.WorkerService/RegisterGraph", request).await?;
        Ok(answer.graph_handle)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.opened.initialized() {
            let request = SessionRequest { session_handle: self.opening.session_handle.clone() };
            self.peer.tell("/tensorflow.WorkerService/DeleteWorkerSession", request);
        }
    }
}
