//! Replicated computations, and writing one out with nodes of its own for each replica.
//!
//! That is how one runs on CPUs, and on an accelerator when the replicas' shapes differ. The copies of a node are side
//! by side, so an exchange between replicas becomes an ordinary node over the copies of its input.

use std::sync::Arc;

use foldhash::HashSet;
use tensorweir_core::graph::FunctionBody;
use tensorweir_core::op::{Attrs, Op};
use tensorweir_core::{DType, Result, Tensor, bail, ensure, error};
use tensorweir_ops::random::REPLICA_SPREAD;

use super::clusters::{has_op, is_accelerator};
use super::{Level, Planning, StepGraph, StepNode, Value, finish, lowered_function, optimize};

const SUM: &str = "CrossReplicaSum";
const CONCAT: &str = "WeirCrossReplicaConcat";
const REPLICA_ID: &str = "XlaReplicaId";

pub(crate) fn exchanges_values(function: &FunctionBody) -> bool {
    has_op(function, SUM) || has_op(function, CONCAT)
}

/// What a `WeirReplicate` node says.
pub(crate) struct Replicas<'a> {
    node: &'a StepNode,
    /// What one replica does.
    pub step: StepGraph,
    pub cores: Vec<usize>,
    /// For how many of the first feeds each replica has an input of its own.
    pub own_args: usize,
}

impl<'a> Replicas<'a> {
    pub fn of(node: &'a StepNode, planning: &Planning) -> Result<Replicas<'a>> {
        let attrs = node.attrs();
        let (function, cores): (Arc<FunctionBody>, Vec<usize>) = (attrs.get("computation")?, attrs.get("cores")?);
        let (own_args, types): (usize, Vec<DType>) = (attrs.get("own_args")?, attrs.get("Tin")?);
        let (args, results) = (function.args().len(), function.results().len());
        let own_count = own_args.checked_mul(cores.len()).filter(|&count| !cores.is_empty() && count <= types.len());
        let fits = own_count.is_some_and(|count| types[..count] == types[..own_args].repeat(cores.len()))
            && node.outputs.len() == results * cores.len()
            && node.outputs[..] == node.outputs[..results].repeat(cores.len());
        ensure!(fits, InvalidArgument, "the inputs and outputs are not those of {} replicas", cores.len());
        function.check_types(
            &[&types[..own_args], &types[own_args * cores.len()..]].concat(),
            Some(&node.outputs[..results]),
        )?;
        let step = lowered_function(&function, &Vec::from_iter(0..args), &Vec::from_iter(0..results), node, planning)?;
        Ok(Replicas { node, step, cores, own_args })
    }

    /// A finished step whose feeds and fetches are the node's inputs and outputs.
    pub fn written_out(mut self, planning: &Planning) -> Result<StepGraph> {
        optimize::inline_calls(&mut self.step, planning);
        let (step, count) = (&self.step, self.cores.len());
        let (own, shared) = step.feeds.split_at(self.own_args);
        let feeds = std::iter::repeat_n(own, count).flatten().chain(shared).cloned().collect();
        let mirrored = (own.len()..step.feeds.len()).filter(|&feed| step.feeds[feed].info().dtype == DType::Resource);
        let mut writer = Writer {
            replicas: &self,
            devices: self.devices(planning)?,
            // Runs that are not written out have drawn from the first streams.
            first_stream: if is_accelerator(&planning.devices[self.node.device]) { count } else { 0 },
            mirrored: mirrored.map(Value::Fed).collect(),
            copies: Vec::new(),
            out: StepGraph { feeds, ..StepGraph::default() },
        };
        for node in &step.nodes {
            let copies = writer.write(node).map_err(|error| node.source.blame(error, &[]))?;
            writer.copies.push(copies);
        }
        let fetches = (0..count).flat_map(|replica| step.fetches.iter().map(move |&fetch| (fetch, replica)));
        let fetches = fetches.map(|(fetch, replica)| writer.value(fetch, replica)).collect();
        let targets = step.targets.iter().flat_map(|&target| writer.copies[target].clone()).collect();
        let written = StepGraph { fetches, targets, ..writer.out };
        finish(optimize::optimize(written, Some(self.node), planning)?, Level::Function, planning)
    }

    fn devices(&self, planning: &Planning) -> Result<Vec<usize>> {
        let own = &planning.devices[self.node.device];
        let device = |&core: &usize| {
            let found = planning.devices.iter().position(|device| {
                (device.task_only(), device.kind(), device.index()) == (own.task_only(), own.kind(), Some(core as u32))
            });
            let (kind, remedy) = (own.kind().unwrap_or_default(), "give the session or the server more devices");
            found.ok_or_else(|| error!(InvalidArgument, "there is no device {kind}:{core} for a replica; {remedy}"))
        };
        self.cores.iter().map(device).collect()
    }
}

struct Writer<'a> {
    replicas: &'a Replicas<'a>,
    devices: Vec<usize>,
    first_stream: usize,
    /// The handles, in one replica's step, of the resources that all replicas share.
    mirrored: HashSet<Value>,
    /// For each node so far, what stands for it in each replica.
    copies: Vec<Vec<usize>>,
    out: StepGraph,
}

