//! Synchronous training: the workers' gradients are averaged and applied once.
//!
//! Work goes in numbered rounds. A worker adds its gradients under the round that it last saw, which drops them if that
//! is over, and waits on a queue of its own. The chief applies the means, starts the next round and wakes every queue.
//! With TensorFlow's single queue, a fast worker could take a slow one's token and count twice.
//!
//! Rounds are not the global step, which a restore takes back. Each set-up by the chief starts them far higher, so a
//! gradient from before a recovery is always stale.

mod accumulator;
mod hook;

use std::cell::Cell;

use accumulator::Mean;
use hook::Nodes;
pub use hook::SyncReplicasHook;
use tensorweir_core::op::Grad;
use tensorweir_core::{DType, Graph, Operation, Output, PartialShape, Result, ensure, error};
use tensorweir_ops::state::{Variable, Variables};
use tensorweir_ops::{array, basic, math};

use crate::Optimizer;
use crate::global_step::{COUNTED, coordination_variable, shared_step};

const MOST_REPLICAS: usize = 1 << 16;

/// Makes any optimizer synchronous: each step applies the mean of several workers' gradients, once.
///
/// A worker's update hands in its gradients and waits for the step to end. Gradients of an earlier step are dropped.
/// It counts the [`global_step`](crate::global_step) itself, and needs its [`hook`](SyncReplicas::hook) in a
/// [`MonitoredSession`](crate::MonitoredSession). A graph can have one such update.
#[derive(Debug)]
pub struct SyncReplicas<O> {
    optimizer: O,
    replica: usize,
    total_replicas: usize,
    replicas_to_aggregate: usize,
    nodes: Cell<Option<Nodes>>,
}

impl<O> SyncReplicas<O> {
    /// The optimizer of worker number `replica`, counted from zero, of `total_replicas`.
    pub fn new(optimizer: O, replica: usize, total_replicas: usize) -> SyncReplicas<O> {
        SyncReplicas {
            optimizer,
            replica,
            total_replicas,
            replicas_to_aggregate: total_replicas,
            nodes: Cell::new(None),
        }
    }

    /// Has a step wait for only this many gradients, so that the slowest workers are backups. The default is all.
    #[must_use]
    pub fn replicas_to_aggregate(self, replicas_to_aggregate: usize) -> SyncReplicas<O> {
        SyncReplicas { replicas_to_aggregate, ..self }
    }

    /// The hook for this worker's session. It fails until the update has been built.
    pub fn hook(&self) -> Result<SyncReplicasHook> {
        let missing = || error!(FailedPrecondition, "call minimize or apply_gradients before asking for the hook");
        self.nodes.get().map(SyncReplicasHook::new).ok_or_else(missing)
    }
}

impl<'g, O: Optimizer<'g>> Optimizer<'g> for SyncReplicas<O> {
    fn apply_gradients(&self, grads: &[(Grad<'g>, Variable<'g>)]) -> Result<Operation<'g>> {
        let &SyncReplicas { replica, total_replicas: total, replicas_to_aggregate: wanted, .. } = self;
        ensure!(total <= MOST_REPLICAS, InvalidArgument, "{total} replicas are more than the {MOST_REPLICAS} allowed");
        ensure!(replica < total, InvalidArgument, "there is no replica {replica} among {total}");
        ensure!((1..=total).contains(&wanted), InvalidArgument, "cannot aggregate {wanted} of {total} replicas");
        let present: Vec<_> = grads.iter().copied().filter(|(grad, _)| !grad.is_absent()).collect();
        let Some(graph) = present.first().map(|(_, variable)| variable.graph()) else {
            return self.optimizer.apply_gradients(grads);
        };
        let is_first = graph.collected_operations(COUNTED).is_empty();
        ensure!(is_first, FailedPrecondition, "the graph already has a synchronous update");
        let update = graph.as_caller(|| graph.name_scope("sync_replicas", || self.build(graph, &present)))?;
        graph.add_operation_to_collection(COUNTED, update);
        Ok(update)
    }

    fn variables(&self) -> Vec<Variable<'g>> {
        self.optimizer.variables()
    }
}

