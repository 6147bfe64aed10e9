//! The Philox-4x32-10 generator (Salmon et al., 2011), and the distributions that TensorFlow draws from it.

use std::f64::consts::TAU;

use crate::math::scalar::{log, polynomial};
use crate::simd::{Level, at_level};
use crate::{Workers, for_each_chunk, vectorized};

/// How many blocks one vectorised loop makes.
const BATCH: usize = 128;
/// Keeps the logarithm of the Box-Muller transform finite.
const LEAST_UNIFORM: f64 = 1e-7;

/// A place in a stream of random blocks of four words. Any block can be computed without those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Philox {
    /// Selects the stream.
    pub key: u64,
    /// The index of the next block.
    pub counter: u128,
}

impl Philox {
    /// The place `blocks` further on.
    #[must_use]
    pub fn skipped(self, blocks: u128) -> Philox {
        Philox { counter: self.counter.wrapping_add(blocks), ..self }
    }

    /// The block that lies `offset` blocks ahead.
    #[inline(always)]
    pub fn block(self, offset: u64) -> [u32; 4] {
        let low = (self.counter as u64).wrapping_add(offset);
        let high = ((self.counter >> 64) as u64).wrapping_add(u64::from(low < offset));
        let mut words = [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32];
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        for _ in 0..10 {
            let (a, b) = (u64::from(words[0]) * 0xD251_1F53, u64::from(words[2]) * 0xCD9E_8D57);
            words = [(b >> 32) as u32 ^ words[1] ^ key[0], b as u32, (a >> 32) as u32 ^ words[3] ^ key[1], a as u32];
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        words
    }

    /// The words of the stream, one by one.
    pub fn words(self) -> impl Iterator<Item = u32> {
        (0..).flat_map(move |offset| self.block(offset))
    }

    /// Fills `output` with random bits.
    pub fn fill_u32(self, workers: &dyn Workers, output: &mut [u32]) {
        in_batches(workers, 8, output, &|first, groups| {
            vectorized(
                #[inline(always)]
                || self.map_blocks(first, groups, |block| block),
            );
        });
    }

    /// Fills `output` with random bits.
    pub fn fill_u64(self, workers: &dyn Workers, output: &mut [u64]) {
        self.fill_u32(workers, bytemuck::cast_slice_mut(output));
    }

    /// Fills `output` with draws from `distribution`. Normal ones are within a few units in the last place of exact.
    pub fn fill_f32(self, workers: &dyn Workers, distribution: Distribution, output: &mut [f32]) {
        in_batches(workers, distribution.cost(), output, &|first, groups| {
            at_level!(L => self.draw(
                distribution,
                first,
                groups,
                #[inline(always)]
                |[a, b, c, d]| [unit_f32(a), unit_f32(b), unit_f32(c), unit_f32(d)],
                #[inline(always)]
                |[a, b, c, d]| {
                    let ([a, b], [c, d]) = (box_muller_f32::<L>(a, b), box_muller_f32::<L>(c, d));
                    [a, b, c, d]
                },
            ))
        });
    }

    /// Fills `output` with draws from `distribution`.
    pub fn fill_f64(self, workers: &dyn Workers, distribution: Distribution, output: &mut [f64]) {
        let uniform = |[a, b, c, d]: [u32; 4]| [unit_f64(a, b), unit_f64(c, d)];
        let normal = |block| {
            let [size, turn] = uniform(block);
            let (radius, (sin, cos)) = ((-2.0 * size.max(LEAST_UNIFORM).ln()).sqrt(), (TAU * turn).sin_cos());
            [sin * radius, cos * radius]
        };
        in_batches(workers, 8 * distribution.cost(), output, &|first, groups| {
            self.draw(distribution, first, groups, uniform, normal);
        });
    }

    #[inline(always)]
    fn map_blocks<G>(self, first: u64, groups: &mut [G], convert: impl Fn([u32; 4]) -> G) {
        for (index, group) in groups.iter_mut().enumerate() {
            *group = convert(self.block(first + index as u64));
        }
    }

    /// Fills groups of `N` values, which is as many as one block makes. `first` is the index of the first group.
    #[inline(always)]
    fn draw<T: num_traits::Float, const N: usize>(
        self,
        distribution: Distribution,
        first: u64,
        groups: &mut [[T; N]],
        uniform: impl Fn([u32; 4]) -> [T; N],
        normal: impl Fn([u32; 4]) -> [T; N],
    ) {
        match distribution {
            Distribution::Uniform => self.map_blocks(first, groups, uniform),
            Distribution::Normal => self.map_blocks(first, groups, normal),
            Distribution::TruncatedNormal => self.draw_truncated(first, groups, normal),
        }
    }

    /// Each group rejects draws within a stretch of the stream of its own. Unfinished groups try again together.
    #[inline(always)]
    fn draw_truncated<T: num_traits::Float, const N: usize>(
        self,
        first: u64,
        groups: &mut [[T; N]],
        normal: impl Fn([u32; 4]) -> [T; N],
    ) {
        let (limit, stretch) = (T::one() + T::one(), 64 * N as u64);
        let (mut draws, mut filled) = ([[T::zero(); N]; BATCH], [0; BATCH]);
        let mut unfinished: [u32; BATCH] = std::array::from_fn(|group| group as u32);
        let (mut count, mut attempt) = (groups.len(), 0);
        while count > 0 {
            // Whole vectors of blocks are quicker than a scalar remainder.
            let padded = if N == 4 && count > 2 { count.next_multiple_of(16) } else { count };
            for (draw, &group) in draws[..padded].iter_mut().zip(&unfinished) {
                *draw = normal(self.block((first + u64::from(group)).wrapping_mul(stretch) + attempt));
            }
            for index in 0..std::mem::take(&mut count) {
                let group = unfinished[index] as usize;
                let (mut kept, mut length) = ([T::zero(); 8], filled[group]);
                kept[..N].copy_from_slice(&groups[group]);
                for draw in draws[index] {
                    kept[length % 8] = draw;
                    length += usize::from(draw.abs() < limit);
                }
                groups[group].copy_from_slice(&kept[..N]);
                (filled[group], unfinished[count]) = (length, group as u32);
                count += usize::from(length < N);
            }
            attempt += 1;
        }
    }
}

/// What [`Philox`] draws floats from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// From zero up to, but not including, one.
    Uniform,
    /// With mean zero and standard deviation one.
    Normal,
    /// Like `Normal`, but values of size two or more are drawn again.
    TruncatedNormal,
}

