//! Turning what a closure builds into a function.
//!
//! The closure builds in the same graph as the code around it, so it can use that code's handles. Its nodes are marked
//! with their enclosure, copied into a function, and from then on hidden.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::FunctionBody;
use super::extract::Part;
use crate::graph::infer::{infer_shapes, infer_types};
use crate::graph::{Graph, Node, NodeId, Nodes, Operation, Output, Port};
use crate::op::AttrValue;
use crate::{PartialShape, Result, ensure};

/// The nodes that one closure built.
pub struct Enclosed<'g> {
    graph: &'g Graph,
    name: String,
    params: Vec<Port>,
    results: Vec<Port>,
    members: Vec<NodeId>,
}

#[doc(hidden)]
impl Graph {
    /// Calls `build` with a stand-in for each of `params`: a tensor like the given one, but for its static shape.
    pub fn enclose<'g>(
        &'g self,
        name: &str,
        params: &[(Output<'g>, PartialShape)],
        build: impl FnOnce(&[Output<'g>]) -> Result<Vec<Output<'g>>>,
    ) -> Result<Enclosed<'g>> {
        let (first, earlier_mistakes) = (self.store.read().all().len(), self.mistakes.borrow().len());
        self.enclosure_count.set(self.enclosure_count.get() + 1);
        let enclosure = self.enclosure_count.get();
        let _scope = self.enter(|scope| {
            scope.enclosures.push(enclosure);
            scope.controls.clear();
        });
        let (name, params, results) = self.name_scope(name, || {
            let params =
                params.iter().map(|(like, shape)| self.parameter(*like, shape).unwrap_or(*like)).collect::<Vec<_>>();
            let results =
                build(&params)?.into_iter().map(|result| self.operand(result).port()).collect::<Result<Vec<_>>>()?;
            Ok((self.name_prefix().trim_end_matches('/').to_owned(), params, results))
        })?;
        // An update that went wrong reaches no result, but the function would be wrong without it.
        let unreported = self.mistakes.borrow()[earlier_mistakes..].iter().position(|mistake| !mistake.is_reported);
        unreported.map_or(Ok(()), |index| Err(self.report(earlier_mistakes + index)))?;
        let nodes = self.store.read();
        results.iter().try_for_each(|port| self.check_visible(&nodes[port.node]))?;
        let members = (first..nodes.all().len()).filter(|&id| nodes[id].enclosure == enclosure).collect();
        let params = params.into_iter().map(Output::port).collect::<Result<_>>()?;
        Ok(Enclosed { graph: self, name, params, results, members })
    }

    /// A placeholder like `like`, with another static shape.
    pub fn parameter<'g>(&'g self, like: Output<'g>, shape: &PartialShape) -> Result<Output<'g>> {
        let mut node = self.argument(&self.store.read(), self.operand(like).port()?, self.free_name("arg").into())?;
        node.attrs.set("shape", shape.clone());
        node.outputs[0].shape = shape.clone();
        node.enclosure = self.scope.borrow().enclosure();
        let id = self.store.write().push(node);
        Ok(self.output_at(Port { node: id, index: 0 }))
    }

    /// Adds a node like `original` to the current closure. `inputs` have the types and shapes of its own.
    pub fn copy_node<'g>(&'g self, original: Operation<'g>, inputs: &[Output<'g>]) -> Result<Operation<'g>> {
        let mut node = Node::clone(&self.store.read()[original.id()?]);
        node.inputs = inputs.iter().map(|input| input.port()).collect::<Result<_>>()?;
        node.name = self.free_name(node.name.rsplit('/').next().unwrap_or_default()).into();
        node.enclosure = self.scope.borrow().enclosure();
        let id = self.store.write().push(node);
        Ok(self.operation_at(id))
    }

    /// Gives a call, a conditional or a loop more outputs, by replacing its functions with ones that compute more.
    /// Its first outputs must keep their meaning, so that what was built or planned before stays right.
    ///
    /// `more_inputs` builds beside the node. Those inputs are the only ones that come after their consumer.
    pub fn extend<'g>(
        &'g self,
        node: Operation<'g>,
        attrs: Vec<(&'static str, AttrValue)>,
        more_inputs: impl FnOnce() -> Vec<Output<'g>>,
    ) -> Result<()> {
        let id = node.id()?;
        let mut extended = Node::clone(&self.store.read()[id]);
        let _scope = self.enter(|scope| {
            scope.enclosures.retain(|&enclosure| enclosure <= extended.enclosure);
            scope.controls.clear();
        });
        for input in more_inputs() {
            extended.inputs.push(input.port()?);
        }
        attrs.into_iter().for_each(|(name, value)| extended.attrs.set(name, value));
        let (nodes, old_outputs) = (self.store.read(), extended.outputs.clone());
        let inputs: SmallVec<[_; 4]> = extended.inputs.iter().map(|&port| nodes.output(port)).collect();
        infer_types(&mut extended, &inputs).and_then(|()| infer_shapes(&mut extended, &inputs))?;
        extended.outputs.iter_mut().zip(old_outputs).for_each(|(output, old)| *output = old);
        drop(inputs);
        drop(nodes);
        self.store.write().replace(id, extended);
        Ok(())
    }
}

