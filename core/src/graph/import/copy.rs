//! Computing the same again from other tensors, as applying an imported model to them needs.

use std::sync::Arc;

use foldhash::HashMap;

use super::infer_all;
use crate::graph::{Graph, Node, Output, Port};
use crate::{Result, ensure};

impl Graph {
    /// Copies the nodes between the first tensors of `replacements` and `outputs` into the current name scope, with
    /// the second tensors in place of the first. Nodes without inputs, such as variables and constants, are shared.
    #[doc(hidden)]
    pub fn copy_between<'g>(
        &'g self,
        replacements: &[(Output<'g>, Output<'g>)],
        outputs: &[Output<'g>],
    ) -> Result<Vec<Output<'g>>> {
        let port = |output: &Output<'_>| output.endpoint()?.port_in(self.store.id());
        let replaced = replacements.iter().map(|(old, new)| Ok((port(old)?, port(new)?)));
        let replaced = replaced.collect::<Result<HashMap<Port, Port>>>()?;
        let outputs = outputs.iter().map(port).collect::<Result<Vec<_>>>()?;
        let (prefix, enclosure) = (self.name_prefix(), self.scope.borrow().enclosure());
        let nodes = self.store.read();
        let is_computed = |port: Port| !replaced.contains_key(&port);
        let must_run = |node: usize| !nodes[node].inputs.is_empty() || is_computed(Port { node, index: 0 });
        let roots = outputs.iter().filter(|&&port| is_computed(port)).map(|port| port.node).collect();
        let is_needed = nodes.ancestors(roots, is_computed, must_run);
        let is_source = |node: &Node| node.inputs.is_empty() && node.controls.is_empty();
        let copied: Vec<_> = (0..is_needed.len()).filter(|&id| is_needed[id] && !is_source(&nodes[id])).collect();
        let ids: HashMap<_, _> = copied.iter().copied().zip(nodes.all().len()..).collect();
        let moved = |id: usize| ids.get(&id).copied().unwrap_or(id);
        let rewired = |port: &Port| replaced.get(port).copied().unwrap_or(Port { node: moved(port.node), ..*port });
        let mut added = Vec::with_capacity(copied.len());
        for id in copied {
            let mut node = Node { enclosure, ..Node::clone(&nodes[id]) };
            node.name = Arc::from(format!("{prefix}{}", node.name));
            ensure!(nodes.id_of(&node.name).is_none(), AlreadyExists, "the graph has a node {:?} already", node.name);
            node.inputs = node.inputs.iter().map(rewired).collect();
            node.controls = node.controls.iter().copied().filter(|&id| must_run(id)).map(moved).collect();
            if let Ok(frame) = node.attrs.get::<String>("frame_name") {
                node.attrs.set("frame_name", format!("{prefix}{frame}"));
            }
            added.push(node);
        }
        infer_all(&nodes, &mut added)?;
        let results = outputs.iter().map(|port| self.output_at(rewired(port))).collect();
        drop(nodes);
        let mut nodes = self.store.write();
        added.into_iter().for_each(|node| _ = nodes.push(node));
        Ok(results)
    }
}
