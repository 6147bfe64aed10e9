//! Making the kernels of a step graph, and numbering its values.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorweir_core::op::{InputSlot, KernelBody, KernelSetup};
use tensorweir_core::{Result, Tensor, error};

use super::{
    Body, Dependents, Environment, FeedCheck, Flow, FrameLayout, Launch, Nested, Profile, Program, StraightLine, Task,
    Transfer, hints, routine, stretch,
};
use crate::plan::{Pass, Replicas, StepGraph, StepNode, Value};

/// A constant that waits for nothing needs no task.
enum Compiled {
    Constant(Tensor),
    Task(Body),
}

/// The numbers of a step's values, and the task of each of its nodes.
struct Numbering {
    first_outputs: Vec<u32>,
    tasks: Vec<Option<u32>>,
    value_count: usize,
}

impl Numbering {
    fn new(step: &StepGraph, compiled: &[Compiled]) -> Numbering {
        let constant_count = compiled.iter().filter(|node| matches!(node, Compiled::Constant(_))).count();
        let (mut next_constant, mut next_task) = (step.feeds.len(), 0);
        let mut numbering =
            Numbering { first_outputs: Vec::new(), tasks: Vec::new(), value_count: next_constant + constant_count };
        for (node, compiled) in step.nodes.iter().zip(compiled) {
            let is_task = matches!(compiled, Compiled::Task(_));
            let next = if is_task { &mut numbering.value_count } else { &mut next_constant };
            numbering.first_outputs.push(*next as u32);
            *next += node.outputs.len();
            numbering.tasks.push(is_task.then_some(next_task));
            next_task += u32::from(is_task);
        }
        numbering
    }

    fn of(&self, value: &Value) -> u32 {
        match *value {
            Value::Fed(position) => position as u32,
            Value::Output { node, index } => self.first_outputs[node] + index as u32,
        }
    }

    fn task(&self, position: usize, node: &StepNode, body: Body) -> Task {
        let mut predecessors: SmallVec<[u32; 4]> = node.predecessors().filter_map(|node| self.tasks[node]).collect();
        predecessors.sort_unstable();
        predecessors.dedup();
        Task {
            body,
            inputs: node.inputs.iter().map(|input| self.of(input)).collect(),
            first_output: self.first_outputs[position],
            output_dtypes: node.outputs.clone(),
            predecessors,
            node: position as u32,
        }
    }
}

impl Program {
    /// A replicated computation, with nodes of its own for each replica.
    pub fn of_each_replica(node: &StepNode, environment: &Environment) -> Result<Arc<Program>> {
        let step = Replicas::of(node, &environment.planning)?.written_out(&environment.planning)?;
        Program::compile(step, environment).map(Arc::new)
    }

