//! One computation on several cores, and the sums across them.

use std::sync::Arc;

use tensorweir_core::NodeBuilder;
use tensorweir_core::graph::{Enclosed, FunctionBody};

use super::either_shape;
use super::nest::{Nest, rebuild};
use crate::support::prelude::*;
use crate::{array, math};

pub(super) static OPS: &[&Op] = &[&REPLICATE, &CROSS_REPLICA_SUM, &CROSS_REPLICA_CONCAT, &REPLICA_ID];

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
    .kernel(|_| bail!(InvalidArgument, "a replicated computation cannot run here"))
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

static CROSS_REPLICA_CONCAT: Op = Op::new("WeirCrossReplicaConcat")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(|cx| {
        ensure!(cx.input(0).rank() != Some(0), InvalidArgument, "a scalar has no rows to join");
        Ok(vec![PartialShape::of_rank(1).concat(&cx.input(0).skip(1))])
    })
    .kernel(outside_replicas)
    .lowering(|cx| Ok(cx.all_gather(cx.input(0))))
    .gradient(|cx| Ok(vec![own_rows(cross_replica_sum(cx.upstream(0)), cx.input(0)).into()]));

static REPLICA_ID: Op = Op::new("XlaReplicaId")
    .outputs(&["id: int32"])
    .shape(shapes::scalars)
    .kernel(outside_replicas)
    .lowering(|cx| Ok(cx.builder().replica_id()))
    .no_gradient();

/// Runs `step` on each of `cores` with one of `args`, as one XLA executable, and gives the results of each.
///
/// The cores are those of the TPU, unless a device scope names another accelerator. In a run in which the replicas'
/// arguments differ in shape, each core gets executables of its own, which is slower. A variable that `step` uses is
/// mirrored: each core has a copy, and the host sees the first. So all must update it alike, as they do with gradients
/// that went through [`cross_replica_sum`]. Each draws other random numbers. Gradients do not pass through the results,
/// so take them inside.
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
    let (mut step, mut template) = (Some(step), None);
    let mut trace = |params: &[Output<'g>]| {
        let results = step.take().map(|step| step(rebuild(graph, first, Ok(params.to_vec()))));
        results.map_or(Vec::new(), |results| template.insert(results).tensors())
    };
    let device = graph.current_device();
    let kind = device.kind().filter(|&kind| kind != "CPU").unwrap_or("TPU");
    let node = replicate_tensors(graph, kind, cores, &own, &|_| None, |params| {
        let results = trace(params);
        ensure!(!results.is_empty(), InvalidArgument, "the step must give a tensor, by which it can be run");
        Ok(results)
    });
    // A mistake in the arguments has kept the closure from running, and only it knows the form of the results.
    trace(&own[0]);
    let (template, outputs) = (template.expect("the closure has run"), node.map(Operation::outputs));
    let count = template.tensors().len();
    let part =
        |replica: usize| outputs.as_ref().map(|all| all[replica * count..][..count].to_vec()).map_err(Clone::clone);
    let mut results = Vec::new();
    for replica in 0..args.len() {
        results.push(rebuild(graph, &template, part(replica)));
    }
    results
}

/// The node that runs `step` on the devices of one kind, and has the results of each replica in turn. For a tensor that
/// `step` uses from outside, `versions` may give one for each replica to use in its place.
#[doc(hidden)]
#[track_caller]
pub fn replicate_tensors<'g>(
    graph: &'g Graph,
    kind: &str,
    cores: &[usize],
    args: &[Vec<Output<'g>>],
    versions: &dyn Fn(Output<'g>) -> Option<Vec<Output<'g>>>,
    step: impl FnOnce(&[Output<'g>]) -> Result<Vec<Output<'g>>>,
) -> Result<Operation<'g>> {
    let (count, given) = (cores.len(), args.len());
    ensure!(count == given && count > 0, InvalidArgument, "there are {count} cores, but arguments for {given}");
    args.iter().flatten().try_for_each(|arg| arg.check().map(drop))?;
    let types = |tensors: &[Output<'g>]| tensors.iter().map(|tensor| tensor.dtype()).collect::<Vec<_>>();
    let are_alike = args.iter().all(|other| types(other) == types(&args[0]));
    ensure!(are_alike, InvalidArgument, "the replicas' arguments differ in type");
    let shape = |position: usize| either_shape(args.iter().map(|own| own[position].shape()));
    let params: Vec<_> = args[0].iter().enumerate().map(|(position, &like)| (like, shape(position))).collect();
    let enclosed = graph.enclose("replica", &params, step)?;

    let (captures, awaited) = Enclosed::captures(&[&enclosed]);
    let (mut own, mut replaced, mut shared) = (args.to_vec(), Vec::new(), Vec::new());
    for capture in captures {
        let Some(versions) = versions(capture) else {
            shared.push(capture);
            continue;
        };
        let (name, made) = (capture.operation().name(), versions.len());
        let remedy = "make it in the scope of the strategy that runs it";
        ensure!(made == count, InvalidArgument, "{name:?} was made for {made} replicas, not {count}; {remedy}");
        own.iter_mut().zip(versions).for_each(|(own, version)| own.push(version));
        replaced.push(capture);
    }
    let function = enclosed.to_function(&[replaced, shared.clone()].concat(), &[])?;
    let build = || {
        let node = graph.node(&REPLICATE).named("replicate").inputs(own.concat().into_iter().chain(shared));
        let node = node.attr("Tout", types(&enclosed.results()).repeat(count)).attr("computation", function);
        let node = node.attr("cores", cores).attr("own_args", own[0].len());
        awaited.into_iter().fold(node, NodeBuilder::after).operation().check()
    };
    graph.as_caller(|| graph.device(&format!("/device:{kind}:{}", cores[0]), build))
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

/// Inside [`replicate`], the `x` of all replicas, joined along the first axis.
#[doc(hidden)]
#[track_caller]
pub fn cross_replica_concat(x: Output<'_>) -> Output<'_> {
    x.apply(&CROSS_REPLICA_CONCAT).output()
}

/// The rows of `joined` that are where [`cross_replica_concat`] puts those of this replica's `part`.
#[doc(hidden)]
#[track_caller]
pub fn own_rows<'g>(joined: Output<'g>, part: Output<'g>) -> Output<'g> {
    let (graph, length) = (part.graph(), array::gather(array::shape(part), 0));
    let lengths = cross_replica_concat(array::reshape(length, [1]));
    let is_earlier = math::less(math::range(graph, 0, array::size(lengths), 1), replica_id(graph));
    array::gather(joined, math::range(graph, 0, length, 1) + math::sum(math::select(is_earlier, lengths, 0)))
}

/// Inside [`replicate`], the replica's position among the cores, as `int32`.
#[track_caller]
pub fn replica_id(graph: &Graph) -> Output<'_> {
    graph.node(&REPLICA_ID).output()
}