impl Graph {
    pub(in crate::graph) fn check_visible(&self, node: &Node) -> Result<()> {
        if self.scope.borrow().enclosures.contains(&node.enclosure) { Ok(()) } else { node.check_not_enclosed() }
    }
}

impl Node {
    /// Fails for a node that exists only inside a function.
    pub fn check_not_enclosed(&self) -> Result<()> {
        let (name, origin) = (&self.name, &self.origin);
        let remedy = "return its value from the closure to use it outside";
        ensure!(
            self.enclosure == 0,
            InvalidArgument,
            "{name:?}, {origin}, is inside a branch, loop or function; {remedy}"
        );
        Ok(())
    }
}

impl<'g> Enclosed<'g> {
    /// What the closure returned. Only the types and shapes can be used.
    pub fn results(&self) -> Vec<Output<'g>> {
        self.results.iter().map(|&port| self.graph.output_at(port)).collect()
    }

    /// The tensors from outside that any of the closures uses, and the nodes outside that any of them waits for.
    pub fn captures(all: &[&Enclosed<'g>]) -> (Vec<Output<'g>>, Vec<Operation<'g>>) {
        let Some(graph) = all.first().map(|enclosed| enclosed.graph) else { return (Vec::new(), Vec::new()) };
        let (nodes, mut tensors, mut awaited) = (graph.store.read(), BTreeSet::new(), BTreeSet::new());
        for enclosed in all {
            let is_inside = |id: NodeId| enclosed.has(id);
            let (effects, more_controls) = enclosed.program_order(&nodes);
            let results = enclosed.results.iter().map(|port| port.node).filter(|&id| is_inside(id));
            let roots = results.chain(effects).chain(more_controls.into_values().flatten()).collect();
            let is_needed = nodes.ancestors(roots, |port| is_inside(port.node), is_inside);
            let needed = || enclosed.members.iter().filter(|&&id| is_needed[id]).map(|&id| &nodes[id]);
            let used = needed().flat_map(|node| &node.inputs).chain(&enclosed.results);
            tensors.extend(used.filter(|port| !is_inside(port.node)));
            awaited.extend(needed().flat_map(|node| &node.controls).filter(|&&id| !is_inside(id)));
        }
        let tensors = tensors.into_iter().map(|port| graph.output_at(port)).collect();
        (tensors, awaited.into_iter().map(|id| graph.operation_at(id)).collect())
    }

    /// The function from the parameters and `captures` to the results and `more_results`.
    pub fn to_function(&self, captures: &[Output<'g>], more_results: &[Output<'g>]) -> Result<Arc<FunctionBody>> {
        let joined = |own: &[Port], more: &[Output<'g>]| -> Result<Vec<Port>> {
            own.iter().copied().map(Ok).chain(more.iter().map(|tensor| tensor.port())).collect()
        };
        let (args, results) = (&joined(&self.params, captures)?, &joined(&self.results, more_results)?);
        let (effects, more_controls) = &self.program_order(&self.graph.store.read());
        let is_inside = &|id| self.has(id) && !self.params.iter().any(|param| param.node == id);
        self.graph.extract_part(&self.name, &Part { args, results, effects, more_controls, is_inside })
    }

    fn has(&self, id: NodeId) -> bool {
        self.members.binary_search(&id).is_ok()
    }

    /// The nodes with effects, and the control edges that keep them, and the reads between them, in the order in which
    /// they were built.
    fn program_order(&self, nodes: &Nodes) -> (Vec<NodeId>, HashMap<NodeId, Vec<NodeId>>) {
        let (mut effects, mut controls, mut reads) = (Vec::new(), HashMap::default(), Vec::new());
        for &id in self.members.iter().filter(|&&id| nodes[id].op.is_stateful()) {
            let mut earlier = Vec::from_iter(effects.last().copied());
            if nodes[id].has_effects() {
                earlier.append(&mut reads);
                effects.push(id);
            } else if nodes[id].inputs.iter().any(|&port| nodes.output(port).dtype == crate::DType::Resource) {
                reads.push(id);
            } else {
                continue;
            }
            controls.insert(id, earlier);
        }
        (effects, controls)
    }
}
