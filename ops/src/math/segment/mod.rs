//! Reductions over the rows that share a segment id.

mod gradients;
mod kernels;
mod lower;

use kernels::{Fold, Ids, segment_kernel};
pub(crate) use kernels::{segment_count, sorted_segment_count};

use super::{builders, maximum};
use crate::array::ones_like;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &UNSORTED_SUM,
    &UNSORTED_PROD,
    &UNSORTED_MAX,
    &UNSORTED_MIN,
    &SUM,
    &MEAN,
    &PROD,
    &MAX,
    &MIN,
    &SUM_V2,
    &PROD_V2,
    &MAX_V2,
    &MIN_V2,
];

const DATA_TYPE: Attr = Attr::dtype("T", DTypes::NUMBER);
const ID_TYPE: Attr = Attr::dtype("Tindices", DTypes::INDEX.with(DType::I16));

const COUNTED: Op = Op::new("")
    .inputs(&["data: T", "segment_ids: Tindices", "num_segments: Tnumsegments"])
    .outputs(&["output: T"])
    .attrs(&[DATA_TYPE, ID_TYPE, Attr::dtype_or("Tnumsegments", DTypes::INDEX, DType::I32)])
    .shape(|cx| {
        let (data, ids) = (cx.input(0), cx.input(1));
        let (Some(rank), Some(id_rank)) = (data.rank(), ids.rank()) else { return Ok(Vec::new()) };
        let fits = ids.concat(&PartialShape::of_rank(rank.saturating_sub(id_rank))).merge(data).is_ok();
        ensure!(fits, InvalidArgument, "shape {data} does not start with that of the segment ids, {ids}");
        Ok(vec![PartialShape::new([cx.int(2).map(segment_count).transpose()?]).concat(&data.skip(id_rank))])
    })
    .lowered_when_empty();

const SORTED: Op = COUNTED.inputs(&["data: T", "segment_ids: Tindices"]).attrs(&[DATA_TYPE, ID_TYPE]).shape(|cx| {
    cx.input(1).with_rank::<1>()?;
    Ok(vec![PartialShape::of_rank(1).concat(&cx.input(0).skip(1))])
});

macro_rules! segment_ops {
    ($($static:ident = $name:literal, $base:ident, $ids:ident, $fold:ident, $gradient:ident;)*) => {$(
        static $static: Op = $base
            .renamed($name)
            .kernel(|setup| segment_kernel(setup, Ids::$ids, Fold::$fold))
            .lowering(|cx| lower::fold_segments(cx, Ids::$ids, Fold::$fold))
            .gradient(gradients::$gradient);
    )*};
}

segment_ops! {
    UNSORTED_SUM = "UnsortedSegmentSum", COUNTED, Unsorted, Sum, of_sum;
    UNSORTED_PROD = "UnsortedSegmentProd", COUNTED, Unsorted, Product, of_product;
    UNSORTED_MAX = "UnsortedSegmentMax", COUNTED, Unsorted, Max, of_extreme;
    UNSORTED_MIN = "UnsortedSegmentMin", COUNTED, Unsorted, Min, of_extreme;
    SUM = "SegmentSum", SORTED, Sorted, Sum, of_sum;
    MEAN = "SegmentMean", SORTED, Sorted, Mean, of_mean;
    PROD = "SegmentProd", SORTED, Sorted, Product, of_product;
    MAX = "SegmentMax", SORTED, Sorted, Max, of_extreme;
    MIN = "SegmentMin", SORTED, Sorted, Min, of_extreme;
    SUM_V2 = "SegmentSumV2", COUNTED, Sorted, Sum, of_sum;
    PROD_V2 = "SegmentProdV2", COUNTED, Sorted, Product, of_product;
    MAX_V2 = "SegmentMaxV2", COUNTED, Sorted, Max, of_extreme;
    MIN_V2 = "SegmentMinV2", COUNTED, Sorted, Min, of_extreme;
}

builders! {
    /// Row `i` of the result is the sum of the rows of `data` whose id is `i`, or zero if there are none.
    ///
    /// `ids` is shaped like the first axes of `data`, and each is below `count`. Rows with a negative id are dropped.
    unsorted_segment_sum(data, ids, count) = UNSORTED_SUM;
    /// Like [`unsorted_segment_sum`], for the product. An empty segment gives one.
    unsorted_segment_prod(data, ids, count) = UNSORTED_PROD;
    /// Like [`unsorted_segment_sum`], for the maximum. An empty segment gives the lowest finite number.
    unsorted_segment_max(data, ids, count) = UNSORTED_MAX;
    /// Like [`unsorted_segment_sum`], for the minimum. An empty segment gives the highest finite number.
    unsorted_segment_min(data, ids, count) = UNSORTED_MIN;
    /// Row `i` of the result is the sum of the rows of `data` whose id is `i`, or zero if there are none.
    ///
    /// `ids` is a sorted vector with one id for each row. The result ends with the last of them.
    segment_sum(data, ids) = SUM;
    /// Like [`segment_sum`], for the mean. An empty segment gives zero.
    segment_mean(data, ids) = MEAN;
    /// Like [`segment_sum`], for the product. An empty segment gives one.
    segment_prod(data, ids) = PROD;
    /// Like [`segment_sum`], for the maximum. An empty segment gives zero.
    segment_max(data, ids) = MAX;
    /// Like [`segment_sum`], for the minimum. An empty segment gives zero.
    segment_min(data, ids) = MIN;
}

/// Like [`unsorted_segment_sum`], for the mean. An empty segment gives zero.
#[track_caller]
pub fn unsorted_segment_mean<'g>(data: Output<'g>, ids: impl Operand<'g>, count: impl Operand<'g>) -> Output<'g> {
    let (ids, count) = (data.graph().operand(ids), data.graph().operand(count));
    unsorted_segment_sum(data, ids, count) / maximum(unsorted_segment_sum(ones_like(data), ids, count), 1)
}
