//! Sums of products in Einstein's notation.

mod equation;
mod gradient;
mod kernel;
mod lower;

use equation::Equation;

use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&EINSUM];

static EINSUM: Op = Op::new("Einsum")
    .inputs(&["inputs: N * T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::string("equation"), Attr::int("N").at_least(1), Attr::dtype("T", DTypes::NUMBER)])
    .shape(|cx| {
        let operands: Option<Vec<_>> = (0..cx.input_count()).map(|index| cx.input(index).dims()).collect();
        let equation = Equation::of(cx.attrs())?;
        let Some(operands) = operands else { return Ok(vec![equation.output_of_unknown_sizes()]) };
        let axes = equation.resolve(&operands)?;
        Ok(vec![axes.output.iter().map(|&label| axes.size(label)).collect()])
    })
    .kernel(|setup| {
        let equation = Equation::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| kernel::contract(cx, &equation)))
    })
    .lowering(lower::contract)
    .gradient(gradient::of_operands);

/// A sum of products of one or two tensors, such as `"bij,bjk->bik"` for a batch of matrix products.
///
/// Letters name axes, and those missing after the arrow are summed over. A letter repeated in one term runs along a
/// diagonal, and `...` stands for any number of axes, which broadcast.
#[track_caller]
pub fn einsum<'g>(equation: &str, operands: &[Output<'g>]) -> Output<'g> {
    let node = list_node(&EINSUM, operands.first());
    node.inputs(operands.iter().copied()).attr("equation", equation.replace(' ', "")).output()
}
