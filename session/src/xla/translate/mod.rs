//! Writing a cluster as StableHLO, for one signature.
//!
//! The nodes are taken in order, each with an [`Item`] for each input. What is small and known is computed by the op's
//! kernel on the way, which resolves shape operands. The variables and the first failed check are threaded through as
//! state, so the program is pure: it takes their old values and gives the new ones.

mod control;
mod form;
mod node;
mod state;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use state::State;
use tensorweir_core::hlo::{Builder, Type};
use tensorweir_core::op::Item;
use tensorweir_core::runtime::{FlushDenormals, ResourceHandle};
use tensorweir_core::{Code, Error, Result, Tensor, error};

use super::{Argument, Signature, VariableFacts};
use crate::execute::Environment;
use crate::plan::Value;
use crate::plan::clusters::Cluster;

/// A cluster is compiled for each value of an input of up to this size, if a shape operand is that input.
const MOST_KNOWN_ELEMENTS: usize = 64;
/// The same, if the operand is only computed from it. Labels and ids change in every step, and are longer.
const MOST_ELEMENTS_BEHIND_KNOWN: usize = 8;

pub(crate) struct Translation {
    pub code: String,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Type>,
    /// One for each fetch of the cluster.
    pub outputs: Vec<Outlet>,
    /// The values of those that are known already.
    pub known_outputs: Vec<Option<Tensor>>,
    /// Each variable that changes, with the result that is its new value.
    pub updates: Vec<(usize, usize)>,
    /// The variables that nodes keep for themselves, whose numbers follow those of the signature.
    pub own_variables: Vec<ResourceHandle>,
    /// The result that is zero, or one more than the position in `failures` of the check that has failed.
    pub status: Option<usize>,
    pub failures: Vec<Error>,
}

pub(crate) enum Parameter {
    Feed(usize),
    Variable(usize),
    Constant(Tensor),
}

#[derive(Clone, Copy)]
pub(crate) enum Outlet {
    Result(usize),
    /// The handle that is this feed.
    Handle(usize),
}

/// Why a cluster has no translation.
pub(crate) struct Obstacle {
    pub error: Error,
    /// The feeds whose values would clear it.
    pub wanted_feeds: Vec<usize>,
    /// The node of the cluster that XLA cannot run. It is absent if the step itself seems to be at fault.
    pub node: Option<usize>,
    /// The node's input that would clear it, if it came from outside the cluster.
    pub cut_input: Option<usize>,
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Obstacle {
        Obstacle { error, wanted_feeds: Vec::new(), node: None, cut_input: None }
    }
}

struct Translator<'a, 'b> {
    builder: &'b Builder,
    environment: &'a Environment,
    state: State<'b>,
    /// For a value that is computed from small feeds alone, those feeds.
    origins: RefCell<HashMap<usize, Rc<[usize]>>>,
    /// For a value that is a feed, that feed.
    feeds: HashMap<usize, usize>,
    /// The input for whose value the last node has asked in vain.
    wanted_input: Cell<Option<usize>>,
    nodes_left: Cell<usize>,
}

pub(crate) fn translate(
    cluster: &Cluster,
    signature: &Signature,
    variables: &[VariableFacts],
    environment: &Environment,
    is_for_cpu: bool,
) -> Result<Translation, Obstacle> {
    let _mode = FlushDenormals::begin();
    let builder =
        &Builder::new(cluster.cores.len(), environment.planning.options.multiplies_in_bfloat16).for_cpu(is_for_cpu);
    let (mut feeds, mut origins) = (HashMap::default(), HashMap::default());
    let mut item = |(position, argument): (usize, &Argument)| match argument {
        Argument::Known(value) => Item::Constant(value.clone()),
        &Argument::Variable(number) => Item::Variable(number),
        Argument::Array(kind) => {
            let value = builder.parameter(kind.clone());
            feeds.insert(value.id(), position);
            origins.extend((value.len() <= MOST_ELEMENTS_BEHIND_KNOWN).then(|| (value.id(), [position].into())));
            Item::Array(value)
        }
    };
    let inputs: Vec<_> = signature.arguments.iter().enumerate().map(&mut item).collect();
    let translator = Translator {
        builder,
        environment,
        state: State::new(builder, &signature.variables, variables),
        origins: RefCell::new(origins),
        feeds,
        wanted_input: Cell::new(None),
        nodes_left: Cell::new(node::MOST_NODES),
    };
    builder.check()?;
    let outputs = translator
        .step(&cluster.step, &inputs, None)
        .map_err(|(node, error)| translator.obstacle(cluster, node, error))?;
    translator.finish(cluster, signature, &outputs)
}

