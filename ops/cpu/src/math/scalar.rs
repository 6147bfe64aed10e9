//! Transcendental functions of one `f32`, free of branches and calls so that loops over them vectorise.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use crate::simd::Level;

/// ln 2 in two parts, the first so short that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = -2.121_944_4e-4;

/// The exponential of a number within half of ln 2 from zero.
const EXP_SERIES: [f32; 8] =
    [1.987_569_1e-4, 1.398_199_9e-3, 8.333_452e-3, 4.166_579_6e-2, 1.666_666_6e-1, 0.5, 1.0, 1.0];

const MANTISSA_BITS: u32 = 23;
const EXPONENT_BIAS: i32 = 127;

#[inline(always)]
fn mul_add<L: Level>(a: f32, b: f32, c: f32) -> f32 {
    if L::HAS_FMA { a.mul_add(b, c) } else { a * b + c }
}

/// Coefficients run from the highest power down.
#[inline(always)]
pub(crate) fn polynomial<L: Level>(x: f32, coefficients: &[f32]) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = mul_add::<L>(sum, x, coefficient);
    }
    sum
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(EXPONENT_BIAS) as u32) << MANTISSA_BITS)
}

#[inline(always)]
pub(super) fn exp<L: Level>(x: f32) -> f32 {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << MANTISSA_BITS) as f32;
    // Masked logits are common, and letting them underflow would be slow on some processors.
    let vanishes = x < -104.0;
    let x = if x > 89.0 { 89.0 } else { x };
    let x = if vanishes { 0.0 } else { x };
    let rounded = mul_add::<L>(x, LOG2_E, ROUNDER);
    let whole = rounded - ROUNDER;
    let rest = mul_add::<L>(whole, -LN_2_LOW, mul_add::<L>(whole, -LN_2_HIGH, x));
    // Two factors reach both the subnormals and infinity, which one exponent field cannot.
    let exponent = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let half = exponent >> 1;
    let result = polynomial::<L>(rest, &EXP_SERIES) * power_of_two(half) * power_of_two(exponent.wrapping_sub(half));
    if vanishes { 0.0 } else { result }
}

#[inline(always)]
pub(crate) fn log<L: Level>(x: f32) -> f32 {
    const SERIES: [f32; 10] = [
        7.037_683_6e-2,
        -1.151_461e-1,
        1.167_699_84e-1,
        -1.242_014_1e-1,
        1.424_932_3e-1,
        -1.666_805_7e-1,
        2.000_071_4e-1,
        -2.499_999_4e-1,
        3.333_333e-1,
        -0.5,
    ];
    let is_subnormal = x < f32::MIN_POSITIVE;
    let bits = if is_subnormal { x * (1 << MANTISSA_BITS) as f32 } else { x }.to_bits();
    // Splits into a power of two and a mantissa between the square roots of a half and of two.
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> MANTISSA_BITS;
    let rest = f32::from_bits(bits.wrapping_sub((exponent as u32) << MANTISSA_BITS)) - 1.0;
    let exponent = exponent as f32 - if is_subnormal { MANTISSA_BITS as f32 } else { 0.0 };
    let small_terms = mul_add::<L>(polynomial::<L>(rest, &SERIES), rest * rest, exponent * LN_2_LOW);
    let result = mul_add::<L>(exponent, LN_2_HIGH, rest + small_terms);
    let result = if x < f32::INFINITY { result } else { x };
    let result = if x < 0.0 { f32::NAN } else { result };
    if x == 0.0 { f32::NEG_INFINITY } else { result }
}

/// `x * p(x²) / q(x²)`, for an odd function that rounds to one from `limit` on.
#[inline(always)]
fn saturating_rational<L: Level>(x: f32, limit: f32, p: &[f32], q: &[f32]) -> f32 {
    let (size, square) = (x.abs(), x * x);
    let result = size * (polynomial::<L>(square, p) / polynomial::<L>(square, q));
    if (size >= limit) | (result > 1.0) { 1.0f32 } else { result }.copysign(x)
}

#[inline(always)]
pub(super) fn tanh<L: Level>(x: f32) -> f32 {
    const P: [f32; 7] = [
        -2.760_768_4e-16,
        2.000_188e-13,
        -8.604_672e-11,
        5.122_297_3e-8,
        1.485_722_35e-5,
        6.372_619_5e-4,
        4.893_524_6e-3,
    ];
    const Q: [f32; 4] = [1.198_258_4e-6, 1.185_347_1e-4, 2.268_434_7e-3, 4.893_525e-3];
    let result = saturating_rational::<L>(x, 9.0, &P, &Q);
    if x.abs() < 4e-4 { x } else { result }
}

