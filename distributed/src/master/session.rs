//! One client's session: its graph, and the steps that it asks for by name.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::proto::{GraphProto, RunMetadata, TensorProto};
use tensorweir_core::runtime::CancelToken;
use tensorweir_core::{Feed, Graph, GraphDef, Result, Tensor, ensure, error};
use tensorweir_session::{Callable, NamedTarget, PartialRun, RunOptions, Session, SessionOptions, Tracer, target};

use super::Roster;
use super::roster::admitted;
use crate::grpc::Backing;
use crate::proto::{
    CallableOptions, CallableRequest, Config, DeviceAttributes, NamedTensor, PartialRunSetupRequest,
    RunCallableResponse, RunStepRequest, RunStepResponse, StepOptions,
};
use crate::runtime::{block_on, random_id};
use crate::worker::Worker;

/// Callables and partial runs that a client has left open.
const MOST_HANDLES: usize = 1 << 16;

type Prepared = Callable<(Vec<Tensor>, Vec<()>)>;

pub struct MasterSession {
    worker: Arc<Worker>,
    handle: String,
    config: Config,
    /// With the number of times that it has been extended.
    graph: Mutex<(Graph, i64)>,
    /// Made when the devices of all tasks are known.
    started: OnceLock<(Arc<Roster>, Session)>,
    callables: Mutex<HashMap<i64, Arc<(Prepared, StepOptions)>>>,
    partial_runs: Mutex<HashMap<String, Arc<Mutex<PartialRun>>>>,
    pub closed: CancelToken,
}

fn asked<'a>(fetches: &'a [String], targets: &[String]) -> (&'a [String], Vec<NamedTarget>) {
    (fetches, targets.iter().map(target).collect())
}

impl MasterSession {
    pub(super) fn new(
        worker: &Arc<Worker>,
        handle: &str,
        graph_def: GraphProto,
        config: Config,
    ) -> Result<MasterSession> {
        admitted(&worker.around, &config.device_filters)?;
        let graph = tensorweir_ops::graph();
        graph.import(&GraphDef::from_proto(graph_def))?;
        Ok(MasterSession {
            worker: Arc::clone(worker),
            handle: handle.to_owned(),
            config,
            graph: Mutex::new((graph, 0)),
            started: OnceLock::new(),
            callables: Mutex::default(),
            partial_runs: Mutex::default(),
            closed: CancelToken::new(),
        })
    }

    /// Gives the new version.
    pub fn extend(&self, nodes: GraphProto, expected_version: i64) -> Result<i64> {
        let (graph, version) = &mut *self.graph.lock();
        ensure!(*version == expected_version, Aborted, "the graph is at version {version}, not {expected_version}");
        graph.import_continuation(GraphDef::from_proto(nodes))?;
        *version += 1;
        Ok(*version)
    }

    /// Cancels its steps. The tasks hear of it when the last of those has ended.
    pub fn close(&self, reason: &str) {
        tracing::info!(session = self.handle, reason, "session closed");
        self.started.get().inspect(|(roster, _)| roster.is_closed.store(true, Ordering::Relaxed));
        self.closed.cancel();
    }

    fn started(&self) -> Result<&(Arc<Roster>, Session)> {
        if let Some(started) = self.started.get() {
            return Ok(started);
        }
        let roster = Arc::new(block_on(Roster::gather(&self.worker, &self.handle, &self.config))?);
        let options = SessionOptions::new().soft_placement(self.config.allow_soft_placement);
        Ok(self
            .started
            .get_or_init(|| (Arc::clone(&roster), Session::over_tasks(&self.graph.lock().0, &options, roster))))
    }

    pub fn devices(&self) -> Result<Vec<DeviceAttributes>> {
        Ok(self.started()?.0.attributes.clone())
    }

    pub fn run_step(&self, request: RunStepRequest, backing: Backing, cancel: &CancelToken) -> Result<RunStepResponse> {
        let RunStepRequest { feed, fetch, target, options, partial_run_handle, .. } = request;
        let named = |NamedTensor { name, tensor }| match backing.tensor(&tensor) {
            Ok(value) => Ok((name, value)),
            Err(error) => Err(error.context(format_args!("the feed for {name:?}"))),
        };
        let (names, values): (Vec<String>, Vec<Tensor>) = feed.into_iter().map(named).collect::<Result<_>>()?;
        let (tensors, metadata) = if partial_run_handle.is_empty() {
            let callable = self.started()?.1.prepare(&names, asked(&fetch, &target))?;
            self.call(&callable, &values, &options, cancel)?
        } else {
            let feeds: Vec<_> = names.into_iter().zip(values).map(|(name, value)| Feed::named(name, value)).collect();
            self.watched(&options, cancel, |options| {
                self.advance(&partial_run_handle, options, &feeds, asked(&fetch, &target))
            })?
        };
        let tensor = fetch.into_iter().zip(tensors).map(|(name, tensor)| NamedTensor { name, tensor }).collect();
        Ok(RunStepResponse { tensor, metadata, ..Default::default() })
    }

