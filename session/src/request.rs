//! What a run asks for, which is also the key of its plan.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use smallvec::SmallVec;
use tensorweir_core::graph::{Exporter, GraphStore, NodeId, Port, TensorKey};
use tensorweir_core::op::{Attrs, Known};
use tensorweir_core::proto::NodeDef;
use tensorweir_core::{Feed, Result};

use crate::cluster::NamedStep;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub feeds: SmallVec<[Port; 4]>,
    pub fetches: SmallVec<[Fetch; 4]>,
    pub targets: SmallVec<[NodeId; 4]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fetch {
    pub port: Port,
    /// Whether the port is a variable's handle whose value is wanted.
    pub is_variable: bool,
}

impl Request {
    /// The request as a master takes it. A fetched variable needs a node that reads it, last of all if `reads_last`.
    pub fn by_names(&self, store: &GraphStore, reads_last: bool) -> Result<NamedStep> {
        let nodes = store.read();
        let name = |port: Port| format!("{}:{}", nodes[port.node].name, port.index);
        let computed = self.fetches.iter().filter(|fetch| !fetch.is_variable && !self.feeds.contains(&fetch.port));
        let awaited = computed.map(|fetch| fetch.port.node).chain(self.targets.iter().copied()).filter(|_| reads_last);
        let controls: Vec<_> = awaited.map(|id| format!("^{}", nodes[id].name)).collect();
        let mut step = NamedStep {
            feeds: self.feeds.iter().copied().map(name).collect(),
            fetches: Vec::new(),
            targets: self.targets.iter().map(|&id| nodes[id].name.to_string()).collect(),
            extra_nodes: Vec::new(),
        };
        for &Fetch { port, is_variable } in &self.fetches {
            nodes[port.node].check_not_enclosed()?;
            let (true, Known::Contents(dtype, _)) = (is_variable, nodes.output(port).known()) else {
                step.fetches.push(name(port));
                continue;
            };
            let (input, mut attrs) = ([&[name(port)], &controls[..]].concat(), Attrs::new());
            let read = format!(
                "{}/_fetch_{:x}",
                nodes[port.node].name,
                BuildHasherDefault::<DefaultHasher>::default().hash_one(&input)
            );
            attrs.set("dtype", *dtype);
            step.fetches.push(format!("{read}:0"));
            let (attr, device) = (Exporter::default().attrs(&attrs, 1)?, nodes[port.node].device.to_string());
            step.extra_nodes.push(NodeDef { name: read, op: "ReadVariableOp".into(), input, device, attr });
        }
        Ok(step)
    }
}

/// A request in the making, with the graph in which its names are looked up.
pub struct Collector<'a> {
    pub(crate) store: &'a GraphStore,
    pub(crate) request: Request,
}

impl Collector<'_> {
    pub(crate) fn feed(&mut self, feed: &Feed) -> Result<()> {
        let port = match feed.key() {
            TensorKey::Endpoint(endpoint) => endpoint.port_in(self.store.id())?,
            TensorKey::Name(name) => self.store.read().find_tensor(name)?,
            TensorKey::Poisoned(error) => return Err(error.clone()),
        };
        self.request.feeds.push(port);
        Ok(())
    }
}
