//! MasterService: the sessions of clients.

mod dispatch;
mod roster;
mod session;

use std::sync::Arc;

use roster::Roster;
pub use session::MasterSession;
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Code, Result, ensure};
use tokio::task::JoinSet;

use crate::grpc::{Backing, to_wire};
use crate::leases::{Leases, Presence};
use crate::options::ServerOptions;
use crate::proto::{
    CallableRequest, CleanupAllRequest, CreateSessionRequest, CreateSessionResponse, DeviceAttributes, Empty,
    ResetRequest, RunCallableResponse, RunStepRequest, RunStepResponse,
};
use crate::request_ids::RequestIds;
use crate::runtime::{Finally, random_id, unblocked};
use crate::worker::Worker;

pub struct Master {
    worker: Arc<Worker>,
    pub sessions: Leases<MasterSession>,
    pub request_ids: RequestIds,
}

impl Master {
    pub fn new(worker: &Arc<Worker>, options: &ServerOptions) -> Master {
        let sessions = Leases::new(&worker.around.task, options.max_sessions);
        Master { worker: Arc::clone(worker), sessions, request_ids: RequestIds::default() }
    }

    /// It needs no other task yet. The first step waits for them, since a client does not repeat a step that fails.
    pub fn create_session(&self, request: CreateSessionRequest, caller: &Presence) -> Result<CreateSessionResponse> {
        let remedy = "give the cluster to each task when it starts";
        ensure!(
            request.config.cluster_def.is_empty(),
            Unimplemented,
            "a session cannot bring its own cluster_def; {remedy}"
        );
        let session_handle = format!("{:016x}", random_id());
        let session = MasterSession::new(&self.worker, &session_handle, request.graph_def, request.config)?;
        self.sessions.insert(&session_handle, session, caller)?;
        tracing::info!(session = session_handle, "session opened");
        Ok(CreateSessionResponse { session_handle, graph_version: 0 })
    }

    pub fn close_session(&self, handle: &str, caller: &Presence) -> Result<()> {
        let session = self.sessions.get(handle, caller)?;
        self.sessions.remove(handle);
        session.close("its client closed it");
        Ok(())
    }

    pub fn close_all(&self, reason: &str) {
        self.sessions.remove_if(|_| true).iter().for_each(|session| session.close(reason));
    }

    pub async fn devices(&self, handle: &str, caller: &Presence) -> Result<Vec<DeviceAttributes>> {
        if handle.is_empty() {
            return roster::devices_of(&self.worker.around, &[]).await;
        }
        let session = self.sessions.get(handle, caller)?;
        unblocked(move || session.devices()).await
    }

    pub async fn reset(&self, ResetRequest { container, device_filters }: ResetRequest) -> Result<()> {
        let peers = roster::admitted(&self.worker.around, &device_filters)?;
        self.close_all("the cluster was reset");
        self.worker.reset(&container);
        let mut calls = JoinSet::new();
        for (_, peer) in peers {
            let request = CleanupAllRequest { container: container.clone() };
            calls.spawn(
                async move { peer.call::<Empty>("/tensorflow.WorkerService/CleanupAll", request).await.map(drop) },
            );
        }
        calls.join_all().await.into_iter().collect()
    }

    pub async fn run_step(
        &self,
        request: RunStepRequest,
        backing: Backing,
        caller: &Presence,
    ) -> Result<RunStepResponse> {
        let (stores_errors, id, handle) =
            (request.store_errors_in_response_body, request.request_id, request.session_handle.clone());
        match self.step(id, &handle, caller, |session, cancel| session.run_step(request, backing, cancel)).await {
            Err(error) if stores_errors => {
                let (status_code, status_error_message) = to_wire(&error);
                Ok(RunStepResponse { status_code, status_error_message, ..Default::default() })
            }
            outcome => outcome,
        }
    }

    pub async fn run_callable(
        &self,
        request: CallableRequest,
        backing: Backing,
        caller: &Presence,
    ) -> Result<RunCallableResponse> {
        let (id, handle) = (request.request_id, request.session_handle.clone());
        self.step(id, &handle, caller, |session, cancel| session.run_callable(request, backing, cancel)).await
    }

    /// Runs a step that ends early if its caller gives up or its session is closed.
    async fn step<T: Send + 'static>(
        &self,
        request_id: i64,
        handle: &str,
        caller: &Presence,
        run: impl FnOnce(&MasterSession, &CancelToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.request_ids.admit(request_id)?;
        let (session, cancel) = (self.sessions.get(handle, caller)?, CancelToken::new());
        let [by_session, by_caller] = [cancel.clone(), cancel.clone()];
        let _guards = (session.closed.on_cancel(move || by_session.cancel()), Finally::new(move || by_caller.cancel()));
        let outcome = unblocked(move || run(&session, &cancel)).await;
        outcome.inspect_err(|error| {
            if matches!(error.code(), Code::Unavailable | Code::Aborted | Code::Internal) {
                tracing::warn!(session = handle, code = error.code().name(), cause = error.message(), "step failed");
            }
        })
    }
}
