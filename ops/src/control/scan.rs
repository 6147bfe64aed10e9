//! Loops over the rows of tensors.

use tensorweir_core::graph::Enclosed;

use super::branch::call;
use super::nest::{Nest, rebuild};
use super::repeat::repeat;
use crate::lists::TensorList;
use crate::support::prelude::*;
use crate::{array, basic, math};

/// Applies `step` to a state and each row of `rows` in turn, and gives all the states after the first, stacked.
///
/// A row is a slice along the first dimension. `rows` may be several tensors with equally many.
#[track_caller]
pub fn scan<'g, S: Nest<'g>, R: Nest<'g>>(graph: &'g Graph, rows: R, initial: S, mut step: impl FnMut(S, R) -> S) -> S {
    let mut flat = |state: &[Output<'g>], row: &[Output<'g>]| {
        step(rebuild(graph, &initial, Ok(state.to_vec())), rebuild(graph, &rows, Ok(row.to_vec()))).tensors()
    };
    let stacked = graph.name_scope("scan", || over_rows(graph, &rows.tensors(), &initial.tensors(), &mut flat));
    rebuild(graph, &initial, stacked)
}

/// Applies `function` to each row of `rows`, and stacks the results. See [`scan`] for what a row is.
#[track_caller]
pub fn map_fn<'g, R: Nest<'g>, N: Nest<'g>>(graph: &'g Graph, rows: R, mut function: impl FnMut(R) -> N) -> N {
    let mut template = None;
    let mut flat = |_: &[Output<'g>], row: &[Output<'g>]| {
        template.insert(function(rebuild(graph, &rows, Ok(row.to_vec())))).tensors()
    };
    let stacked = graph.name_scope("map", || over_rows(graph, &rows.tensors(), &[], &mut flat));
    // After a mistake the closure may not have been called, and only it knows the form of the result.
    let template = template
        .unwrap_or_else(|| function(rebuild(graph, &rows, stacked.clone().and(Err(error!(Internal, "no row"))))));
    rebuild(graph, &template, stacked)
}

type Step<'a, 'g> = &'a mut dyn FnMut(&[Output<'g>], &[Output<'g>]) -> Vec<Output<'g>>;

/// Stacks the results of `step`, the first of which are the next state.
fn over_rows<'g>(
    graph: &'g Graph,
    rows: &[Output<'g>],
    initial: &[Output<'g>],
    step: Step<'_, 'g>,
) -> Result<Vec<Output<'g>>> {
    let count = rows.iter().try_fold(Dim::UNKNOWN, |count, rows| {
        ensure!(rows.check()?.shape().rank() != Some(0), InvalidArgument, "{rows:?} is a scalar, and has no rows");
        count.merge(rows.shape().dim(0)).map_err(|error| error.context("the numbers of rows"))
    })?;
    ensure!(!rows.is_empty(), InvalidArgument, "there are no tensors to take rows from");
    match count.get().filter(|&count| graph.is_eager() && count > 0) {
        Some(count) => eagerly(rows, count, initial, step),
        // With no rows, the types of the results can still only be had by tracing.
        None if graph.is_eager() => {
            let results = trace(graph, rows, initial, step)?.results();
            let sizes =
                |result: Output<'g>| PartialShape::from([0]).concat(&result.shape()).to_shape().unwrap_or([0].into());
            results
                .into_iter()
                .map(|result| Ok(graph.constant(Tensor::try_zeros(result.dtype(), sizes(result))?)))
                .collect()
        }
        None => {
            let stacked = in_a_loop(graph, rows, initial, &trace(graph, rows, initial, step)?)?;
            let counted =
                |all: Output<'g>| array::ensure_shape(all, PartialShape::new([count]).concat(&all.shape().skip(1)));
            Ok(stacked.into_iter().map(counted).collect())
        }
    }
}

fn eagerly<'g>(
    rows: &[Output<'g>],
    count: usize,
    initial: &[Output<'g>],
    step: Step<'_, 'g>,
) -> Result<Vec<Output<'g>>> {
    let rows: Vec<_> = rows.iter().map(|&rows| array::unstack(rows, 0)).collect();
    let mut history: Vec<Vec<Output<'g>>> = Vec::new();
    for index in 0..count {
        let state = history.last().map_or(initial, |results| &results[..initial.len().min(results.len())]);
        let row =
            rows.iter().map(|rows| rows.get(index).copied().unwrap_or(rows[0]).check()).collect::<Result<Vec<_>>>()?;
        history.push(step(state, &row));
    }
    let column =
        |position: usize| history.iter().filter_map(|results| results.get(position).copied()).collect::<Vec<_>>();
    Ok((0..history[0].len()).map(|position| array::stack(&column(position), 0)).collect())
}

/// The lists that collect the results need their types before the loop is built, so the step is traced first.
fn trace<'g>(
    graph: &'g Graph,
    rows: &[Output<'g>],
    initial: &[Output<'g>],
    step: Step<'_, 'g>,
) -> Result<Enclosed<'g>> {
    let state = initial.iter().map(|&value| (value, value.shape()));
    let params: Vec<_> = state.chain(rows.iter().map(|&rows| (rows, rows.shape().skip(1)))).collect();
    graph.enclose("step", &params, |params| Ok(step(&params[..initial.len()], &params[initial.len()..])))
}

fn in_a_loop<'g>(
    graph: &'g Graph,
    rows: &[Output<'g>],
    initial: &[Output<'g>],
    step: &Enclosed<'g>,
) -> Result<Vec<Output<'g>>> {
    let (captures, awaited) = Enclosed::captures(&[step]);
    let function = step.to_function(&captures, &[])?;
    let rows: Vec<_> = rows.iter().map(|&rows| TensorList::from_tensor(rows)).collect();
    let count = rows[0].len();
    let same_count = |other: &TensorList<'g>| {
        basic::assert(math::equal(count, other.len()), "the numbers of rows differ:", &[count, other.len()])
    };
    let earlier: Vec<_> = rows[1..].iter().map(same_count).chain(awaited).collect();
    let lists: Vec<_> = step
        .results()
        .into_iter()
        .map(|result| TensorList::reserve(graph, result.dtype(), result.shape(), count))
        .collect();
    let values = [graph.constant(0)].into_iter().chain(initial.iter().copied()).chain(lists.tensors());
    let values: Vec<_> = values.map(|value| (value, value.shape())).collect();
    let mut body = |values: &[Output<'g>]| {
        let (index, (state, filled)) = (values[0], values[1..].split_at(initial.len()));
        let args: Vec<_> = state
            .iter()
            .copied()
            .chain(rows.iter().map(|rows| rows.get(index)))
            .chain(captures.iter().copied())
            .collect();
        let results = call(graph, &function, &args).all_outputs();
        let filled = lists
            .iter()
            .zip(filled)
            .zip(&results)
            .map(|((list, &handle), &result)| list.with_handle(handle).set(index, result).handle());
        [index + 1].into_iter().chain(results.iter().copied().take(initial.len())).chain(filled).collect()
    };
    let last = graph.control_dependencies(earlier, || {
        repeat(graph, &values, &mut |values| math::less(values[0], count), &mut body)
    })?;
    Ok(lists.iter().zip(&last[1 + initial.len()..]).map(|(list, &handle)| list.with_handle(handle).stack()).collect())
}
