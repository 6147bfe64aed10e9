//! Registering the parts of a step with their tasks, and running them together.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tensorweir_core::proto::{GraphProto, TensorProto};
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Code, DeviceSpec, Error, Result, Tensor, error};
use tensorweir_session::cluster::{Dispatcher, Part, RunSettings, Runner, SplitStep};
use tensorweir_session::{RunOptions, Trace, Tracer};
use tokio::task::JoinHandle;

use super::roster::{Member, Roster};
use crate::grpc::from_wire;
use crate::proto::{
    CleanupGraphRequest, DeregisterGraphRequest, ExecutorOptions, NamedTensor, RunGraphRequest, RunGraphResponse,
};
use crate::runtime::{block_on, random_id, spawn, unless_cancelled};
use crate::worker::{RegisteredGraph, Step};

/// A task may answer that it was cancelled just before another one answers with the cause.
const WAIT_FOR_CAUSE: Duration = Duration::from_millis(500);

struct Plan {
    roster: Arc<Roster>,
    own: Option<(Part, RegisteredGraph)>,
    /// Each with the handle of its graph.
    others: Vec<(Part, Arc<Member>, String)>,
    fed_fetches: Vec<(usize, usize)>,
    fetch_count: usize,
}

impl Dispatcher for Roster {
    fn devices(&self) -> &[(DeviceSpec, u64)] {
        &self.devices
    }

    fn register(self: Arc<Self>, SplitStep { parts, fed_fetches, fetch_count }: SplitStep) -> Result<Box<dyn Runner>> {
        let mut plan = Plan { roster: Arc::clone(&self), own: None, others: Vec::new(), fed_fetches, fetch_count };
        let (mut pending, mut outcome) = (Vec::new(), Ok(()));
        for part in parts {
            match self.member(&part.task) {
                Some(member) => pending.push((spawn(Arc::clone(member).register(part.graph.clone())), part, member)),
                None => outcome = self.own.compile(part.graph.clone()).map(|graph| plan.own = Some((part, graph))),
            }
        }
        // All are waited for, so that dropping the plan takes back those that succeeded.
        for (handle, part, member) in pending {
            outcome = outcome.and(joined(handle).map(|handle| plan.others.push((part, Arc::clone(member), handle))));
        }
        outcome.map(|()| Box::new(plan) as _)
    }
}

fn joined<T>(task: JoinHandle<Result<T>>) -> Result<T> {
    block_on(task).unwrap_or_else(|cause| Err(error!(Internal, "a call was lost: {cause}")))
}

impl Drop for Plan {
    fn drop(&mut self) {
        // When the whole session ends, its graphs go with it.
        for (_, member, graph_handle) in
            self.others.drain(..).filter(|_| !self.roster.is_closed.load(Ordering::Relaxed))
        {
            let session_handle = self.roster.handle.clone();
            let request = DeregisterGraphRequest { graph_handle, session_handle, create_worker_session_called: true };
            member.peer.tell("/tensorflow.WorkerService/DeregisterGraph", request);
        }
    }
}

/// The first cause of a step's failure, which ends all its parts.
#[derive(Default)]
struct Verdict {
    cause: Mutex<Option<Error>>,
    failed: CancelToken,
}

impl Verdict {
    fn fail(&self, error: Error) {
        self.cause.lock().get_or_insert(error);
        self.failed.cancel();
    }

    /// For a failure that a task reports, which may only follow from another's.
    async fn report(&self, error: Error) {
        if error.code() == Code::Cancelled {
            unless_cancelled(&self.failed, tokio::time::sleep(WAIT_FOR_CAUSE)).await;
        }
        self.fail(error);
    }
}

/// The fetches that one part gives, by position.
type Fetched = Vec<(usize, Tensor)>;

impl Runner for Plan {
    fn run(&self, feeds: Vec<Tensor>, options: &RunOptions) -> Result<Vec<Tensor>> {
        let (settings, step_id, verdict) = (RunSettings::of(options), random_id(), Arc::new(Verdict::default()));
        let deadline = settings.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let on_cancel = Arc::clone(&verdict);
        let _link = settings
            .cancel
            .map(|token| token.on_cancel(move || on_cancel.fail(error!(Cancelled, "the run was cancelled"))));
        let mut fetched: Fetched = self.fed_fetches.iter().map(|&(fetch, feed)| (fetch, feeds[feed].clone())).collect();
        let requests = self
            .others
            .iter()
            .map(|other| self.request(other, step_id, &feeds, &settings))
            .collect::<Result<Vec<_>>>()?;
        let own = self.own.as_ref().map(|(part, graph)| (part, graph, self.roster.worker.steps.join(step_id)));
        let start = |((part, member, _), request): (&(Part, Arc<Member>, String), _)| {
            let positions = part.fetches.iter().map(|fetch| fetch.0).collect();
            spawn(run_remotely(
                Arc::clone(member),
                request,
                positions,
                settings.tracer.cloned(),
                Arc::clone(&verdict),
                deadline,
            ))
        };
        let calls: Vec<_> = self.others.iter().zip(requests).map(start).collect();
        if let Some((part, graph, step)) = own {
            match run_here(part, graph, Arc::new(step), feeds, options, &verdict) {
                Ok(own) => fetched.extend(own),
                Err(error) if calls.is_empty() => verdict.fail(error),
                Err(error) => block_on(verdict.report(error)),
            }
        }
        calls.into_iter().filter_map(|call| block_on(call).ok()?).for_each(|theirs| fetched.extend(theirs));
        let cause = verdict.cause.lock().take();
        self.roster.worker.steps.clean_up(step_id);
        for (_, member, _) in self.others.iter().filter(|(_, member, _)| cause.is_some() || !member.cleans_up_by_itself)
        {
            member.peer.tell("/tensorflow.WorkerService/CleanupGraph", CleanupGraphRequest { step_id });
        }
        fetched.sort_by_key(|fetch| fetch.0);
        match cause {
            Some(error) => Err(error),
            None if fetched.len() != self.fetch_count => Err(error!(Internal, "a task left out a fetched tensor")),
            None => Ok(fetched.into_iter().map(|fetch| fetch.1).collect()),
        }
    }

