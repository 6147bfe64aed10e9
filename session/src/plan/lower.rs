//! Copying the needed nodes into a step graph, with feeds wired in and a read wherever a reference is used as a value.

use foldhash::HashMap;
use tensorweir_core::graph::{NodeId, Nodes, Port};
use tensorweir_core::op::{Attrs, Known};
use tensorweir_core::{DType, Result, bail, ensure};
use tensorweir_ops::state::READ_VARIABLE;

use super::prune::Pruned;
use super::{StepGraph, StepNode, Value};
use crate::request::Request;

pub(super) fn lower(nodes: &Nodes, request: &Request, pruned: &Pruned, devices: &[usize]) -> Result<StepGraph> {
    let step =
        StepGraph { nodes: Vec::with_capacity(devices.len()), feeds: request.feeds.to_vec(), fetches: Vec::new() };
    let mut lowering = Lowering { nodes, fed: &pruned.fed, positions: vec![None; nodes.all().len()], step };
    for (&id, &device) in pruned.needed.iter().zip(devices) {
        lowering.add(id, device).map_err(|error| nodes.blame(error, &nodes[id]))?;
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
    Ok(lowering.step)
}

struct Lowering<'a> {
    nodes: &'a Nodes,
    fed: &'a HashMap<Port, usize>,
    /// Where each node of the graph is in the step.
    positions: Vec<Option<usize>>,
    step: StepGraph,
}

impl Lowering<'_> {
    fn add(&mut self, id: NodeId, device: usize) -> Result<()> {
        let node = &self.nodes[id];
        let mut lowered = StepNode::original(id, node, device);
        // The control inputs that are missing here are fed placeholders.
        lowered.controls = node.controls.iter().filter_map(|&control| self.positions[control]).collect();
        for (index, &port) in node.inputs.iter().enumerate() {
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

    fn value(&self, port: Port) -> Result<Value> {
        match (self.fed.get(&port), self.positions[port.node]) {
            (Some(&position), _) => Ok(Value::Fed(position)),
            (None, Some(node)) => Ok(Value::Output { node, index: port.index }),
            (None, None) => bail!(Unimplemented, "graphs with cycles cannot be run"),
        }
    }

    /// The value behind a variable's handle, read on the variable's device. A fed reference is a value already.
    fn read(&mut self, handle: Value, dtype: DType, on_behalf_of: NodeId, controls: &[usize]) -> Value {
        let Value::Output { node: variable, .. } = handle else { return handle };
        let mut attrs = Attrs::new();
        attrs.set("dtype", dtype);
        let variable = &self.step.nodes[variable];
        let definition = (&READ_VARIABLE, format!("{}/_read", variable.name()), attrs);
        let mut read = StepNode::inserted(definition, on_behalf_of, Some(dtype), variable.device);
        read.inputs.push(handle);
        read.controls = controls.to_vec();
        Value::Output { node: self.step.push(read), index: 0 }
    }
}