impl Writer<'_> {
    fn value(&self, value: Value, replica: usize) -> Value {
        let (own, last) = (self.replicas.own_args, self.devices.len() - 1);
        match value {
            Value::Fed(feed) => Value::Fed(feed + own * if feed < own { replica } else { last }),
            Value::Output { node, index } => Value::Output { node: self.copies[node][replica], index },
        }
    }

    fn write(&mut self, node: &StepNode) -> Result<Vec<usize>> {
        ensure!(!node.is_flow(), Unimplemented, "a replica cannot hold a Switch or a frame");
        let needs_others = |function: &Arc<FunctionBody>| exchanges_values(function) || has_op(function, REPLICA_ID);
        ensure!(
            !node.attrs().functions().any(needs_others),
            Unimplemented,
            "a replica asks for its id or exchanges values inside a branch or loop, which works only on an accelerator, \
            with equal shapes on all cores; do that before or after"
        );
        let all = Vec::from_iter(0..self.devices.len());
        match node.op().name() {
            SUM => {
                let mut copies = all.clone();
                for group in self.groups(node)? {
                    let sum = self.joint("AddN", node, &group, None);
                    group.into_iter().for_each(|replica| copies[replica] = sum);
                }
                Ok(copies)
            }
            CONCAT => {
                let axis = self.constant(node, "axis", 0, 0);
                Ok(vec![self.joint("ConcatV2", node, &all, Some(axis)); all.len()])
            }
            REPLICA_ID => Ok(all.iter().map(|&replica| self.constant(node, "id", replica, replica)).collect()),
            // All replicas would change it alike, so one does, once all have come this far.
            _ if changed_inputs(node).any(|input| self.mirrored.contains(&node.inputs[input])) => {
                let cause = "a branch or loop that changes a mirrored variable cannot give results too";
                ensure!(node.outputs.is_empty(), Unimplemented, "{cause}");
                let controls = node.controls.iter().flat_map(|&control| self.copies[control].clone()).collect();
                let only = self.copy(node, 0);
                self.out.nodes[only].controls = controls;
                Ok(vec![only; all.len()])
            }
            _ => {
                let is_passed_on = |&index: &usize| {
                    node.outputs[index] == DType::Resource
                        && node.inputs.get(index).is_some_and(|input| self.mirrored.contains(input))
                };
                let passed_on = Vec::from_iter((0..node.outputs.len()).filter(is_passed_on));
                let position = self.copies.len();
                self.mirrored.extend(passed_on.into_iter().map(|index| Value::Output { node: position, index }));
                Ok(all.into_iter().map(|replica| self.copy(node, replica)).collect())
            }
        }
    }

    fn copy(&mut self, node: &StepNode, replica: usize) -> usize {
        let mut copy = node.copied(format!("{}/replica_{replica}", node.name()), |attrs| {
            // Two zeros ask for a stream that differs anyway.
            if let (Ok(seed), Ok(seed2)) = (attrs.get::<i64>("seed"), attrs.get::<i64>("seed2"))
                && (seed, seed2) != (0, 0)
            {
                attrs.set("seed", seed ^ REPLICA_SPREAD.wrapping_mul((self.first_stream + replica) as u64) as i64);
            }
        });
        copy.inputs.iter_mut().for_each(|input| *input = self.value(*input, replica));
        copy.controls.iter_mut().for_each(|control| *control = self.copies[*control][replica]);
        if node.device == self.replicas.node.device {
            copy.device = self.devices[replica];
        }
        // An exchange now ends a cluster, and a list that lives across one can only be handled on the host.
        copy.xla.is_strict = false;
        self.out.push(copy)
    }

    fn constant(&mut self, like: &StepNode, name: &str, value: usize, replica: usize) -> usize {
        let (name, value) = (format!("{}/{name}_{replica}", like.name()), Tensor::from(value as i32));
        let mut constant = StepNode::constant(name, value, like.source.clone(), self.devices[replica]);
        constant.xla = like.xla.clone();
        self.out.push(constant)
    }

    /// A node over the first input of `node` in each replica of `group`, and then `last`.
    fn joint(&mut self, op: &str, node: &StepNode, group: &[usize], last: Option<usize>) -> usize {
        let (mut attrs, name) = (Attrs::new(), format!("{}/replica_{}", node.name(), group[0]));
        attrs.set("N", group.len());
        attrs.set("T", node.outputs[0]);
        last.inspect(|_| attrs.set("Tidx", DType::I32));
        let op = tensorweir_ops::registry().get(op).expect("sums and joins are standard ops");
        let mut joint =
            StepNode::inserted((op, name, attrs), node.source.clone(), node.outputs.clone(), self.devices[group[0]]);
        let parts = group.iter().map(|&replica| self.value(node.inputs[0], replica));
        joint.inputs = parts.chain(last.map(|node| Value::Output { node, index: 0 })).collect();
        joint.controls = node.controls.iter().flat_map(|&control| self.copies[control].clone()).collect();
        joint.xla = node.xla.clone();
        self.out.push(joint)
    }

    fn groups(&self, sum: &StepNode) -> Result<Vec<Vec<usize>>> {
        let producer = sum.inputs[1].producer().map(|producer| &self.replicas.step.nodes[producer]);
        let Some(constant) = producer.filter(|producer| producer.op().name() == "Const") else {
            bail!(Unimplemented, "the groups must be a constant that is built inside the replica");
        };
        let (groups, count): (Tensor, _) = (constant.attrs().get("value")?, self.devices.len());
        if groups.is_empty() {
            return Ok(vec![(0..count).collect()]);
        }
        let members: Vec<_> = groups.to_i64s()?.into_iter().map(|member| member as usize).collect();
        let has_each_once = members.len() == count && (0..count).all(|replica| members.contains(&replica));
        ensure!(
            groups.rank() == 2 && has_each_once,
            InvalidArgument,
            "{groups} are not equal groups of {count} replicas"
        );
        Ok(members.chunks(groups.shape()[1]).map(<[usize]>::to_vec).collect())
    }
}

