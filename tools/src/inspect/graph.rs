//! What can be told of a graph from its nodes.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use tensorweir::model::Unsupported;
use tensorweir::train::CheckpointReader;
use tensorweir::{DType, Graph, Operation, Output, Result, Variables};

use super::checkpoint::keys_of;
use super::page::{Described, Page, amount, grouped, total_elements};

pub const PLACEHOLDERS: [&str; 2] = ["Placeholder", "PlaceholderV2"];
/// Beginnings of the ops that are left unused without being anybody's result.
const NO_RESULTS: [&str; 10] = [
    "Const",
    "Placeholder",
    "Assign",
    "Apply",
    "Var",
    "ReadVariableOp",
    "IsVariableInitialized",
    "Switch",
    "Exit",
    "Restore",
];

#[derive(Serialize)]
pub struct Contents {
    inputs: Vec<Input>,
    outputs: Vec<Unused>,
    /// Nodes that are run for their effect.
    targets: Vec<String>,
    variables: Vec<StoredVariable>,
    parameters: u64,
    trainable_parameters: u64,
    constant_elements: u64,
    /// The number of nodes that ask for each.
    devices: BTreeMap<String, usize>,
    unsupported: Vec<Obstacle>,
}

#[derive(Serialize)]
struct Input {
    #[serde(flatten)]
    tensor: Described,
    has_default: bool,
}

#[derive(Serialize)]
struct Unused {
    #[serde(flatten)]
    tensor: Described,
    op: String,
}

#[derive(Serialize)]
struct StoredVariable {
    #[serde(flatten)]
    tensor: Described,
    trainable: bool,
    /// In the checkpoint.
    key: Option<String>,
}

#[derive(Serialize)]
struct Obstacle {
    op: String,
    cause: String,
    nodes: Vec<String>,
}

fn describe(tensor: Output<'_>) -> Described {
    let is_typed = tensor.port().is_ok_and(|port| tensor.graph().store().read().output(port).is_typed);
    Described::new(tensor.name(), is_typed.then(|| tensor.dtype()), &tensor.shape())
}

/// Whether a saver, a gradient or an initializer added the node, going by the scopes that TensorFlow gives them.
fn is_machinery(node: Operation<'_>) -> bool {
    let name = node.name();
    let mut scopes = name.split('/').rev().skip(1).map(|scope| scope.trim_end_matches(|c: char| c.is_ascii_digit()));
    let known = ["save", "gradients", "gradient_tape", "Initializer", "report_uninitialized_variables"];
    name == "saver_filename" || scopes.any(|scope| known.contains(&scope.trim_end_matches('_')))
}

/// The nodes that nothing else uses, but for a gradient or a saver.
fn ends<'g>(nodes: &[Operation<'g>]) -> Vec<Operation<'g>> {
    let used = |node: &Operation<'g>| node.inputs().into_iter().map(Output::operation).chain(node.control_inputs());
    let used: HashSet<_> = nodes.iter().flat_map(used).flat_map(Operation::id).collect();
    nodes.iter().copied().filter(|node| node.id().is_ok_and(|id| !used.contains(&id))).collect()
}

fn likely_output(node: &Operation<'_>) -> Option<Unused> {
    let (op, tensor) = (node.op_type(), *node.outputs().first()?);
    let reads_variable =
        op == "Identity" && node.inputs().iter().any(|input| input.is_ref()) && node.name().ends_with("/read");
    let is_result = !NO_RESULTS.iter().any(|start| op.starts_with(start)) && tensor.dtype() != DType::Resource;
    let is_pivot = ["/switch_t", "/switch_f", "/pred_id"].iter().any(|end| node.name().ends_with(end));
    (is_result && !reads_variable && !is_pivot).then(|| Unused { tensor: describe(tensor), op })
}

