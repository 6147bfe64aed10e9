//! Ops that choose among given things: classes by their logits, and orders of rows.

use tensorweir_cpu::{Distribution, Philox, for_each_chunk};

use super::source::{BLOCKS_PER_VALUE, SEED, SEED_TYPE, SEED2, Source};
use crate::math::{partition_points, running};
use crate::support::prelude::*;
use crate::support::reals::{Real, widened};

pub(super) static OPS: &[&Op] = &[&MULTINOMIAL, &SEEDED_MULTINOMIAL, &SHUFFLE, &KEYED_SHUFFLE];

const LOGITS_TYPE: Attr = Attr::dtype("T", DTypes::NUMBER);
const CLASS_TYPE: Attr = Attr::dtype_or("output_dtype", DTypes::INDEX, DType::I64);

pub(super) static SEEDED_MULTINOMIAL: Op = Op::new("StatelessMultinomial")
    .inputs(&["logits: T", "num_samples: int32", "seed: Tseed"])
    .outputs(&["output: output_dtype"])
    .attrs(&[LOGITS_TYPE, SEED_TYPE, CLASS_TYPE])
    .shape(|cx| {
        let ([batch, _], []) = (cx.input(0).with_rank()?, cx.input(1).with_rank()?);
        Ok(vec![PartialShape::new([batch, cx.int(1).map_or(Dim::UNKNOWN, Dim::from_signed)])])
    })
    .kernel(|setup| {
        let (source, dtype) = (Source::of(setup, 2)?, setup.attr("output_dtype")?);
        Ok(dispatch!(index, dtype, I => Kernel::single(move |cx| sample_classes(cx, &source, |class| class as I))))
    })
    .lowering(lower_classes)
    .no_gradient()
    .lowered_when_empty();

pub(super) static MULTINOMIAL: Op = SEEDED_MULTINOMIAL
    .renamed("Multinomial")
    .inputs(&["logits: T", "num_samples: int32"])
    .attrs(&[SEED, SEED2, LOGITS_TYPE, CLASS_TYPE])
    .random();

