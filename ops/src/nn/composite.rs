//! Activations, losses and look-ups that are made of other ops.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::softplus;
use crate::array::{concat, dynamic_partition, dynamic_stitch, gather, reshape, shape, size, strided_slice};
use crate::math::{cast, erf, floor_div, floor_mod, range, sigmoid, square, tanh};
use crate::support::prelude::*;

/// `x` times the probability that a standard normal draw is below it.
#[track_caller]
pub fn gelu(x: Output<'_>) -> Output<'_> {
    x * 0.5 * (erf(x * FRAC_1_SQRT_2) + 1.0)
}

/// The approximation of [`gelu`] by a hyperbolic tangent, which many published models were trained with.
#[track_caller]
pub fn gelu_tanh(x: Output<'_>) -> Output<'_> {
    x * 0.5 * (tanh((square(x) * 0.044_715 + 1.0) * x * FRAC_2_PI.sqrt()) + 1.0)
}

/// `x * sigmoid(x)`, also known as SiLU.
#[track_caller]
pub fn swish(x: Output<'_>) -> Output<'_> {
    x * sigmoid(x)
}

/// The cross entropy of each element, between `sigmoid(logits)` and the probabilities in `labels`.
#[track_caller]
pub fn sigmoid_cross_entropy<'g>(logits: Output<'g>, labels: impl Operand<'g>) -> Output<'g> {
    let labels = logits.alike(labels);
    labels * softplus(-logits) + (1.0 - labels) * softplus(logits)
}

/// The rows of `table` that `ids` name, gathered on the table's device. The table's gradient is sparse.
#[track_caller]
pub fn embedding_lookup<'g>(table: impl Operand<'g>, ids: Output<'g>) -> Output<'g> {
    let graph = ids.graph();
    let table = graph.operand(table);
    graph.as_caller(|| graph.colocate_with(table, || gather(table, ids)))
}

/// [`embedding_lookup`] in a table whose row `id` is row `id / shards.len()` of shard `id % shards.len()`.
///
/// Only the rows that are asked for leave each shard's device.
#[track_caller]
pub fn sharded_embedding_lookup<'g>(shards: impl IntoIterator<Item = impl Operand<'g>>, ids: Output<'g>) -> Output<'g> {
    let graph = ids.graph();
    graph.as_caller(|| {
        let shards: Vec<_> = shards.into_iter().map(|shard| graph.operand(shard)).collect();
        let (count, flat) = (shards.len(), reshape(ids, [-1]));
        if count == 0 {
            return graph.mistake(error!(InvalidArgument, "an embedding needs at least one shard"));
        }
        let owners = cast(floor_mod(flat, count), DType::I32);
        let places = dynamic_partition(range(graph, 0, size(flat), 1), owners, count);
        let rows = dynamic_partition(floor_div(flat, count), owners, count);
        let found: Vec<_> = shards.into_iter().zip(rows).map(|(shard, rows)| embedding_lookup(shard, rows)).collect();
        let joined = dynamic_stitch(&places, &found);
        reshape(joined, concat(&[shape(ids), strided_slice(shape(joined), 1..)], 0))
    })
}