/// The positions of the inputs behind which the node may change a variable.
fn changed_inputs(node: &StepNode) -> impl Iterator<Item = usize> {
    let has_effects = node.op().is_stateful() && !node.is_read_only();
    (0..node.inputs.len())
        .filter(move |&input| has_effects && changes(node.op(), node.attrs(), input, node.inputs.len()))
}

/// Whether a node with effects may change a variable behind one of its `count` inputs.
fn changes(op: &Op, attrs: &Attrs, input: usize, count: usize) -> bool {
    let changes_arg = |function: &Arc<FunctionBody>| {
        // A conditional has its choice before the arguments.
        let Some(arg) = (input + function.args().len()).checked_sub(count) else { return false };
        let (nodes, mut aliases) = (function.store().read(), HashSet::from_iter([arg]));
        nodes.all().iter().enumerate().any(|(id, node)| {
            let taken: Vec<_> = (0..node.inputs.len()).filter(|&at| aliases.contains(&node.inputs[at].node)).collect();
            if !taken.is_empty() && node.op.name() == "Identity" {
                aliases.insert(id);
            }
            node.has_effects() && taken.into_iter().any(|at| changes(node.op, &node.attrs, at, node.inputs.len()))
        })
    };
    op.name().starts_with("Resource") || op.name().ends_with("VariableOp") || attrs.functions().any(changes_arg)
}
