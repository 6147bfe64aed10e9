//! Sums over segments of chosen rows, without gathering the rows first.

use std::ops::Div;

use num_traits::AsPrimitive;

use super::entries::NUMERIC_VALUES;
use super::rows::{Contribution, weighted_rows};
use super::{Combiner, lower};
use crate::array::rows::checked_rows;
use crate::array::{gather, shape};
use crate::math::{Working, builders, converted, kernel_for, segment_count, sorted_segment_count};
use crate::support::prelude::*;

const FLOAT_VALUES: Attr = Attr::dtype("T", DTypes::FLOAT);
const INDEX_TYPE: Attr = Attr::dtype_or("Tidx", DTypes::INDEX, DType::I32);
const ID_TYPE: Attr = Attr::dtype_or("Tsegmentids", DTypes::INDEX, DType::I32);
const COUNT_TYPE: Attr = Attr::dtype_or("Tnumsegments", DTypes::INDEX, DType::I32);
const SPARSE_GRADIENT: Attr = Attr::flag("sparse_gradient", false);

const FORWARD: Op =
    Op::new("").inputs(&["data: T", "indices: Tidx", "segment_ids: Tsegmentids"]).outputs(&["output: T"]).shape(|cx| {
        let count = if cx.input_count() == 4 { cx.int(3) } else { None };
        rows_like_input(cx, count.map(segment_count).transpose()?.into())
    });

const COUNTED: Op = FORWARD
    .inputs(&["data: T", "indices: Tidx", "segment_ids: Tsegmentids", "num_segments: Tnumsegments"])
    .lowered_when_empty();

const DENSE_GRAD: Op = FORWARD
    .inputs(&["grad: T", "indices: Tidx", "segment_ids: Tsegmentids", "output_dim0: int32"])
    .attrs(&[FLOAT_VALUES, INDEX_TYPE, ID_TYPE])
    .lowered_when_empty();

const SPARSE_GRAD: Op = DENSE_GRAD
    .inputs(&["grad: T", "indices: Tidx", "segment_ids: Tsegmentids", "dense_output_dim0: int32"])
    .outputs(&["output: T", "sorted_unique_indices: Tidx"])
    .shape(|cx| Ok([rows_like_input(cx, Dim::UNKNOWN)?, vec![PartialShape::of_rank(1)]].concat()));

fn rows_like_input(cx: &ShapeContext<'_>, rows: Dim) -> Result<Vec<PartialShape>> {
    cx.input(1).merge(cx.input(2))?.with_rank::<1>()?;
    Ok(vec![PartialShape::new([rows]).concat(&cx.input(0).skip(1))])
}

macro_rules! segment_ops {
    ($($combiner:ident, $values:ident: $plain:ident, $counted:ident, $dense:ident, $sparse:ident;)*) => {
        pub(super) static OPS: &[&Op] = &[$(&$plain, &$counted, &$dense, &$sparse),*];

        $(
            static $plain: Op = FORWARD
                .renamed(concat!("SparseSegment", stringify!($combiner)))
                .attrs(&[$values, INDEX_TYPE, ID_TYPE, SPARSE_GRADIENT])
                .kernel(|setup| forward_kernel(setup, Combiner::$combiner))
                .gradient(|cx| forward_gradient(cx, &$dense, &$sparse));

            pub(super) static $counted: Op = COUNTED
                .renamed(concat!("SparseSegment", stringify!($combiner), "WithNumSegments"))
                .attrs(&[$values, INDEX_TYPE, COUNT_TYPE, ID_TYPE, SPARSE_GRADIENT])
                .kernel(|setup| forward_kernel(setup, Combiner::$combiner))
                .lowering(|cx| lower::segments(cx, Combiner::$combiner, false))
                .gradient(|cx| forward_gradient(cx, &$dense, &$sparse));

            static $dense: Op = DENSE_GRAD
                .renamed(concat!("SparseSegment", stringify!($combiner), "Grad"))
                .kernel(|setup| backward_kernel(setup, Combiner::$combiner))
                .lowering(|cx| lower::segments(cx, Combiner::$combiner, true))
                .gradient(|cx| Ok(vec![with_segments(cx, &$counted, gather(shape(cx.input(0)), 0)).output().into()]));

            static $sparse: Op = SPARSE_GRAD
                .renamed(concat!("SparseSegment", stringify!($combiner), "GradV2"))
                .kernel(|setup| backward_kernel(setup, Combiner::$combiner));
        )*
    };
}

segment_ops! {
    Sum, NUMERIC_VALUES: SUM, COUNTED_SUM, SUM_GRAD, SUM_GRAD_V2;
    Mean, FLOAT_VALUES: MEAN, COUNTED_MEAN, MEAN_GRAD, MEAN_GRAD_V2;
    SqrtN, FLOAT_VALUES: SQRT_N, COUNTED_SQRT_N, SQRT_N_GRAD, SQRT_N_GRAD_V2;
}

/// A node that takes the upstream gradient to `rows` rows, by the same indices and segments.
fn with_segments<'g>(cx: &GradientContext<'g>, op: &'static Op, rows: Output<'g>) -> tensorweir_core::NodeBuilder<'g> {
    cx.upstream(0).apply(op).input(cx.input(1)).input(cx.input(2)).input(rows)
}

