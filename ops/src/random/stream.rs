//! [`Philox`](tensorweir_cpu::Philox) and its distributions in XLA.
//!
//! XLA's own generator does not promise the same bits on each kind of device, so the rounds are written out.

use std::f64::consts::TAU;

use hlo::Value;
use tensorweir_cpu::Distribution;

use crate::support::prelude::*;

/// Keeps the logarithm of the Box-Muller transform finite.
const LEAST_UNIFORM: f64 = 1e-7;

/// A place in a stream, as `uint64` scalars.
#[derive(Clone, Copy)]
pub(super) struct Stream<'b> {
    pub key: Value<'b>,
    /// The halves of the counter.
    pub low: Value<'b>,
    pub high: Value<'b>,
}

/// The `uint32` words of some blocks.
pub(super) type Blocks<'b> = [Value<'b>; 4];

fn halves(x: Value<'_>) -> [Value<'_>; 2] {
    [x, x >> 32].map(|half| half.convert(DType::U32))
}

fn join<'b>(low: Value<'b>, high: Value<'b>) -> Value<'b> {
    (high.convert(DType::U64) << 32) | low.convert(DType::U64)
}

impl<'b> Stream<'b> {
    /// The place `blocks` further on.
    pub fn skipped(self, blocks: u128) -> Stream<'b> {
        Stream { high: self.high + (blocks >> 64) as u64, ..self }.ahead(self.low.like(blocks as u64))
    }

    fn ahead(self, offsets: Value<'b>) -> Stream<'b> {
        let low = self.low + offsets;
        Stream { low, high: self.high + low.lt(offsets).convert(DType::U64), ..self }
    }

    /// The block that lies each of the `uint64` offsets ahead.
    pub fn blocks(self, offsets: Value<'b>) -> Blocks<'b> {
        let Stream { key, low, high } = self.ahead(offsets);
        let (key, [a, b], [c, d]) = (halves(key), halves(low), halves(high));
        (0..10_u32).fold([a, b, c, d], |[a, b, c, d], round| {
            let [a_low, a_high] = halves(a.convert(DType::U64) * 0xD251_1F53_u32);
            let [c_low, c_high] = halves(c.convert(DType::U64) * 0xCD9E_8D57_u32);
            let key = [key[0] + round.wrapping_mul(0x9E37_79B9), key[1] + round.wrapping_mul(0xBB67_AE85)];
            [c_high ^ b ^ key[0], c_low, a_high ^ d ^ key[1], a_low]
        })
    }

    /// The two `uint64` of each block.
    pub fn joined([a, b, c, d]: Blocks<'b>) -> [Value<'b>; 2] {
        [join(a, b), join(c, d)]
    }

    /// What the kernels draw, though a half float may still be `float32`. Integers are uniform over all their values.
    pub fn draw(self, distribution: Distribution, dtype: DType, shape: &Shape) -> Result<Value<'b>> {
        let (builder, count) = (self.key.builder(), shape.element_count()?);
        if count == 0 {
            return Ok(builder.zeros(dtype, shape));
        }
        let per_block = if dtype.width() == Some(8) { 2 } else { 4 };
        let groups = builder.iota(DType::U64, [count.div_ceil(per_block)], 0);
        let values = match distribution {
            Distribution::Uniform => uniform(self.blocks(groups), dtype),
            Distribution::Normal => normal(self.blocks(groups), dtype),
            Distribution::TruncatedNormal => self.truncated(groups, per_block, dtype),
        };
        Ok(builder.stack(&values, 1).reshape([groups.len() * per_block]).narrow(0, 0..count).reshape(shape))
    }

    /// Each group rejects draws within a stretch of the stream of its own.
    fn truncated(self, groups: Value<'b>, per_block: usize, dtype: DType) -> Vec<Value<'b>> {
        let builder = groups.builder();
        let initial = [vec![builder.scalar(dtype, 0).widened(); per_block], vec![builder.constant(0)]].concat();
        let mut state = builder.repeat_each(groups.full_like(0).eq(0), &initial, |attempt, state| {
            let (mut kept, mut filled) = (state[..per_block].to_vec(), state[per_block]);
            for draw in normal(self.blocks(groups * (64 * per_block) + attempt.convert(DType::U64)), dtype) {
                kept.iter_mut().enumerate().for_each(|(place, old)| *old = filled.eq(place).select(draw, *old));
                filled = filled + draw.abs().lt(2).convert(DType::I32);
            }
            ([kept, vec![filled]].concat(), filled.lt(per_block))
        });
        state.truncate(per_block);
        state
    }
}

/// The low `digits` bits as the digits after the point.
fn fraction(bits: Value<'_>, digits: u32, dtype: DType) -> Value<'_> {
    let steps = 1_u64 << digits;
    (bits & (steps - 1)).convert(dtype) * (steps as f64).recip()
}

/// The values that each block makes.
pub(super) fn uniform(blocks: Blocks<'_>, dtype: DType) -> Vec<Value<'_>> {
    let ([a, b, c, d], singles) = (blocks, |digits| blocks.map(|word| fraction(word, digits, DType::F32)).into());
    match dtype {
        DType::F64 => [join(b, a), join(d, c)].map(|bits| fraction(bits, 52, dtype)).into(),
        DType::F32 => singles(23),
        DType::F16 => singles(10),
        DType::BF16 => singles(7),
        DType::I64 | DType::U64 => Stream::joined(blocks).map(|bits| bits.convert(dtype)).into(),
        _ => blocks.map(|word| word.convert(dtype)).into(),
    }
}

/// The values that each block makes, in single precision at least.
pub(super) fn normal<'b>(blocks: Blocks<'b>, dtype: DType) -> Vec<Value<'b>> {
    let box_muller = |pair: &[Value<'b>]| {
        let (radius, angle) = ((-2.0 * pair[0].max(LEAST_UNIFORM).log()).sqrt(), TAU * pair[1]);
        [angle.sin() * radius, angle.cos() * radius]
    };
    uniform(blocks, crate::math::working_dtype(dtype)).chunks(2).flat_map(box_muller).collect()
}
