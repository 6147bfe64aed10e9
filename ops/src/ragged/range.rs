//! A range of numbers in each row.

use tensorweir_core::bf16;
use tensorweir_cpu::Serial;

use super::RaggedTensor;
use super::partition::{SPLIT_TYPE, splits_of};
use crate::math::{converted, dispatch_working, working_dtype};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&RANGE];

static RANGE: Op = Op::new("RaggedRange")
    .inputs(&["starts: T", "limits: T", "deltas: T"])
    .outputs(&["rt_nested_splits: Tsplits", "rt_dense_values: T"])
    .attrs(&[Attr::dtype_or("T", DTypes::REAL.union(DTypes::INDEX).with(DType::BF16), DType::I32), SPLIT_TYPE])
    .shape(|cx| {
        let vectors = (0..3).map(|index| cx.input(index)).filter(|shape| shape.rank() != Some(0));
        let rows = vectors
            .map(|shape| shape.dim(0))
            .try_fold(None, |rows: Option<Dim>, own| rows.unwrap_or(Dim::UNKNOWN).merge(own).map(Some))?;
        Ok(vec![PartialShape::new([rows.unwrap_or(1.into()) + 1.into()]), [-1].into()])
    })
    .kernel(|setup| {
        let (dtype, split_type): (DType, DType) = (setup.attr("T")?, setup.attr("Tsplits")?);
        Ok(Kernel::new(move |cx| {
            let lengths = row_lengths(cx)?;
            let (splits, total) = splits_of(split_type, lengths.len(), lengths.iter().copied())?;
            let mut values = Tensor::for_overwrite(dtype, [total])?;
            dispatch!([f32, f64, bf16, i32, i64], dtype, T => {
                let (starts, deltas) = (cx.input(0).as_slice::<T>()?, cx.input(2).as_slice::<T>()?);
                let mut cells = values.as_mut_slice::<T>()?.iter_mut();
                for (row, length) in lengths.into_iter().enumerate() {
                    let (mut next, delta) = (of_row(starts, row), of_row(deltas, row));
                    cells.by_ref().take(length).for_each(|cell| (*cell, next) = (next, next.plus(delta)));
                }
            });
            set_outputs(cx, [splits, values])
        }))
    })
    .no_gradient();

/// An operand with one element serves every row.
fn of_row<T: Copy>(operand: &[T], row: usize) -> T {
    operand[row.min(operand.len() - 1)]
}

fn row_lengths(cx: &KernelContext<'_>) -> Result<Vec<usize>> {
    let rows = cx.inputs().find(|operand| operand.rank() > 0).map_or(1, Tensor::len);
    if let Some(odd) = cx.inputs().find(|operand| operand.rank() > 0 && *operand.shape() != [rows]) {
        bail!(
            InvalidArgument,
            "the bounds must be scalars or vectors of one length, but one has shape {}",
            odd.shape()
        );
    }
    let dtype = working_dtype(cx.input(0).dtype());
    if dtype.is_float() {
        dispatch_working!(float, dtype, T => each_length::<T>(cx, rows, |start, limit, delta| {
            let steps = ((limit - start) / delta).ceil();
            (delta != 0.0 && !steps.is_nan()).then_some(steps as usize)
        }))
    } else {
        each_length::<i64>(cx, rows, |start, limit, delta| {
            let distance = if (start < limit) == (delta > 0) { start.abs_diff(limit) } else { 0 };
            (delta != 0).then(|| distance.div_ceil(delta.unsigned_abs()) as usize)
        })
    }
}

fn each_length<T: Arithmetic>(
    cx: &KernelContext<'_>,
    rows: usize,
    length: fn(T, T, T) -> Option<usize>,
) -> Result<Vec<usize>> {
    let [starts, limits, deltas] = [0, 1, 2].map(|index| converted(&Serial, cx.input(index), T::DTYPE));
    let (starts, limits, deltas) = (starts?, limits?, deltas?);
    let operands = [starts.as_slice::<T>()?, limits.as_slice()?, deltas.as_slice()?];
    let of = |row| {
        let [start, limit, delta] = operands.map(|operand| of_row(operand, row));
        length(start, limit, delta)
            .ok_or_else(|| error!(InvalidArgument, "cannot go from {start:?} to {limit:?} by {delta:?}"))
    };
    (0..rows).map(of).collect()
}

/// In each row, the numbers from its start up to, but not including, its limit. Each operand is a vector or a scalar.
#[track_caller]
pub fn range<'g>(
    graph: &'g Graph,
    starts: impl Operand<'g>,
    limits: impl Operand<'g>,
    deltas: impl Operand<'g>,
) -> RaggedTensor<'g> {
    let [row_splits, values] = graph.node(&RANGE).input(starts).input(limits).input(deltas).outputs();
    RaggedTensor { values, row_splits }
}
