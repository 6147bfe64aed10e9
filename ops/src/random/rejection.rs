//! Distributions with a parameter, which are drawn from by trial and rejection.

use tensorweir_cpu::{Distribution, Philox, Serial, for_each_chunk};

use super::lower_rejection;
use super::source::{BLOCKS_PER_VALUE, RandomOptions, SEED, SEED2, Source};
use crate::array::ints::vector;
use crate::math::{converted, gamma_sample_slope, unbroadcast};
use crate::support::prelude::*;
use crate::support::reals::narrowed;

pub(super) static OPS: &[&Op] = &[&GAMMA, &POISSON];

const SHAPE_TYPE: Attr = Attr::dtype("S", DTypes::INDEX);
const FLOATS: DTypes = DTypes::REAL.with(DType::F16);
const COUNTS: DTypes = FLOATS.union(DTypes::INDEX);

const DRAW: Op = Op::new("").shape(|cx| Ok(vec![cx.as_shape(0)?.concat(cx.input(1))])).random();

static GAMMA: Op = DRAW
    .renamed("RandomGamma")
    .inputs(&["shape: S", "alpha: T"])
    .outputs(&["output: T"])
    .attrs(&[SEED, SEED2, SHAPE_TYPE, Attr::dtype("T", FLOATS)])
    .kernel(|setup| kernel(setup, setup.attr("T")?, draw_gamma))
    .lowering(lower_rejection::gamma)
    .gradient(|cx| {
        let (alpha, sample) = (cx.input(1), cx.output(0));
        let grad = cx.upstream(0) * gamma_sample_slope(alpha, sample);
        Ok(vec![Grad::Absent, unbroadcast(grad, alpha, &sample.shape()).into()])
    });

static POISSON: Op = DRAW
    .renamed("RandomPoissonV2")
    .inputs(&["shape: S", "rate: R"])
    .outputs(&["output: dtype"])
    .attrs(&[
        SEED,
        SEED2,
        SHAPE_TYPE,
        Attr::dtype_or("R", COUNTS, DType::F64),
        Attr::dtype_or("dtype", COUNTS, DType::I64),
    ])
    .kernel(|setup| {
        let dtype = setup.attr("dtype")?;
        let highest = highest_count(dtype);
        kernel(setup, dtype, move |draws, rate| draw_poisson(draws, rate, highest))
    })
    .lowering(lower_rejection::poisson)
    .no_gradient();

pub(super) fn highest_count(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::MAX.to_f64(),
        DType::F32 => f32::MAX.into(),
        DType::I32 => i32::MAX.into(),
        DType::I64 => i64::MAX as f64,
        _ => f64::MAX,
    }
}

/// Each value has a part of the stream to itself, and those of one parameter have neighbouring parts.
fn kernel(
    setup: &KernelSetup<'_>,
    dtype: DType,
    draw: impl Fn(&mut Draws, f64) -> f64 + Send + Sync + 'static,
) -> Result<Kernel> {
    let source = Source::of(setup, 1)?;
    Ok(Kernel::single(move |cx| {
        let (workers, samples) = (workers(cx), Shape::from_signed(&vector(cx.input(0), "shape")?)?);
        let parameters = converted(&workers, cx.input(1), DType::F64)?;
        let shape: Shape = samples.iter().chain(parameters.shape().iter()).copied().collect();
        let (count, parameters) = (shape.element_count()?, parameters.as_slice::<f64>()?);
        let stream = source.reserve(cx, count as u128 * BLOCKS_PER_VALUE)?;
        let values = Tensor::build(shape, |values: &mut [f64]| {
            for_each_chunk(&workers, count, 500, values, |own, values| {
                for (at, value) in own.zip(values) {
                    let (sample, which) = (at / parameters.len(), at % parameters.len());
                    let part = (which * (count / parameters.len()) + sample) as u128;
                    let mut draws = Draws { stream: stream.skipped(part * BLOCKS_PER_VALUE), spare: [None; 2] };
                    *value = draw(&mut draws, parameters[which]);
                }
            });
        })?;
        narrowed(&workers, values, dtype)
    }))
}

