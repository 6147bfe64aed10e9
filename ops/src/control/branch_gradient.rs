//! The gradients of calls and conditionals. The forward node gains outputs for the values that its gradient needs.

use std::sync::Arc;

use tensorweir_core::graph::{FunctionBody, OpenFunction};
use tensorweir_core::op::AttrValue;

use super::backward::{Backward, output_shapes, reached_outputs};
use super::branch::{Branch, call, choose};
use super::functional::FAKE_PARAM;
use crate::support::prelude::*;

pub(super) fn gradient<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let (graph, node, op) = (cx.graph(), cx.node(), cx.node().op_type());
    let (is_call, is_numbered) = (op.ends_with("Call"), op.ends_with("Case"));
    let attr_names: &[&str] = if is_call { &["f"] } else { &["then_branch", "else_branch"] };
    let functions: Vec<Arc<FunctionBody>> = match is_numbered {
        true => cx.attr("branches")?,
        false => attr_names.iter().map(|name| cx.attr(name)).collect::<Result<_>>()?,
    };
    let first_arg = usize::from(!is_call);
    let (inputs, types) = (&node.inputs()[first_arg..], cx.attr::<Vec<DType>>("Tout")?);
    functions.iter().try_for_each(|function| function.check_types(&cx.attr::<Vec<DType>>("Tin")?, Some(&types)))?;
    let wanted: Vec<usize> = (0..inputs.len()).filter(|arg| cx.wants(first_arg + arg)).collect();
    let reached = reached_outputs(cx);
    let opened: Vec<_> = functions.iter().map(|function| OpenFunction::new(graph, function)).collect();
    let backwards =
        opened.iter().map(|open| Backward::new(open, &reached, &wanted, &[])).collect::<Result<Vec<_>>>()?;

    // An argument is at hand as an input. Every other saved tensor becomes an output.
    let arg_position = |saved: &Output<'_>| saved.port().ok().map(|port| port.node).filter(|&id| id < inputs.len());
    let exposed = backwards
        .iter()
        .enumerate()
        .flat_map(|(branch, backward)| backward.saved.iter().map(move |&saved| (branch, saved)));
    let exposed: Vec<_> = exposed.filter(|(_, saved)| arg_position(saved).is_none()).collect();
    if !exposed.is_empty() {
        let widened = opened
            .iter()
            .enumerate()
            .map(|(branch, open)| with_more_results(open, branch, &exposed))
            .collect::<Result<Vec<_>>>()?;
        let all_types: Vec<_> = types.iter().copied().chain(exposed.iter().map(|(_, saved)| saved.dtype())).collect();
        let mut attrs: Vec<(_, AttrValue)> = match is_numbered {
            true => vec![("branches", widened.into())],
            false => attr_names.iter().copied().zip(widened.into_iter().map(Into::into)).collect(),
        };
        attrs.extend((!is_call).then(|| ("output_shapes", output_shapes(node, all_types.len()).into())));
        attrs.push(("Tout", all_types.into()));
        graph.extend(node, attrs, Vec::new)?;
    }

    let upstream: Vec<_> = reached.iter().map(|&index| cx.upstream(index)).collect();
    let giver_of = |arg: usize| {
        backwards.iter().find_map(|backward| Some((arg, backward, backward.args.iter().position(|&own| own == arg)?)))
    };
    let given: Vec<_> = wanted.iter().copied().filter_map(giver_of).collect();
    let branch_gradient = |backward: &Backward<'_>| -> Vec<Output<'g>> {
        let output_of = |saved: &Output<'_>| {
            node.output(types.len() + exposed.iter().take_while(|(_, other)| other != saved).count())
        };
        let saved =
            backward.saved.iter().map(|saved| arg_position(saved).map_or_else(|| output_of(saved), |arg| inputs[arg]));
        let grads =
            call(graph, &backward.function, &upstream.iter().copied().chain(saved).collect::<Vec<_>>()).all_outputs();
        let grad_of = |&(arg, giver, position): &(usize, &Backward<'_>, usize)| match backward
            .args
            .iter()
            .position(|&own| own == arg)
        {
            Some(own) => grads[own],
            None => giver.zeros_like_result(position, inputs[arg]),
        };
        given.iter().map(grad_of).collect()
    };
    let grads = match &backwards[..] {
        _ if given.is_empty() => Vec::new(),
        [only] if is_call => branch_gradient(only),
        _ => {
            let choice = if is_numbered { cx.input(0) } else { graph.node_of("ToBool").input(cx.input(0)).output() };
            choose(
                choice,
                is_numbered,
                backwards.iter().map(|backward| Box::new(|| branch_gradient(backward)) as Branch<'_, _>).collect(),
            )
        }
    };
    let mut all = vec![Grad::Absent; cx.input_count()];
    given.iter().zip(grads).for_each(|(&(arg, ..), grad)| all[first_arg + arg] = grad.into());
    Ok(all)
}

/// The function with the `exposed` tensors after its results, and stand-ins for those of other branches.
fn with_more_results<'o>(
    open: &'o OpenFunction,
    branch: usize,
    exposed: &[(usize, Output<'o>)],
) -> Result<Arc<FunctionBody>> {
    let graph = open.graph();
    let stand_in =
        |dtype: DType| graph.node(&FAKE_PARAM).attr("dtype", dtype).attr("shape", PartialShape::SCALAR).output();
    let more = exposed.iter().map(|&(owner, saved)| if owner == branch { saved } else { stand_in(saved.dtype()) });
    graph.extract(
        open.original().name(),
        &open.args(),
        &open.results().into_iter().chain(more).collect::<Vec<_>>(),
        &open.effects(),
    )
}
