//! Non-maximum suppression in XLA, for the ops whose results are padded to a fixed length.

use hlo::Value;

use super::detections::{detection_sizes, limit};
use super::lower_color::{larger, scalar, smaller};
use crate::support::prelude::*;

/// The thresholds and the softness, as scalars.
struct Rules<'b> {
    overlap: Value<'b>,
    score: Value<'b>,
    sigma: Value<'b>,
}

impl<'b> Rules<'b> {
    /// From the inputs that start at `first`.
    fn new(cx: &Lowering<'_, 'b>, first: usize) -> Rules<'b> {
        let (overlap, score) = (scalar(cx, first), scalar(cx, first + 1));
        let sigma = if cx.input_count() > first + 2 { scalar(cx, first + 2) } else { score.like(0) };
        cx.require(overlap.ge(0) & overlap.le(1), "iou_threshold must be in [0, 1]");
        cx.require(sigma.ge(0), "soft_nms_sigma cannot be negative");
        Rules { overlap, score, sigma }
    }

    /// For each list of `boxes`, `[lists, n, 4]`, the indices and scores of `most` that are kept, with -1 and 0 for none.
    fn select(&self, boxes: Value<'b>, scores: Value<'b>, most: usize) -> [Value<'b>; 2] {
        let (builder, shape) = (boxes.builder(), scores.shape());
        let nothing = [builder.constant(-1), scores.like(0)].map(|filler| filler.broadcast_to([shape[0], most]));
        if scores.is_empty() || most == 0 {
            return nothing;
        }
        let initial = [nothing[0], nothing[1], scores, scores.gt(self.score)];
        let found = builder.repeat_times(most.min(shape[1]), &initial, |round, state| {
            let (current, is_left, numbers) = (state[2], state[3], builder.iota(DType::I32, &shape, 1));
            // An overlap raises a negative score, but the box keeps its place in the line.
            let ranks = is_left.select(current.min(scores), f32::NEG_INFINITY);
            let is_best = is_left & ranks.eq(ranks.reduce_keeping(&[1], Reducer::Max));
            let index = is_best.select(numbers, i32::MAX).reduce_keeping(&[1], Reducer::Min);
            let is_chosen = numbers.eq(index);
            let chosen = |values: Value<'b>| is_chosen.select(values, 0).reduce_keeping(&[1], Reducer::Sum);
            let edges = [0, 1, 2, 3].map(|edge| boxes.at(2, edge));
            let (overlaps, is_soft) = (intersection_over_union(edges, edges.map(chosen)), self.sigma.gt(0));
            let next = is_soft.select(current * (-0.5 / self.sigma * overlaps * overlaps).exp(), current);
            let stays = is_left & !is_chosen & is_soft.select(next.gt(self.score), !overlaps.gt(self.overlap));
            let (index, at) = (index.lt(i32::MAX).select(index, -1), [builder.constant(0), round]);
            vec![state[0].dynamic_update(index, &at), state[1].dynamic_update(chosen(current), &at), next, stays]
        });
        [found[0], found[1]]
    }
}

fn intersection_over_union<'b>(a: [Value<'b>; 4], b: [Value<'b>; 4]) -> Value<'b> {
    let area = |edges: [Value<'b>; 4]| ((edges[2] - edges[0]) * (edges[3] - edges[1])).abs();
    let shared = |axis: usize| {
        let end = smaller(larger(a[axis], a[axis + 2]), larger(b[axis], b[axis + 2]));
        larger(end - larger(smaller(a[axis], a[axis + 2]), smaller(b[axis], b[axis + 2])), end.like(0))
    };
    let intersection = shared(0) * shared(1);
    intersection.gt(0).select(intersection / (area(a) + area(b) - intersection), 0)
}

fn count_of(is_kept: Value<'_>) -> Value<'_> {
    is_kept.convert(DType::I32).reduce(&[is_kept.rank().saturating_sub(1)], Reducer::Sum)
}

pub(super) fn padded<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    ensure!(cx.attr("pad_to_max_output_size")?, Unimplemented, "the shape of the result depends on data");
    let most = int_of(cx.constant(2)?, "max_output_size")?;
    let most = usize::try_from(most).map_err(|_| error!(InvalidArgument, "max_output_size cannot be {most}"))?;
    let found = Rules::new(cx, 3).select(cx.wide(0).expand_dims(0), cx.wide(1).expand_dims(0), most);
    let [indices, scores] = found.map(|list| list.at(0, 0));
    let lists = [indices.max(0), scores].into_iter().take(cx.output_count() - 1);
    Ok(lists.chain([count_of(indices.ge(0))]).map(Item::from).collect())
}

pub(super) fn combined<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (builder, [batch, count, classes]) = (cx.builder(), detection_sizes(&cx.shape(0), &cx.shape(1))?);
    let per_class = limit(cx.constant(2)?, "max_output_size_per_class")?;
    limit(cx.constant(3)?, "max_total_size")?;
    let length = cx.output_shape(1)?[1];
    let (per_class, lists) = (per_class.min(length).min(count), batch * classes);
    let boxes = cx.input(0).broadcast_to([batch, count, classes, 4]).transpose(&[0, 2, 1, 3]);
    let scores = cx.input(1).transpose(&[0, 2, 1]).reshape([lists, count]);
    let [indices, scores] = Rules::new(cx, 4).select(boxes.reshape([lists, count, 4]), scores, per_class);

    let table = [indices, scores, builder.iota(DType::I32, [batch, classes, per_class], 1)];
    let table = table.map(|column| column.reshape([batch, classes * per_class]));
    let sorted = builder.sort(&table, 1, |a, b| a[0].ge(0) & (b[0].lt(0) | a[1].follows(b[1])));
    let missing = length as i64 - (classes * per_class) as i64;
    let [indices, scores, owners] = [0, 1, 2].map(|column| sorted[column].pad(-1, &[[0; 3], [0, missing, 0]]));
    let places = builder.stack(&[builder.iota(DType::I32, [batch, length], 0), owners, indices], 2);
    let (edges, is_kept) = (boxes.take_nd(places), indices.ge(0));
    let edges = if cx.attr("clip_boxes")? { edges.clamp(0, 1) } else { edges };
    let [scores, owners] = [scores, owners.convert(DType::F32)].map(|column| is_kept.select(column, 0));
    Ok([is_kept.expand_dims(2).select(edges, 0), scores, owners, count_of(is_kept)].map(Item::from).into())
}
