//! No gradient goes unchecked.

use tensorweir::custom::{Differentiation, registry};

use crate::gradient_check::GradientCheck;
use crate::{array, basic, control, image, lists, lookup, math, nn, ragged, random, sparse, strings};

/// Their inputs are variables, which cannot be nudged by a feed, or they draw at random, or their gradient is a
/// refusal, or they need replicas. Each has its own test.
const CHECKED_ELSEWHERE: [&str; 8] = [
    "CrossReplicaSum",
    "WeirCrossReplicaConcat",
    "PreventGradient",
    "RandomGamma",
    "ReadVariableOp",
    "RefIdentity",
    "ResourceGather",
    "ResourceGatherNd",
];

#[test]
fn every_gradient_is_checked_against_finite_differences() {
    let families = [
        array::gradient_cases,
        basic::gradient_cases,
        control::gradient_cases,
        image::gradient_cases,
        lists::gradient_cases,
        lookup::gradient_cases,
        math::gradient_cases,
        nn::gradient_cases,
        ragged::gradient_cases,
        random::gradient_cases,
        sparse::gradient_cases,
        strings::gradient_cases,
    ];
    let covered: Vec<String> = families.into_iter().flat_map(GradientCheck::coverage).collect();
    let differentiable =
        registry().ops().into_iter().filter(|op| matches!(op.differentiation(), Differentiation::By(_)));
    let is_checked = |name: &&str| covered.iter().any(|op| op == name) || CHECKED_ELSEWHERE.contains(name);
    let unchecked: Vec<_> = differentiable.map(|op| op.name()).filter(|name| !is_checked(name)).collect();
    assert!(unchecked.is_empty(), "no finite-difference case covers {unchecked:?}");
}
