//! Getting and setting a network's variables by name.

use std::collections::BTreeMap;

use tensorweir_core::wording::suggestion;
use tensorweir_core::{Graph, Operation, Output, Result, Tensor, bail, ensure};
use tensorweir_ops::state::Variable;
use tensorweir_session::Session;

use crate::strategy::spread::{assign_whole, read_whole, whole_shape, wholes};

pub(super) struct Weights<'g> {
    reads: BTreeMap<String, Output<'g>>,
    /// The placeholder for each new value, and the node that takes it.
    writes: BTreeMap<String, (Output<'g>, Operation<'g>)>,
}

impl<'g> Weights<'g> {
    pub fn new(graph: &'g Graph, variables: &[Variable<'g>]) -> Weights<'g> {
        let write = |variable: Variable<'g>| {
            let node = graph.node_of("Placeholder").named("new_value").attr("dtype", variable.dtype());
            let value = node.attr("shape", whole_shape(variable)).output();
            (variable.name(), (value, assign_whole(variable, value)))
        };
        graph.name_scope("weights", || Weights {
            reads: wholes(variables).into_iter().map(|variable| (variable.name(), read_whole(variable))).collect(),
            writes: wholes(variables).into_iter().map(write).collect(),
        })
    }

    pub fn get(&self, session: &Session) -> Result<BTreeMap<String, Tensor>> {
        session.run(&[], &self.reads)
    }

    pub fn set(&self, session: &Session, values: &BTreeMap<String, Tensor>) -> Result<()> {
        let (mut feeds, mut writes) = (Vec::new(), Vec::new());
        for (name, value) in values {
            let Some(&(input, write)) = self.writes.get(name) else {
                bail!(
                    NotFound,
                    "the network has no variable {name:?}{}",
                    suggestion(name, self.writes.keys().map(|own| &**own))
                );
            };
            let (dtype, shape) = (input.dtype(), input.shape());
            let fits = dtype == value.dtype() && shape.admits(value.shape());
            ensure!(
                fits,
                InvalidArgument,
                "variable {name:?} is {dtype}{shape}, not {}{}",
                value.dtype(),
                value.shape()
            );
            feeds.push(input.feed(value.clone()));
            writes.push(write);
        }
        session.run(&feeds, writes).map(drop)
    }
}