/// Single draws in TensorFlow's order: a block gives two of one distribution, and the second is used first.
struct Draws {
    stream: Philox,
    spare: [Option<f64>; 2],
}

impl Draws {
    fn next(&mut self, distribution: Distribution) -> f64 {
        let spare = &mut self.spare[usize::from(distribution == Distribution::Uniform)];
        spare.take().unwrap_or_else(|| {
            let mut pair = [0.0; 2];
            self.stream.fill_f64(&Serial, distribution, &mut pair);
            (self.stream, *spare) = (self.stream.skipped(1), Some(pair[0]));
            pair[1]
        })
    }

    fn uniform(&mut self) -> f64 {
        self.next(Distribution::Uniform)
    }
}

/// Marsaglia and Tsang's method. A shape below one is raised by one, and the draw is scaled back.
fn draw_gamma(draws: &mut Draws, alpha: f64) -> f64 {
    if alpha == 1.0 {
        return -(-draws.uniform()).ln_1p();
    }
    let center = alpha + if alpha < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 };
    loop {
        let normal = draws.next(Distribution::Normal);
        let (square, root) = (normal * normal, 1.0 + normal / (3.0 * center.sqrt()));
        if root <= 0.0 {
            continue;
        }
        let (cube, luck) = (root.powi(3), draws.uniform());
        if luck < 1.0 - 0.0331 * square * square || luck.ln() < square / 2.0 + center * (1.0 - cube + cube.ln()) {
            return center * cube * if alpha < 1.0 { draws.uniform().powf(alpha.recip()) } else { 1.0 };
        }
    }
}

/// Knuth's method for a small rate, and Hörmann's transformed rejection for a large one.
fn draw_poisson(draws: &mut Draws, rate: f64, highest: f64) -> f64 {
    if rate < 10.0 {
        let (bar, mut product) = ((-rate).exp(), 1.0);
        let is_above = |_: &u32| {
            product *= draws.uniform();
            product > bar
        };
        return (0..).take_while(is_above).count() as f64;
    }
    // No draw might ever be accepted.
    if rate.is_nan() || rate > highest {
        return rate;
    }
    let spread = 0.931 + 2.53 * rate.sqrt();
    let (tail, excess) = (0.02483 * spread - 0.059, 1.1239 + 1.1328 / (spread - 3.4));
    loop {
        let (offset, luck) = (draws.uniform() - 0.5, draws.uniform());
        let margin = 0.5 - offset.abs();
        let count = ((2.0 * tail / margin + spread) * offset + rate + 0.43).floor();
        let is_sure = margin >= 0.07 && luck <= 0.9277 - 3.6224 / (spread - 2.0);
        let is_possible = count >= 0.0 && (margin >= 0.013 || luck <= margin);
        let is_under_curve = || {
            let height = luck * excess / (tail / (margin * margin) + spread);
            height.ln() <= count * rate.ln() - rate - libm::lgamma(count + 1.0)
        };
        if count <= highest && (is_sure || is_possible && is_under_curve()) {
            return count;
        }
    }
}

/// Draws from the gamma distribution with scale one, `shape` of them for each element of `alpha`, whose axes come last.
#[track_caller]
pub fn gamma<'g>(alpha: Output<'g>, shape: impl Operand<'g>) -> Output<'g> {
    gamma_with(alpha, shape, RandomOptions::default())
}

/// [`gamma`] with a seed of its own.
#[track_caller]
pub fn gamma_with<'g>(alpha: Output<'g>, shape: impl Operand<'g>, options: RandomOptions) -> Output<'g> {
    options.node(alpha.graph(), &GAMMA).input(shape).input(alpha).output()
}

/// `int64` draws from the Poisson distribution, `shape` of them for each element of `rate`, whose axes come last.
#[track_caller]
pub fn poisson<'g>(rate: Output<'g>, shape: impl Operand<'g>) -> Output<'g> {
    poisson_with(rate, shape, RandomOptions::default())
}

/// [`poisson`] with a seed of its own.
#[track_caller]
pub fn poisson_with<'g>(rate: Output<'g>, shape: impl Operand<'g>, options: RandomOptions) -> Output<'g> {
    options.node(rate.graph(), &POISSON).input(shape).input(rate).output()
}
