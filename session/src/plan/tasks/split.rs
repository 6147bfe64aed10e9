//! Writing each task's nodes as a `GraphDef` that TensorFlow's workers take too, with Send and Recv between the tasks.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tensorweir_core::graph::{Exporter, GraphStore};
use tensorweir_core::op::{AttrValue, Attrs};
use tensorweir_core::proto::{GraphProto, NodeDef};
use tensorweir_core::{DType, DeviceSpec, Result, Tensor, error};

use super::Tasks;
use super::loops::Loops;
use crate::cluster::{Part, Route, SplitStep};
use crate::execute::Flow;
use crate::plan::clusters::is_accelerator;
use crate::plan::transfer_ops::{HOPS, IS_ALIVE};
use crate::plan::{StepGraph, StepNode, Value};

/// Up to this size, a constant is copied to the tasks that use it, and not sent in each step.
const MOST_COPIED_ELEMENTS: usize = 1 << 14;

pub(super) fn split(
    mut step: StepGraph,
    store: &GraphStore,
    devices: &[Arc<DeviceSpec>],
    tasks: &Tasks,
    incarnations: &[u64],
) -> Result<SplitStep> {
    keep_loop_edges_whole(&mut step);
    let mut splitter = Splitter {
        step: &step,
        devices,
        tasks,
        incarnations,
        loops: Loops::of(&step)?,
        has_flow: step.nodes.iter().any(StepNode::is_flow),
        hops: hops_before(&step, tasks),
        names: Vec::new(),
        taken: HashSet::default(),
        drafts: tasks.names.iter().map(|_| Draft::default()).collect(),
        reached: HashMap::default(),
        heads: HashMap::default(),
    };
    // State goes by a node's name, so the user's nodes keep theirs.
    let mut names = vec![String::new(); step.nodes.len()];
    for is_original in [true, false] {
        let chosen = step.nodes.iter().zip(&mut names).filter(|(node, _)| node.is_original() == is_original);
        chosen.for_each(|(node, name)| *name = splitter.unique(node.name()));
    }
    splitter.names = names;
    for (position, node) in step.nodes.iter().enumerate() {
        splitter
            .write(position, splitter.names[position].clone(), node.device)
            .map_err(|error| node.source.blame(error, &[]))?;
    }
    let mut fed_fetches = Vec::new();
    for (position, &fetch) in step.fetches.iter().enumerate() {
        match fetch {
            Value::Fed(feed) => fed_fetches.push((position, feed)),
            Value::Output { node, index } => splitter.fetch(position, node, index)?,
        }
    }
    let part = |(task, Draft { nodes, exporter, has_functions, feeds, fetches }): (&DeviceSpec, Draft)| {
        let graph = match has_functions {
            true => store.read().graph_def_of(nodes, exporter).into_proto(),
            false => GraphProto { node: nodes, ..GraphProto::current() },
        };
        Part { task: task.clone(), graph, feeds, fetches }
    };
    let parts =
        tasks.names.iter().zip(splitter.drafts).filter(|(_, draft)| !draft.nodes.is_empty()).map(part).collect();
    Ok(SplitStep { parts, fed_fetches, fetch_count: step.fetches.len() })
}

/// A Recv in a loop expects a tensor in every iteration, which a back edge does not bring in the first.
fn keep_loop_edges_whole(step: &mut StepGraph) {
    for merge in 0..step.nodes.len() {
        let late: Vec<_> = step.nodes[merge].predecessors().filter(|&next| next > merge).collect();
        late.into_iter().for_each(|next| step.nodes[next].device = step.nodes[merge].device);
    }
}

/// For each node, the most transfers between tasks on any path to it, unless it may be waiting for another node.
fn hops_before(step: &StepGraph, tasks: &Tasks) -> Vec<Option<usize>> {
    let mut hops: Vec<Option<usize>> = Vec::with_capacity(step.nodes.len());
    for node in &step.nodes {
        let crosses = |earlier: usize| tasks.of_device[step.nodes[earlier].device] != tasks.of_device[node.device];
        let through = |most: usize, earlier| Some(most.max((*hops.get(earlier)?)? + usize::from(crosses(earlier))));
        let most =
            node.predecessors().try_fold(0, through).filter(|_| !node.may_wait() || node.op().needs_no_other_node());
        hops.push(most);
    }
    hops
}

#[derive(Default)]
struct Draft {
    nodes: Vec<NodeDef>,
    exporter: Exporter,
    has_functions: bool,
    feeds: Vec<(usize, String)>,
    fetches: Vec<(usize, String)>,
}

/// A tensor, or the end of a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Edge {
    Data(Value),
    Control(usize),
}

struct Splitter<'a> {
    step: &'a StepGraph,
    devices: &'a [Arc<DeviceSpec>],
    tasks: &'a Tasks,
    incarnations: &'a [u64],
    loops: Loops,
    has_flow: bool,
    hops: Vec<Option<usize>>,
    names: Vec<String>,
    taken: HashSet<String>,
    drafts: Vec<Draft>,
    /// The input that stands for an edge on a task other than its producer's.
    reached: HashMap<(Edge, usize), String>,
    /// For a loop and a task, the control input that comes once in each iteration there.
    heads: HashMap<(usize, usize), String>,
}