impl<'g, O: Optimizer<'g>> SyncReplicas<O> {
    fn build(&self, graph: &'g Graph, grads: &[(Grad<'g>, Variable<'g>)]) -> Result<Operation<'g>> {
        let step = shared_step(graph);
        let [round, departed] =
            ["round", "departed"].map(|name| coordination_variable(graph, &format!("sync_replicas/{name}")));
        let own_round = graph.local_variable(&format!("round_of_replica_{}", self.replica), -1_i64);
        let (means, bells) = graph.init_scope(|| {
            let means: Vec<_> = grads.iter().map(|&(grad, variable)| Mean::new(variable, grad)).collect();
            (means, (0..self.total_replicas).map(|replica| Bell::new(step, replica)).collect::<Vec<_>>())
        });
        let own_bell = bells[self.replica];
        let catch_up = |after: Operation<'g>| graph.control_dependencies([after], || own_round.assign(round.read()));

        let seen = own_round.read();
        let remedy = "a synchronous update needs a MonitoredSession with the hook of its SyncReplicas";
        let has_joined = basic::assert(math::greater_equal(seen, 0), remedy, &[]);
        let seen = graph.control_dependencies([has_joined], || basic::identity(seen));
        let added: Vec<_> = means.iter().zip(grads).map(|(mean, &(grad, _))| mean.add(grad, seen)).collect();
        let update = catch_up(graph.control_dependencies(added, || own_bell.wait(graph.constant(1))));

        let after = |earlier: Vec<Operation<'g>>, build: &dyn Fn() -> Operation<'g>| {
            graph.colocate_with(step.handle(), || graph.control_dependencies(earlier, build))
        };
        let wake_all = || basic::group(graph, bells.iter().map(|bell| bell.ring()));
        // These run on their own, so they must not wait for what the caller has put before the update.
        let nodes = graph.init_scope(|| {
            let taken: Vec<_> =
                means.iter().map(|mean| (mean.take(self.replicas_to_aggregate), mean.variable)).collect();
            // No variable changes before every mean is there.
            let arrivals = taken.iter().filter_map(|&(grad, _)| match grad {
                Grad::Slices(slices) => Some(slices.values),
                dense => dense.to_dense(),
            });
            let arrived = graph.colocate_with(step.handle(), || basic::group(graph, arrivals));
            let applied = graph.control_dependencies([arrived], || self.optimizer.apply_gradients(&taken))?;
            let counted = after(vec![applied], &|| step.assign_add(1));
            let aggregate = after(vec![after(vec![counted], &|| round.assign_add(1))], &wake_all);

            let first_round = graph.placeholder::<i64>("first_round", PartialShape::SCALAR);
            let cleared = means.iter().map(|mean| mean.clear(first_round - 1)).collect();
            let reset = after(cleared, &|| basic::group(graph, [round.assign(first_round), departed.assign(0)]));
            let spare = self.total_replicas - self.replicas_to_aggregate;
            Ok::<_, tensorweir_core::Error>(Nodes {
                aggregate: aggregate.target()?,
                first_round: first_round.endpoint()?,
                restart: after(vec![reset], &wake_all).target()?,
                join: catch_up(own_bell.wait(own_bell.size())).target()?,
                wake_all: after(Vec::new(), &wake_all).target()?,
                leave: graph
                    .control_dependencies([departed.assign_add(1)], || math::greater(departed.read(), spare))
                    .endpoint()?,
            })
        })?;
        self.nodes.set(Some(nodes));
        update.check()
    }
}

/// The queue on which one worker waits. It holds one token at most, however long that worker is away.
#[derive(Clone, Copy)]
struct Bell<'g>(Output<'g>);

impl<'g> Bell<'g> {
    fn new(beside: Variable<'g>, replica: usize) -> Bell<'g> {
        let graph = beside.graph();
        Bell(graph.colocate_with(beside.handle(), || {
            let node = graph.node_of("FIFOQueueV2").attr("shared_name", format!("sync_replicas/tokens_{replica}"));
            node.attr("component_types", vec![DType::I32]).attr("shapes", vec![PartialShape::SCALAR]).output()
        }))
    }

    fn size(self) -> Output<'g> {
        self.0.graph().node_of("QueueSizeV2").input(self.0).output()
    }

    fn ring(self) -> Operation<'g> {
        let graph = self.0.graph();
        let tokens = array::fill(graph, array::reshape(math::maximum(1 - self.size(), 0), [1]), 0);
        graph.node_of("QueueEnqueueManyV2").input(self.0).inputs([tokens]).operation()
    }

    fn wait(self, tokens: Output<'g>) -> Operation<'g> {
        let node = self.0.graph().node_of("QueueDequeueManyV2").input(self.0).input(tokens);
        node.attr("component_types", vec![DType::I32]).operation()
    }
}
