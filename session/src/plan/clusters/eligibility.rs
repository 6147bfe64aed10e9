//! Which nodes XLA can run, as far as that shows before their shapes are known.

use std::sync::Arc;

use foldhash::HashMap;
use tensorweir_core::graph::{FunctionBody, Node};
use tensorweir_core::hlo::Type;
use tensorweir_core::op::Op;
use tensorweir_core::{DType, DeviceSpec, Result, error};

use super::refusal;
use super::stages::Stage;
use crate::plan::{Planning, StepGraph, StepNode, Value};

pub(crate) fn is_accelerator(device: &DeviceSpec) -> bool {
    matches!(device.kind(), Some("TPU" | "XLA_CPU" | "XLA_GPU"))
}

pub(crate) fn is_bound_for_xla(node: &StepNode, planning: &Planning) -> bool {
    !node.xla.is_barred && (node.xla.is_jit || is_accelerator(&planning.devices[node.device]))
}

/// Whether the node computes nothing, so that it does not matter where it runs.
pub(crate) fn is_passive(node: &StepNode) -> bool {
    const OPS: &str = "Const Placeholder PlaceholderV2 PlaceholderWithDefault Identity IdentityN RefIdentity Snapshot \
        StopGradient PreventGradient NoOp VarHandleOp VariableV2 Variable ReadVariableOp AssignVariableOp Assign \
        VarIsInitializedOp IsVariableInitialized DisableCopyOnRead DestroyResourceOp _Send _Recv _HostSend _HostRecv _Signal";
    OPS.split(' ').any(|op| op == node.op().name()) || node.is_flow()
}

/// Whether the function, or one inside it, has a node of this op.
pub(crate) fn has_op(function: &FunctionBody, op: &str) -> bool {
    let nodes = function.store().read();
    nodes.all().iter().any(|node| node.op.name() == op || node.functions().any(|inner| has_op(inner, op)))
}

fn foreign_type(dtypes: impl IntoIterator<Item = DType>) -> Option<String> {
    let is_foreign = |&dtype: &DType| !Type::supports(dtype) && !matches!(dtype, DType::Resource | DType::Variant);
    dtypes.into_iter().find(is_foreign).map(|dtype| format!("XLA has no {dtype} tensors"))
}

/// Why the functions that have been looked into cannot run on a device, or with `None`, under `jit`.
#[derive(Default)]
struct Verdicts<'a>(HashMap<(*const FunctionBody, Option<&'a DeviceSpec>), Option<String>>);

impl<'a> Verdicts<'a> {
    fn of_op<'f>(
        &mut self,
        op: &Op,
        mut functions: impl Iterator<Item = &'f Arc<FunctionBody>>,
        device: Option<&'a DeviceSpec>,
    ) -> Option<String> {
        match op.name() {
            _ if op.is_control() => functions.find_map(|function| self.of_function(function, device)),
            "WeirReplicate" => Some("it is an executable of its own".to_owned()),
            _ => (!op.runs_in_xla()).then(|| "its op has no lowering".to_owned()),
        }
    }

    fn of_function(&mut self, function: &Arc<FunctionBody>, device: Option<&'a DeviceSpec>) -> Option<String> {
        if let Some(known) = self.0.get(&(Arc::as_ptr(function), device)) {
            return known.clone();
        }
        let (nodes, args) = (function.store().read(), function.args().len());
        let roots = function.results().iter().map(|port| port.node).chain(function.effects().iter().copied());
        let is_needed = nodes.ancestors(roots.collect(), |_| true, |_| true);
        let mut obstacle = |node: &Node| match device {
            Some(device) if !node.device.admits(device) && node.op.name() != "Const" => {
                Some(format!("it is on {}", node.device))
            }
            None if node.wants_jit() == Some(false) => Some("it asks not to be compiled".to_owned()),
            _ => foreign_type(node.outputs.iter().map(|output| output.dtype))
                .or_else(|| self.of_op(node.op, node.functions(), device)),
        };
        let mut needed = nodes.all().iter().zip(is_needed).skip(args).filter(|(_, is_needed)| *is_needed);
        let verdict = needed.find_map(|(node, _)| {
            Some(format!("it holds {:?} ({}), and {}", node.name, node.op_name(), obstacle(node)?))
        });
        self.0.insert((Arc::as_ptr(function), device), verdict.clone());
        verdict
    }
}