fn forward_gradient<'g>(cx: &GradientContext<'g>, dense: &'static Op, sparse: &'static Op) -> Result<Vec<Grad<'g>>> {
    let sizes = shape(cx.input(0));
    if !cx.attr::<bool>("sparse_gradient")? {
        return Ok(vec![with_segments(cx, dense, gather(sizes, 0)).output().into()]);
    }
    let [values, indices] = with_segments(cx, sparse, gather(sizes, 0)).outputs();
    Ok(vec![IndexedSlices::new(values, indices, sizes).into()])
}

/// The number of rows of the first input, whose shape and those of the next two must fit.
fn source_rows(cx: &KernelContext<'_>) -> Result<usize> {
    let (indices, ids) = (cx.input(1).shape(), cx.input(2).shape());
    let fits = indices.rank() == 1 && indices == ids;
    ensure!(fits, InvalidArgument, "indices and segment ids must be equally long vectors, not {indices} and {ids}");
    cx.input(0).shape().first().copied().ok_or_else(|| error!(InvalidArgument, "a scalar has no rows"))
}

impl Combiner {
    /// What the sum of this many rows is divided by.
    fn divisor(self, rows: usize) -> f64 {
        match self {
            Combiner::Sum => 1.0,
            Combiner::Mean => rows as f64,
            Combiner::SqrtN => (rows as f64).sqrt(),
        }
    }
}

fn forward_kernel(setup: &KernelSetup<'_>, combiner: Combiner) -> Result<Kernel> {
    kernel_for!(setup, T: number => Kernel::single(move |cx| combine::<T>(cx, combiner)))
}

fn combine<T: Working + Div<Output = T>>(cx: &KernelContext<'_>, combiner: Combiner) -> Result<Tensor>
where
    f64: AsPrimitive<T>,
{
    let (workers, indices) = (workers(cx), checked_rows(cx.input(1), source_rows(cx)?)?);
    let ids = converted(&workers, cx.input(2), DType::I64)?;
    let ids = ids.as_slice::<i64>()?;
    let needed = sorted_segment_count(ids)?;
    let count = if cx.input_count() == 4 { segment_count(int_of(cx.input(3), "num_segments")?)? } else { needed };
    ensure!(needed <= count, InvalidArgument, "segment id {} is out of range for {count} segments", needed - 1);
    let contribution = |entry: usize| Contribution { from: indices[entry], to: ids[entry] as usize, weight: T::ONE };
    let mut result = weighted_rows(&workers, cx.input(0), count, ids.len(), contribution)?;
    if combiner != Combiner::Sum {
        let (width, totals) = (result.len() / count.max(1), result.as_mut_slice::<T>()?);
        for run in ids.chunk_by(|a, b| a == b) {
            let divisor = combiner.divisor(run.len()).as_();
            totals[run[0] as usize * width..][..width].iter_mut().for_each(|total| *total = *total / divisor);
        }
    }
    Ok(result)
}

/// With a second output, the first has only the rows that the second lists.
fn backward_kernel(setup: &KernelSetup<'_>, combiner: Combiner) -> Result<Kernel> {
    kernel_for!(setup, T: float => Kernel::new(move |cx| {
        let (workers, ids) = (workers(cx), checked_rows(cx.input(2), source_rows(cx)?)?);
        let mut rows = segment_count(int_of(cx.input(3), "the number of rows")?)?;
        let mut indices = checked_rows(cx.input(1), rows)?;
        if cx.output_count() == 2 {
            let mut distinct = indices.to_vec();
            distinct.sort_unstable();
            distinct.dedup();
            indices.iter_mut().for_each(|index| *index = distinct.partition_point(|other| other < index));
            rows = distinct.len();
            cx.output(1, converted(&workers, &Tensor::from(distinct), cx.input(1).dtype())?);
        }
        // An empty gradient can have any number of rows, and needs no weights.
        let mut sizes = vec![0; cx.input(0).shape()[0].min(cx.input(0).len())];
        if !sizes.is_empty() {
            ids.iter().for_each(|&id| sizes[id] += 1);
        }
        let weights: Vec<T> = sizes.into_iter().map(|size| combiner.divisor(size).recip() as T).collect();
        let contribution = |at: usize| Contribution { from: ids[at], to: indices[at], weight: weights[ids[at]] };
        let result = weighted_rows(&workers, cx.input(0), rows, ids.len(), contribution)?;
        cx.output(0, result);
        Ok(())
    }))
}

builders! {
    /// Row `i` of the result is the sum of the rows `indices[j]` of `data` for which `ids[j]` is `i`.
    ///
    /// `ids` is sorted, and the result ends with the last of them. An empty segment gives zero.
    segment_sum(data, indices, ids) = SUM;
    /// [`segment_sum`], divided by the number of rows in each segment.
    segment_mean(data, indices, ids) = MEAN;
    /// [`segment_sum`], divided by the square root of the number of rows in each segment.
    segment_sqrt_n(data, indices, ids) = SQRT_N;
}
