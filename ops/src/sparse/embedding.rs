//! One embedding for each bag of ids.

use super::SparseTensor;
use super::segment::{COUNTED_MEAN, COUNTED_SQRT_N, COUNTED_SUM};
use crate::array::{gather, rank, reshape, shape};
use crate::math::{div_no_nan, equal, range, select, sqrt, square, unsorted_segment_sum};
use crate::support::prelude::*;

/// How the embeddings of one bag become one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Combiner {
    /// Their weighted sum.
    Sum,
    /// Their weighted sum over the sum of the weights.
    #[default]
    Mean,
    /// Their weighted sum over the root of the sum of the squares of the weights.
    SqrtN,
}

/// For each row of `ids`, combines the rows of `table` that it names. A row without ids gives zeros.
///
/// `weights` has one number for each id, and is all ones if left out. The gradient of `table` is sparse.
#[track_caller]
pub fn embedding_lookup_sparse<'g>(
    table: impl Operand<'g>,
    ids: SparseTensor<'g>,
    weights: Option<Output<'g>>,
    combiner: Combiner,
) -> Output<'g> {
    let graph = ids.values.graph();
    let (table, bags, bag_count) = (graph.operand(table), ids.coordinates(0), gather(ids.dense_shape, 0));
    let Some(weights) = weights else {
        let op = match combiner {
            Combiner::Sum => &COUNTED_SUM,
            Combiner::Mean => &COUNTED_MEAN,
            Combiner::SqrtN => &COUNTED_SQRT_N,
        };
        return table.apply(op).input(ids.values).input(bags).input(bag_count).attr("sparse_gradient", true).output();
    };
    let rows = gather(table, ids.values);
    let weights = reshape(weights, select(equal(range(graph, 0, rank(rows), 1), 0), shape(rows), 1));
    let sums = unsorted_segment_sum(rows * weights, bags, bag_count);
    match combiner {
        Combiner::Sum => sums,
        Combiner::Mean => div_no_nan(sums, unsorted_segment_sum(weights, bags, bag_count)),
        Combiner::SqrtN => div_no_nan(sums, sqrt(unsorted_segment_sum(square(weights), bags, bag_count))),
    }
}
