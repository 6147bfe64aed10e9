//! The draws of [`rejection`](super::rejection) in XLA. All values make their trials side by side.

use hlo::Value;

use super::rejection::highest_count;
use super::source::{BLOCKS_PER_VALUE, Source};
use super::stream::{Blocks, Stream, normal, uniform};
use crate::array::ints::vector;
use crate::support::prelude::*;

/// The parameter of each value, and where its part of the stream starts.
struct Parts<'b> {
    stream: Stream<'b>,
    starts: Value<'b>,
    parameters: Value<'b>,
}

impl<'b> Parts<'b> {
    fn of(cx: &Lowering<'_, 'b>) -> Result<Self> {
        let samples = Shape::from_signed(&vector(cx.constant(0)?, "shape")?)?;
        let (parameters, shape) = (cx.input(1).convert(DType::F64), cx.output_shape(0)?);
        let stream = Source::of(cx.setup(), 1)?.lower(cx, shape.element_count()? as u128 * BLOCKS_PER_VALUE)?;
        let sizes = [samples.element_count()?, parameters.len()];
        let [sample, which] = [0, 1].map(|axis| cx.builder().iota(DType::U64, sizes, axis));
        let starts = ((which * sizes[0] + sample) * BLOCKS_PER_VALUE as u64).reshape(&shape);
        Ok(Parts { stream, starts, parameters: parameters.broadcast_to(shape) })
    }

    /// For each value, the block so far into its part.
    fn blocks(&self, used: Value<'b>) -> Blocks<'b> {
        self.stream.blocks(self.starts + used.convert(DType::U64))
    }
}

/// The draws of one distribution. Each block gives two, and the second is used first.
#[derive(Clone, Copy)]
struct Spare<'b> {
    is_there: Value<'b>,
    value: Value<'b>,
}

impl<'b> Spare<'b> {
    /// A draw, which only the values that are `wanted` use up. `used` counts their blocks.
    fn next(&mut self, pair: &[Value<'b>], used: &mut Value<'b>, wanted: Value<'b>) -> Value<'b> {
        let Spare { is_there, value } = *self;
        *used = *used + (wanted & !is_there).convert(DType::I32);
        *self = Spare { is_there: is_there ^ wanted, value: is_there.select(value, pair[0]) };
        is_there.select(value, pair[1])
    }
}

pub(super) fn gamma<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (builder, parts) = (cx.builder(), Parts::of(cx)?);
    let (alpha, no, zero) = (parts.parameters, builder.constant(false), builder.constant(0.0_f64));
    let center = alpha + alpha.lt(1).select(alpha.like(2.0 / 3.0), -1.0 / 3.0);
    let state = builder.repeat_each(alpha.ne(1), &[zero, builder.constant(0), no, zero, no, zero], |_, state| {
        let [mut normals, mut uniforms] = [2, 4].map(|at| Spare { is_there: state[at], value: state[at + 1] });
        let mut used = state[1];
        let draw = normals.next(&normal(parts.blocks(used), DType::F64), &mut used, !no);
        let (square, root) = (draw * draw, 1.0 + draw / (3.0 * center.sqrt()));
        let (cube, is_possible) = (root * root * root, !root.le(0));
        let luck = uniforms.next(&uniform(parts.blocks(used), DType::F64), &mut used, is_possible);
        let is_accepted =
            luck.lt(1.0 - 0.0331 * square * square) | luck.log().lt(square / 2 + center * (1.0 - cube + cube.log()));
        let state = vec![center * cube, used, normals.is_there, normals.value, uniforms.is_there, uniforms.value];
        (state, !(is_possible & is_accepted))
    });
    let last = state[4].select(state[5], uniform(parts.blocks(state[1]), DType::F64)[1]);
    let scaled = alpha.lt(1).select(state[0] * last.pow(1.0 / alpha), state[0]);
    Ok(alpha.eq(1).select(-(-last).log1p(), scaled))
}

/// Both methods take two draws, and so one block, at a time.
pub(super) fn poisson<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (parts, dtype) = (Parts::of(cx)?, cx.output_dtype(0));
    let (rate, highest) = (parts.parameters, highest_count(dtype));
    let (is_small, bar) = (rate.lt(10), (-rate).exp());
    let initial = [is_small.select(rate.like(0), rate), rate.like(1)];
    let state = cx.builder().repeat_each(rate.le(highest), &initial, |used, state| {
        let draws = uniform(parts.blocks(used), DType::F64);
        let products = [state[1] * draws[1], state[1] * draws[1] * draws[0]];
        let small_count = products.iter().fold(state[0], |count, product| count + product.gt(bar).convert(DType::F64));
        let (count, is_accepted) = transformed_trial(rate, draws[1] - 0.5, draws[0]);
        let goes_on = is_small.select(products[1].gt(bar), !(is_accepted & count.le(highest)));
        (vec![is_small.select(small_count, count), products[1]], goes_on)
    });
    Ok(state[0].convert(dtype))
}

/// A count, and whether it is accepted.
fn transformed_trial<'b>(rate: Value<'b>, offset: Value<'b>, luck: Value<'b>) -> (Value<'b>, Value<'b>) {
    let (spread, margin) = (0.931 + 2.53 * rate.sqrt(), 0.5 - offset.abs());
    let (tail, excess) = (0.02483 * spread - 0.059, 1.1239 + 1.1328 / (spread - 3.4));
    let count = ((2.0 * tail / margin + spread) * offset + rate + 0.43).floor();
    let is_sure = margin.ge(0.07) & luck.le(0.9277 - 3.6224 / (spread - 2));
    let is_possible = count.ge(0) & (margin.ge(0.013) | luck.le(margin));
    let height = luck * excess / (tail / (margin * margin) + spread);
    let is_under_curve = height.log().le(count * rate.log() - rate - (count + 1).special("lgamma", &[]));
    (count, is_sure | (is_possible & is_under_curve))
}
