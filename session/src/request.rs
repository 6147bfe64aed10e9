//! What a run asks for, which is also the key of its plan.

use smallvec::SmallVec;
use tensorweir_core::graph::{GraphStore, NodeId, Port, TensorKey};
use tensorweir_core::{Feed, Result};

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
