//! The nodes of a graph, which the graph and its sessions share.

use std::ops::Index;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Node, NodeId, OutputInfo, Port};
use crate::proto::{FunctionLibrary, dtype_from_number};
use crate::wording::suggestion;
use crate::{Result, bail, ensure, error};

/// The append-only part of a graph.
pub struct GraphStore {
    id: u64,
    nodes: RwLock<Nodes>,
}

/// The nodes, by position and by name.
#[derive(Default)]
pub struct Nodes {
    list: Vec<Arc<Node>>,
    by_name: HashMap<Arc<str>, NodeId>,
    /// Imported functions, kept for export.
    pub(super) library: FunctionLibrary,
}

impl GraphStore {
    pub(super) fn new() -> GraphStore {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        GraphStore { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), nodes: RwLock::default() }
    }

    /// A number that no other graph of this process has.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The nodes so far. The graph cannot grow while the guard lives.
    pub fn read(&self) -> RwLockReadGuard<'_, Nodes> {
        self.nodes.read_recursive()
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Nodes> {
        self.nodes.write()
    }
}

impl Nodes {
    /// Every node, in order.
    pub fn all(&self) -> &[Arc<Node>] {
        &self.list
    }

    /// The node with exactly this name.
    pub fn id_of(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// What is known of an output.
    pub fn output(&self, port: Port) -> &OutputInfo {
        &self.list[port.node].outputs[port.index]
    }

    /// The node that `name`, `name:0` or `^name` stands for.
    pub fn find_node(&self, name: &str) -> Result<NodeId> {
        let (name, _) = split_tensor_name(name.strip_prefix('^').unwrap_or(name));
        let hint = || suggestion(name, self.list.iter().map(|node| &*node.name));
        self.id_of(name).ok_or_else(|| error!(NotFound, "the graph has no node {name:?}{}", hint()))
    }

    /// The output that `name:1` stands for. A node's name alone stands for its first output.
    pub fn find_tensor(&self, name: &str) -> Result<Port> {
        let port = Port { node: self.find_node(name)?, index: split_tensor_name(name).1 };
        let node = &self[port.node];
        let count = node.outputs.len();
        if let Some(defect) = node.defect.as_ref().filter(|_| port.index >= count) {
            return Err(self.blame(defect.error.clone(), node));
        }
        if count == 0 {
            bail!(InvalidArgument, "node {:?} ({}) has no output; run it as a target", node.name, node.op_name());
        }
        ensure!(port.index < count, InvalidArgument, "there is no {name:?}: the node's outputs end at {}", count - 1);
        Ok(port)
    }

    /// `name` for a first output, and `name:1` for the others, as a `GraphDef` writes inputs.
    pub fn tensor_name(&self, port: Port) -> String {
        let name = &self[port.node].name;
        if port.index == 0 { name.to_string() } else { format!("{name}:{}", port.index) }
    }

    pub(super) fn replace(&mut self, id: NodeId, node: Node) {
        self.list[id] = Arc::new(node);
    }

    /// The output that an imported function returns as a value of this type. An unsupported op learns of it here.
    pub(super) fn declare_result(&mut self, name: &str, dtype: i32) -> Result<Port> {
        let id = self.find_node(name)?;
        if self[id].defect.is_none() {
            return self.find_tensor(name);
        }
        let outputs = &mut Arc::make_mut(&mut self.list[id]).outputs;
        outputs.push(OutputInfo::new(dtype_from_number(dtype)?, false));
        Ok(Port { node: id, index: outputs.len() - 1 })
    }

    pub(super) fn push(&mut self, node: Node) -> NodeId {
        let id = self.list.len();
        self.by_name.insert(Arc::clone(&node.name), id);
        self.list.push(Arc::new(node));
        id
    }
}

impl Index<NodeId> for Nodes {
    type Output = Arc<Node>;

    fn index(&self, id: NodeId) -> &Arc<Node> {
        &self.list[id]
    }
}

pub(super) fn split_tensor_name(name: &str) -> (&str, usize) {
    let split = name.rsplit_once(':').filter(|(_, index)| index.bytes().all(|byte| byte.is_ascii_digit()));
    split.and_then(|(node, index)| Some((node, index.parse().ok()?))).unwrap_or((name, 0))
}