#[inline(always)]
pub(super) fn erf<L: Level>(x: f32) -> f32 {
    const P: [f32; 5] =
        [2.290_506_6e-4, 3.408_291e-3, 5.095_569_4e-2, 1.852_083_2e-1, std::f32::consts::FRAC_2_SQRT_PI];
    const Q: [f32; 7] =
        [-1.179_160_3e-7, 2.354_796_6e-5, 1.017_962_5e-3, 1.407_047e-2, 1.109_850_5e-1, 4.974_692_5e-1, 1.0];
    saturating_rational::<L>(x, 3.832_507, &P, &Q)
}

#[inline(always)]
pub(super) fn sigmoid<L: Level>(x: f32) -> f32 {
    // The exponential of a negative number cannot overflow, and keeps the left tail accurate.
    let small = exp::<L>(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

#[inline(always)]
pub(super) fn expm1<L: Level>(x: f32) -> f32 {
    let (near_zero, elsewhere) = (x * polynomial::<L>(x, &EXP_SERIES[..7]), exp::<L>(x) - 1.0);
    if x.abs() < 0.35 { near_zero } else { elsewhere }
}

#[inline(always)]
pub(super) fn log1p<L: Level>(x: f32) -> f32 {
    // The quotient makes up for what rounding the sum lost.
    let sum = 1.0 + x;
    let result = log::<L>(sum) * (x / (sum - 1.0));
    if (sum == 1.0) | (sum == f32::INFINITY) { x } else { result }
}

#[inline(always)]
pub(super) fn erfc<L: Level>(x: f32) -> f32 {
    /// A Chebyshev fit of `ln(erfc(x) / t) + x²` in `t = 1 / (1 + x / 2)`.
    const SERIES: [f32; 10] = [
        0.170_872_77,
        -0.822_152_23,
        1.488_515_9,
        -1.135_204,
        0.278_868_07,
        -0.186_288_06,
        0.096_784_18,
        0.374_091_96,
        1.000_023_7,
        -1.265_512_2,
    ];
    let size = if x.abs() > 11.0 { 11.0 } else { x.abs() };
    let t = 1.0 / mul_add::<L>(size, 0.5, 1.0);
    // The square of the upper half of the digits is exact, which the exponential of a large number needs.
    let high = f32::from_bits(size.to_bits() & !0xfff);
    let rest = mul_add::<L>(high - size, high + size, polynomial::<L>(t, &SERIES));
    let (tail, near_zero) = (t * exp::<L>(rest) * exp::<L>(-high * high), 1.0 - erf::<L>(x));
    if x < 0.5 { near_zero } else { tail }
}

/// The sine of `x + half_turns * π`. A huge `x` is returned as it is, for the caller to deal with.
#[inline(always)]
fn shifted_sine<L: Level>(x: f32, half_turns: f64) -> f32 {
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    /// π in two parts, the first so short that its product with the number of half turns is exact.
    const PI_HIGH: f64 = f64::from_bits(std::f64::consts::PI.to_bits() & !0x3f_ffff);
    const PI_LOW: f64 = (std::f64::consts::PI - PI_HIGH) + 1.224_646_799_147_353_2e-16;
    const SERIES: [f32; 7] =
        [1.0 / 6_227_020_800.0, -1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    let rounded = f64::from(x) * std::f64::consts::FRAC_1_PI + half_turns + ROUNDER;
    let whole = rounded - ROUNDER - half_turns;
    let rest = (f64::from(x) - whole * PI_HIGH - whole * PI_LOW) as f32;
    let sine = rest * polynomial::<L>(rest * rest, &SERIES);
    let sine = if sine.abs() > 1.0 { 1f32.copysign(sine) } else { sine };
    if x.abs() > 1e6 { x } else { f32::from_bits(sine.to_bits() ^ (rounded.to_bits() as u32) << 31) }
}

#[inline(always)]
pub(super) fn sin<L: Level>(x: f32) -> f32 {
    shifted_sine::<L>(x, 0.0)
}

#[inline(always)]
pub(super) fn cos<L: Level>(x: f32) -> f32 {
    let result = shifted_sine::<L>(x, 0.5);
    if x.abs() < 2e-4 { 1.0 } else { result }
}
