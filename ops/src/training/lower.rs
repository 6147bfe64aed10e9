//! What every update does around its arithmetic in XLA.

use hlo::Value;
use tensorweir_core::op::lowering::Variable;

use super::kernel::{Rule, check_gradient, check_scalar, check_slot, repeats_are_copies};
use crate::support::prelude::*;

/// One step on values of one shape, in single precision at least.
pub(super) struct Step<'a, 'b> {
    /// The variable, then its slots.
    pub state: &'a [Value<'b>],
    pub gradient: Value<'b>,
    /// In the order of the op's inputs.
    pub scalars: &'a [Value<'b>],
    pub flag: bool,
    /// Absent once the scalars have been checked.
    checker: Option<&'a Lowering<'a, 'b>>,
}

impl<'b> Step<'_, 'b> {
    pub fn require(&self, holds: Value<'b>, cause: &str) {
        self.checker.inspect(|cx| cx.require(holds, cause));
    }
}

pub(super) fn update<'b>(cx: &Lowering<'_, 'b>, rule: &Rule) -> Result<Vec<Item<'b>>> {
    let scalar = |(input, name)| check_scalar(name, &cx.shape(input)).map(|()| cx.wide(input));
    let scalars = rule.scalar_inputs(cx.input_count()).map(scalar).collect::<Result<Vec<_>>>()?;
    let variables = (0..rule.variables.len()).map(|input| cx.variable(input)).collect::<Result<Vec<_>>>()?;
    let state = read_all(&variables, rule, cx.attr("T")?)?;
    let (gradient, shape) = (cx.wide(rule.gradient_input()), state[0].shape());
    let indices = rule.is_sparse(cx.input_count()).then(|| rule.gradient_input() + 1);
    check_gradient(indices.map(|input| cx.shape(input)).as_ref(), &gradient.shape(), &shape)?;
    let step = Step { state: &state, gradient, scalars: &scalars, flag: rule.flag_of(cx.setup())?, checker: Some(cx) };
    if let Some(input) = indices {
        cx.require_indices(input, shape[0], "index")?;
        if !gradient.is_empty() {
            update_rows(&variables, cx.input(input), &step, rule, repeats_are_copies(cx.setup()))?;
        }
    } else {
        let state: Vec<_> = state.iter().map(|value| value.widened()).collect();
        let updated = (rule.lowered)(&Step { state: &state, ..step });
        variables.iter().zip(updated).for_each(|(variable, value)| variable.write(value));
    }
    Ok(cx.reference())
}

fn read_all<'b>(variables: &[Variable<'_, 'b>], rule: &Rule, dtype: DType) -> Result<Vec<Value<'b>>> {
    for (position, (variable, name)) in variables.iter().zip(rule.variables).enumerate() {
        let is_new = !variables[..position].iter().any(|other| other.is(*variable));
        ensure!(is_new, InvalidArgument, "the variable for {name} is given twice");
    }
    let state = variables.iter().map(|variable| variable.read()).collect::<Result<Vec<_>>>()?;
    for (value, name) in state.iter().zip(rule.variables) {
        ensure!(value.dtype() == dtype, InvalidArgument, "{name} holds {}, not {dtype}", value.dtype());
        check_slot(name, &value.shape(), &state[0].shape())?;
    }
    Ok(state)
}

/// Sorting brings equal indices together. All rows are stepped at once, and then each repeat is done again from the
/// result before it, so only repeats cost iterations. The last row of each index is written back.
fn update_rows<'b>(
    variables: &[Variable<'_, 'b>],
    indices: Value<'b>,
    step: &Step<'_, 'b>,
    rule: &Rule,
    skips_repeats: bool,
) -> Result<()> {
    let (builder, count) = (indices.builder(), indices.len());
    let positions = builder.iota(DType::I32, [count], 0);
    let sorted = builder.sort(&[indices, positions], 0, |a, b| a[0].lt(b[0]));
    let (indices, gradient) = (sorted[0], step.gradient.take(sorted[1], 0));
    let equals_next = indices.narrow(0, 1..count).eq(indices.narrow(0, 0..count - 1));
    let is_repeat = (equals_next.pad(false, &[[1, 0, 0]]) & !skips_repeats).convert(DType::I32);
    let repeats = builder.sort(&[is_repeat, positions], 0, |a, b| a[0].gt(b[0]))[1];

    let old: Vec<_> = step.state.iter().map(|value| value.take(indices, 0).widened()).collect();
    let initial = [vec![builder.constant(0)], (rule.lowered)(&Step { state: &old, gradient, ..*step })].concat();
    let (types, repeat_count) =
        (Vec::from_iter(initial.iter().map(|value| value.kind())), is_repeat.reduce_all(Reducer::Sum));
    let condition = builder.function(&types, |args| vec![args[0].lt(repeat_count)]);
    let body = builder.function(&types, |args| {
        let (position, rows) = (repeats.dynamic_slice(&args[..1], [1]).at(0, 0), &args[1..]);
        let state: Vec<_> = rows.iter().map(|&rows| row(rows, position - 1)).collect();
        let updated =
            (rule.lowered)(&Step { state: &state, gradient: row(gradient, position), checker: None, ..*step });
        let written = rows.iter().zip(updated).map(|(rows, row)| rows.dynamic_update(row, &row_start(row, position)));
        std::iter::once(args[0] + 1).chain(written).collect()
    });
    let rows = builder.repeat(&initial, condition, body).split_off(1);

    let targets = (!equals_next).pad(true, &[[0, 1, 0]]).select(indices, -1).expand_dims(1);
    let dtype = step.state[0].dtype();
    variables
        .iter()
        .zip(rows)
        .try_for_each(|(variable, rows)| variable.scatter_nd(targets, rows.convert(dtype), |_, new| new))
}

fn row_start<'b>(rows: Value<'b>, position: Value<'b>) -> Vec<Value<'b>> {
    (0..rows.rank()).map(|axis| if axis == 0 { position } else { position.like(0) }).collect()
}

fn row<'b>(rows: Value<'b>, position: Value<'b>) -> Value<'b> {
    let mut sizes = rows.shape();
    sizes[0] = 1;
    rows.dynamic_slice(&row_start(rows, position), sizes)
}
