//! The sum of two sparse tensors.

use foldhash::HashMap;

use super::SparseTensor;
use super::entries::{Entries, NUMERIC_VALUES, index_matrix, picked, scatter, sparse_shapes};
use crate::math::{converted, dispatch_working, working_dtype};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&ADD, &ADD_GRAD];

static ADD: Op = Op::new("SparseAdd")
    .inputs(&[
        "a_indices: int64",
        "a_values: T",
        "a_shape: int64",
        "b_indices: int64",
        "b_values: T",
        "b_shape: int64",
        "thresh: Treal",
    ])
    .outputs(&["sum_indices: int64", "sum_values: T", "sum_shape: int64"])
    .attrs(&[NUMERIC_VALUES, Attr::dtype("Treal", DTypes::NUMBER)])
    .shape(|cx| sparse_shapes(cx, 2, Dim::UNKNOWN))
    .known(|cx, index| if index == 2 { cx.known(2).clone() } else { Known::Nothing })
    .kernel(|_| Ok(Kernel::new(merge)))
    .gradient(|cx| {
        let [a, b] =
            cx.upstream(1).apply(&ADD_GRAD).input(cx.input(0)).input(cx.input(3)).input(cx.output(0)).outputs();
        Ok(vec![Grad::Absent, a.into(), Grad::Absent, Grad::Absent, b.into()])
    });

/// A cell that both operands store is dropped if its sum is smaller in magnitude than the threshold.
#[allow(clippy::unnecessary_cast)]
fn merge(cx: &mut KernelContext<'_>) -> Result<()> {
    let ((a, shape), (b, other_shape)) = (Entries::input(cx, 0)?, Entries::input(cx, 3)?);
    ensure!(shape == other_shape, InvalidArgument, "shapes differ: {shape} and {other_shape}");
    let (workers, dtype) = (workers(cx), cx.input(1).dtype());
    let threshold = converted(&workers, cx.input(6), DType::F64)?.scalar::<f64>()?;
    let mut cells = Vec::new();
    let values = dispatch_working!(number, working_dtype(dtype), T => {
        let (x, y) = (converted(&workers, cx.input(1), T::DTYPE)?, converted(&workers, cx.input(4), T::DTYPE)?);
        let mut left = a.iter().zip(x.as_slice::<T>()?.iter().copied()).peekable();
        let mut right = b.iter().zip(y.as_slice::<T>()?.iter().copied()).peekable();
        let mut values = Vec::new();
        while let Some(cell) = left.peek().into_iter().chain(right.peek()).map(|&(cell, _)| cell).min() {
            let value = match (left.next_if(|&(at, _)| at == cell), right.next_if(|&(at, _)| at == cell)) {
                (Some((_, x)), Some((_, y))) => Some(x.plus(y)).filter(|&sum| !(sum as f64).abs().lt(&threshold)),
                (x, y) => x.or(y).map(|(_, value)| value),
            };
            cells.extend(value.map(|_| cell));
            values.extend(value);
        }
        Tensor::from(values)
    });
    let indices = index_matrix(cells.len(), a.rank, cells.into_iter().flatten().copied())?;
    set_outputs(cx, [indices, converted(&workers, &values, dtype)?, cx.input(2).clone()])
}

static ADD_GRAD: Op = Op::new("SparseAddGrad")
    .inputs(&["backprop_val_grad: T", "a_indices: int64", "b_indices: int64", "sum_indices: int64"])
    .outputs(&["a_val_grad: T", "b_val_grad: T"])
    .attrs(&[NUMERIC_VALUES])
    .shape(|cx| Ok([1, 2].map(|index| PartialShape::new([cx.input(index).dim(0)])).into()))
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let of_operand = |index| values_at(Entries::new(cx.input(index))?, Entries::new(cx.input(3))?, cx.input(0));
            let outputs = [of_operand(1)?, of_operand(2)?];
            set_outputs(cx, outputs)
        }))
    })
    .no_gradient();

/// The values of the `wanted` cells in a sparse tensor, or zero for those that it does not store.
pub(super) fn values_at(wanted: Entries<'_>, stored: Entries<'_>, values: &Tensor) -> Result<Tensor> {
    stored.check_values(values)?;
    ensure!(wanted.rank == stored.rank, InvalidArgument, "ranks differ: {} and {}", wanted.rank, stored.rank);
    let positions: HashMap<&[i64], usize> = stored.iter().zip(0..).collect();
    let found = wanted.iter().enumerate().filter_map(|(entry, cell)| Some((entry, *positions.get(cell)?)));
    let (targets, sources): (Vec<_>, Vec<_>) = found.unzip();
    let mut result = Tensor::try_zeros(values.dtype(), [wanted.count])?;
    scatter(&mut result, targets.into_iter(), &picked(values, &sources)?)?;
    Ok(result)
}

/// The sum of two sparse tensors of one shape, whose cells are in row-major order.
#[track_caller]
pub fn add<'g>(a: SparseTensor<'g>, b: SparseTensor<'g>) -> SparseTensor<'g> {
    let node = a.apply(&ADD).input(b.indices).input(b.values).input(b.dense_shape);
    SparseTensor::of(node.input(a.values.alike(0)).outputs())
}