impl<'b> Translator<'_, 'b> {
    /// The feeds whose values would make this item known.
    fn feeds_behind(&self, item: &Item<'b>) -> Vec<usize> {
        let Item::Array(value) = item else { return Vec::new() };
        match self.feeds.get(&value.id()) {
            Some(&feed) if value.len() <= MOST_KNOWN_ELEMENTS => vec![feed],
            _ => self.origins.borrow().get(&value.id()).map_or(Vec::new(), |feeds| feeds.to_vec()),
        }
    }

    fn obstacle(&self, cluster: &Cluster, position: usize, error: Error) -> Obstacle {
        let node = &cluster.step.nodes[position];
        let can_be_cut = |&input: &usize| {
            node.attrs().functions().next().is_none()
                && node.inputs[input].producer().is_some()
                && !node.xla.cut_inputs.contains(&input)
        };
        Obstacle {
            wanted_feeds: self.state.wanted_feeds.take(),
            node: Some(position).filter(|_| error.code() == Code::Unimplemented),
            cut_input: self.wanted_input.get().filter(can_be_cut),
            error,
        }
    }

    fn finish(&self, cluster: &Cluster, signature: &Signature, items: &[Item<'b>]) -> Result<Translation, Obstacle> {
        let (mut results, mut outputs) = (Vec::new(), Vec::new());
        for (item, fetch) in items.iter().zip(&cluster.step.fetches) {
            let handle = |number| signature.arguments.iter().position(|own| *own == Argument::Variable(number));
            outputs.push(match item {
                Item::Constant(_) | Item::Array(_) => {
                    (Outlet::Result(results.len()), results.push(item.value(self.builder))).0
                }
                Item::Variable(number) if handle(*number).is_some() => {
                    Outlet::Handle(handle(*number).unwrap_or_default())
                }
                _ => {
                    let error = error!(Unimplemented, "a result is not a plain tensor");
                    return Err(Obstacle { node: Value::producer(*fetch), ..error.into() });
                }
            });
        }
        let (mut updates, mut donations) = (Vec::new(), Vec::new());
        for (number, old, new) in self.state.changes() {
            donations.extend(old.filter(|old| old.kind() == new.kind()).map(|old| (old, results.len())));
            updates.push((number, results.len()));
            results.push(new);
        }
        let status = self.state.status().map(|status| (results.len(), results.push(status)).0);
        let module = self.builder.finish(&results, &donations)?;
        let variables = self.state.parameters();
        let parameter = |(id, constant): (usize, Option<Tensor>)| match (constant, self.feeds.get(&id)) {
            (Some(value), _) => Parameter::Constant(value),
            (None, Some(&feed)) => Parameter::Feed(feed),
            (None, None) => Parameter::Variable(variables[&id]),
        };
        Ok(Translation {
            code: module.text,
            parameters: module.parameters.into_iter().map(parameter).collect(),
            results: results.iter().map(|result| result.kind()).collect(),
            outputs,
            known_outputs: items.iter().map(|item| item.known().cloned()).collect(),
            updates,
            own_variables: self.state.own_variables.take(),
            status,
            failures: self.state.failures.take(),
        })
    }
}
