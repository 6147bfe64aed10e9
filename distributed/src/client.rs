//! Sessions whose master is in another process.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use prost::Message;
use tensorweir_core::graph::{Exporter, GraphStore, Node};
use tensorweir_core::proto::{NodeDef, TensorProto};
use tensorweir_core::{Bytes, Graph, Result, Tensor, error};
use tensorweir_session::cluster::{NamedStep, PartialRunner, Remote, RunSettings, Runner};
use tensorweir_session::{DeviceInfo, RunOptions, Session, Trace};

use crate::ConnectOptions;
use crate::cluster::check_address;
use crate::grpc::from_wire;
use crate::peer::Peer;
use crate::proto::*;
use crate::runtime::{block_on, random_id, unless_cancelled};

/// The master enforces a timeout and says what the step was waiting for. The client only waits a little longer.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(1);
const FULL_TRACE: i32 = 3;

/// A session on the master at `target`, such as `grpc://10.0.0.7:2222`, which may be ours or TensorFlow's.
///
/// It works like a local one, but shares its variables with all other sessions on the cluster. It waits some seconds
/// for tasks that are not up yet. Dropping the session, its clones and its callables closes it.
pub fn connect(target: &str, graph: &Graph) -> Result<Session> {
    connect_with(target, graph, &ConnectOptions::new())
}

/// Like [`connect`], with device filters, soft placement or credentials.
pub fn connect_with(target: &str, graph: &Graph, options: &ConnectOptions) -> Result<Session> {
    graph.check()?;
    let config = Config {
        device_filters: options.device_filters.clone(),
        allow_soft_placement: options.soft_placement,
        isolate_session_state: options.is_isolated,
        ..Default::default()
    };
    let (master, store) = (reach(target, options)?, Arc::clone(graph.store()));
    let mut client =
        Client { master, target: target.to_owned(), store, config, devices: Vec::new(), sent: Mutex::default() };
    let session_handle = client.send_graph(Vec::new())?.handle.clone();
    client.devices = devices_in(&client.master, session_handle)?;
    Ok(Session::remote(graph, Arc::new(client)))
}

/// The devices of every task of the cluster, those of the master's own task first.
pub fn list_devices(target: &str, options: &ConnectOptions) -> Result<Vec<DeviceInfo>> {
    Ok(connect_with(target, &tensorweir_ops::graph(), options)?.describe_devices())
}

fn devices_in(master: &Peer, session_handle: String) -> Result<Vec<DeviceInfo>> {
    let listed: ListDevicesResponse =
        call(master, "/tensorflow.MasterService/ListDevices", SessionRequest { session_handle })?;
    listed.local_device.iter().chain(&listed.remote_device).map(DeviceAttributes::info).collect()
}

/// Makes every task of the cluster forget its variables, queues and tables, and closes that master's sessions.
pub fn reset(target: &str) -> Result<()> {
    reset_with(target, &[], &ConnectOptions::new())
}

/// Like [`reset`], for named containers in place of the default one, and for the tasks that the filters admit.
pub fn reset_with(target: &str, containers: &[&str], options: &ConnectOptions) -> Result<()> {
    let container = containers.iter().map(|&name| name.to_owned()).collect();
    let request = ResetRequest { container, device_filters: options.device_filters.clone() };
    call(&*reach(target, options)?, "/tensorflow.MasterService/Reset", request)
}

fn reach(target: &str, options: &ConnectOptions) -> Result<Arc<Peer>> {
    let address = target.strip_prefix("grpc://").unwrap_or(target);
    check_address(address)
        .map_err(|_| error!(InvalidArgument, "{target:?} is not a target such as grpc://host:2222"))?;
    let master = Peer::new("the master", address, &options.security, options.patience, &Arc::default());
    block_on(master.devices()).map(|_| Arc::new(master))
}

fn call<A: Message + Default>(master: &Peer, method: &'static str, request: impl Message) -> Result<A> {
    block_on(master.call(method, request)).map(|(answer, _)| answer)
}