/// Says for each node whether it is to be in a cluster. One that cannot be gets the reason, and leaves its accelerator.
pub(crate) fn settle(step: &mut StepGraph, planning: &Planning) -> Result<Vec<bool>> {
    let (follows_flow, mut verdicts) = (step.follows_flow(), Verdicts::default());
    let mut is_eligible = vec![false; step.nodes.len()];
    for position in 0..step.nodes.len() {
        let node = &step.nodes[position];
        if !is_bound_for_xla(node, planning) || node.op().name() == "WeirReplicate" {
            continue;
        }
        let device = Some(&*planning.devices[node.device]).filter(|device| is_accelerator(device));
        let dtypes = || node.inputs.iter().map(|&input| step.dtype(input)).chain(node.outputs.iter().copied());
        let reason = match &node.xla.refusal {
            Some(reason) => Some(reason.to_string()),
            None if follows_flow[position] => {
                Some("it follows a Switch or an Enter, which XLA does not have".to_owned())
            }
            None => foreign_type(dtypes()).or_else(|| verdicts.of_op(node.op(), node.attrs().functions(), device)),
        };
        match reason {
            None => is_eligible[position] = !node.is_free_constant(),
            Some(reason) => refuse(&mut step.nodes[position], &reason, planning)?,
        }
    }
    Ok(is_eligible)
}

fn refuse(node: &mut StepNode, reason: &str, planning: &Planning) -> Result<()> {
    node.xla.refusal = refusal(reason);
    let device = &planning.devices[node.device];
    // The nodes in the functions of a call, a conditional or a loop are judged one by one.
    if !is_accelerator(device) || is_passive(node) || node.op().is_control() {
        return Ok(());
    }
    // A node that takes a variable is wherever that is, so its user has no other way to put it on the host.
    if node.xla.is_strict
        && !node.op().signature().0.iter().any(|input| input.ends_with(": resource") || input.contains("Ref("))
    {
        let remedy = "place it on a CPU, or allow soft placement";
        return Err(node
            .source
            .blame(error!(InvalidArgument, "the node cannot run on {device}: {reason}; {remedy}"), &[]));
    }
    let is_its_host = |other: &Arc<DeviceSpec>| other.kind() == Some("CPU") && other.task_only() == device.task_only();
    node.device = planning.devices.iter().position(is_its_host).unwrap_or(node.device);
    Ok(())
}

/// A list cannot enter or leave a cluster. This refuses all nodes that handle one which would, and says if there were any.
pub(super) fn refuse_parted_lists(step: &mut StepGraph, stages: &[Stage], planning: &Planning) -> Result<bool> {
    let (mut neighbours, mut parted) = (vec![Vec::new(); step.nodes.len()], Vec::new());
    let is_list = |value: &&Value| step.dtype(**value) == DType::Variant;
    for (position, node) in step.nodes.iter().enumerate() {
        for producer in node.inputs.iter().filter(is_list).map(|input| input.producer()) {
            if producer.is_none_or(|producer| stages[producer] != stages[position]) {
                parted.push(position);
            }
            neighbours[position].extend(producer);
            producer.into_iter().for_each(|producer| neighbours[producer].push(position));
        }
    }
    parted.extend(step.fetches.iter().filter(is_list).filter_map(|fetch| fetch.producer()));
    let mut has_refused = false;
    while let Some(position) = parted.pop() {
        parted.append(&mut neighbours[position]);
        if stages[position].class.is_some() && step.nodes[position].xla.refusal.is_none() {
            refuse(&mut step.nodes[position], "it handles a list that is also used outside its cluster", planning)?;
            has_refused = true;
        }
    }
    Ok(has_refused)
}
