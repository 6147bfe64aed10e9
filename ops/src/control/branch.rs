//! Building conditionals and calls.

use std::sync::Arc;

use tensorweir_core::graph::{Enclosed, FunctionBody, NodeBuilder};
use tensorweir_core::wording::listing;

use super::functional::{CALL, CASE, IF, STATEFUL_CALL, STATELESS_CASE, STATELESS_IF};
use super::nest::{Nest, rebuild};
use super::{either_shape, truth_of};
use crate::support::prelude::*;

pub(super) type Branch<'a, N> = Box<dyn FnOnce() -> N + 'a>;

/// What `if_true` builds where the scalar `condition` holds, and otherwise what `if_false` builds.
///
/// Only the chosen branch runs, with all its effects in the order in which they were built. Both must give the same
/// types. Tensors built inside a branch can leave it only as its results.
#[track_caller]
pub fn cond<'g, N: Nest<'g>>(condition: Output<'g>, if_true: impl FnOnce() -> N, if_false: impl FnOnce() -> N) -> N {
    choose(condition, false, vec![Box::new(if_true), Box::new(if_false)])
}

/// Like [`cond`], for the branch at an `int32` index, or `default` if there is none.
#[track_caller]
pub fn switch_case<'g, N: Nest<'g>>(index: Output<'g>, branches: &[&dyn Fn() -> N], default: impl FnOnce() -> N) -> N {
    let numbered = branches.iter().map(|branch| Box::new(branch) as Branch<'_, N>);
    choose(index, true, numbered.chain([Box::new(default) as Branch<'_, N>]).collect())
}

#[track_caller]
pub(super) fn choose<'g, N: Nest<'g>>(choice: Output<'g>, is_numbered: bool, mut branches: Vec<Branch<'_, N>>) -> N {
    let (graph, name) = (choice.graph(), if is_numbered { "switch_case" } else { "cond" });
    if let Some(position) = eager_choice(choice, is_numbered) {
        return branches.swap_remove(position.min(branches.len() - 1))();
    }
    let mut template = None;
    let mut trace = |(position, branch): (usize, Branch<'_, N>)| {
        let label = if is_numbered { format!("branch_{position}") } else { ["true", "false"][position].to_owned() };
        graph.enclose(&label, &[], |_| {
            let results = branch();
            Ok((results.tensors(), template.get_or_insert(results)).0)
        })
    };
    let prefix = graph.name_scope(name, || graph.name_prefix());
    let enclosed: Vec<_> = graph.name_scope(&prefix, || branches.into_iter().enumerate().map(&mut trace).collect());
    let build = || conditional(choice, is_numbered, &enclosed.into_iter().collect::<Result<Vec<_>>>()?);
    let outputs = graph.as_caller(|| graph.name_scope(&prefix, build));
    rebuild(graph, &template.expect("there is always a branch"), outputs)
}

fn eager_choice(choice: Output<'_>, is_numbered: bool) -> Option<usize> {
    let value = choice.graph().is_eager().then(|| choice.static_value())?.filter(|value| value.rank() == 0)?;
    if is_numbered {
        return Some(usize::try_from(value.scalar::<i32>().ok()?).unwrap_or(usize::MAX));
    }
    Some(usize::from(!truth_of(&value).ok()?))
}

fn conditional<'g>(choice: Output<'g>, is_numbered: bool, branches: &[Enclosed<'g>]) -> Result<Vec<Output<'g>>> {
    let results: Vec<_> = branches.iter().map(Enclosed::results).collect();
    let types: Vec<Vec<_>> =
        results.iter().map(|results| results.iter().map(|result| result.dtype()).collect()).collect();
    if let Some(other) = types.iter().find(|other| **other != types[0]) {
        bail!(InvalidArgument, "one branch gives [{}], but another [{}]", listing(&types[0], 20), listing(other, 20));
    }
    let choice = super::scalar_choice(choice)?;
    let shapes =
        (0..types[0].len()).map(|position| either_shape(results.iter().map(|results| results[position].shape())));
    let (captures, awaited) = Enclosed::captures(&branches.iter().collect::<Vec<_>>());
    let functions = branches.iter().map(|branch| branch.to_function(&captures, &[])).collect::<Result<Vec<_>>>()?;
    let node = match (is_numbered, functions.iter().any(|function| function.is_stateful())) {
        (true, is_stateful) => {
            choice.apply(if is_stateful { &CASE } else { &STATELESS_CASE }).attr("branches", functions)
        }
        (false, is_stateful) => {
            let node = choice.apply(if is_stateful { &IF } else { &STATELESS_IF });
            node.attr("then_branch", Arc::clone(&functions[0])).attr("else_branch", Arc::clone(&functions[1]))
        }
    };
    let node = node.inputs(captures).attr("Tout", types[0].clone()).attr("output_shapes", shapes.collect::<Vec<_>>());
    Ok(awaited.into_iter().fold(node, NodeBuilder::after).operation().check()?.outputs())
}

/// Starts a node that calls `function`.
#[doc(hidden)]
#[track_caller]
pub fn call<'g>(graph: &'g Graph, function: &Arc<FunctionBody>, args: &[Output<'g>]) -> NodeBuilder<'g> {
    let types: Vec<_> = function.infos(function.results()).into_iter().map(|info| info.dtype).collect();
    let node = graph.node(if function.is_stateful() { &STATEFUL_CALL } else { &CALL });
    node.inputs(args.iter().copied()).attr("Tout", types).attr("f", Arc::clone(function))
}
