//! An einsum as diagonals, sums, transpositions and one batched matrix product.

use tensorweir_core::tensor::cell_dtype;
use tensorweir_cpu::{Reduction, Workers, transpose};

use super::equation::{Equation, Label, distinct};
use crate::math::{MatMulOptions, converted, matrix_product, reduce_over, working_dtype};
use crate::support::prelude::*;

/// A tensor with a different label on each axis.
struct Labelled {
    values: Tensor,
    labels: Vec<Label>,
}

pub(super) fn contract(cx: &KernelContext<'_>, equation: &Equation) -> Result<Tensor> {
    let (workers, dtype) = (workers(cx), cx.input(0).dtype());
    let dims: Vec<Vec<Dim>> = cx.inputs().map(|x| x.shape().iter().map(|&size| size.into()).collect()).collect();
    let axes = equation.resolve(&dims.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let shape_of =
        |labels: &[Label]| labels.iter().map(|&label| axes.size(label).get().unwrap_or(0)).collect::<Shape>();
    if cx.inputs().any(Tensor::is_empty) {
        return Tensor::try_zeros(dtype, shape_of(&axes.output));
    }
    let operand = |index: usize| {
        let other = axes.operands.get(1 - index).map_or(&[][..], Vec::as_slice);
        Labelled::diagonal(converted(&workers, cx.input(index), working_dtype(dtype))?, &axes.operands[index])?
            .summed(&workers, |label| !axes.output.contains(label) && !other.contains(label))
    };
    let kept = distinct(axes.output.iter().copied());
    let mut result = operand(0)?;
    if cx.input_count() == 2 {
        let (values, labels) = product(&workers, result, operand(1)?, &kept)?;
        result = Labelled { values: values.reshape(shape_of(&labels))?, labels };
    }
    let mut result = result.arranged(&workers, &kept)?;
    if kept.len() < axes.output.len() {
        let diagonal = std::mem::replace(&mut result, Tensor::try_zeros(working_dtype(dtype), shape_of(&axes.output))?);
        let offsets = diagonal_offsets(result.shape(), &axes.output);
        dispatch!([u32, u64], cell_dtype(result.dtype()), T => {
            let cells = result.cells_mut::<T>()?;
            offsets.zip(diagonal.cells::<T>()?).for_each(|(offset, &value)| cells[offset] = value);
        });
    }
    converted(&workers, &result, dtype)
}

/// Where the elements lie, in row-major order, at which axes with the same label have the same index.
fn diagonal_offsets(shape: &[usize], labels: &[Label]) -> impl Iterator<Item = usize> + use<> {
    let size_and_stride = |label: Label| {
        let own = (0..shape.len()).filter(|&axis| labels[axis] == label);
        own.fold((1, 0), |(_, stride), axis| (shape[axis], stride + shape[axis + 1..].iter().product::<usize>()))
    };
    let steps: Vec<_> = distinct(labels.iter().copied()).into_iter().map(size_and_stride).collect();
    (0..steps.iter().map(|(size, _)| size).product()).map(move |index: usize| {
        steps
            .iter()
            .rev()
            .fold((index, 0), |(rest, offset), (size, stride)| (rest / size, offset + rest % size * stride))
            .1
    })
}

/// The elements of the product, and the labels that they are in the order of.
fn product(workers: &dyn Workers, a: Labelled, b: Labelled, kept: &[Label]) -> Result<(Tensor, Vec<Label>)> {
    let is_shared = |label: &Label| a.labels.contains(label) && b.labels.contains(label);
    let chosen =
        |labels: &[Label], keep: &dyn Fn(&Label) -> bool| labels.iter().copied().filter(keep).collect::<Vec<_>>();
    let batch = chosen(kept, &is_shared);
    let depth = chosen(&a.labels, &|label| is_shared(label) && !kept.contains(label));
    let [rows, columns] = [&a, &b].map(|operand| chosen(&operand.labels, &|label| !is_shared(label)));
    let (a, transpose_a) = a.into_matrices(workers, &batch, [&rows, &depth])?;
    let (b, transpose_b) = b.into_matrices(workers, &batch, [&depth, &columns])?;
    let values = matrix_product(workers, &a, &b, None, MatMulOptions { transpose_a, transpose_b }, a.dtype())?;
    Ok((values, [batch, rows, columns].concat()))
}

impl Labelled {
    fn diagonal(x: Tensor, repeating: &[Label]) -> Result<Labelled> {
        let labels = distinct(repeating.iter().copied());
        if labels.len() == repeating.len() {
            return Ok(Labelled { values: x, labels });
        }
        let mut values = Tensor::for_overwrite(x.dtype(), sizes_of(&labels, repeating, x.shape()))?;
        dispatch!([u32, u64], cell_dtype(x.dtype()), T => {
            let (cells, offsets) = (x.cells::<T>()?, diagonal_offsets(x.shape(), repeating));
            values.cells_mut::<T>()?.iter_mut().zip(offsets).for_each(|(value, offset)| *value = cells[offset]);
        });
        Ok(Labelled { values, labels })
    }

    fn sizes(&self, labels: &[Label]) -> Shape {
        sizes_of(labels, &self.labels, self.values.shape())
    }

    fn summed(self, workers: &dyn Workers, is_summed: impl Fn(&Label) -> bool) -> Result<Labelled> {
        let reduced: Vec<_> = self.labels.iter().map(&is_summed).collect();
        let labels: Vec<_> = self.labels.iter().copied().filter(|label| !is_summed(label)).collect();
        let values = reduce_over(workers, Reduction::Sum, &self.values, &reduced)?.reshape(self.sizes(&labels))?;
        Ok(Labelled { values, labels })
    }

    /// The tensor with its axes in this order.
    fn arranged(self, workers: &dyn Workers, order: &[Label]) -> Result<Tensor> {
        if self.labels == order {
            return Ok(self.values);
        }
        let permutation: Vec<_> =
            order.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect();
        let (x, mut result) = (&self.values, Tensor::for_overwrite(self.values.dtype(), self.sizes(order))?);
        dispatch!([u32, u64], cell_dtype(x.dtype()), T => {
            transpose::<T>(workers, x.cells()?, x.shape(), &permutation, result.cells_mut()?);
        });
        Ok(result)
    }

    /// A batch of matrices over the two groups of labels, and whether they were left transposed to save a copy.
    fn into_matrices(self, workers: &dyn Workers, batch: &[Label], mut sides: [&[Label]; 2]) -> Result<(Tensor, bool)> {
        let is_transposed = sides.iter().all(|side| !side.is_empty()) && self.labels.ends_with(sides[0]);
        if is_transposed {
            sides.reverse();
        }
        let mut shape = self.sizes(batch);
        sides.iter().for_each(|side| shape.push(self.sizes(side).iter().product()));
        Ok((self.arranged(workers, &[batch, sides[0], sides[1]].concat())?.reshape(shape)?, is_transposed))
    }
}

/// The sizes of the axes with the `wanted` labels, in a tensor of these `labels` and this `shape`.
fn sizes_of(wanted: &[Label], labels: &[Label], shape: &[usize]) -> Shape {
    wanted.iter().filter_map(|label| labels.iter().position(|own| own == label)).map(|axis| shape[axis]).collect()
}