struct Client {
    master: Arc<Peer>,
    target: String,
    store: Arc<GraphStore>,
    config: Config,
    devices: Vec<DeviceInfo>,
    sent: Mutex<Option<Sent>>,
}

/// What the master has of the graph.
struct Sent {
    session: Arc<OpenSession>,
    version: i64,
    nodes: Vec<Arc<Node>>,
    functions: HashSet<Bytes>,
    extra_nodes: HashSet<String>,
}

struct OpenSession {
    master: Arc<Peer>,
    handle: String,
}

impl Drop for OpenSession {
    /// It waits briefly, since the program may be about to end.
    fn drop(&mut self) {
        let request = SessionRequest { session_handle: std::mem::take(&mut self.handle) };
        let close = self.master.call::<Empty>("/tensorflow.MasterService/CloseSession", request);
        _ = block_on(async { tokio::time::timeout(TIMEOUT_MARGIN, close).await });
    }
}

impl Client {
    /// Sends the nodes that the master does not have yet, and gives the session that has them all.
    fn send_graph(&self, mut extra_nodes: Vec<NodeDef>) -> Result<Arc<OpenSession>> {
        let (mut guard, nodes) = (self.sent.lock(), self.store.read());
        // A gradient replaces a loop or a call by one with more outputs, which the protocol has no way to say.
        let sent =
            guard.as_mut().filter(|sent| sent.nodes.iter().zip(nodes.all()).all(|(old, now)| Arc::ptr_eq(old, now)));
        let (new, mut exporter) =
            (nodes.all()[sent.as_ref().map_or(0, |sent| sent.nodes.len())..].to_vec(), Exporter::default());
        let mut names = HashSet::default();
        extra_nodes.retain(|node| {
            sent.as_ref().is_none_or(|sent| !sent.extra_nodes.contains(&node.name)) && names.insert(node.name.clone())
        });
        let visible = new.iter().filter(|node| node.check_not_enclosed().is_ok());
        let defs = visible
            .map(|node| exporter.node_def(&nodes, node))
            .chain(extra_nodes.into_iter().map(Ok))
            .collect::<Result<_>>()?;
        let mut graph_def = nodes.graph_def_of(defs, exporter).into_proto();
        drop(nodes);
        let library = &mut graph_def.library.get_or_insert_default().function;
        library.retain(|function| sent.as_ref().is_none_or(|sent| !sent.functions.contains(function)));
        let functions = library.clone();
        let sent = match sent {
            Some(sent) if graph_def.node.is_empty() => return Ok(Arc::clone(&sent.session)),
            Some(sent) => {
                let (session_handle, current_graph_version) = (sent.session.handle.clone(), sent.version);
                let request = ExtendSessionRequest { session_handle, graph_def, current_graph_version };
                sent.version =
                    call::<ExtendSessionResponse>(&self.master, "/tensorflow.MasterService/ExtendSession", request)?
                        .new_graph_version;
                sent
            }
            None => {
                let remedy = "build the gradients before connecting";
                let loses_state = guard.is_some() && self.config.isolate_session_state;
                tensorweir_core::ensure!(
                    !loses_state,
                    FailedPrecondition,
                    "a gradient has changed a node that this isolated session has sent; {remedy}"
                );
                let request =
                    CreateSessionRequest { graph_def, config: self.config.clone(), target: self.target.clone() };
                let created: CreateSessionResponse =
                    call(&self.master, "/tensorflow.MasterService/CreateSession", request)?;
                let session =
                    Arc::new(OpenSession { master: Arc::clone(&self.master), handle: created.session_handle });
                let (version, nodes) = (created.graph_version, Vec::new());
                guard.insert(Sent {
                    session,
                    version,
                    nodes,
                    functions: HashSet::default(),
                    extra_nodes: HashSet::default(),
                })
            }
        };
        sent.nodes.extend(new);
        sent.functions.extend(functions);
        sent.extra_nodes.extend(names);
        Ok(Arc::clone(&sent.session))
    }
}

impl Remote for Client {
    fn devices(&self) -> Vec<DeviceInfo> {
        self.devices.clone()
    }

