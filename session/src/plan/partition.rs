//! Cutting the edges between devices, and joining their ends with Send and Recv.

use std::sync::Arc;

use foldhash::HashMap;
use tensorweir_core::op::{Attrs, Op};
use tensorweir_core::{DType, DeviceSpec};

use super::transfer_ops::{IS_ALIVE, RECV, SEND, SIGNAL};
use super::{StepGraph, StepNode, Value};
use crate::cluster::Route;

/// Afterwards the nodes of each device form a graph of their own. A tensor goes to each destination once, however
/// many nodes use it there.
pub(super) fn join_devices(step: StepGraph, devices: &[Arc<DeviceSpec>]) -> StepGraph {
    // Frames are scheduled as one graph, in which the devices of a process hand tensors over directly.
    if step.nodes.windows(2).all(|pair| pair[0].device == pair[1].device) || step.nodes.iter().any(StepNode::is_flow) {
        return step;
    }
    let joined = StepGraph { feeds: step.feeds, ..StepGraph::default() };
    let mut joiner = Joiner { devices, joined, positions: Vec::new(), receivers: HashMap::default() };
    for mut node in step.nodes {
        for input in &mut node.inputs {
            if let Value::Output { node: producer, index } = *input {
                let (producer, index) = joiner.reach(producer, Some(index), node.device);
                *input = Value::Output { node: producer, index };
            }
        }
        for control in &mut node.controls {
            *control = joiner.reach(*control, None, node.device).0;
        }
        let position = joiner.joined.push(node);
        joiner.positions.push(position);
    }
    let fetches = step.fetches.iter().map(|fetch| fetch.moved(&joiner.positions)).collect();
    let targets = step.targets.iter().map(|&target| joiner.positions[target]).collect();
    StepGraph { fetches, targets, ..joiner.joined }
}

struct Joiner<'a> {
    devices: &'a [Arc<DeviceSpec>],
    joined: StepGraph,
    /// The new position of each node so far.
    positions: Vec<usize>,
    /// By producer, output (none for a control edge) and destination.
    receivers: HashMap<(usize, Option<usize>, usize), usize>,
}

impl Joiner<'_> {
    /// The node and output on `device` that stand for an output of `producer`, or for its having ended.
    fn reach(&mut self, producer: usize, output: Option<usize>, device: usize) -> (usize, usize) {
        let producer = self.positions[producer];
        if self.joined.nodes[producer].device == device {
            return (producer, output.unwrap_or(0));
        }
        if let Some(&receiver) = self.receivers.get(&(producer, output, device)) {
            return (receiver, 0);
        }
        let receiver = self.add_transfer(producer, output, device);
        self.receivers.insert((producer, output, device), receiver);
        (receiver, 0)
    }

    fn add_transfer(&mut self, producer: usize, output: Option<usize>, to: usize) -> usize {
        let node = &self.joined.nodes[producer];
        let (name, source, from) = (node.name().to_owned(), node.source.clone(), node.device);
        let dtype = output.map_or(DType::F32, |index| node.outputs[index]);
        let sent = output.map(|index| Value::Output { node: producer, index }).unwrap_or_else(|| {
            let mut signal = StepNode::inserted(
                (&SIGNAL, format!("{name}/_signal"), Attrs::new()),
                source.clone(),
                Some(dtype),
                from,
            );
            signal.controls.push(producer);
            Value::Output { node: self.joined.push(signal), index: 0 }
        });
        let edge = self.receivers.len();
        let [from_name, to_name] = [from, to].map(|device| self.devices[device].to_string());
        let route = Route { tensor: format!("edge_{edge}_{name}"), from: from_name, incarnation: 1, to: to_name };
        let definition = |op: &'static Op, dtype_attr: &'static str| {
            let mut attrs = route.attrs(dtype_attr, dtype);
            attrs.set(IS_ALIVE, true);
            (op, format!("{name}/{}_{edge}", op.name().to_lowercase()), attrs)
        };
        let mut send = StepNode::inserted(definition(&SEND, "T"), source.clone(), None, from);
        let receive = StepNode::inserted(definition(&RECV, "tensor_type"), source, Some(dtype), to);
        send.inputs.push(sent);
        self.joined.push(send);
        self.joined.push(receive)
    }
}
