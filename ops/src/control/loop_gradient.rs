//! The gradient of a loop: another loop, which goes through the iterations backward.
//!
//! The forward loop gains a counter, and a list for each tensor of its body that the gradient needs.

use std::sync::Arc;

use tensorweir_core::graph::{FunctionBody, OpenFunction};

use super::backward::{Backward, output_shapes, reached_outputs};
use super::branch::call;
use super::repeat::repeat;
use crate::gradients::varying;
use crate::lists::TensorList;
use crate::math;
use crate::support::prelude::*;

pub(super) fn gradient<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let (graph, node, types) = (cx.graph(), cx.node(), cx.attr::<Vec<DType>>("T")?);
    let body: Arc<FunctionBody> = cx.attr("body")?;
    body.check_types(&types, Some(&types))?;
    let count = types.len();
    let is_on_path = on_a_path(&body, cx);
    // A value that the body only uses collects gradients from all iterations. The others carry theirs backward.
    let is_changed = |position: &usize| !body.passes_on(*position);
    let carried: Vec<_> = (0..count)
        .filter(|&position| is_on_path[position] && types[position] != DType::Resource)
        .filter(is_changed)
        .collect();
    let used = (0..count).filter(|position| is_on_path[*position] && !is_changed(position));
    let open = OpenFunction::new(graph, &body);
    let backward = Backward::new(&open, &carried, &carried.iter().copied().chain(used).collect::<Vec<_>>(), &carried)?;
    let mut grads: Vec<_> = (0..count)
        .map(|position| if is_changed(&position) { Grad::Absent } else { cx.upstream_grad(position) })
        .collect();
    if carried.is_empty() {
        return Ok(grads);
    }

    let invariant =
        |saved: &Output<'_>| saved.port().ok().map(|port| port.node).filter(|id| *id < count && !is_changed(id));
    let taped: Vec<_> = backward.saved.iter().copied().filter(|saved| invariant(saved).is_none()).collect();
    record_history(node, &open, &taped)?;

    let first_value = |(result, &position): (usize, &usize)| match grads[position].to_dense() {
        _ if result < carried.len() => (cx.upstream(position), cx.output(position).shape()),
        Some(passed_on) => (passed_on, PartialShape::UNKNOWN),
        None => (backward.zeros_like_result(result, cx.input(position)), PartialShape::UNKNOWN),
    };
    let history = (0..=taped.len()).map(|extra| (node.output(count + extra), PartialShape::SCALAR));
    let values: Vec<_> = history.chain(backward.args.iter().enumerate().map(first_value)).collect();
    let mut step_back = |values: &[Output<'g>]| {
        let (tapes, sums) = values[1..].split_at(taped.len());
        let popped: Vec<_> = tapes
            .iter()
            .zip(&taped)
            .map(|(&tape, saved)| empty_tape(graph, saved.dtype()).with_handle(tape).pop())
            .collect();
        let mut items = popped.iter().map(|(_, item)| *item);
        let saved = backward
            .saved
            .iter()
            .filter_map(|saved| invariant(saved).map(|position| cx.input(position)).or_else(|| items.next()));
        let results =
            call(graph, &backward.function, &sums[..carried.len()].iter().copied().chain(saved).collect::<Vec<_>>())
                .all_outputs();
        let next = results
            .into_iter()
            .enumerate()
            .map(|(result, grad)| if result < carried.len() { grad } else { math::add_n(&[sums[result], grad]) });
        [values[0] - 1].into_iter().chain(popped.iter().map(|(rest, _)| rest.handle())).chain(next).collect()
    };
    let last = repeat(graph, &values, &mut |values| math::greater(values[0], 0), &mut step_back)?;
    backward.args.iter().zip(&last[1 + taped.len()..]).for_each(|(&position, &grad)| grads[position] = grad.into());
    Ok(grads)
}

fn empty_tape(graph: &Graph, dtype: DType) -> TensorList<'_> {
    TensorList::empty(graph, dtype, PartialShape::UNKNOWN)
}

/// Which of the loop's values lie, over any number of iterations, between a wanted input and a reached output.
fn on_a_path(body: &FunctionBody, cx: &GradientContext<'_>) -> Vec<bool> {
    let nodes = body.store().read();
    let affected_by = |arg| {
        let varying = varying(&nodes, &[arg]);
        body.results().iter().map(|result| varying.contains(result)).collect()
    };
    let affects: Vec<Vec<bool>> = body.args().into_iter().map(affected_by).collect();
    let spread = |mut unvisited: Vec<usize>, leads: &dyn Fn(usize, usize) -> bool| {
        let mut is_reached = vec![false; affects.len()];
        while let Some(from) = unvisited.pop() {
            if !std::mem::replace(&mut is_reached[from], true) {
                unvisited.extend((0..affects.len()).filter(|&to| leads(from, to)));
            }
        }
        is_reached
    };
    let forward =
        spread((0..affects.len()).filter(|&position| cx.wants(position)).collect(), &|from, to| affects[from][to]);
    let backward = spread(reached_outputs(cx), &|from, to| affects[to][from]);
    forward.into_iter().zip(backward).map(|(forward, backward)| forward && backward).collect()
}

/// Adds to the loop's values the number of iterations, and for each of `taped` the list of its values.
fn record_history<'o>(node: Operation<'_>, body: &'o OpenFunction, taped: &[Output<'o>]) -> Result<()> {
    fn starts<'g>(graph: &'g Graph, taped: &[Output<'_>]) -> Vec<Output<'g>> {
        [graph.constant(0)]
            .into_iter()
            .chain(taped.iter().map(|saved| empty_tape(graph, saved.dtype()).handle()))
            .collect()
    }
    fn more_args<'g>(open: &'g OpenFunction, taped: &[Output<'_>]) -> Result<Vec<Output<'g>>> {
        starts(open.graph(), taped)
            .into_iter()
            .map(|start| open.graph().parameter(start, &PartialShape::SCALAR))
            .collect()
    }
    fn widened<'g>(
        open: &'g OpenFunction,
        args: Vec<Output<'g>>,
        results: Vec<Output<'g>>,
    ) -> Result<Arc<FunctionBody>> {
        open.graph().extract(
            open.original().name(),
            &[open.args(), args].concat(),
            &[open.results(), results].concat(),
            &open.effects(),
        )
    }
    let args = more_args(body, taped)?;
    let pushed = args[1..]
        .iter()
        .zip(taped)
        .map(|(&tape, &saved)| empty_tape(body.graph(), saved.dtype()).with_handle(tape).push(saved).handle());
    let results = [args[0] + 1].into_iter().chain(pushed).collect();
    let condition = OpenFunction::new(node.graph(), &node.attr("cond")?);
    let mut types: Vec<DType> = node.attr("T")?;
    types.extend(args.iter().map(|arg| arg.dtype()));
    let attrs = vec![
        ("cond", widened(&condition, more_args(&condition, taped)?, Vec::new())?.into()),
        ("body", widened(body, args, results)?.into()),
        ("output_shapes", output_shapes(node, types.len()).into()),
        ("T", types.into()),
    ];
    node.graph().extend(node, attrs, || starts(node.graph(), taped))
}
