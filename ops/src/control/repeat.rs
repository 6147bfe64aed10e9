//! Building loops.

use tensorweir_core::graph::{Enclosed, Input, NodeBuilder};

use super::functional::{STATELESS_WHILE, WHILE};
use super::nest::{Nest, rebuild};
use super::{scalar_choice, truth_of};
use crate::support::prelude::*;
use crate::{array, math};

/// The rarer settings of a loop.
#[derive(Clone, Debug, Default)]
pub struct LoopOptions<'g> {
    maximum_iterations: Option<Input<'g>>,
    shapes: Vec<(usize, PartialShape)>,
}

impl<'g> LoopOptions<'g> {
    /// Ends the loop after this many iterations, an `int32`, even if the condition still holds.
    #[must_use]
    #[track_caller]
    pub fn maximum_iterations(self, count: impl Operand<'g>) -> Self {
        LoopOptions { maximum_iterations: Some(count.into_input()), ..self }
    }

    /// Lets the loop's tensor at `position` take any shape that fits `shape`, instead of keeping its first one.
    #[must_use]
    pub fn shape(mut self, position: usize, shape: impl Into<PartialShape>) -> Self {
        self.shapes.push((position, shape.into()));
        self
    }
}

/// Replaces the values by `body(values)` for as long as `condition(values)` holds, and gives the last ones.
///
/// The closures build the loop once, and may use any tensor or variable from outside. Each iteration's effects happen
/// in the order in which they were built. The values keep their types and static shapes.
#[track_caller]
pub fn while_loop<'g, N: Nest<'g>>(
    graph: &'g Graph,
    initial: N,
    condition: impl FnMut(N) -> Output<'g>,
    body: impl FnMut(N) -> N,
) -> N {
    while_loop_with(graph, initial, condition, body, LoopOptions::default())
}

/// Like [`while_loop`], with a limit on the iterations or with values that change shape.
#[track_caller]
pub fn while_loop_with<'g, N: Nest<'g>>(
    graph: &'g Graph,
    initial: N,
    mut condition: impl FnMut(N) -> Output<'g>,
    mut body: impl FnMut(N) -> N,
    options: LoopOptions<'g>,
) -> N {
    let mut values: Vec<_> = initial.tensors().into_iter().map(|value| (value, value.shape())).collect();
    let count = values.len();
    for (position, shape) in options.shapes {
        match values.get_mut(position).filter(|(_, first)| first.merge(&shape).is_ok()) {
            Some(value) => value.1 = shape,
            None => {
                return rebuild(
                    graph,
                    &initial,
                    Err(error!(InvalidArgument, "the loop has no tensor {position} that fits {shape}")),
                );
            }
        }
    }
    // The limit is one more value, which counts down.
    if let Some(limit) = options.maximum_iterations {
        values.push((graph.constant(0).alike(limit), PartialShape::SCALAR));
    }
    let typed = |values: &[Output<'g>]| rebuild(graph, &initial, Ok(values.to_vec()));
    let mut goes_on = |values: &[Output<'g>]| {
        let holds = condition(typed(values));
        values.get(count).map_or(holds, |&left| math::logical_and(math::greater(left, 0), holds))
    };
    let mut step = |values: &[Output<'g>]| {
        body(typed(values)).tensors().into_iter().chain(values.get(count).map(|&left| left - 1)).collect()
    };
    rebuild(graph, &initial, repeat(graph, &values, &mut goes_on, &mut step))
}

/// A loop over plain tensors, each with the static shape that it keeps.
#[track_caller]
pub(super) fn repeat<'g>(
    graph: &'g Graph,
    values: &[(Output<'g>, PartialShape)],
    condition: &mut dyn FnMut(&[Output<'g>]) -> Output<'g>,
    body: &mut dyn FnMut(&[Output<'g>]) -> Vec<Output<'g>>,
) -> Result<Vec<Output<'g>>> {
    let mut step = |current: &[Output<'g>]| fitted(values, body(current));
    let initial: Vec<_> = values.iter().map(|(value, _)| *value).collect();
    if graph.is_eager() {
        let mut current = initial;
        while truth_of(&scalar_choice(condition(&current))?.value()?)? {
            current = step(&current)?;
        }
        return Ok(current);
    }
    let prefix = graph.name_scope("while", || graph.name_prefix());
    let (test, advance) = graph.name_scope(&prefix, || {
        (
            graph.enclose("cond", values, |current| Ok(vec![scalar_choice(condition(current))?])),
            graph.enclose("body", values, &mut step),
        )
    });
    let (test, advance) = (test?, advance?);
    // What the closures use from outside goes round the loop unchanged.
    let (captures, awaited) = Enclosed::captures(&[&test, &advance]);
    let (test, advance) = (test.to_function(&captures, &[])?, advance.to_function(&captures, &captures)?);
    let shapes: Vec<_> =
        values.iter().map(|(_, shape)| shape.clone()).chain(captures.iter().map(|value| value.shape())).collect();
    let node = graph.node(if test.is_stateful() || advance.is_stateful() { &WHILE } else { &STATELESS_WHILE });
    let node = node
        .inputs([initial, captures].concat())
        .attr("cond", test)
        .attr("body", advance)
        .attr("output_shapes", shapes);
    let node = graph.name_scope(&prefix, || awaited.into_iter().fold(node, NodeBuilder::after).operation());
    Ok(node.check()?.outputs()[..values.len()].to_vec())
}

/// Checks the body's results against the loop's values. What is not known yet is checked as the loop runs.
fn fitted<'g>(values: &[(Output<'g>, PartialShape)], results: Vec<Output<'g>>) -> Result<Vec<Output<'g>>> {
    ensure!(
        values.len() == results.len(),
        InvalidArgument,
        "the loop has {} tensors, but its body gives {}",
        values.len(),
        results.len()
    );
    let fit = |(position, ((first, shape), result)): (usize, (&(Output<'g>, PartialShape), Output<'g>))| {
        let (dtype, given) = (first.check()?.dtype(), result.check()?.shape());
        ensure!(
            result.dtype() == dtype,
            InvalidArgument,
            "the loop's tensor {position} is {dtype}, but its body gives {}",
            result.dtype()
        );
        let remedy = "LoopOptions::shape lets it change";
        let merged = given.merge(shape).map_err(|_| {
            error!(InvalidArgument, "the loop's tensor {position} goes from shape {shape} to {given}; {remedy}")
        })?;
        Ok(if merged == given { result } else { array::ensure_shape(result, shape.clone()) })
    };
    values.iter().zip(results).enumerate().map(fit).collect()
}
