//! Ops that fill a tensor with independent draws.

use tensorweir_cpu::{Distribution, Philox, Workers, map, map_in_place};

use super::source::{BLOCKS_PER_VALUE, SEED, SEED_TYPE, SEED2, Source};
use crate::support::prelude::*;
use crate::support::reals::narrowed;

pub(super) static OPS: &[&Op] = &[
    &UNIFORM,
    &NORMAL,
    &TRUNCATED,
    &INTEGERS,
    &SEEDED_UNIFORM,
    &SEEDED_NORMAL,
    &SEEDED_TRUNCATED,
    &SEEDED_INTEGERS,
    &SEEDED_BITS,
    &KEYED_UNIFORM,
    &KEYED_NORMAL,
    &KEYED_TRUNCATED,
    &KEYED_INTEGERS,
    &KEYED_BITS,
];

const WORDS: DTypes = DTypes::INDEX.with(DType::U32).with(DType::U64);
const FLOAT: Attr = Attr::dtype_or("dtype", DTypes::FLOAT, DType::F32);
const BITS: Attr = Attr::dtype_or("dtype", WORDS, DType::U64);
const SHAPE_TYPE: Attr = Attr::dtype_or("T", DTypes::INDEX, DType::I32);
const KEYED_SHAPE_TYPE: Attr = Attr::dtype_or("Tshape", DTypes::INDEX, DType::I32);

const DRAW: Op =
    Op::new("").outputs(&["output: dtype"]).shape(|cx| Ok(vec![cx.as_shape(0)?])).no_gradient().lowered_when_empty();
const STATEFUL: Op = DRAW.inputs(&["shape: T"]).attrs(&[SEED, SEED2, FLOAT, SHAPE_TYPE]).random();
const SEEDED: Op = DRAW.inputs(&["shape: T", "seed: Tseed"]).attrs(&[FLOAT, SHAPE_TYPE, SEED_TYPE]);
const KEYED: Op =
    DRAW.inputs(&["shape: Tshape", "key: uint64", "counter: uint64", "alg: int32"]).attrs(&[FLOAT, KEYED_SHAPE_TYPE]);

pub(super) static UNIFORM: Op = STATEFUL.renamed("RandomUniform").kernel(uniform_kernel).lowering(lower_uniform);
static SEEDED_UNIFORM: Op = SEEDED.renamed("StatelessRandomUniform").kernel(uniform_kernel).lowering(lower_uniform);
pub(super) static KEYED_UNIFORM: Op =
    KEYED.renamed("StatelessRandomUniformV2").kernel(uniform_kernel).lowering(lower_uniform);

pub(super) static NORMAL: Op = STATEFUL.renamed("RandomStandardNormal").kernel(normal_kernel).lowering(lower_normal);
static SEEDED_NORMAL: Op = SEEDED.renamed("StatelessRandomNormal").kernel(normal_kernel).lowering(lower_normal);
pub(super) static KEYED_NORMAL: Op =
    KEYED.renamed("StatelessRandomNormalV2").kernel(normal_kernel).lowering(lower_normal);

pub(super) static TRUNCATED: Op =
    STATEFUL.renamed("TruncatedNormal").kernel(truncated_kernel).lowering(lower_truncated);
static SEEDED_TRUNCATED: Op =
    SEEDED.renamed("StatelessTruncatedNormal").kernel(truncated_kernel).lowering(lower_truncated);
pub(super) static KEYED_TRUNCATED: Op =
    KEYED.renamed("StatelessTruncatedNormalV2").kernel(truncated_kernel).lowering(lower_truncated);

pub(super) static INTEGERS: Op = STATEFUL
    .renamed("RandomUniformInt")
    .inputs(&["shape: T", "minval: Tout", "maxval: Tout"])
    .outputs(&["output: Tout"])
    .attrs(&[SEED, SEED2, Attr::dtype("Tout", DTypes::INDEX), SHAPE_TYPE])
    .kernel(integer_kernel)
    .lowering(lower_integers);

static SEEDED_INTEGERS: Op = SEEDED
    .renamed("StatelessRandomUniformInt")
    .inputs(&["shape: T", "seed: Tseed", "minval: dtype", "maxval: dtype"])
    .attrs(&[Attr::dtype("dtype", DTypes::INDEX), SHAPE_TYPE, SEED_TYPE])
    .kernel(integer_kernel)
    .lowering(lower_integers);

pub(super) static KEYED_INTEGERS: Op = KEYED
    .renamed("StatelessRandomUniformIntV2")
    .inputs(&["shape: Tshape", "key: uint64", "counter: uint64", "alg: int32", "minval: dtype", "maxval: dtype"])
    .attrs(&[Attr::dtype("dtype", WORDS), KEYED_SHAPE_TYPE])
    .kernel(integer_kernel)
    .lowering(lower_integers);

static SEEDED_BITS: Op = SEEDED
    .renamed("StatelessRandomUniformFullInt")
    .attrs(&[BITS, SHAPE_TYPE, Attr::dtype_or("Tseed", WORDS, DType::I64)])
    .kernel(uniform_kernel)
    .lowering(lower_uniform);

static KEYED_BITS: Op = KEYED
    .renamed("StatelessRandomUniformFullIntV2")
    .attrs(&[BITS, KEYED_SHAPE_TYPE])
    .kernel(uniform_kernel)
    .lowering(lower_uniform);

