//! Copying the needed nodes into a step graph, with feeds wired in and a read wherever a reference is used as a value.

use std::sync::Arc;

use foldhash::HashMap;
use tensorweir_core::graph::{GraphStore, NodeId, Nodes, Port};
use tensorweir_core::op::{Attrs, Known};
use tensorweir_core::{DType, Result, bail, ensure, error};
use tensorweir_ops::state::READ_VARIABLE;

use super::clusters::Marks;
use super::prune::{Pruned, is_back_edge};
use super::{FedTensor, Source, StepGraph, StepNode, Value};
use crate::request::Request;

pub(super) fn lower(
    store: &Arc<GraphStore>,
    request: &Request,
    pruned: &Pruned,
    devices: &[usize],
    prefix: &str,
    marks: &Marks,
) -> Result<StepGraph> {
    let nodes = &*store.read();
    let feeds = request.feeds.iter().map(|&port| FedTensor { store: Arc::clone(store), port }).collect();
    let step = StepGraph { nodes: Vec::with_capacity(devices.len()), feeds, ..StepGraph::default() };
    let positions = vec![None; nodes.all().len()];
    let mut lowering =
        Lowering { store, nodes, prefix, marks, fed: &pruned.fed, positions, back_edges: Vec::new(), step };
    for (&id, &device) in pruned.needed.iter().zip(devices) {
        lowering.add(id, device).map_err(|error| nodes.blame(error, &nodes[id]))?;
    }
    for (merge, input, port) in std::mem::take(&mut lowering.back_edges) {
        let (Some(position), value) = (lowering.positions[merge], lowering.value(port)?) else { continue };
        if nodes.output(port).dtype != nodes[merge].outputs[0].dtype
            || nodes.output(port).is_ref != nodes[merge].takes_ref(input)
        {
            return Err(nodes.blame(error!(InvalidArgument, "its back edge has another type"), &nodes[merge]));
        }
        lowering.step.nodes[position].inputs[input] = value;
    }
    // These reads come last, so a fetched variable shows the step's updates.
    for fetch in &request.fetches {
        let (info, value) = (nodes.output(fetch.port), lowering.value(fetch.port)?);
        let value = match info.known() {
            Known::Contents(dtype, _) if fetch.is_variable => lowering.read(value, *dtype, fetch.port.node, &[]),
            _ if info.is_ref => lowering.read(value, info.dtype, fetch.port.node, &[]),
            _ => value,
        };
        lowering.step.fetches.push(value);
    }
    lowering.step.targets = request.targets.iter().filter_map(|&target| lowering.positions[target]).collect();
    Ok(lowering.step)
}

struct Lowering<'a> {
    store: &'a Arc<GraphStore>,
    nodes: &'a Nodes,
    prefix: &'a str,
    marks: &'a Marks,
    fed: &'a HashMap<Port, usize>,
    /// Where each node of the graph is in the step.
    positions: Vec<Option<usize>>,
    /// The Merges, their inputs and the tensors, to be joined once all nodes are there.
    back_edges: Vec<(NodeId, usize, Port)>,
    step: StepGraph,
}

impl Lowering<'_> {
    fn add(&mut self, id: NodeId, device: usize) -> Result<()> {
        let node = &self.nodes[id];
        let mut lowered = StepNode::original(self.source(id), node, self.prefix, device);
        lowered.xla = self.marks.for_node(node);
        // The control inputs that are missing here are fed placeholders.
        lowered.controls = node.controls.iter().filter_map(|&control| self.positions[control]).collect();
        for (index, &port) in node.inputs.iter().enumerate() {
            if is_back_edge(self.nodes, id, port) && !self.fed.contains_key(&port) {
                self.back_edges.push((id, index, port));
                lowered.inputs.push(Value::Fed(usize::MAX));
                continue;
            }
            let (info, mut value) = (self.nodes.output(port), self.value(port)?);
            if node.takes_ref(index) {
                let name = || self.nodes.tensor_name(port);
                let is_variable = matches!(value, Value::Output { .. });
                ensure!(is_variable, InvalidArgument, "{:?} cannot be fed, since this node needs the variable", name());
            } else if info.is_ref {
                value = self.read(value, info.dtype, id, &lowered.controls);
            }
            lowered.inputs.push(value);
        }
        self.positions[id] = Some(self.step.push(lowered));
        Ok(())
    }

    fn source(&self, id: NodeId) -> Source {
        Source::new(self.store, id)
    }

    fn value(&self, port: Port) -> Result<Value> {
        match (self.fed.get(&port), self.positions[port.node]) {
            (Some(&position), _) => Ok(Value::Fed(position)),
            (None, Some(node)) => Ok(Value::Output { node, index: port.index }),
            (None, None) => bail!(InvalidArgument, "the graph has a cycle"),
        }
    }

    /// The value behind a variable's handle, read on the variable's device. A fed reference is a value already.
    fn read(&mut self, handle: Value, dtype: DType, on_behalf_of: NodeId, controls: &[usize]) -> Value {
        let Value::Output { node: variable, .. } = handle else { return handle };
        let mut attrs = Attrs::new();
        attrs.set("dtype", dtype);
        let variable = &self.step.nodes[variable];
        let definition = (&READ_VARIABLE, format!("{}/_read", variable.name()), attrs);
        let mut read = StepNode::inserted(definition, self.source(on_behalf_of), Some(dtype), variable.device);
        read.xla = self.marks.for_node(&self.nodes[on_behalf_of]);
        read.inputs.push(handle);
        read.controls = controls.to_vec();
        Value::Output { node: self.step.push(read), index: 0 }
    }
}