    fn prepare(self: Arc<Self>, mut step: NamedStep) -> Result<Box<dyn Runner>> {
        Ok(Box::new(RemoteStep(self.send_graph(std::mem::take(&mut step.extra_nodes))?, step)))
    }

    fn begin_partial_run(self: Arc<Self>, step: NamedStep) -> Result<Box<dyn PartialRunner>> {
        let NamedStep { feeds: feed, fetches: fetch, targets: target, extra_nodes } = step;
        let session = self.send_graph(extra_nodes)?;
        let request = PartialRunSetupRequest {
            session_handle: session.handle.clone(),
            feed,
            fetch,
            target,
            request_id: random_id(),
        };
        let begun: PartialRunSetupResponse = call(&self.master, "/tensorflow.MasterService/PartialRunSetup", request)?;
        Ok(Box::new(RemotePartialRun(session, begun.partial_run_handle)))
    }
}

struct RemoteStep(Arc<OpenSession>, NamedStep);

impl Runner for RemoteStep {
    fn run(&self, feeds: Vec<Tensor>, options: &RunOptions) -> Result<Vec<Tensor>> {
        self.0.run(&self.1, "", &feeds, options)
    }
}

struct RemotePartialRun(Arc<OpenSession>, String);

impl PartialRunner for RemotePartialRun {
    fn run(&self, step: NamedStep, feeds: Vec<Tensor>, options: &RunOptions) -> Result<Vec<Tensor>> {
        self.0.run(&step, &self.1, &feeds, options)
    }
}

impl OpenSession {
    fn run(&self, step: &NamedStep, partial_run: &str, feeds: &[Tensor], options: &RunOptions) -> Result<Vec<Tensor>> {
        let RunSettings { timeout, cancel, tracer, checks_numerics } = RunSettings::of(options);
        if step.fetches.is_empty() && step.targets.is_empty() && partial_run.is_empty() {
            return Ok(Vec::new());
        }
        let named = |(name, value): (&String, _)| {
            Ok(NamedTensor { name: name.clone(), tensor: TensorProto::from_tensor(value)? })
        };
        let mut seen = HashSet::default();
        let request = RunStepRequest {
            session_handle: self.handle.clone(),
            feed: step.feeds.iter().zip(feeds).map(named).collect::<Result<_>>()?,
            fetch: step.fetches.iter().filter(|&name| seen.insert(name)).cloned().collect(),
            target: step.targets.clone(),
            options: StepOptions {
                trace_level: if tracer.is_some() { FULL_TRACE } else { 0 },
                timeout_in_ms: timeout.map_or(0, |timeout| timeout.as_millis().clamp(1, i64::MAX as u128) as i64),
                output_partition_graphs: false,
                check_numerics: checks_numerics,
            },
            partial_run_handle: partial_run.to_owned(),
            store_errors_in_response_body: true,
            request_id: random_id(),
        };
        let in_time = async {
            let call = self.master.call::<RunStepResponse>("/tensorflow.MasterService/RunStep", request);
            let Some(timeout) = timeout else { return call.await };
            let late =
                |_| Err(error!(DeadlineExceeded, "the run timed out after {timeout:?} while waiting for the master"));
            tokio::time::timeout(timeout.saturating_add(TIMEOUT_MARGIN), call).await.unwrap_or_else(late)
        };
        let answer = block_on(unless_cancelled(&cancel.cloned().unwrap_or_default(), in_time));
        let (answer, backing) = answer.unwrap_or_else(|| Err(error!(Cancelled, "the run was cancelled")))?;
        tracer
            .iter()
            .zip(&answer.metadata.step_stats)
            .for_each(|(tracer, stats)| tracer.absorb(Trace::from_step_stats(stats)));
        from_wire(answer.status_code, &answer.status_error_message)?;
        let by_name: HashMap<_, _> = answer.tensor.iter().map(|each| (&each.name, &each.tensor)).collect();
        let missing = |name| error!(Internal, "the master left out the fetch {name:?}");
        step.fetches.iter().map(|name| backing.tensor(by_name.get(name).ok_or_else(|| missing(name))?)).collect()
    }
}
