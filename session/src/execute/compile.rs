//! Making the kernels of a step graph, and numbering its values.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorweir_core::graph::Port;
use tensorweir_core::op::{KernelBody, KernelSetup};
use tensorweir_core::{Result, error};

use super::{Body, Dataflow, Environment, FeedCheck, Profile, Program, StraightLine, Task};
use crate::plan::{StepGraph, StepNode, Value};

impl Program {
    pub fn compile(step: StepGraph, environment: Arc<Environment>) -> Result<Program> {
        let kernels = step.nodes.iter().map(|node| kernel_of(node, &environment)).collect::<Result<Vec<_>>>()?;
        let is_free = |node: &StepNode| node.inputs.is_empty() && node.controls.is_empty();
        let pairs = || step.nodes.iter().zip(&kernels);
        let constant_count =
            pairs().filter(|(node, kernel)| is_free(node) && matches!(kernel, KernelBody::Constant(_))).count();
        let mut value_count = (step.feeds.len() + constant_count) as u32;
        let (mut constants, mut tasks) = (Vec::new(), Vec::new());
        let mut first_outputs: Vec<u32> = Vec::with_capacity(step.nodes.len());
        let mut task_of: Vec<Option<u32>> = Vec::with_capacity(step.nodes.len());
        let number = |first_outputs: &[u32], value: &Value| match *value {
            Value::Fed(position) => position as u32,
            Value::Output { node, index } => first_outputs[node] + index as u32,
        };
        for (position, (node, kernel)) in step.nodes.iter().zip(kernels).enumerate() {
            let body = match kernel {
                KernelBody::Constant(value) if is_free(node) => {
                    first_outputs.push((step.feeds.len() + constants.len()) as u32);
                    task_of.push(None);
                    constants.push(value);
                    continue;
                }
                KernelBody::Constant(value) => Body::Immediate(Box::new(move |cx| {
                    cx.output(0, value.clone());
                    Ok(())
                })),
                KernelBody::Immediate(run) => Body::Immediate(run),
                KernelBody::Waiting(start) => Body::Waiting(start),
            };
            let mut predecessors: SmallVec<[u32; 4]> = node.predecessors().filter_map(|node| task_of[node]).collect();
            predecessors.sort_unstable();
            predecessors.dedup();
            task_of.push(Some(tasks.len() as u32));
            first_outputs.push(value_count);
            tasks.push(Task {
                body,
                inputs: node.inputs.iter().map(|input| number(&first_outputs, input)).collect(),
                first_output: value_count,
                output_dtypes: node.outputs.clone(),
                predecessors,
                node: position as u32,
            });
            value_count += node.outputs.len() as u32;
        }
        let fetches: Vec<u32> = step.fetches.iter().map(|fetch| number(&first_outputs, fetch)).collect();
        let constant_values = step.feeds.len()..step.feeds.len() + constants.len();
        let never_waits = tasks.iter().all(|task| matches!(task.body, Body::Immediate(_)));
        Ok(Program {
            feeds: step.feeds.iter().map(|&port| feed_check(port, &environment)).collect(),
            straight_line: never_waits
                .then(|| StraightLine::new(&tasks, &fetches, constant_values, value_count as usize)),
            dataflow: Dataflow::new(&tasks, &fetches, value_count as usize),
            profile: Profile::new(tasks.len()),
            nodes: step.nodes,
            environment,
            constants,
            tasks,
            fetches,
        })
    }
}

fn kernel_of(node: &StepNode, environment: &Environment) -> Result<KernelBody> {
    let setup = KernelSetup::new(node.name(), node.attrs(), &environment.devices[node.device]);
    let checked = |kernel| match kernel {
        KernelBody::Constant(value) if node.outputs[..] != [value.dtype()] => {
            Err(error!(Internal, "the kernel's constant does not fit the op's outputs"))
        }
        kernel => Ok(kernel),
    };
    node.op().make_kernel(&setup).and_then(|kernel| checked(kernel.into_body())).map_err(|error| {
        let nodes = environment.store.read();
        nodes.blame(error, &nodes[node.source])
    })
}

fn feed_check(port: Port, environment: &Environment) -> FeedCheck {
    let nodes = environment.store.read();
    let info = nodes.output(port);
    FeedCheck { port, dtype: info.is_typed.then_some(info.dtype), shape: info.shape.clone() }
}
