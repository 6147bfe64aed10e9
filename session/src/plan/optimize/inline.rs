//! Replacing calls by the nodes of their functions.
//!
//! The nodes keep the names, and so the state, that they have in a call. An identity with the call's name gives the
//! results once all of them have ended.

use std::sync::Arc;

use tensorweir_core::graph::FunctionBody;
use tensorweir_core::{DType, Tensor};

use super::rewrite::{identity, push_constant, rebuild};
use crate::plan::order::order_accesses;
use crate::plan::{Planning, StepGraph, StepNode, Value, lowered_function};

/// Beyond this the cost of a call is nothing beside that of its nodes.
const MOST_NODES_PER_FUNCTION: usize = 2_000;
const MOST_NODES_PER_STEP: usize = 100_000;

/// The step of a function, and the call's inputs and outputs that its feeds and fetches stand for.
struct Body {
    step: StepGraph,
    args: Vec<usize>,
    /// For each output of the call, the fetch that gives it, or a filler if nothing uses it.
    outputs: Vec<Result<Value, Tensor>>,
}

pub(in crate::plan) fn inline_calls(step: &mut StepGraph, planning: &Planning) {
    inline_within(step, planning, &mut { MOST_NODES_PER_STEP });
}

fn is_call(node: &StepNode) -> bool {
    matches!(node.op().name(), "PartitionedCall" | "StatefulPartitionedCall")
}

fn inline_within(step: &mut StepGraph, planning: &Planning, nodes_left: &mut usize) {
    if !step.nodes.iter().any(is_call) {
        return;
    }
    let (follows_flow, is_used) = (step.follows_flow(), step.used_outputs());
    rebuild(step, |step, old, node| {
        let is_wanted = is_call(&node) && !follows_flow[old];
        match is_wanted.then(|| body_of(&node, &is_used[old], planning, nodes_left)).flatten() {
            Some(body) => splice(step, &node, body),
            None => step.push(node),
        }
    });
}

/// A call that cannot be planned stays, and reports that when it is compiled.
fn body_of(call: &StepNode, is_used: &[bool], planning: &Planning, nodes_left: &mut usize) -> Option<Body> {
    let function: Arc<FunctionBody> = call.attrs().get("f").ok()?;
    let size = function.store().read().all().len();
    *nodes_left = nodes_left.checked_sub(size).filter(|_| size <= MOST_NODES_PER_FUNCTION)?;
    function.check_types(&call.attrs().get::<Vec<DType>>("Tin").ok()?, Some(&call.outputs)).ok()?;
    let results: Vec<usize> = (0..is_used.len()).filter(|&result| is_used[result]).collect();
    let is_needed = function.args_needed_for(results.iter().copied());
    let args: Vec<usize> = (0..is_needed.len()).filter(|&arg| is_needed[arg]).collect();
    let mut step = lowered_function(&function, &args, &results, call, planning).ok()?;
    // Its frames could clash with those of another call, and would slow the whole step down.
    if step.nodes.iter().any(StepNode::is_flow) {
        return None;
    }
    // Behind a node that waits, the caller's step would leave these accesses in no order.
    order_accesses(&mut step);
    inline_within(&mut step, planning, nodes_left);
    let mut fetches = step.fetches.iter().copied();
    let output = |(&is_used, &dtype): (&bool, &DType)| {
        if is_used { fetches.next().map(Ok) } else { Tensor::for_overwrite(dtype, [0]).ok().map(Err) }
    };
    let outputs = is_used.iter().zip(&call.outputs).map(output).collect::<Option<_>>()?;
    Some(Body { step, args, outputs })
}

fn splice(step: &mut StepGraph, call: &StepNode, body: Body) -> usize {
    let name: Arc<str> = call.name().into();
    let has_state = body.step.nodes.iter().any(|node| node.op().is_stateful());
    let start = step.push(start_of(step, call, &body, has_state));
    let first = step.nodes.len();
    let moved = |value: Value| match value {
        Value::Fed(position) => call.inputs[body.args[position]],
        Value::Output { node, index } => Value::Output { node: first + node, index },
    };
    let mut has_started: Vec<bool> = Vec::with_capacity(body.step.nodes.len());
    for mut node in body.step.nodes {
        let follows_start = node.predecessors().any(|earlier| has_started[earlier]);
        let must_follow = (has_state || !call.controls.is_empty()) && node.op().name() != "Const";
        has_started.push(follows_start || must_follow);
        node.inputs.iter_mut().for_each(|input| *input = moved(*input));
        node.controls.iter_mut().for_each(|control| *control += first);
        node.controls.extend((must_follow && !follows_start).then_some(start));
        node.source.calls.push(Arc::clone(&name));
        step.push(node);
    }
    let output = |(index, output): (usize, Result<Value, Tensor>)| match output {
        Ok(value) => moved(value),
        Err(filler) => push_constant(step, call, format!("{name}/_unused_{index}"), filler),
    };
    let outputs: Vec<_> = body.outputs.into_iter().enumerate().map(output).zip(call.outputs.iter().copied()).collect();
    let effects = body.step.targets.iter().map(|target| first + target);
    step.push(identity(call, name.to_string(), outputs, effects.chain((!has_started.contains(&true)).then_some(start))))
}

/// The node that waits for what the call waited for. Nodes without state need wait only for their own arguments.
fn start_of(step: &StepGraph, call: &StepNode, body: &Body, has_state: bool) -> StepNode {
    let mut is_awaited = vec![true; call.inputs.len()];
    for value in body.step.nodes.iter().flat_map(|node| &node.inputs).chain(&body.step.fetches) {
        if let Value::Fed(position) = *value {
            is_awaited[body.args[position]] = has_state;
        }
    }
    let awaited = call.inputs.iter().zip(is_awaited).filter_map(|(&input, is_awaited)| match input {
        Value::Output { node, index } if is_awaited => Some((input, step.nodes[node].outputs[index])),
        _ => None,
    });
    identity(call, format!("{}/_start", call.name()), awaited, call.controls.iter().copied())
}