    pub fn compile(step: StepGraph, environment: &Environment) -> Result<Program> {
        let options = &environment.planning.options;
        let skips_unused = options.optimize && !options.disabled_passes.contains(&Pass::DeadNodes);
        let (steady_nodes, mut is_target) = (hints::steady_nodes(&step), vec![false; step.nodes.len()]);
        step.targets.iter().for_each(|&target| is_target[target] = true);
        let compile = |(position, is_used): (usize, SmallVec<[bool; 8]>)| {
            let (node, is_unused) = (&step.nodes[position], !is_target[position] && is_used[..] == [false]);
            match compile_node(node, &is_used, &steady_nodes, environment) {
                Ok(Compiled::Task(Body::Immediate(kernel))) if skips_unused && is_unused => {
                    Ok(Compiled::Task(Body::Immediate(hints::without_result(node, kernel))))
                }
                compiled => compiled.map_err(|error| node.source.blame(error, &[])),
            }
        };
        let compiled = (0..).zip(step.used_outputs()).map(compile).collect::<Result<Vec<_>>>()?;
        let numbering = Numbering::new(&step, &compiled);
        let (mut constants, mut tasks) = (Vec::new(), Vec::new());
        for (position, compiled) in compiled.into_iter().enumerate() {
            match compiled {
                Compiled::Constant(value) => constants.push(value),
                Compiled::Task(body) => tasks.push(numbering.task(position, &step.nodes[position], body)),
            }
        }
        let fetches: Vec<u32> = step.fetches.iter().map(|fetch| numbering.of(fetch)).collect();
        let constant_values = step.feeds.len()..step.feeds.len() + constants.len();
        let may_be_dead = |task: &Task| matches!(&task.body, Body::Transfer(transfer) if transfer.may_bring_dead);
        let has_frames = tasks.iter().any(|task| matches!(task.body, Body::Flow(_)) || may_be_dead(task));
        let has_fixed_order =
            !has_frames && !tasks.iter().any(|task| task.body.waits() || matches!(task.body, Body::Transfer(_)));
        let controls = |task: &Task| {
            let controls = step.nodes[task.node as usize].controls.iter();
            controls.filter_map(|&node| Some(numbering.tasks[node]? as usize)).collect()
        };
        let widest = tasks.iter().map(|task| task.inputs.len() + task.output_dtypes.len()).max().unwrap_or(0) as u32;
        Ok(Program {
            feeds: step.feeds.iter().map(|feed| FeedCheck::of(feed.clone())).collect(),
            straight_line: has_fixed_order.then(|| {
                let stretches =
                    if options.optimize { stretch::find(&tasks, &step.nodes, &constant_values) } else { Vec::new() };
                StraightLine::new(&tasks, &fetches, constant_values, numbering.value_count).with_stretches(stretches)
            }),
            frames: has_frames.then(|| FrameLayout::new(&tasks, &step.nodes, controls, &fetches)).transpose()?,
            dependents: Dependents::new(&tasks, &fetches, numbering.value_count),
            own_inputs: (0..widest).map(|index| InputSlot { index, is_last_use: true }).collect(),
            own_slots: (0..widest).collect(),
            profile: Profile::new(tasks.len(), step.nodes.iter().any(|node| !node.has_standard_op())),
            reported_to: 0.into(),
            nodes: step.nodes,
            fetched: step.fetches,
            devices: environment.planning.devices.clone(),
            emulates_tpu: environment.planning.options.accelerators.iter().any(|own| own.topology().is_emulated()),
            pool: Arc::clone(&environment.pool),
            scheduling: environment.scheduling,
            constants,
            tasks,
            fetches,
        })
    }
}

fn compile_node(
    node: &StepNode,
    is_used: &[bool],
    steady_nodes: &[bool],
    environment: &Environment,
) -> Result<Compiled> {
    if let Some(flow) = Flow::of(node)? {
        return Ok(Compiled::Task(Body::Flow(flow)));
    }
    if let Some(transfer) = Transfer::of(node)? {
        return Ok(Compiled::Task(Body::Transfer(Box::new(transfer))));
    }
    if let Some(cluster) = node.cluster() {
        return Ok(Compiled::Task(Body::Launch(Box::new(Launch::new(cluster, node.device, environment)?))));
    }
    if let Some(nested) = Nested::of(node, is_used, environment)? {
        return Ok(Compiled::Task(if node.may_wait() {
            Body::Detached(Arc::new(nested))
        } else {
            Body::Nested(Box::new(nested))
        }));
    }
    let routines = |function: &_| routine::plan(function, node, environment);
    let setup = KernelSetup::new(node.name(), node.attrs(), &environment.devices[node.device]).with_routines(&routines);
    let setup = setup.with_steady_inputs(node.inputs.iter().map(|&input| hints::is_steady_value(input, steady_nodes)));
    Ok(Compiled::Task(match node.op().make_kernel(&setup)?.into_body() {
        KernelBody::Constant(value) if node.outputs[..] != [value.dtype()] => {
            return Err(error!(Internal, "the kernel's constant does not fit the op's outputs"));
        }
        KernelBody::Constant(value) if node.predecessors().next().is_none() => return Ok(Compiled::Constant(value)),
        KernelBody::Constant(value) => Body::Immediate(Box::new(move |cx| {
            cx.output(0, value.clone());
            Ok(())
        })),
        KernelBody::Immediate(run) => Body::Immediate(run),
        KernelBody::Waiting(start) => Body::Waiting(start),
    }))
}
