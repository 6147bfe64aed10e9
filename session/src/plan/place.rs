//! Choosing a device for each node.

use std::sync::Arc;

use super::Planning;
use super::clusters::{Marks, is_accelerator};
use foldhash::HashMap;
use tensorweir_core::graph::{NodeId, Nodes, Port};
use tensorweir_core::wording::listing;
use tensorweir_core::{DType, DeviceSpec, Error, Result, error};

/// Groups the nodes that must share a device, over the whole graph, so that all plans of a session agree on where a
/// variable lives. An op that takes a variable or another resource runs where that lives, whatever it asked for.
pub(crate) struct Placer {
    devices: Vec<Arc<DeviceSpec>>,
    is_soft: bool,
    /// Where a node goes that could go anywhere.
    preferred: usize,
    /// A union-find forest over the nodes seen so far.
    parents: Vec<NodeId>,
    /// For the root of a group, what its members ask for. Once the group is placed, the full name of its device.
    requests: Vec<Arc<DeviceSpec>>,
    /// Nodes that could not join a group. Only the runs that need them fail.
    conflicts: HashMap<NodeId, Error>,
    /// What a node gets unless it says otherwise.
    pub marks: Marks,
}

impl Placer {
    pub fn new(planning: &Planning, preferred: usize) -> Placer {
        let (devices, is_soft) = (planning.devices.clone(), planning.options.soft_placement);
        Placer {
            devices,
            is_soft,
            preferred,
            parents: Vec::new(),
            requests: Vec::new(),
            conflicts: HashMap::default(),
            marks: Marks::of_session(&planning.options),
        }
    }

    /// The index of the device of each needed node.
    pub(super) fn place(&mut self, nodes: &Nodes, needed: &[NodeId]) -> Result<Vec<usize>> {
        self.group_new_nodes(nodes);
        let place_one = |&id: &NodeId| self.device_of(id).map_err(|error| nodes.blame(error, &nodes[id]));
        let mut devices = needed.iter().map(place_one).collect::<Result<Vec<_>>>()?;
        if self.devices.len() > 1 {
            move_constants_to_consumers(nodes, needed, &mut devices);
        }
        Ok(devices)
    }

    fn group_new_nodes(&mut self, nodes: &Nodes) {
        let new = self.parents.len()..nodes.all().len();
        let holds_state = |port: &&Port| nodes.output(**port).is_ref || nodes.output(**port).dtype == DType::Resource;
        let state_inputs = |id: NodeId| {
            let node = &nodes[id];
            // A function may use variables on several devices.
            let inputs = node.inputs.iter().enumerate().filter(|_| node.functions().next().is_none());
            let by_handle = inputs.filter(|(index, port)| !nodes.output(**port).is_ref || node.takes_ref(*index));
            by_handle.map(|(_, port)| port).filter(holds_state).map(|port| port.node)
        };
        let anywhere = Arc::new(DeviceSpec::ANY);
        for id in new.clone() {
            self.parents.push(id);
            self.requests.push(Arc::clone(if state_inputs(id).next().is_some() {
                &anywhere
            } else {
                &nodes[id].device
            }));
        }
        for id in new {
            let anchors = nodes[id].colocated_with().into_iter().filter_map(|name| nodes.id_of(&name));
            for other in state_inputs(id).chain(anchors) {
                if let Err([own, theirs]) = self.unite(id, other)
                    && !self.is_soft
                {
                    let name = &nodes[other].name;
                    let cause = error!(InvalidArgument, "the node is on {own} but must be with {name:?} on {theirs}");
                    self.conflicts.entry(id).or_insert(cause);
                }
            }
        }
    }

    fn root(&mut self, mut id: NodeId) -> NodeId {
        while self.parents[id] != id {
            self.parents[id] = self.parents[self.parents[id]];
            id = self.parents[id];
        }
        id
    }

    /// Joins two groups, or returns their contradicting requests.
    fn unite(&mut self, a: NodeId, b: NodeId) -> Result<(), [Arc<DeviceSpec>; 2]> {
        let (a, b) = (self.root(a), self.root(b));
        if !self.requests[a].admits(&self.requests[b]) {
            return Err([a, b].map(|root| Arc::clone(&self.requests[root])));
        }
        if *self.requests[a] != DeviceSpec::ANY {
            self.requests[b] = Arc::new(self.requests[a].within(&self.requests[b]));
        }
        self.parents[a] = b;
        Ok(())
    }

    fn device_of(&mut self, id: NodeId) -> Result<usize> {
        if let Some(conflict) = self.conflicts.get(&id) {
            return Err(conflict.clone());
        }
        let root = self.root(id);
        let request = &self.requests[root];
        let first_to_meet = |spec: &DeviceSpec| {
            std::iter::once(self.preferred)
                .chain(0..self.devices.len())
                .find(|&device| spec.admits(&self.devices[device]))
        };
        let device = match first_to_meet(request) {
            Some(device) => device,
            None if self.is_soft => first_to_meet(&request.task_only()).unwrap_or(self.preferred),
            None => {
                let remedy = if is_accelerator(request) {
                    "or ask for a real or emulated accelerator"
                } else {
                    "or allow soft placement"
                };
                let devices = listing(&self.devices, 4);
                return Err(error!(InvalidArgument, "there is no device {request}; choose from {devices}, {remedy}"));
            }
        };
        self.requests[root] = Arc::clone(&self.devices[device]);
        Ok(device)
    }
}

/// A constant that asks for no device goes where it is first used, which saves a transfer in every run.
fn move_constants_to_consumers(nodes: &Nodes, needed: &[NodeId], devices: &mut [usize]) {
    let positions: HashMap<NodeId, usize> = needed.iter().enumerate().map(|(position, &id)| (id, position)).collect();
    for (consumer, &id) in needed.iter().enumerate().rev() {
        for port in &nodes[id].inputs {
            let source = &nodes[port.node];
            let is_free = source.op.name() == "Const" && *source.device == DeviceSpec::ANY;
            if let (true, Some(&constant)) = (is_free && source.colocated_with().is_empty(), positions.get(&port.node))
            {
                devices[constant] = devices[consumer];
            }
        }
    }
}
