//! Listing all that keeps imported nodes from running.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;

use crate::graph::{Graph, NodeId, Nodes};
use crate::wording::listing;

/// An op, or a type or attribute of one, that cannot run here, and the nodes that have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    op: String,
    cause: String,
    nodes: Vec<String>,
}

impl Unsupported {
    /// The op type.
    pub fn op(&self) -> &str {
        &self.op
    }

    /// Why it cannot run.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The names of the nodes. One inside a function goes by `function/node`.
    pub fn nodes(&self) -> &[String] {
        &self.nodes
    }
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.cause.contains(&self.op) {
            write!(f, "op {}: ", self.op)?;
        }
        write!(f, "{} ({})", self.cause, listing(self.nodes.iter().map(|node| format!("{node:?}")), 3))
    }
}

impl Graph {
    /// Every op, type and attribute of the imported nodes that cannot run, those in the functions that they call
    /// included, sorted by op. Each is an obstacle only to the runs that need one of its nodes.
    pub fn unsupported(&self) -> Vec<Unsupported> {
        let nodes = self.store.read();
        nodes.unsupported_among(&vec![true; nodes.all().len()])
    }
}

impl Nodes {
    /// Like [`Graph::unsupported`], for the marked nodes.
    pub fn unsupported_among(&self, is_marked: &[bool]) -> Vec<Unsupported> {
        let mut survey = Survey::default();
        survey.visit(self, is_marked, "");
        survey.found.into_iter().map(|((op, cause), nodes)| Unsupported { op, cause, nodes }).collect()
    }
}

#[derive(Default)]
struct Survey {
    found: BTreeMap<(String, String), Vec<String>>,
    /// The addresses of the functions.
    visited: HashSet<usize>,
}

impl Survey {
    fn visit(&mut self, nodes: &Nodes, is_marked: &[bool], prefix: &str) {
        for (node, _) in nodes.all().iter().zip(is_marked).filter(|(node, marked)| **marked && node.enclosure == 0) {
            if let Some(defect) = &node.defect {
                let key = (defect.op_name.clone(), defect.error.message().to_owned());
                self.found.entry(key).or_default().push(format!("{prefix}{}", node.name));
            }
            for function in node.functions() {
                if self.visited.insert(Arc::as_ptr(function).addr()) {
                    let results = function.results().iter().map(|port| port.node);
                    let roots: Vec<NodeId> = results.chain(function.effects().iter().copied()).collect();
                    let inner = function.store().read();
                    self.visit(&inner, &inner.ancestors(roots, |_| true, |_| true), &format!("{}/", function.name()));
                }
            }
        }
    }
}
