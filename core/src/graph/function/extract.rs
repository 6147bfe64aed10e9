//! Copying a part of a graph into a function.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::FunctionBody;
use crate::graph::{Graph, GraphStore, Node, NodeId, Nodes, Operation, Output, OutputInfo, Port};
use crate::op::{Attrs, Known};
use crate::{Result, error};

/// The part of a graph between `args` and `results`.
pub(super) struct Part<'a> {
    pub args: &'a [Port],
    pub results: &'a [Port],
    pub effects: &'a [NodeId],
    /// Control edges to add, by the node that waits.
    pub more_controls: &'a HashMap<NodeId, Vec<NodeId>>,
    /// Control edges from other nodes are dropped.
    pub is_inside: &'a dyn Fn(NodeId) -> bool,
}

impl Graph {
    /// The function that computes `results` and runs `effects`, given the values of `args`, which may be any tensors.
    #[doc(hidden)]
    pub fn extract(
        &self,
        name: &str,
        args: &[Output<'_>],
        results: &[Output<'_>],
        effects: &[Operation<'_>],
    ) -> Result<Arc<FunctionBody>> {
        let ports = |tensors: &[Output<'_>]| tensors.iter().map(|tensor| tensor.port()).collect::<Result<Vec<_>>>();
        let (args, results) = (&ports(args)?, &ports(results)?);
        let effects = &effects.iter().map(|effect| effect.id()).collect::<Result<Vec<_>>>()?;
        let nodes = self.store.read();
        let is_inside = &|id: NodeId| nodes[id].op.name() != "Placeholder";
        self.extract_part(name, &Part { args, results, effects, more_controls: &HashMap::default(), is_inside })
    }

    pub(super) fn extract_part(&self, name: &str, part: &Part<'_>) -> Result<Arc<FunctionBody>> {
        let nodes = self.store.read();
        let arg_of: HashMap<Port, usize> =
            part.args.iter().copied().enumerate().map(|(arg, port)| (port, arg)).rev().collect();
        let computed = part.results.iter().filter(|port| !arg_of.contains_key(port)).map(|port| port.node);
        let roots = computed.chain(part.effects.iter().chain(part.more_controls.values().flatten()).copied()).collect();
        let is_reached = nodes.ancestors(roots, |port| !arg_of.contains_key(&port), part.is_inside);
        let body: Vec<NodeId> = (0..is_reached.len()).filter(|&id| is_reached[id]).collect();
        let new_id = |id: NodeId| part.args.len() + body.partition_point(|&earlier| earlier < id);
        let new_port = |port: &Port| match arg_of.get(port) {
            Some(&node) => Port { node, index: 0 },
            None => Port { node: new_id(port.node), ..*port },
        };
        let store = Arc::new(GraphStore::new());
        let mut copy = store.write();
        for &port in part.args {
            let mut name = nodes.tensor_name(port).replace(':', "_");
            while copy.id_of(&name).is_some() || nodes.id_of(&name).is_some_and(|id| is_reached[id]) {
                name.push('_');
            }
            copy.push(self.argument(&nodes, port, name.into())?);
        }
        for &id in &body {
            let node = &nodes[id];
            if node.inputs.iter().enumerate().any(|(index, port)| node.takes_ref(index) && arg_of.contains_key(port)) {
                return Err(nodes.blame(error!(Unimplemented, "a function cannot change a reference variable"), node));
            }
            let controls = node.controls.iter().chain(part.more_controls.get(&id).into_iter().flatten()).copied();
            let mut controls: Vec<_> = controls.filter(|&control| (part.is_inside)(control)).map(new_id).collect();
            controls.sort_unstable();
            controls.dedup();
            copy.push(Node {
                inputs: node.inputs.iter().map(new_port).collect(),
                controls,
                enclosure: 0,
                ..Node::clone(node)
            });
        }
        drop(copy);
        let (results, effects) =
            (part.results.iter().map(new_port).collect(), part.effects.iter().copied().map(new_id).collect());
        Ok(Arc::new(FunctionBody::new(name, store, part.args.len(), results, effects)))
    }

    /// A placeholder with the type and shape of `like`, and for a handle or a list with what is known of its contents.
    pub(super) fn argument(&self, nodes: &Nodes, like: Port, name: Arc<str>) -> Result<Node> {
        let info = nodes.output(like);
        let known = matches!(info.known(), Known::Contents(..)).then(|| Box::new(info.known().clone()));
        let mut attrs = Attrs::new();
        attrs.set("dtype", info.dtype);
        attrs.set("shape", info.shape.clone());
        Ok(Node {
            name,
            op: self.registry.borrow().find("Placeholder")?,
            attrs,
            inputs: SmallVec::new(),
            controls: Vec::new(),
            device: Arc::default(),
            outputs: smallvec![OutputInfo { is_ref: false, known, ..info.clone() }],
            origin: nodes[like.node].origin.clone(),
            defect: None,
            enclosure: 0,
            ref_inputs: 0,
        })
    }
}