impl Distribution {
    fn cost(self) -> usize {
        if self == Distribution::Uniform { 8 } else { 24 }
    }
}

type FillBatch<'a, G> = dyn Fn(u64, &mut [G]) + Sync + 'a;

/// Calls `fill` with at most `BATCH` groups of `output` at a time, and the index of the first of them.
fn in_batches<T: Copy + Default + Send, const N: usize>(
    workers: &dyn Workers,
    cost: usize,
    output: &mut [T],
    fill: &FillBatch<'_, [T; N]>,
) {
    let (groups, rest) = output.as_chunks_mut::<N>();
    let count = groups.len();
    for_each_chunk(workers, count, cost * N, groups, |range, groups| {
        range.step_by(BATCH).zip(groups.chunks_mut(BATCH)).for_each(|(first, groups)| fill(first as u64, groups));
    });
    if !rest.is_empty() {
        let mut last = [[T::default(); N]];
        fill(count as u64, &mut last);
        rest.copy_from_slice(&last[0][..rest.len()]);
    }
}

#[inline(always)]
fn unit_f32(word: u32) -> f32 {
    f32::from_bits(1f32.to_bits() | (word & 0x7f_ffff)) - 1.0
}

#[inline(always)]
fn unit_f64(high: u32, low: u32) -> f64 {
    f64::from_bits(1f64.to_bits() | (u64::from(high & 0xf_ffff) << 32) | u64::from(low)) - 1.0
}

#[inline(always)]
fn box_muller_f32<L: Level>(size: u32, turn: u32) -> [f32; 2] {
    /// A quarter turn in three parts, the first two so short that their multiples are exact.
    const QUARTER: [f32; 3] = [1.570_312_5, 4.837_513e-4, 7.549_79e-8];
    const SINE: [f32; 3] = [-1.951_529_6e-4, 8.332_161e-3, -1.666_665_5e-1];
    const COSINE: [f32; 5] = [2.443_315_7e-5, -1.388_731_6e-3, 4.166_664_6e-2, -0.5, 1.0];
    let radius = (-2.0 * log::<L>(unit_f32(size).max(LEAST_UNIFORM as f32))).sqrt();
    let angle = (TAU * f64::from(unit_f32(turn))) as f32;
    let quarters = ((turn & 0x7f_ffff) + (1 << 20)) >> 21;
    let whole = quarters as i32 as f32;
    let rest = angle - whole * QUARTER[0] - whole * QUARTER[1] - whole * QUARTER[2];
    let square = rest * rest;
    let (sin, cos) = (rest + rest * square * polynomial::<L>(square, &SINE), polynomial::<L>(square, &COSINE));
    let (sin, cos) = if quarters & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    let radius = if quarters & 2 == 0 { radius } else { -radius };
    [sin * radius, cos * radius]
}
