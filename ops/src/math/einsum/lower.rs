//! An einsum in XLA.

use super::equation::{Equation, Label, distinct};
use crate::math::contraction::Factor;
use crate::math::working_dtype;
use crate::support::prelude::*;

pub(super) fn contract<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (dtype, shape) = (cx.output_dtype(0), cx.output_shape(0)?);
    let dims_of = |index| cx.shape(index).iter().map(|&size| size.into()).collect();
    let dims: Vec<Vec<Dim>> = (0..cx.input_count()).map(dims_of).collect();
    let axes = Equation::of(cx.attrs())?.resolve(&dims.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    if (0..cx.input_count()).any(|index| cx.shape(index).contains(&0)) {
        return Ok(cx.builder().zeros(dtype, shape));
    }
    let operand = |index: usize| {
        let other = axes.operands.get(1 - index).map_or(&[][..], Vec::as_slice);
        let x = if dtype.is_float() { cx.input(index) } else { cx.input(index).convert(working_dtype(dtype)) };
        summed(x, &axes.operands[index], |label| axes.output.contains(label) || other.contains(label))
    };
    let (kept, mut result) = (distinct(axes.output.iter().copied()), operand(0));
    if cx.input_count() == 2 {
        let mut other = operand(1);
        if result.value.dtype() != other.value.dtype() {
            (result.value, other.value) = (result.value.widened(), other.value.widened());
        }
        result = result.times(other, &kept);
    }
    let places: Vec<_> = kept.iter().map(|label| first_axis(&axes.output, label)).collect();
    Ok(on_diagonals(result.arranged(&kept).broadcast_along(shape, &places), &axes.output).convert(dtype))
}

fn first_axis(labels: &[Label], label: &Label) -> usize {
    labels.iter().take_while(|&own| own != label).count()
}

/// Zero wherever two axes with the same label differ in their index.
fn on_diagonals<'b>(x: hlo::Value<'b>, labels: &[Label]) -> hlo::Value<'b> {
    let index = |axis| x.builder().iota(DType::I32, x.shape(), axis);
    let repeats =
        labels.iter().map(|label| first_axis(labels, label)).enumerate().filter(|(axis, first)| axis != first);
    repeats.fold(x, |x, (axis, first)| index(axis).eq(index(first)).select(x, 0))
}

/// With one axis for each label that `is_needed`.
fn summed<'b>(x: hlo::Value<'b>, labels: &[Label], is_needed: impl Fn(&Label) -> bool) -> Factor<'b, Label> {
    let stays = |&axis: &usize| is_needed(&labels[axis]) && first_axis(labels, &labels[axis]) == axis;
    let (staying, going): (Vec<_>, Vec<_>) = (0..labels.len()).partition(stays);
    let value = if going.is_empty() { x } else { on_diagonals(x.widened(), labels).reduce(&going, Reducer::Sum) };
    Factor { value, labels: staying.into_iter().map(|axis| labels[axis]).collect() }
}
