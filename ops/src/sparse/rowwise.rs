//! The softmax of each row of a sparse tensor, and counting the values in each.

use tensorweir_cpu::Serial;

use super::entries::Entries;
use super::rearrange::in_order;
use super::{SparseTensor, reduce_sum};
use crate::array::{gather_nd, size};
use crate::math::{BINCOUNT_ATTRS, bin_count, count_bins, kernel_for, range};
use crate::support::prelude::*;
use crate::support::reals::Real;

pub(super) static OPS: &[&Op] = &[&SOFTMAX, &BINCOUNT];

static SOFTMAX: Op = Op::new("SparseSoftmax")
    .inputs(&["sp_indices: int64", "sp_values: T", "sp_shape: int64"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::FLOAT)])
    .shape(|cx| Ok(vec![PartialShape::new(cx.input(1).with_rank::<1>()?)]))
    .kernel(|setup| kernel_for!(setup, T: float => Kernel::single(|cx| normalize_rows::<T>(cx))))
    .gradient(|cx| {
        let (x, y, grad) = (SparseTensor::input_of(cx), cx.output(0), cx.upstream(0));
        let rows = x.coordinates(range(cx.graph(), 0, size(x.dense_shape) - 1, 1));
        let totals = gather_nd(reduce_sum(x.with_values(grad * y), -1), rows);
        Ok(vec![Grad::Absent, ((grad - totals) * y).into()])
    });

/// The result is in row-major order, whatever the order of the input.
fn normalize_rows<F: Real>(cx: &KernelContext<'_>) -> Result<Tensor> {
    let (entries, shape) = Entries::input(cx, 0)?;
    ensure!(entries.rank >= 2, InvalidArgument, "the rank must be at least 2, but the shape is {shape}");
    let [indices, logits] = in_order(cx.input(0), cx.input(1), entries)?;
    let (entries, logits) = (Entries::new(&indices)?, logits.as_slice::<F>()?);
    let row_of = |entry| &entries.at(entry)[..entries.rank - 1];
    Tensor::build([logits.len()], |output: &mut [F]| {
        let mut start = 0;
        for end in (1..=logits.len()).filter(|&end| end == logits.len() || row_of(end) != row_of(end - 1)) {
            F::softmax(&Serial, &logits[start..end], end - start, &mut output[start..end]);
            start = end;
        }
    })
}

static BINCOUNT: Op = Op::new("SparseBincount")
    .inputs(&["indices: int64", "values: Tidx", "dense_shape: int64", "size: Tidx", "weights: T"])
    .outputs(&["output: T"])
    .attrs(BINCOUNT_ATTRS)
    .shape(|cx| {
        let shape = cx.as_shape(2)?;
        let Some(dims) = shape.dims() else { return Ok(Vec::new()) };
        let bins = cx.int(3).map(bin_count).transpose()?;
        Ok(vec![dims.iter().copied().take(usize::from(dims.len() == 2)).chain([bins.into()]).collect()])
    })
    .kernel(|setup| {
        let is_binary = setup.attr("binary_output")?;
        kernel_for!(setup, T: number => Kernel::single(move |cx| {
            let (entries, shape) = Entries::input(cx, 0)?;
            ensure!(matches!(entries.rank, 1 | 2), InvalidArgument, "the rank must be 1 or 2, but the shape is {shape}");
            entries.check_bounds(&shape)?;
            let rows = (entries.rank == 2).then(|| shape[0]);
            let row_of = |entry| if rows.is_some() { entries.at(entry)[0] as usize } else { 0 };
            count_bins::<T>([1, 3, 4].map(|index| cx.input(index)), rows, row_of, is_binary)
        }))
    })
    .no_gradient();

/// The softmax of the stored cells along the last axis. The cells must be in row-major order.
#[track_caller]
pub fn softmax(x: SparseTensor<'_>) -> SparseTensor<'_> {
    x.with_values(x.apply(&SOFTMAX).output())
}

/// How often each whole number below `count` is stored in a sparse vector, or in each row of a matrix, as `int32`.
#[track_caller]
pub fn bincount<'g>(x: SparseTensor<'g>, count: impl Operand<'g>) -> Output<'g> {
    x.apply(&BINCOUNT).input(count).input([0; 0]).output()
}
