//! Writing out the calls, conditionals and loops that reach beyond one task, with Switch, Merge and frames.
//!
//! A function's first nodes wait for a *gate*, so all its nodes are dead when that is. An iteration starts only when the
//! effects of the last one are over, as it does when the loop runs on one task.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use tensorweir_core::graph::FunctionBody;
use tensorweir_core::op::{AttrValue, Attrs};
use tensorweir_core::{DType, DeviceSpec, Result, Tensor, ensure};

use super::Tasks;
use crate::execute::Flow;
use crate::plan::{Planning, StepGraph, StepNode, Value, lowered_function, optimize, order};

pub(super) fn expand(mut step: StepGraph, planning: &Planning, tasks: &Tasks) -> Result<StepGraph> {
    let feeds = std::mem::take(&mut step.feeds);
    let args: Vec<_> = (0..feeds.len()).map(Value::Fed).collect();
    let mut expansion = Expansion { planning, tasks, out: StepGraph { feeds, ..StepGraph::default() }, loops: 0 };
    let Spliced { results, targets, .. } = expansion.splice(step, &args, None)?;
    Ok(StepGraph { fetches: results, targets, ..expansion.out })
}

struct Expansion<'a> {
    planning: &'a Planning,
    tasks: &'a Tasks,
    out: StepGraph,
    loops: usize,
}

struct Spliced {
    results: Vec<Value>,
    targets: Vec<usize>,
    /// The nodes that read or change state.
    accesses: Vec<usize>,
}

/// What stands for a node: its outputs, and the node to wait for in its place.
type Replacement = (SmallVec<[Value; 2]>, usize);

fn first(node: usize) -> Value {
    Value::Output { node, index: 0 }
}

fn asks_beyond(function: &FunctionBody, task: &DeviceSpec) -> bool {
    let nodes = function.store().read();
    nodes
        .all()
        .iter()
        .any(|node| !node.device.task_only().admits(task) || node.functions().any(|inner| asks_beyond(inner, task)))
}

