//! Giving the users of a node the earlier node that computes the same.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use tensorweir_core::op::AttrValue;
use tensorweir_core::{Bytes, DType};

use super::rewrite::has_functions;
use crate::plan::{StepGraph, StepNode};

/// Larger constants are seldom equal, and slow to compare.
const MOST_ELEMENTS_COMPARED: usize = 1024;

/// Nodes with the same edges are in the same frame and dead together, so this holds past a Switch too.
pub(super) fn merge_duplicates(step: &mut StepGraph) {
    let (hashing, count) = (RandomState::default(), step.nodes.len());
    let mut firsts: HashMap<u64, usize> = HashMap::with_capacity_and_hasher(count, RandomState::default());
    let mut stand_ins: Vec<usize> = (0..count).collect();
    for position in 0..count {
        let node = &mut step.nodes[position];
        node.inputs.iter_mut().for_each(|input| *input = input.moved(&stand_ins));
        node.controls.iter_mut().for_each(|control| *control = stand_ins[*control]);
        node.controls.sort_unstable();
        node.controls.dedup();
        let node = &step.nodes[position];
        if !is_mergeable(node) {
            continue;
        }
        let mut hasher = hashing.build_hasher();
        (node.op().name(), node.device, &node.inputs, &node.controls).hash(&mut hasher);
        attrs(node).for_each(|value| hash_attr(value, &mut hasher));
        let first = *firsts.entry(hasher.finish()).or_insert(position);
        if first != position && are_equal(&step.nodes[first], node) {
            stand_ins[position] = first;
        }
    }
    let follows_flow = step.follows_flow();
    // If a fetch turns out dead, the error is to name it.
    for fetch in step.fetches.iter_mut().filter(|fetch| fetch.producer().is_some_and(|node| !follows_flow[node])) {
        *fetch = fetch.moved(&stand_ins);
    }
    step.targets.iter_mut().for_each(|target| *target = stand_ins[*target]);
}

fn is_mergeable(node: &StepNode) -> bool {
    let is_large =
        |value: &AttrValue| matches!(value, AttrValue::Tensor(tensor) if tensor.len() > MOST_ELEMENTS_COMPARED);
    let is_special = node.op().is_stateful() || node.is_flow() || has_functions(node);
    !is_special && !node.outputs.contains(&DType::Resource) && !attrs(node).any(is_large)
}

/// In the order of their declaration, and without the hints that start with an underscore.
fn attrs(node: &StepNode) -> impl Iterator<Item = &AttrValue> {
    node.op().declared_attrs().iter().filter_map(|attr| node.attrs().value(attr.name()))
}

fn are_equal(a: &StepNode, b: &StepNode) -> bool {
    std::ptr::eq(a.op(), b.op())
        && (a.device, &a.inputs, &a.controls, &a.outputs) == (b.device, &b.inputs, &b.controls, &b.outputs)
        && attrs(a).zip(attrs(b)).all(|(a, b)| have_equal_bits(a, b))
}

/// Unlike `==`, this tells the two zeros apart.
fn have_equal_bits(a: &AttrValue, b: &AttrValue) -> bool {
    match (a, b) {
        (AttrValue::Float(a), AttrValue::Float(b)) => a.to_bits() == b.to_bits(),
        (AttrValue::Tensor(a), AttrValue::Tensor(b)) if a.dtype().is_float() => {
            (a.dtype(), a.shape(), a.as_bytes()) == (b.dtype(), b.shape(), b.as_bytes())
        }
        (AttrValue::List(a), AttrValue::List(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| have_equal_bits(a, b))
        }
        _ => a == b,
    }
}

fn hash_attr(value: &AttrValue, hasher: &mut impl Hasher) {
    match value {
        AttrValue::Int(number) => number.hash(hasher),
        AttrValue::Float(number) => number.to_bits().hash(hasher),
        AttrValue::Bool(flag) => flag.hash(hasher),
        AttrValue::String(text) => text.hash(hasher),
        AttrValue::DType(dtype) => dtype.hash(hasher),
        AttrValue::Shape(shape) => shape.hash(hasher),
        AttrValue::Tensor(tensor) if tensor.dtype() == DType::String => {
            (tensor.shape(), tensor.as_slice::<Bytes>().ok()).hash(hasher);
        }
        AttrValue::Tensor(tensor) => (tensor.shape(), tensor.as_bytes().ok()).hash(hasher),
        AttrValue::List(items) => items.iter().for_each(|item| hash_attr(item, hasher)),
        _ => {}
    }
}