impl Contents {
    pub fn new(graph: &Graph, checkpoint: Option<&CheckpointReader>) -> Contents {
        let all = graph.operations();
        let own: Vec<_> = all.iter().copied().filter(|&node| !is_machinery(node)).collect();
        let of_type = |ops: &'static [&str]| own.iter().filter(|node| ops.contains(&&*node.op_type()));
        let tensors = |ops| of_type(ops).flat_map(|node| node.outputs()).map(describe);
        let required = tensors(&PLACEHOLDERS).map(|tensor| Input { tensor, has_default: false });
        let optional = tensors(&["PlaceholderWithDefault"]).map(|tensor| Input { tensor, has_default: true });
        let ends = ends(&own);
        let is_target = |node: &&Operation<'_>| node.op_type() == "NoOp" && !node.control_inputs().is_empty();
        let mut devices = BTreeMap::new();
        for device in all.iter().map(|node| node.device().to_string()).filter(|device| !device.is_empty()) {
            *devices.entry(device).or_default() += 1;
        }
        let obstacle = |found: Unsupported| Obstacle {
            op: found.op().to_owned(),
            cause: found.cause().to_owned(),
            nodes: found.nodes().to_vec(),
        };
        let variables = variables_of(graph, checkpoint);
        Contents {
            inputs: required.chain(optional).collect(),
            outputs: ends.iter().filter_map(likely_output).collect(),
            targets: ends.iter().filter(is_target).map(|node| node.name()).collect(),
            parameters: total_elements(variables.iter().map(|each| &each.tensor)),
            trainable_parameters: total_elements(
                variables.iter().filter(|each| each.trainable).map(|each| &each.tensor),
            ),
            variables,
            constant_elements: total_elements(&tensors(&["Const"]).collect::<Vec<_>>()),
            devices,
            unsupported: graph.unsupported().into_iter().map(obstacle).collect(),
        }
    }

    pub fn print_ends(&self, page: &Page) {
        let input = |Input { tensor, has_default }: &Input| {
            [tensor.name.clone(), tensor.type_text(), if *has_default { "has a default" } else { "" }.to_owned()]
        };
        page.section("Inputs", self.inputs.iter().map(input));
        let output = |Unused { tensor, op }: &Unused| [tensor.name.clone(), tensor.type_text(), op.clone()];
        page.section("Likely outputs", self.outputs.iter().map(output));
        page.section("Likely targets", self.targets.iter().map(|name| [name.clone()]));
    }

    pub fn print_state(&self, page: &Page) {
        let mut heading = format!("Variables: {}, with {}", self.variables.len(), amount(self.parameters, "parameter"));
        if self.trainable_parameters > 0 {
            heading += &format!(", {} of them trainable", grouped(self.trainable_parameters));
        }
        let row = |StoredVariable { tensor, trainable, key }: &StoredVariable| {
            let key = key.as_deref().filter(|key| *key != tensor.name).unwrap_or_default();
            let role = if *trainable { "trainable" } else { "" };
            [&tensor.name, &tensor.type_text(), role, key.trim_end_matches("/.ATTRIBUTES/VARIABLE_VALUE")]
                .map(str::to_owned)
        };
        page.section(heading, self.variables.iter().map(row));
        if self.variables.is_empty() {
            page.heading(format_args!(
                "No variables; the constants have {}",
                amount(self.constant_elements, "element")
            ));
        }
        page.section("Devices", self.devices.iter().map(|(name, &count)| [name.clone(), amount(count as u64, "node")]));
    }

    /// This list is never abridged, since it is what decides whether the model runs.
    pub fn print_unsupported(&self, page: &Page) {
        if self.unsupported.is_empty() {
            return page.heading("Every op is supported.");
        }
        page.heading("Unsupported, which stops only the runs that need these nodes");
        for Obstacle { op, cause, nodes } in &self.unsupported {
            page.line(if cause.contains(op) { format!("  {cause}") } else { format!("  op {op}: {cause}") });
            page.line(format_args!("    {}", page.some_of(nodes)));
        }
    }
}

fn variables_of(graph: &Graph, checkpoint: Option<&CheckpointReader>) -> Vec<StoredVariable> {
    let variables = graph.variables();
    let keys = checkpoint.map_or_else(|| vec![None; variables.len()], |reader| keys_of(reader, &variables));
    let trainable: HashSet<_> = graph.trainable_variables().into_iter().map(|variable| variable.name()).collect();
    let entry = |(variable, key): (tensorweir::Variable<'_>, _)| StoredVariable {
        tensor: Described::new(variable.name(), Some(variable.dtype()), &variable.shape()),
        trainable: trainable.contains(&variable.name()),
        key,
    };
    variables.into_iter().zip(keys).map(entry).collect()
}

/// Marks, by position, the nodes that `wanted` need when `fed` are given.
pub fn needed(graph: &Graph, wanted: &[&str], fed: &[&str]) -> Result<Vec<bool>> {
    let fed = fed.iter().map(|name| graph.tensor(name)?.port()).collect::<Result<HashSet<_>>>()?;
    let mut roots = Vec::new();
    for name in wanted {
        match graph.tensor(name) {
            Ok(tensor) => roots.extend(Some(tensor.port()?).filter(|port| !fed.contains(port)).map(|port| port.node)),
            Err(error) => roots.push(graph.operation(name).map_err(|_| error)?.id()?),
        }
    }
    Ok(graph.store().read().ancestors(roots, |port| !fed.contains(&port), |_| true))
}
