//! Turning the nodes that change no bit of their input into identities.

use tensorweir_core::{DType, DTypes, Tensor};

use super::facts::Facts;
use super::rewrite::{MOST_INHERITED, Positions, identity, is_identity, worth_awaiting};
use crate::plan::{StepGraph, StepNode, Value};

const MOST_ELEMENTS_INSPECTED: usize = 1024;

enum Rewrite {
    /// The node gives this input.
    Keep(usize),
    /// The node undoes the one before it.
    Cancel,
    /// The node can do without the one before it.
    Skip,
}

pub(super) fn simplify(step: &mut StepGraph, feeds_are_checked: bool) {
    let mut facts = Facts::new(step, feeds_are_checked);
    let mut is_rounded = Vec::with_capacity(step.nodes.len());
    for (position, follows_flow) in step.follows_flow().into_iter().enumerate() {
        let node = &step.nodes[position];
        let is_understood = facts.add(node, follows_flow);
        is_rounded.push(is_understood && gives_rounded(node, &is_rounded));
        let rules = Rules { step, facts: &facts, is_rounded: &is_rounded };
        if let Some(rewrite) = is_understood.then(|| rules.rewrite_of(position)).flatten() {
            apply(step, position, rewrite);
        }
    }
}

/// Arithmetic flushes subnormal floats and quiets signalling NaNs. So `x * 1` is `x` only if `x` has been through that.
fn gives_rounded(node: &StepNode, is_rounded: &[bool]) -> bool {
    match node.inputs[..] {
        [Value::Output { node: producer, .. }] if is_identity(node) => is_rounded[producer],
        _ => matches!(node.op().name(), "Add" | "AddV2" | "Sub" | "Mul" | "RealDiv" | "Square" | "MatMul" | "BiasAdd"),
    }
}

fn apply(step: &mut StepGraph, position: usize, rewrite: Rewrite) {
    let node = &step.nodes[position];
    let (value, controls) = match (&rewrite, node.inputs[0].producer()) {
        (Rewrite::Keep(index), _) => (node.inputs[*index], awaited_beside(step, node, *index)),
        (_, Some(inner)) => {
            let mut controls = awaited_beside(step, &step.nodes[inner], 0);
            if controls.len() > MOST_INHERITED || step.nodes[inner].device != node.device {
                return;
            }
            controls.extend(awaited_beside(step, node, 0));
            (step.nodes[inner].inputs[0], controls)
        }
        (_, None) => return,
    };
    if let Rewrite::Skip = rewrite {
        (step.nodes[position].inputs[0], step.nodes[position].controls) = (value, controls.into_vec());
    } else {
        step.nodes[position] = identity(node, node.name().to_owned(), [(value, node.outputs[0])], controls);
    }
}

/// What a node waits for, apart from one of its inputs.
fn awaited_beside(step: &StepGraph, node: &StepNode, kept: usize) -> Positions {
    let others = node.inputs.iter().enumerate().filter_map(|(index, input)| input.producer().filter(|_| index != kept));
    worth_awaiting(step, others.chain(node.controls.iter().copied()))
}

struct Rules<'a> {
    step: &'a StepGraph,
    facts: &'a Facts,
    is_rounded: &'a [bool],
}

impl Rules<'_> {
    fn rewrite_of(&self, position: usize) -> Option<Rewrite> {
        let node = &self.step.nodes[position];
        let (&input, &dtype) = (node.inputs.first()?, node.outputs.first()?);
        let keeps = |index: usize, neutral| self.is_neutral_for(node, index, neutral).then_some(Rewrite::Keep(index));
        let follows_its_like =
            || input.producer().is_some_and(|inner| self.step.nodes[inner].op().name() == node.op().name());
        match node.op().name() {
            "Mul" => keeps(0, 1.0).or_else(|| keeps(1, 1.0)),
            "Div" | "RealDiv" => keeps(0, 1.0),
            "FloorDiv" | "TruncateDiv" if dtype.is_integer() => keeps(0, 1.0),
            // Adding a positive zero would turn a negative one positive.
            "Add" | "AddV2" => keeps(0, -0.0).or_else(|| keeps(1, -0.0)),
            "Sub" => keeps(0, 0.0),
            // Floats of 16 bits go by way of float32, which can change a NaN.
            "Neg" | "LogicalNot" if !matches!(dtype, DType::F16 | DType::BF16) => {
                follows_its_like().then_some(Rewrite::Cancel)
            }
            "Cast" => (node.attrs().get::<DType>("SrcT") == Ok(dtype)).then_some(Rewrite::Keep(0)),
            "Transpose" => {
                let rank = self.facts.shape(input).rank()? as i64;
                self.vector(node.inputs[1])?.into_iter().eq(0..rank).then_some(Rewrite::Keep(0))
            }
            "Reshape" if self.cannot_fail_to_reshape(position) => {
                let output = Value::Output { node: position, index: 0 };
                let is_in_shape = |value| self.facts.shape(value) == self.facts.shape(output);
                if is_in_shape(input) {
                    return Some(Rewrite::Keep(0));
                }
                let inner =
                    input.producer().filter(|&inner| follows_its_like() && self.cannot_fail_to_reshape(inner))?;
                Some(if is_in_shape(self.step.nodes[inner].inputs[0]) { Rewrite::Cancel } else { Rewrite::Skip })
            }
            _ => None,
        }
    }

    /// Whether the other operand is `neutral` throughout, and does not broadcast the one that is `kept`.
    fn is_neutral_for(&self, node: &StepNode, kept: usize, neutral: f64) -> bool {
        let (value, dtype) = (node.inputs[kept], node.outputs[0]);
        let is_rounded = DTypes::REAL.contains(dtype) && value.producer().is_some_and(|node| self.is_rounded[node]);
        let is_neutral = |&n: &f64| if dtype.is_integer() { n == neutral } else { n.to_bits() == neutral.to_bits() };
        let fits = |other: &Tensor| other.rank() == 0 || *self.facts.shape(value) == other.shape().into();
        let holds = |other: &Tensor| {
            let numbers = other.convert(DType::F64).and_then(|numbers| numbers.to_vec::<f64>());
            numbers.is_ok_and(|numbers| numbers.iter().all(is_neutral))
        };
        let other = self.facts.constant(node.inputs[1 - kept]).filter(|other| other.len() <= MOST_ELEMENTS_INSPECTED);
        (dtype.is_integer() || is_rounded) && other.is_some_and(|other| fits(other) && holds(other))
    }

    /// Empty tensors are left out, since for them the meaning of -1 depends on more than the number of elements.
    fn cannot_fail_to_reshape(&self, position: usize) -> bool {
        let count = |value| self.facts.shape(value).element_count().get().filter(|&count| count > 0);
        let (inputs, output) = (&self.step.nodes[position].inputs, Value::Output { node: position, index: 0 });
        self.vector(inputs[1]).is_some() && count(output).is_some() && count(inputs[0]) == count(output)
    }

    fn vector(&self, value: Value) -> Option<Vec<i64>> {
        self.facts.constant(value).filter(|tensor| tensor.rank() == 1)?.to_i64s().ok()
    }
}
