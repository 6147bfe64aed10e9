//! One computation on several cores, and the sums across them.

use std::sync::Arc;

use tensorweir_core::NodeBuilder;
use tensorweir_core::graph::{Enclosed, FunctionBody};

use super::either_shape;
use super::nest::{Nest, rebuild};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&REPLICATE, &CROSS_REPLICA_SUM, &REPLICA_ID];

/// Its inputs are `own_args` for each replica in turn, and then those that all share. Its outputs are each replica's.
/// The session plans its function.
static REPLICATE: Op = Op::new("WeirReplicate")
    .inputs(&["args: Tin"])
    .outputs(&["output: Tout"])
    .attrs(&[
        Attr::dtypes("Tin", DTypes::ANY),
        Attr::dtypes("Tout", DTypes::ANY),
        Attr::function("computation"),
        Attr::ints("cores").at_least(0),
        Attr::int("own_args").at_least(0),
    ])
    .shape(|cx| {
        let function: Arc<FunctionBody> = cx.attr("computation")?;
        Ok(function
            .infos(function.results())
            .into_iter()
            .map(|info| info.shape)
            .cycle()
            .take(cx.output_count())
            .collect())
    })
    .kernel(|_| bail!(InvalidArgument, "a replicated computation must be placed on an accelerator"))
    .stateful();

fn outside_replicas(_: &KernelSetup<'_>) -> Result<Kernel> {
    bail!(Unimplemented, "the op runs only inside a replicated computation")
}

const SUMMED: DTypes = DTypes::FLOAT.with(DType::I32).with(DType::U32);

/// Each row of the assignment is a group. With no rows, all replicas are one group.
static CROSS_REPLICA_SUM: Op = Op::new("CrossReplicaSum")
    .inputs(&["input: T", "group_assignment: int32"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", SUMMED)])
    .shape(shapes::unchanged)
    .kernel(outside_replicas)
    .lowering(|cx| {
        let (members, shape) = (cx.ints(1)?, cx.shape(1));
        ensure!(shape.rank() == 2, InvalidArgument, "group_assignment must be a matrix, but has shape {shape}");
        let groups = match members.len() {
            0 => vec![(0..cx.builder().replicas()).collect()],
            _ => members.chunks(shape[1]).map(|group| group.iter().map(|&member| member as usize).collect()).collect(),
        };
        Ok(cx.all_reduce(cx.input(0), &groups, Reducer::Sum))
    })
    .gradient(|cx| Ok(vec![cx.upstream(0).apply(&CROSS_REPLICA_SUM).input(cx.input(1)).output().into()]));

static REPLICA_ID: Op = Op::new("XlaReplicaId")
    .outputs(&["id: int32"])
    .shape(shapes::scalars)
    .kernel(outside_replicas)
    .lowering(|cx| Ok(cx.builder().replica_id()))
    .no_gradient();

/// Runs `step` on each of `cores` with one of `args`, as one XLA executable, and gives the results of each.
///
/// The cores are those of the TPU, unless a device scope names another accelerator. All replicas' arguments must have
/// the same shapes. A variable that `step` uses is mirrored: each core has a copy, and the host sees the first. So all
/// must update it alike, as they do with gradients that went through [`cross_replica_sum`]. Each draws other random
/// numbers. Gradients do not pass through the results, so take them inside.
#[track_caller]
pub fn replicate<'g, A: Nest<'g>, R: Nest<'g>>(
    graph: &'g Graph,
    cores: &[usize],
    args: &[A],
    step: impl FnOnce(A) -> R,
) -> Vec<R> {
    let Some(first) = args.first() else {
        graph.mistake(error!(InvalidArgument, "a replicated computation needs at least one replica"));
        return Vec::new();
    };
    let own: Vec<_> = args.iter().map(A::tensors).collect();
    let shape = |position: usize| either_shape(own.iter().filter_map(|own| Some(own.get(position)?.shape())));
    let params: Vec<_> = own[0].iter().enumerate().map(|(position, &like)| (like, shape(position))).collect();
    let (mut step, mut template) = (Some(step), None);
    let mut trace = |params: &[Output<'g>]| {
        let results = step.take().map(|step| step(rebuild(graph, first, Ok(params.to_vec()))));
        results.map_or(Vec::new(), |results| template.insert(results).tensors())
    };
    let enclosed = graph.enclose("replica", &params, |params| Ok(trace(params)));
    // A mistake in the arguments has kept the closure from running, and only it knows the form of the results.
    trace(&own[0]);
    let template = template.expect("the closure has run");
    let outputs = graph.as_caller(|| replicated(graph, cores, &own, &enclosed?));
    let count = template.tensors().len();
    let part =
        |replica: usize| outputs.as_ref().map(|all| all[replica * count..][..count].to_vec()).map_err(Clone::clone);
    let mut results = Vec::new();
    for replica in 0..args.len() {
        results.push(rebuild(graph, &template, part(replica)));
    }
    results
}

fn replicated<'g>(
    graph: &'g Graph,
    cores: &[usize],
    own: &[Vec<Output<'g>>],
    enclosed: &Enclosed<'g>,
) -> Result<Vec<Output<'g>>> {
    ensure!(
        cores.len() == own.len(),
        InvalidArgument,
        "there are {} cores, but arguments for {}",
        cores.len(),
        own.len()
    );
    let types = |tensors: &[Output<'g>]| tensors.iter().map(|tensor| tensor.dtype()).collect::<Vec<_>>();
    ensure!(
        own.iter().all(|other| types(other) == types(&own[0])),
        InvalidArgument,
        "the replicas' arguments differ in type"
    );
    ensure!(!enclosed.results().is_empty(), InvalidArgument, "the step must give a tensor, by which it can be run");
    let (captures, awaited) = Enclosed::captures(&[enclosed]);
    let function = enclosed.to_function(&captures, &[])?;
    let kind = graph.current_device().kind().filter(|&kind| kind != "CPU").unwrap_or("TPU").to_owned();
    graph.device(&format!("/device:{kind}:{}", cores[0]), || {
        let node = graph.node(&REPLICATE).named("replicate").inputs(own.concat().into_iter().chain(captures));
        let node = node.attr("Tout", types(&enclosed.results()).repeat(own.len())).attr("computation", function);
        let node = node.attr("cores", cores).attr("own_args", own[0].len());
        Ok(awaited.into_iter().fold(node, NodeBuilder::after).operation().check()?.outputs())
    })
}

/// Inside [`replicate`], the sum of `x` over all replicas. They must all get here, or none.
#[track_caller]
pub fn cross_replica_sum(x: Output<'_>) -> Output<'_> {
    cross_replica_sum_in_groups(x, Tensor::zeros::<i32>([0, 0]))
}

/// Like [`cross_replica_sum`], over the row of the matrix `groups` that has this replica's number.
#[track_caller]
pub fn cross_replica_sum_in_groups<'g>(x: Output<'g>, groups: impl Operand<'g>) -> Output<'g> {
    x.apply(&CROSS_REPLICA_SUM).input(groups).output()
}

/// Inside [`replicate`], the replica's position among the cores, as `int32`.
#[track_caller]
pub fn replica_id(graph: &Graph) -> Output<'_> {
    graph.node(&REPLICA_ID).output()
}
