//! The gradients of segment reductions.

use crate::array::{expand_dims, gather, ones_like, rank, reshape, shape};
use crate::math::*;
use crate::support::prelude::*;

/// Each row of the input gets the row of `per_segment` that its id names, or zeros if it was dropped.
fn spread<'g>(cx: &GradientContext<'g>, per_segment: Output<'g>) -> Output<'g> {
    let (data, ids) = (cx.input(0), cx.input(1));
    if cx.input_count() == 2 {
        return gather(per_segment, ids);
    }
    let is_kept = greater_equal(ids, 0);
    let is_kept = match data.shape().rank().zip(ids.shape().rank()) {
        Some((rank, id_rank)) => (id_rank..rank).fold(is_kept, |mask, _| expand_dims(mask, -1)),
        None => {
            let is_id_axis = less(range(cx.graph(), 0, rank(data), 1), rank(ids));
            reshape(is_kept, select(is_id_axis, shape(data), 1))
        }
    };
    select(is_kept, gather(per_segment, maximum(ids, 0)), 0)
}

/// Sums other values over the node's segments.
fn totals<'g>(cx: &GradientContext<'g>, values: Output<'g>) -> Output<'g> {
    match cx.input_count() {
        2 => segment_sum(values, cx.input(1)),
        _ => unsorted_segment_sum(values, cx.input(1), cx.input(2)),
    }
}

pub(super) fn of_sum<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    Ok(vec![spread(cx, cx.upstream(0)).into()])
}

pub(super) fn of_mean<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    Ok(vec![spread(cx, cx.upstream(0) / maximum(totals(cx, ones_like(cx.input(0))), 1)).into()])
}

/// Elements that tie share the gradient equally.
pub(super) fn of_extreme<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let data = cx.input(0);
    let is_chosen = equal(data, spread(cx, cx.output(0)));
    let ties = maximum(totals(cx, cast(is_chosen, data.dtype())), 1);
    Ok(vec![select(is_chosen, spread(cx, cx.upstream(0) / ties), 0).into()])
}

/// The product of the other elements is found by dividing, with zeros counted apart.
pub(super) fn of_product<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let data = cx.input(0);
    let is_zero = equal(data, 0);
    let (zeros, factors) = (cast(is_zero, data.dtype()), select(is_zero, 1, data));
    let again = cx.graph().node_of(&cx.node().op_type()).input(factors);
    let products = (1..cx.input_count()).fold(again, |node, index| node.input(cx.input(index))).output();
    let others_are_nonzero = equal(spread(cx, totals(cx, zeros)), zeros);
    Ok(vec![select(others_are_nonzero, spread(cx, cx.upstream(0) * products) / factors, 0).into()])
}