impl Expansion<'_> {
    fn splice(&mut self, body: StepGraph, args: &[Value], gate: Option<usize>) -> Result<Spliced> {
        let mut replacements: Vec<Replacement> = Vec::with_capacity(body.nodes.len());
        let (mut back_edges, mut accesses) = (Vec::new(), Vec::new());
        let moved = |value: Value, replacements: &[Replacement]| match value {
            Value::Fed(position) => Some(args[position]),
            Value::Output { node, index } => replacements.get(node).map(|replacement| replacement.0[index]),
        };
        for mut node in body.nodes {
            let is_first = node.predecessors().next().is_none();
            for (index, input) in node.inputs.iter_mut().enumerate() {
                *input = moved(*input, &replacements).unwrap_or_else(|| {
                    back_edges.push((self.out.nodes.len(), index, *input));
                    Value::Fed(usize::MAX)
                });
            }
            node.controls.iter_mut().for_each(|control| *control = replacements[*control].1);
            node.controls.extend(gate.filter(|_| is_first));
            let is_access = node.op().is_stateful() && !node.inputs.is_empty();
            replacements.push(self.replace(node)?);
            accesses.extend(replacements.last().filter(|_| is_access).map(|replacement| replacement.1));
        }
        for (merge, index, value) in back_edges {
            self.out.nodes[merge].inputs[index] = moved(value, &replacements).unwrap_or(value);
        }
        let results = body.fetches.iter().filter_map(|&fetch| moved(fetch, &replacements)).collect();
        Ok(Spliced { results, targets: body.targets.iter().map(|&target| replacements[target].1).collect(), accesses })
    }

    fn replace(&mut self, node: StepNode) -> Result<Replacement> {
        let task = self.tasks.of_device[node.device];
        let spans = || {
            self.homes(&node).any(|home| self.tasks.of_device[home] != task)
                || node.attrs().functions().any(|function| asks_beyond(function, &self.tasks.names[task]))
        };
        match node.op().name() {
            "PartitionedCall" | "StatefulPartitionedCall" if spans() => self.call(&node),
            "If" | "StatelessIf" | "Case" | "StatelessCase" if spans() => self.choose(&node),
            "While" | "StatelessWhile" if spans() => self.repeat(&node),
            _ => {
                let count = node.outputs.len();
                let node = self.push(node);
                Ok(((0..count).map(|index| Value::Output { node, index }).collect(), node))
            }
        }
    }

    /// The devices of the resources that a node takes.
    fn homes<'s>(&'s self, node: &'s StepNode) -> impl Iterator<Item = usize> {
        let producers = node.inputs.iter().filter_map(|&input| Some((input.producer()?, input)));
        producers.filter(|&(_, input)| self.dtype(input) == DType::Resource).map(|(at, _)| self.out.nodes[at].device)
    }

    /// A resource never leaves its task, so a node that takes one goes there.
    fn push(&mut self, mut node: StepNode) -> usize {
        let home = self.homes(&node).next();
        node.device =
            home.filter(|&home| self.tasks.of_device[home] != self.tasks.of_device[node.device]).unwrap_or(node.device);
        self.out.push(node)
    }

    fn dtype(&self, value: Value) -> DType {
        match value {
            Value::Fed(position) => self.out.feeds[position].info().dtype,
            Value::Output { node, index } => self.out.nodes[node].outputs[index],
        }
    }

    fn add(
        &mut self,
        like: &StepNode,
        (op, attrs): (&str, Attrs),
        inputs: &[Value],
        outputs: &[DType],
        controls: &[usize],
    ) -> usize {
        let op = tensorweir_ops::registry().get(op).expect("only standard ops are added");
        let definition = (op, format!("{}/{}", like.name(), op.name()), attrs);
        let mut node = StepNode::inserted(definition, like.source.clone(), outputs.iter().copied(), like.device);
        (node.inputs, node.controls) = (inputs.into(), controls.to_vec());
        self.push(node)
    }

    /// A node of an op with the attribute `T`, which is the type of its first input.
    fn typed(
        &mut self,
        like: &StepNode,
        op: &str,
        inputs: &[Value],
        controls: &[usize],
        more: &[(&'static str, AttrValue)],
    ) -> usize {
        let (dtype, mut attrs) = (self.dtype(inputs[0]), Attrs::new());
        attrs.set("T", dtype);
        more.iter().for_each(|(name, value)| attrs.set(*name, value.clone()));
        let outputs: SmallVec<[DType; 2]> = match op {
            "Switch" => smallvec![dtype, dtype],
            "Merge" => smallvec![dtype, DType::I32],
            "ToBool" | "Equal" | "Less" | "GreaterEqual" => smallvec![DType::Bool],
            _ => smallvec![dtype],
        };
        self.add(like, (op, attrs), inputs, &outputs, controls)
    }

    fn after(&mut self, like: &StepNode, value: Value, controls: &[usize]) -> Value {
        first(self.typed(like, "Identity", &[value], controls, &[]))
    }

    fn merge(&mut self, like: &StepNode, inputs: &[Value]) -> usize {
        self.typed(like, "Merge", inputs, &[], &[("N", inputs.len().into())])
    }

    fn constant(&mut self, like: &StepNode, value: impl Into<Tensor>, controls: &[usize]) -> usize {
        let mut node =
            StepNode::constant(format!("{}/Const", like.name()), value.into(), like.source.clone(), like.device);
        node.controls = controls.to_vec();
        self.out.push(node)
    }

    /// A gate that opens when the node could have started. Waiting for a handle would only cost a message.
    fn entry(&mut self, node: &StepNode) -> usize {
        let mut controls = node.controls.clone();
        for (at, &input) in node.inputs.iter().filter_map(|input| Some((input.producer()?, input))) {
            let producer = &self.out.nodes[at];
            let is_handle =
                producer.inputs.is_empty() && self.dtype(input) == DType::Resource && producer.controls.is_empty();
            match Flow::of(producer) {
                _ if is_handle || producer.is_free_constant() => {}
                Ok(Some(Flow::Enter { is_constant: true })) => {}
                // A control edge from a Switch is alive whichever output is.
                Ok(Some(Flow::Switch)) => controls.extend(self.after(node, input, &[]).producer()),
                _ => controls.push(at),
            }
        }
        self.constant(node, true, &controls)
    }

    fn run(&mut self, node: &StepNode, function: &FunctionBody, args: &[Value], gate: usize) -> Result<Spliced> {
        function.check_types(&args.iter().map(|&arg| self.dtype(arg)).collect::<Vec<_>>(), None)?;
        let (all_args, all_results) = (Vec::from_iter(0..args.len()), Vec::from_iter(0..function.results().len()));
        let body = lowered_function(function, &all_args, &all_results, node, self.planning)?;
        let mut body = optimize::optimize(body, Some(node), self.planning)?;
        order::order_accesses(&mut body);
        self.splice(body, args, Some(gate))
    }

    /// Runs a function that gives the node's outputs. They come when its effects are over.
    fn call_gated(
        &mut self,
        node: &StepNode,
        function: &FunctionBody,
        args: &[Value],
        gate: usize,
    ) -> Result<Replacement> {
        let Spliced { results, targets, accesses } = self.run(node, function, args, gate)?;
        let fits = results.iter().map(|&result| self.dtype(result)).eq(node.outputs.iter().copied());
        ensure!(fits, InvalidArgument, "the results of function {:?} do not fit the node", function.name());
        let done = self.constant(node, true, &[&targets[..], &accesses, &[gate]].concat());
        Ok((results.into_iter().map(|result| self.after(node, result, &[done])).collect(), done))
    }

    fn call(&mut self, node: &StepNode) -> Result<Replacement> {
        let entry = self.entry(node);
        let function: Arc<FunctionBody> = node.attrs().get("f")?;
        self.call_gated(node, &function, &node.inputs, entry)
    }

    fn choose(&mut self, node: &StepNode) -> Result<Replacement> {
        let (entry, choice, attrs) = (self.entry(node), node.inputs[0], node.attrs());
        let mut branches: Vec<(Arc<FunctionBody>, Value, usize)> = Vec::new();
        if let Ok(functions) = attrs.get::<Vec<Arc<FunctionBody>>>("branches") {
            ensure!(!functions.is_empty(), InvalidArgument, "there are no branches");
            let last = functions.len() - 1;
            let compare = |this: &mut Self, op, index: usize| {
                let index = first(this.constant(node, index as i32, &[entry]));
                first(this.typed(node, op, &[choice, index], &[], &[]))
            };
            for (index, function) in functions.into_iter().enumerate() {
                let mut holds = compare(self, if index < last { "Equal" } else { "GreaterEqual" }, index);
                if index == last {
                    let inputs = [holds, compare(self, "Less", 0)];
                    holds = first(self.add(node, ("LogicalOr", Attrs::new()), &inputs, &[DType::Bool], &[]));
                }
                branches.push((function, holds, 1));
            }
        } else {
            let holds = first(self.typed(node, "ToBool", &[choice], &[entry], &[]));
            branches.extend([(attrs.get("then_branch")?, holds, 1), (attrs.get("else_branch")?, holds, 0)]);
        }
        let mut outcomes = Vec::new();
        for (function, holds, index) in branches {
            let taken = Value::Output { node: self.typed(node, "Switch", &[holds, holds], &[], &[]), index };
            let gate = self.typed(node, "Identity", &[taken], &[], &[]);
            outcomes.push(self.call_gated(node, &function, &node.inputs[1..], gate)?);
        }
        let mut merged =
            |pick: &dyn Fn(&Replacement) -> Value| self.merge(node, &Vec::from_iter(outcomes.iter().map(pick)));
        let outputs = (0..node.outputs.len()).map(|index| first(merged(&|outcome| outcome.0[index]))).collect();
        Ok((outputs, merged(&|outcome| first(outcome.1))))
    }

    fn repeat(&mut self, node: &StepNode) -> Result<Replacement> {
        let (condition, body): (Arc<FunctionBody>, Arc<FunctionBody>) =
            (node.attrs().get("cond")?, node.attrs().get("body")?);
        body.check_types(&node.outputs, Some(&node.outputs))?;
        ensure!(condition.results().len() == 1, InvalidArgument, "the condition must give one tensor");
        self.loops += 1;
        let (entry, frame) = (self.entry(node), AttrValue::from(format!("{}/frame_{}", node.name(), self.loops)));
        // The last loop variable is a token, which passes on when an iteration's effects are over.
        let token = node.inputs.len();
        let changing: Vec<usize> = (0..=token).filter(|&at| at == token || !body.passes_on(at)).collect();
        let mut values = Vec::new();
        for (at, &value) in node.inputs.iter().chain([&first(entry)]).enumerate() {
            let is_changing = changing.contains(&at);
            let attrs = [
                ("frame_name", frame.clone()),
                ("is_constant", (!is_changing).into()),
                ("parallel_iterations", 10.into()),
            ];
            let entered = first(self.typed(node, "Enter", &[value], &[entry][..usize::from(is_changing)], &attrs));
            values.push(if is_changing { first(self.merge(node, &[entered, entered])) } else { entered });
        }
        let merges: Vec<usize> = changing.iter().filter_map(|&at| values[at].producer()).collect();
        let gate = merges[merges.len() - 1];
        let Spliced { results, targets, accesses } = self.run(node, &condition, &values[..token], gate)?;
        let holds = first(self.typed(node, "ToBool", &results, &[&targets[..], &accesses, &[gate]].concat(), &[]));
        let goes_on = first(self.add(node, ("LoopCond", Attrs::new()), &[holds], &[DType::Bool], &[]));
        let mut exits = vec![None; token + 1];
        for &at in &changing {
            let switch = self.typed(node, "Switch", &[values[at], goes_on], &[], &[]);
            exits[at] = Some(self.typed(node, "Exit", &[first(switch)], &[], &[]));
            values[at] = Value::Output { node: switch, index: 1 };
        }
        let gate = self.typed(node, "Identity", &[values[token]], &[], &[]);
        let Spliced { mut results, targets, accesses } = self.run(node, &body, &values[..token], gate)?;
        results.push(self.after(node, first(gate), &[targets, accesses].concat()));
        for (&at, merge) in changing.iter().zip(merges) {
            self.out.nodes[merge].inputs[1] = first(self.typed(node, "NextIteration", &[results[at]], &[gate], &[]));
        }
        let done = exits[token].unwrap_or(entry);
        let output =
            |(&input, exit): (&Value, Option<usize>)| exit.map_or_else(|| self.after(node, input, &[done]), first);
        Ok((node.inputs.iter().zip(exits).map(output).collect(), done))
    }
}