fn uniform_kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    kernel(setup, Distribution::Uniform)
}

fn normal_kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    kernel(setup, Distribution::Normal)
}

fn truncated_kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    kernel(setup, Distribution::TruncatedNormal)
}

fn kernel(setup: &KernelSetup<'_>, distribution: Distribution) -> Result<Kernel> {
    let (source, dtype) = (Source::of(setup, 1)?, setup.attr("dtype")?);
    Ok(Kernel::single(move |cx| {
        let (shape, stream) = start(cx, &source)?;
        draw(&workers(cx), stream, distribution, dtype, shape)
    }))
}

fn shape_from(sizes: &Tensor) -> Result<Shape> {
    ensure!(sizes.rank() == 1, InvalidArgument, "shape must be a vector, but has shape {}", sizes.shape());
    Shape::from_signed(&sizes.to_i64s()?)
}

/// The shape of the output, and the stream to fill it from.
fn start(cx: &KernelContext<'_>, source: &Source) -> Result<(Shape, Philox)> {
    let shape = shape_from(cx.input(0))?;
    let stream = source.reserve(cx, shape.element_count()? as u128 * BLOCKS_PER_VALUE)?;
    Ok((shape, stream))
}

/// Integers are uniform over all their values.
fn draw(
    workers: &dyn Workers,
    stream: Philox,
    distribution: Distribution,
    dtype: DType,
    shape: Shape,
) -> Result<Tensor> {
    match dtype {
        DType::I32 | DType::U32 => Tensor::build(shape, |output| stream.fill_u32(workers, output))?.bitcast(dtype),
        DType::I64 | DType::U64 => Tensor::build(shape, |output| stream.fill_u64(workers, output))?.bitcast(dtype),
        DType::F64 => Tensor::build(shape, |output| stream.fill_f64(workers, distribution, output)),
        // Rounding a wider value could give one, so these take only as many bits as they hold.
        DType::F16 | DType::BF16 if distribution == Distribution::Uniform => {
            let steps = if dtype == DType::F16 { 1 << 10 } else { 1 << 7 };
            let words = draw(workers, stream, distribution, DType::U32, shape)?;
            let (shape, words) = (words.shape(), words.as_slice::<u32>()?);
            let fraction = |word| (word & (steps - 1)) as f32 / steps as f32;
            narrowed(workers, Tensor::build(shape, |output| map(workers, 1, words, output, fraction))?, dtype)
        }
        _ => narrowed(workers, Tensor::build(shape, |output| stream.fill_f32(workers, distribution, output))?, dtype),
    }
}

fn check_bound(shape: &Shape) -> Result<()> {
    ensure!(shape.rank() == 0, InvalidArgument, "minval and maxval must be scalars, not {shape}");
    Ok(())
}

fn integer_kernel(setup: &KernelSetup<'_>) -> Result<Kernel> {
    let source = Source::of(setup, 1)?;
    Ok(Kernel::single(move |cx| {
        let bound = |back: usize| {
            let bound = cx.input(cx.input_count() - back);
            check_bound(bound.shape())?;
            dispatch!([i32, i64, u32, u64], bound.dtype(), T => bound.scalar::<T>().map(i128::from))
        };
        let (low, high, dtype) = (bound(2)?, bound(1)?, cx.input(cx.input_count() - 1).dtype());
        let (workers, (shape, stream)) = (workers(cx), start(cx, &source)?);
        ensure!(low < high || shape.contains(&0), InvalidArgument, "minval {low} must be less than maxval {high}");
        let mut output = draw(&workers, stream, Distribution::Uniform, dtype, shape)?;
        dispatch!([u32, u64], tensorweir_core::tensor::cell_dtype(dtype), T => {
            let (low, range) = (low as T, (high - low) as T);
            map_in_place(&workers, 20, output.cells_mut()?, |bits: T| low.wrapping_add(bits % range));
        });
        Ok(output)
    }))
}

fn lower_uniform<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    lower(cx, Distribution::Uniform, cx.output_dtype(0))
}

fn lower_normal<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    lower(cx, Distribution::Normal, cx.output_dtype(0))
}

fn lower_truncated<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    lower(cx, Distribution::TruncatedNormal, cx.output_dtype(0))
}

fn lower<'b>(cx: &Lowering<'_, 'b>, distribution: Distribution, dtype: DType) -> Result<hlo::Value<'b>> {
    let shape = shape_from(cx.constant(0)?)?;
    let stream = Source::of(cx.setup(), 1)?.lower(cx, shape.element_count()? as u128 * BLOCKS_PER_VALUE)?;
    stream.draw(distribution, dtype, &shape)
}

fn lower_integers<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let [low, high] = [2, 1].map(|back| cx.input(cx.input_count() - back));
    [low, high].iter().try_for_each(|bound| check_bound(&bound.shape()))?;
    let unsigned = tensorweir_core::tensor::cell_dtype(low.dtype());
    let bits = lower(cx, Distribution::Uniform, unsigned)?;
    if !bits.is_empty() {
        cx.require(low.lt(high), "minval must be less than maxval");
    }
    Ok(low + (bits % (high - low).convert(unsigned)).convert(low.dtype()))
}