    fn partition_graphs(&self) -> Vec<GraphProto> {
        self.own
            .iter()
            .map(|own| &own.0)
            .chain(self.others.iter().map(|other| &other.0))
            .map(|part| part.graph.clone())
            .collect()
    }
}

impl Plan {
    fn request(
        &self,
        (part, _, handle): &(Part, Arc<Member>, String),
        step_id: i64,
        feeds: &[Tensor],
        settings: &RunSettings<'_>,
    ) -> Result<RunGraphRequest> {
        let named = |(position, key): &(usize, String)| {
            Ok(NamedTensor { name: key.clone(), tensor: TensorProto::from_tensor(&feeds[*position])? })
        };
        Ok(RunGraphRequest {
            session_handle: self.roster.handle.clone(),
            graph_handle: handle.clone(),
            step_id,
            send: part.feeds.iter().map(named).collect::<Result<_>>()?,
            recv_key: part.fetches.iter().map(|(_, key)| key.clone()).collect(),
            exec_opts: ExecutorOptions {
                record_timeline: settings.tracer.is_some(),
                record_partition_graphs: false,
                check_numerics: settings.checks_numerics,
            },
            store_errors_in_response_body: true,
            create_worker_session_called: true,
            request_id: random_id(),
            ..Default::default()
        })
    }
}

fn run_here(
    part: &Part,
    graph: &RegisteredGraph,
    step: Arc<Step>,
    feeds: Vec<Tensor>,
    options: &RunOptions,
    verdict: &Verdict,
) -> Result<Fetched> {
    let failing = Arc::clone(&step);
    let _link =
        verdict.failed.on_cancel(move || failing.fail(&error!(Cancelled, "the step has failed on another task")));
    step.claim(false);
    part.feeds.iter().try_for_each(|(position, key)| step.feed(key, feeds[*position].clone()))?;
    drop(feeds);
    step.execute(graph, options.clone())?;
    part.fetches.iter().map(|(position, key)| Ok((*position, block_on(step.fetch(key))?))).collect()
}

/// It gives nothing if the step has failed.
async fn run_remotely(
    member: Arc<Member>,
    request: RunGraphRequest,
    positions: Vec<usize>,
    tracer: Option<Tracer>,
    verdict: Arc<Verdict>,
    deadline: Option<Instant>,
) -> Option<Fetched> {
    let (task, keys) = (&member.task, request.recv_key.clone());
    let call = async {
        let (answer, backing) =
            member.peer.call::<RunGraphResponse>("/tensorflow.WorkerService/RunGraph", request).await?;
        let RunGraphResponse { recv, step_stats, status_code, status_error_message, .. } = answer;
        tracer.iter().zip(&step_stats).for_each(|(tracer, stats)| tracer.absorb(Trace::from_step_stats(stats)));
        let named =
            |error: Error| if error.to_string().contains("/job:") { error } else { error.note(format!("on {task}")) };
        from_wire(status_code, &status_error_message).map_err(named)?;
        let by_key: foldhash::HashMap<_, _> = recv.iter().map(|each| (&each.name, &each.tensor)).collect();
        let found = positions.into_iter().zip(&keys).filter_map(|(position, key)| Some((position, *by_key.get(key)?)));
        found.map(|(position, proto)| Ok((position, backing.tensor(proto)?))).collect()
    };
    let in_time = async {
        let Some(deadline) = deadline else { return call.await };
        let late = |_| Err(error!(DeadlineExceeded, "the run timed out while waiting for {task}"));
        tokio::time::timeout_at(deadline.into(), call).await.unwrap_or_else(late)
    };
    match unless_cancelled(&verdict.failed, in_time).await? {
        Ok(fetched) => Some(fetched),
        Err(error) => {
            verdict.report(error).await;
            None
        }
    }
}
