//! Compiling a step for a TPU that is not there.

use std::sync::Arc;

use tensorweir_core::graph::OutputInfo;
use tensorweir_core::hlo::Type;
use tensorweir_core::op::Known;
use tensorweir_core::runtime::Device;
use tensorweir_core::{DType, Graph, PartialShape, Result, Shape, Tensor, bail, ensure, error};
use tensorweir_xla::{MemoryUse, TpuCompiler};

use super::translate::{Obstacle, Outlet, translate};
use super::{Argument, HostOp, Signature, VariableFacts, replanned};
use crate::devices::{LOCAL_TASK, cores, cpus};
use crate::execute::Environment;
use crate::plan::clusters::Cluster;
use crate::plan::{self, Level, Placer, StepGraph, StepNode, Value};
use crate::request::{Collector, Request};
use crate::{Fetches, SessionOptions, TensorId};

/// What [`compile_for_tpu`] has found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompiledStep {
    /// The executables, in an order in which they can run.
    pub clusters: Vec<CompiledCluster>,
    /// What stays on the host. The nodes inside a loop or a conditional among these have not been looked at.
    pub host_ops: Vec<HostOp>,
}

/// One executable of a [`CompiledStep`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompiledCluster {
    /// Its name, after its last node.
    pub name: String,
    /// How many nodes it has, without those in their functions.
    pub node_count: usize,
    /// The core of each replica.
    pub cores: Vec<usize>,
    /// What it needs on each of those.
    pub memory: MemoryUse,
    /// The program that was compiled.
    pub stablehlo: String,
}

/// Compiles a step with the TPU's own compiler, and runs nothing. Nodes on CPUs count as on core 0, as under `jit`, and
/// placement is soft. Variables have their declared shapes.
///
/// # Errors
/// `ResourceExhausted` if the compiler finds that a cluster does not fit, and `InvalidArgument` if a shape is not known.
pub fn compile_for_tpu(
    graph: &Graph,
    compiler: &TpuCompiler,
    options: &SessionOptions,
    feeds: &[(impl TensorId, Shape)],
    fetches: impl Fetches,
) -> Result<CompiledStep> {
    graph.check()?;
    let store = graph.store();
    let ports = feeds.iter().map(|feed| feed.0.resolve(store)).collect::<Result<_>>()?;
    let mut collector = Collector { store, request: Request { feeds: ports, ..Request::default() } };
    fetches.collect(&mut collector)?;
    let devices =
        cpus(LOCAL_TASK, options.cpu_devices.max(1)).chain(cores(LOCAL_TASK, "TPU", compiler.topology().cores()));
    let devices = devices.map(|device| Ok(Device::new(device?.name))).collect::<Result<_>>()?;
    let environment = Environment::new(devices, &options.clone().jit(true).soft_placement(true));
    let planning = &environment.planning;
    let step = plan::optimized(store, &collector.request, &mut Placer::new(planning, 0), planning)
        .map_err(|error| plan::with_other_defects(error, &store.read(), &collector.request))?;
    let mut given = Vec::new();
    for (fed, (_, shape)) in step.feeds.iter().zip(feeds) {
        let OutputInfo { dtype, shape: declared, .. } = fed.info();
        ensure!(declared.admits(shape), InvalidArgument, "{:?} has shape {declared}, not {shape}", fed.name());
        given.push(shaped(dtype, shape.into()));
    }
    let mut walk = Walk { compiler, environment: &environment, found: CompiledStep::default() };
    walk.step(&plan::clustered(step, Level::Function, planning)?, &given)?;
    Ok(walk.found)
}

fn shaped(dtype: DType, shape: PartialShape) -> OutputInfo {
    let mut info = OutputInfo::new(dtype, false);
    info.shape = shape;
    info
}

/// Follows what is known of each value through a step.
struct Walk<'a> {
    compiler: &'a TpuCompiler,
    environment: &'a Environment,
    found: CompiledStep,
}

