//! Giving every empty row one cell.

use super::SparseTensor;
use super::entries::{ANY_VALUES, Entries, NUMERIC_VALUES, filled, picked, scatter, sparse_shapes};
use crate::array::rows::checked_rows;
use crate::math::{converted, dispatch_working, working_dtype};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&FILL_EMPTY_ROWS, &FILL_EMPTY_ROWS_GRAD];

static FILL_EMPTY_ROWS: Op = Op::new("SparseFillEmptyRows")
    .inputs(&["indices: int64", "values: T", "dense_shape: int64", "default_value: T"])
    .outputs(&["output_indices: int64", "output_values: T", "empty_row_indicator: bool", "reverse_index_map: int64"])
    .attrs(&[ANY_VALUES])
    .shape(|cx| {
        let mut shapes = sparse_shapes(cx, 2, Dim::UNKNOWN)?;
        shapes[2] = PartialShape::new([cx.as_shape(2)?.dim(0)]);
        shapes.push(PartialShape::new(cx.input(1).with_rank::<1>()?));
        Ok(shapes)
    })
    .kernel(|_| Ok(Kernel::new(fill)))
    .gradient(|cx| {
        let [of_values, of_default] = cx.output(3).apply(&FILL_EMPTY_ROWS_GRAD).input(cx.upstream(1)).outputs();
        Ok(vec![Grad::Absent, of_values.into(), Grad::Absent, of_default.into()])
    });

/// A counting sort by row, in which an empty row counts as one.
fn fill(cx: &mut KernelContext<'_>) -> Result<()> {
    let (entries, shape) = Entries::input(cx, 0)?;
    let (rows, rank) = (*shape.first().ok_or_else(|| error!(InvalidArgument, "a scalar has no rows"))?, entries.rank);
    let mut counts = Tensor::try_zeros(DType::I64, [rows])?;
    let next = counts.as_mut_slice::<i64>()?;
    for cell in entries.iter() {
        *next
            .get_mut(cell[0] as usize)
            .ok_or_else(|| error!(InvalidArgument, "cell {cell:?} is outside {rows} rows"))? += 1;
    }
    let is_empty =
        Tensor::build([rows], |flags: &mut [bool]| flags.iter_mut().zip(&*next).for_each(|(flag, &n)| *flag = n == 0))?;
    let total = next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start).max(1)) as usize;
    let mut indices = Tensor::try_zeros(DType::I64, [total, rank])?;
    let cells = indices.as_mut_slice::<i64>()?;
    next.iter().zip(0..).for_each(|(&start, row)| cells[start as usize * rank] = row);
    let places = Tensor::build([entries.count], |places: &mut [i64]| {
        for (place, cell) in places.iter_mut().zip(entries.iter()) {
            *place = next[cell[0] as usize];
            next[cell[0] as usize] += 1;
            cells[*place as usize * rank..][..rank].copy_from_slice(cell);
        }
    })?;
    let mut values = filled([total], cx.input(3))?;
    scatter(&mut values, places.as_slice::<i64>()?.iter().map(|&place| place as usize), cx.input(1))?;
    set_outputs(cx, [indices, values, is_empty, places])
}

static FILL_EMPTY_ROWS_GRAD: Op = Op::new("SparseFillEmptyRowsGrad")
    .inputs(&["reverse_index_map: int64", "grad_values: T"])
    .outputs(&["d_values: T", "d_default_value: T"])
    .attrs(&[NUMERIC_VALUES])
    .shape(|cx| Ok(vec![PartialShape::new(cx.input(0).with_rank::<1>()?), PartialShape::SCALAR]))
    .kernel(|_| Ok(Kernel::new(split_gradient)));

fn split_gradient(cx: &mut KernelContext<'_>) -> Result<()> {
    let (workers, places, grad) = (workers(cx), cx.input(0), cx.input(1));
    let are_vectors = places.rank() == 1 && grad.rank() == 1;
    ensure!(are_vectors, InvalidArgument, "shapes {} and {} are not vectors", places.shape(), grad.shape());
    let places = checked_rows(places, grad.len())?;
    let mut rest = converted(&workers, grad, working_dtype(grad.dtype()))?;
    let of_default = dispatch_working!(number, rest.dtype(), T => {
        let rest = rest.as_mut_slice::<T>()?;
        places.iter().for_each(|&place| rest[place] = T::ZERO);
        Tensor::from(rest.iter().copied().fold(T::ZERO, T::plus))
    });
    let outputs = [picked(grad, &places)?, converted(&workers, &of_default, grad.dtype())?];
    set_outputs(cx, outputs)
}

/// `x` with the scalar `default` in the first cell of every row that had none, and for each row whether it had none.
#[track_caller]
pub fn fill_empty_rows<'g>(x: SparseTensor<'g>, default: impl Operand<'g>) -> (SparseTensor<'g>, Output<'g>) {
    let [indices, values, was_empty] = x.apply(&FILL_EMPTY_ROWS).input(default).outputs();
    (SparseTensor::of([indices, values, x.dense_shape]), was_empty)
}