pub(super) static KEYED_SHUFFLE: Op = Op::new("StatelessShuffle")
    .inputs(&["value: T", "key: uint64", "counter: uint64", "alg: int32"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(shapes::unchanged)
    .kernel(|setup| {
        let source = Source::of(setup, 1)?;
        Ok(Kernel::single(move |cx| {
            let mut value = cx.take_input(0);
            let rows = value.shape().first().copied().filter(|_| !value.is_empty()).unwrap_or(1);
            let stream = source.reserve(cx, (rows as u128 - 1).div_ceil(4))?;
            if rows > 1 {
                dispatch_cells!(value.dtype(), T => shuffle_rows(value.cells_mut::<T>()?, rows, stream));
            }
            Ok(value)
        }))
    })
    .lowering(lower_shuffle)
    .no_gradient()
    .lowered_when_empty();

pub(super) static SHUFFLE: Op = KEYED_SHUFFLE
    .renamed("RandomShuffle")
    .inputs(&["value: T"])
    .attrs(&[SEED, SEED2, Attr::dtype("T", DTypes::ANY)])
    .random();

fn shuffle_rows<T>(cells: &mut [T], rows: usize, stream: Philox) {
    let width = cells.len() / rows;
    for (row, word) in (0..rows - 1).zip(stream.words()) {
        let (own, later) = cells[row * width..].split_at_mut(width);
        if let Some(other) = (word as usize % (rows - row)).checked_sub(1) {
            own.swap_with_slice(&mut later[other * width..][..width]);
        }
    }
}

/// The kernel's swaps, which must follow each other, are made on row numbers.
fn lower_shuffle<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let (builder, value) = (cx.builder(), cx.input(0));
    let rows = value.shape().first().copied().filter(|_| !value.is_empty()).unwrap_or(1);
    let stream = Source::of(cx.setup(), 1)?.lower(cx, (rows as u128 - 1).div_ceil(4))?;
    if rows == 1 {
        return Ok(value);
    }
    ensure!(i32::try_from(rows).is_ok(), Unimplemented, "XLA cannot shuffle {rows} rows");
    let (words, own) =
        (stream.draw(Distribution::Uniform, DType::U32, &[rows].into())?, builder.iota(DType::U32, [rows], 0));
    let partners = (own + words % (own.like(rows) - own)).convert(DType::I32);
    let order = builder.repeat_times(rows - 1, &[own.convert(DType::I32)], |row, order| {
        let other = partners.dynamic_slice(&[row], [1]).at(0, 0);
        let [first, second] = [row, other].map(|place| order[0].dynamic_slice(&[place], [1]));
        vec![order[0].dynamic_update(second, &[row]).dynamic_update(first, &[other])]
    });
    Ok(value.take(order[0], 0))
}

/// The numbers of rows, classes and samples.
fn sampling_sizes(logits: &Shape, samples: &Tensor) -> Result<[usize; 3]> {
    let samples = int_of(samples, "num_samples")?;
    let [batch, classes @ (1..)] = logits[..] else {
        bail!(InvalidArgument, "logits must be a matrix with at least one class, but have shape {logits}");
    };
    let samples = usize::try_from(samples).map_err(|_| error!(InvalidArgument, "num_samples cannot be {samples}"))?;
    Ok([batch, classes, samples])
}

fn sampling_blocks(batch: usize, samples: usize) -> u128 {
    batch as u128 * samples.next_multiple_of(4) as u128 * 2 * BLOCKS_PER_VALUE
}

fn lower_classes<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    let [batch, classes, samples] = sampling_sizes(&cx.shape(0), cx.constant(1)?)?;
    let stream = Source::of(cx.setup(), 2)?.lower(cx, sampling_blocks(batch, samples))?;
    let draws = stream.draw(Distribution::Uniform, DType::F64, &[batch, samples].into())?;
    let logits = cx.input(0).convert(DType::F64);
    let largest = logits.is_finite().select(logits, f64::NEG_INFINITY).reduce_keeping(&[1], Reducer::Max);
    let sums = running(logits.is_finite().select((logits - largest).exp(), 0), 1, Reducer::Sum);
    let bars = draws * sums.narrow(1, classes - 1..classes);
    Ok(partition_points(sums, samples, |sum| sum.le(bars)).convert(cx.output_dtype(0)))
}

fn sample_classes<I: Element>(cx: &KernelContext<'_>, source: &Source, to_index: fn(usize) -> I) -> Result<Tensor> {
    let (workers, [batch, classes, samples]) = (workers(cx), sampling_sizes(cx.input(0).shape(), cx.input(1))?);
    let mut output = Tensor::for_overwrite(I::DTYPE, [batch, samples])?;
    let stream = source.reserve(cx, sampling_blocks(batch, samples))?;
    let draws = Tensor::build([batch, samples], |draws| stream.fill_f64(&workers, Distribution::Uniform, draws))?;
    let (draws, mut weights) = (draws.as_slice::<f64>()?, widened::<f64>(&workers, cx.input(0))?.into_owned());
    let outputs = (weights.as_mut_slice::<f64>()?, output.as_mut_slice::<I>()?);
    for_each_chunk(&workers, batch, (classes + samples).saturating_mul(50), outputs, |rows, (weights, output)| {
        let draws = draws[rows.start * samples..].chunks(samples.max(1));
        for ((weights, output), draws) in weights.chunks_mut(classes).zip(output.chunks_mut(samples.max(1))).zip(draws)
        {
            let total = accumulate(weights);
            for (class, draw) in output.iter_mut().zip(draws) {
                *class = to_index(weights.partition_point(|&sum| sum <= draw * total));
            }
        }
    });
    Ok(output)
}

/// Turns logits into running sums of their weights, and returns the last. A logit that is not finite weighs nothing.
fn accumulate(logits: &mut [f64]) -> f64 {
    let largest = logits.iter().copied().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max);
    logits.iter_mut().for_each(|logit| *logit = if logit.is_finite() { *logit - largest } else { f64::NEG_INFINITY });
    f64::exp_all(logits);
    logits.iter_mut().fold(0.0, |total, weight| {
        *weight += total;
        *weight
    })
}