impl Walk<'_> {
    fn step(&mut self, step: &StepGraph, feeds: &[OutputInfo]) -> Result<Vec<OutputInfo>> {
        let mut outputs: Vec<Vec<OutputInfo>> = Vec::new();
        let info = |outputs: &[Vec<OutputInfo>], value: &Value| match *value {
            Value::Fed(position) => feeds[position].clone(),
            Value::Output { node, index } => {
                outputs.get(node).map_or_else(|| OutputInfo::new(step.dtype(*value), false), |own| own[index].clone())
            }
        };
        for node in &step.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|input| info(&outputs, input)).collect();
            self.found.host_ops.extend(HostOp::of(node));
            outputs.push(match node.cluster() {
                Some(cluster) => self.cluster(cluster, &inputs)?,
                None => on_host(node, &inputs).map_err(|error| node.source.blame(error, &[]))?,
            });
        }
        Ok(step.fetches.iter().map(|fetch| info(&outputs, fetch)).collect())
    }

    fn cluster(&mut self, cluster: &Arc<Cluster>, inputs: &[OutputInfo]) -> Result<Vec<OutputInfo>> {
        let own: Vec<_> =
            (0..cluster.step.feeds.len()).map(|feed| inputs[cluster.input_for(0, feed)].clone()).collect();
        let (signature, facts) = signature_of(cluster, &own)?;
        let translation = match translate(cluster, &signature, &facts, self.environment, false) {
            Ok(translation) => translation,
            Err(Obstacle { error, wanted_feeds, .. }) if !wanted_feeds.is_empty() => {
                let name = &cluster.input_names[wanted_feeds[0]];
                return Err(
                    error.note(format!("the shapes depend on the value of {name:?}, which is not known before a run"))
                );
            }
            Err(Obstacle { error, node: None, .. }) => return Err(error),
            Err(obstacle) => return self.step(&replanned(cluster, obstacle, &self.environment.planning)?, &own),
        };
        let output = |(outlet, known): (&Outlet, &Option<Tensor>)| match *outlet {
            Outlet::Result(result) => {
                let Type { dtype, shape } = &translation.results[result];
                shaped(*dtype, shape.into()).knowing(known.clone().map_or(Known::Nothing, Known::Value))
            }
            Outlet::Handle(feed) => own[feed].clone(),
        };
        let of_replica = |_| translation.outputs.iter().zip(&translation.known_outputs).map(output);
        let outputs = cluster.cores.iter().flat_map(of_replica).collect();
        if !translation.results.is_empty() {
            let memory = self
                .compiler
                .compile(&translation.code, &cluster.cores)
                .map_err(|error| error.context(&cluster.name))?;
            let (name, node_count, cores) = (cluster.name.clone(), cluster.step.nodes.len(), cluster.cores.clone());
            self.found.clusters.push(CompiledCluster { name, node_count, cores, memory, stablehlo: translation.code });
        }
        Ok(outputs)
    }
}

fn signature_of(cluster: &Cluster, inputs: &[OutputInfo]) -> Result<(Signature, Vec<VariableFacts>)> {
    let (mut signature, mut facts) = (Signature::default(), Vec::new());
    for (input, name) in inputs.iter().zip(&cluster.input_names) {
        let whole = |dtype, shape: &PartialShape| {
            let unknown =
                || error!(InvalidArgument, "XLA needs the whole shape of {name:?}, but only {shape} is known");
            shape.to_shape().map(|shape| Type::new(dtype, shape)).ok_or_else(unknown)
        };
        signature.arguments.push(match input.known() {
            Known::Value(value) => Argument::Known(value.clone()),
            known if input.dtype == DType::Resource => {
                let contents =
                    if let Known::Contents(dtype, shape) = known { Some(whole(*dtype, shape)?) } else { None };
                signature.variables.push(contents);
                facts.push(VariableFacts { name: name.clone(), declared_shape: PartialShape::UNKNOWN });
                Argument::Variable(facts.len() - 1)
            }
            _ => Argument::Array(whole(input.dtype, &input.shape)?),
        });
    }
    Ok((signature, facts))
}

fn on_host(node: &StepNode, inputs: &[OutputInfo]) -> Result<Vec<OutputInfo>> {
    if matches!(node.op().name(), "Placeholder" | "PlaceholderV2") {
        bail!(InvalidArgument, "the placeholder was not fed");
    }
    let mut outputs: Vec<_> = node.outputs.iter().map(|&dtype| OutputInfo::new(dtype, false)).collect();
    node.op().infer(node.attrs(), &Vec::from_iter(inputs), &mut outputs)?;
    let nodes = node.source.store.read();
    for (output, declared) in outputs.iter_mut().zip(&nodes[node.source.id].outputs).filter(|_| node.is_original()) {
        if declared.is_ref {
            *output = OutputInfo::new(DType::Resource, false)
                .knowing(Known::Contents(declared.dtype, declared.shape.clone()));
        } else if let Ok(shape) = output.shape.merge(&declared.shape) {
            output.shape = shape;
        }
    }
    Ok(outputs)
}