    pub fn begin_partial_run(&self, request: &PartialRunSetupRequest) -> Result<String> {
        let run = self.started()?.1.partial_run(&request.feed, asked(&request.fetch, &request.target))?;
        let (handle, mut runs) = (format!("{:016x}", random_id()), self.partial_runs.lock());
        ensure!(runs.len() < MOST_HANDLES, ResourceExhausted, "the session has {MOST_HANDLES} unfinished partial runs");
        runs.insert(handle.clone(), Arc::new(run.into()));
        Ok(handle)
    }

    fn advance(
        &self,
        handle: &str,
        options: &RunOptions,
        feeds: &[Feed],
        asked: (&[String], Vec<NamedTarget>),
    ) -> Result<Vec<Tensor>> {
        let run = self.partial_runs.lock().get(handle).cloned();
        let run =
            run.ok_or_else(|| error!(InvalidArgument, "the partial run {handle:?} is over, or was never set up"))?;
        let mut run = run.lock();
        let outcome = run.run_with(options, feeds, asked);
        if run.is_over() {
            self.partial_runs.lock().remove(handle);
        }
        Ok(outcome?.0)
    }

    pub fn make_callable(&self, options: CallableOptions) -> Result<i64> {
        ensure!(options.tensor_connection.is_empty(), Unimplemented, "a callable's tensor_connection is not supported");
        let callable = self.started()?.1.prepare(&options.feed, asked(&options.fetch, &options.target))?;
        let (handle, mut callables) = (random_id(), self.callables.lock());
        ensure!(callables.len() < MOST_HANDLES, ResourceExhausted, "the session has {MOST_HANDLES} callables");
        callables.insert(handle, Arc::new((callable, options.run_options)));
        Ok(handle)
    }

    pub fn run_callable(
        &self,
        request: CallableRequest,
        backing: Backing,
        cancel: &CancelToken,
    ) -> Result<RunCallableResponse> {
        let callable = self.callables.lock().get(&request.handle).cloned();
        let callable = callable.ok_or_else(|| error!(InvalidArgument, "there is no callable {}", request.handle))?;
        let feeds = request.feed.iter().map(|feed| backing.tensor(feed)).collect::<Result<Vec<_>>>()?;
        let (fetch, metadata) = self.call(&callable.0, &feeds, &callable.1, cancel)?;
        Ok(RunCallableResponse { fetch, metadata })
    }

    pub fn release_callable(&self, handle: i64) {
        self.callables.lock().remove(&handle);
    }

    fn call(
        &self,
        callable: &Prepared,
        feeds: &[Tensor],
        options: &StepOptions,
        cancel: &CancelToken,
    ) -> Result<(Vec<TensorProto>, RunMetadata)> {
        let (tensors, mut metadata) =
            self.watched(options, cancel, |options| Ok(callable.call_with(options, feeds)?.0))?;
        if options.output_partition_graphs {
            metadata.partition_graphs = callable.partition_graphs();
        }
        Ok((tensors, metadata))
    }

    /// Runs under the options that a client has sent.
    fn watched(
        &self,
        asked: &StepOptions,
        cancel: &CancelToken,
        run: impl FnOnce(&RunOptions) -> Result<Vec<Tensor>>,
    ) -> Result<(Vec<TensorProto>, RunMetadata)> {
        let tracer = (asked.trace_level > 0).then(Tracer::new);
        let millis = [asked.timeout_in_ms, self.config.operation_timeout_in_ms].into_iter().find(|&millis| millis > 0);
        let options = RunOptions::new().cancelled_by(cancel).check_numerics(asked.check_numerics);
        let options =
            millis.map(|millis| Duration::from_millis(millis as u64)).into_iter().fold(options, RunOptions::timeout);
        let tensors = run(&tracer.iter().fold(options, RunOptions::traced_by))?;
        let metadata =
            RunMetadata { step_stats: tracer.map(|tracer| tracer.take().to_step_stats()), ..Default::default() };
        Ok((tensors.iter().map(TensorProto::from_tensor).collect::<Result<_>>()?, metadata))
    }
}