fn attrs<const N: usize>(entries: [(&'static str, AttrValue); N]) -> Attrs {
    entries.into_iter().fold(Attrs::new(), |mut attrs, (name, value)| (attrs.set(name, value), attrs).1)
}

fn tensor_name(node: &str, index: usize) -> String {
    if index == 0 { node.to_owned() } else { format!("{node}:{index}") }
}

impl Splitter<'_> {
    fn unique(&mut self, wish: &str) -> String {
        let mut name = wish.replace(':', "_");
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.taken.len());
        }
        name
    }

    fn put(&mut self, device: usize, name: String, op: &str, input: Vec<String>, attrs: &Attrs) -> Result<String> {
        let draft = &mut self.drafts[self.tasks.of_device[device]];
        draft.has_functions |= attrs.functions().next().is_some();
        let mut attr = draft.exporter.attrs(attrs, usize::MAX)?;
        // Placement is settled, and hints about shapes are of no more use.
        attr.remove("_class");
        draft.nodes.push(NodeDef {
            name: name.clone(),
            op: op.to_owned(),
            input,
            device: self.devices[device].to_string(),
            attr,
        });
        Ok(name)
    }

    fn add(&mut self, device: usize, wish: &str, op: &str, input: Vec<String>, attrs: &Attrs) -> Result<String> {
        let name = self.unique(wish);
        self.put(device, name, op, input, attrs)
    }

    fn signal(&mut self, device: usize, wish: &str, input: Vec<String>) -> Result<String> {
        self.add(
            device,
            wish,
            "Const",
            input,
            &attrs([("dtype", DType::F32.into()), ("value", Tensor::zeros::<f32>([0]).into())]),
        )
    }

    /// Writes a node of the step, or a copy of it.
    fn write(&mut self, position: usize, name: String, device: usize) -> Result<String> {
        let node = &self.step.nodes[position];
        let edges =
            node.inputs.iter().map(|&input| Edge::Data(input)).chain(node.controls.iter().map(|&at| Edge::Control(at)));
        let mut input = edges.map(|edge| self.reach(edge, device)).collect::<Result<Vec<_>>>()?;
        input[node.inputs.len()..].sort_unstable();
        let is_of_reference = |&input: &Value| matches!(input, Value::Output { node, index } if self.step.nodes[node].gives_reference(index));
        // Planning reads a reference as it reads a resource, and leaves out the attributes that it does not need.
        let (op, own) = match node.op().name() {
            op if node.is_original() => (op, None),
            "ReadVariableOp" if node.inputs.iter().any(is_of_reference) => ("Identity", Some(node.outputs[0].into())),
            op @ "Identity" => (op, Some(node.outputs[0].into())),
            op @ "IdentityN" => (op, Some(node.outputs[..].into())),
            op => (op, None),
        };
        let mut all = own.map_or_else(|| node.attrs().clone(), |types| attrs([("T", types)]));
        if is_accelerator(&self.devices[device]) {
            node.xla.write_to(&mut all);
        }
        self.put(device, name, op, input, &all)
    }

    /// The input by which a node on `device` gets `edge`.
    fn reach(&mut self, edge: Edge, device: usize) -> Result<String> {
        let task = self.tasks.of_device[device];
        let named = |node: &str| match edge {
            Edge::Data(Value::Output { index, .. }) => tensor_name(node, index),
            _ => format!("^{node}"),
        };
        if let Some(known) = self.reached.get(&(edge, task)) {
            return Ok(known.clone());
        }
        let input = match edge {
            Edge::Data(Value::Fed(position)) => self.feed(position, device)?,
            Edge::Data(Value::Output { node, .. }) | Edge::Control(node) => {
                let producer = &self.step.nodes[node];
                if self.tasks.of_device[producer.device] == task {
                    return Ok(named(&self.names[node]));
                }
                // An Enter's value crosses before the loop: a variable comes only once, and a constant need not again.
                let is_enter =
                    matches!(Flow::of(producer)?, Some(Flow::Enter { .. })) && producer.outputs[0] != DType::Resource;
                let is_small = |value: Tensor| value.len() <= MOST_COPIED_ELEMENTS;
                if is_enter || (producer.is_free_constant() && producer.attrs().get("value").is_ok_and(is_small)) {
                    let name = self.unique(producer.name());
                    named(&self.write(node, name, device)?)
                } else {
                    self.transfer(edge, node, device)?
                }
            }
        };
        self.reached.insert((edge, task), input.clone());
        Ok(input)
    }

    fn route(&self, tensor: String, from: usize, to: usize) -> Route {
        Route {
            tensor,
            from: self.devices[from].to_string(),
            incarnation: self.incarnations[from],
            to: self.devices[to].to_string(),
        }
    }

    fn transfer(&mut self, edge: Edge, node: usize, to: usize) -> Result<String> {
        let (from, name) = (self.step.nodes[node].device, self.names[node].clone());
        let heads =
            self.loops.of_outputs[node].map(|inside| self.head(inside, from).and_then(|_| self.head(inside, to)));
        let head = heads.transpose()?;
        // The head of a loop needs the loop's condition, which may be this very edge.
        if let Some(known) = self.reached.get(&(edge, self.tasks.of_device[to])) {
            return Ok(known.clone());
        }
        let (sent, dtype) = match edge {
            Edge::Data(Value::Output { index, .. }) => {
                (tensor_name(&name, index), self.step.nodes[node].outputs[index])
            }
            _ => (self.signal(from, &format!("{name}/_signal"), vec![format!("^{name}")])?, DType::F32),
        };
        if dtype == DType::Resource {
            return Err(error!(
                Unimplemented,
                "the resource {name:?} is on {}, and cannot be used on another task", self.devices[from]
            ));
        }
        let route = self.route(format!("edge_{}_{name}", self.taken.len()), from, to);
        self.add(from, &format!("{name}/_send"), "_Send", vec![sent], &route.attrs("T", dtype))?;
        let mut receive = route.attrs("tensor_type", dtype);
        receive.set(IS_ALIVE, !self.has_flow);
        self.hops[node].into_iter().for_each(|hops| receive.set(HOPS, hops + 1));
        let received = self.add(to, &format!("{name}/_recv"), "_Recv", Vec::from_iter(head), &receive)?;
        if let Edge::Data(_) = edge {
            return Ok(received);
        }
        // In TensorFlow, a control edge from a Recv does not pass deadness on.
        let arrived =
            self.add(to, &format!("{name}/_arrived"), "Identity", vec![received], &attrs([("T", dtype.into())]))?;
        Ok(format!("^{arrived}"))
    }

    /// Gives the task of `device` a loop of its own, which follows the condition of the real one.
    fn head(&mut self, inside: usize, device: usize) -> Result<String> {
        let key = (inside, self.tasks.of_device[device]);
        if let Some(known) = self.heads.get(&key) {
            return Ok(known.clone());
        }
        let own = &self.loops.all[inside];
        let (frame, parallel, parent) = (own.name.clone(), own.parallel_iterations, own.parent);
        let condition =
            own.condition.ok_or_else(|| error!(InvalidArgument, "loop {frame:?} spans tasks, but has no LoopCond"))?;
        let [merge, next] =
            ["merge", "next"].map(|part| self.unique(&format!("{}/_cloop_{part}", self.names[condition])));
        self.heads.insert(key, format!("^{merge}"));
        let outer = parent.map(|parent| self.head(parent, device)).transpose()?;
        let (float, start) = (
            ("T", AttrValue::from(DType::F32)),
            self.signal(device, &format!("{merge}/start"), Vec::from_iter(outer))?,
        );
        let enter = attrs([
            float.clone(),
            ("frame_name", frame.into()),
            ("is_constant", false.into()),
            ("parallel_iterations", parallel.into()),
        ]);
        let enter = self.add(device, &format!("{merge}/enter"), "Enter", vec![start], &enter)?;
        self.put(device, merge.clone(), "Merge", vec![enter, next.clone()], &attrs([float.clone(), ("N", 2.into())]))?;
        let inputs = vec![merge.clone(), self.reach(Edge::Data(Value::Output { node: condition, index: 0 }), device)?];
        let switch = self.add(device, &format!("{merge}/switch"), "Switch", inputs, &attrs([float.clone()]))?;
        self.put(device, next, "NextIteration", vec![tensor_name(&switch, 1)], &attrs([float]))?;
        Ok(format!("^{merge}"))
    }

    /// Feeds and fetches travel with the request that runs a task's graph.
    fn feed(&mut self, position: usize, device: usize) -> Result<String> {
        let (feed, task) = (&self.step.feeds[position], self.tasks.of_device[device]);
        let route = self.route(format!("feed_{position}"), device, device);
        self.drafts[task].feeds.push((position, route.key()));
        let mut receive = route.attrs("tensor_type", feed.info().dtype);
        receive.set("client_terminated", true);
        self.add(device, &feed.name(), "_Recv", Vec::new(), &receive)
    }

    fn fetch(&mut self, position: usize, node: usize, index: usize) -> Result<()> {
        let (producer, name) = (&self.step.nodes[node], tensor_name(&self.names[node], index));
        if self.loops.of_outputs[node].is_some() {
            return Err(producer
                .source
                .blame(error!(InvalidArgument, "a tensor inside a loop cannot be fetched"), &[]));
        }
        let route = self.route(format!("fetch_{position}_{name}"), producer.device, producer.device);
        self.drafts[self.tasks.of_device[producer.device]].fetches.push((position, route.key()));
        let mut send = route.attrs("T", producer.outputs[index]);
        send.set("client_terminated", true);
        self.add(producer.device, &format!("{name}/_fetch"), "_Send", vec![name], &send).map(drop)
    }
}
