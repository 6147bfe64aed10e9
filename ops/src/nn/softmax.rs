//! Softmax, and the cross entropies that start from logits.

use std::borrow::Cow;

use tensorweir_cpu::{Serial, Shaped, Workers, for_each_chunk, zip};

use crate::array::{expand_dims, reshape, shape, stack, strided_slice};
use crate::math::{ReduceOptions, exp, reduce_sum_with, unbroadcast};
use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, real_dtype, real_kernel, widened};

pub(super) static OPS: &[&Op] = &[&SOFTMAX, &LOG_SOFTMAX, &CROSS_ENTROPY, &SPARSE_CROSS_ENTROPY];

static SOFTMAX: Op = Op::new("Softmax")
    .inputs(&["logits: T"])
    .outputs(&["softmax: T"])
    .attrs(&[Attr::dtype("T", DTypes::FLOAT)])
    .shape(|cx| {
        ensure!(cx.input(0).rank() != Some(0), InvalidArgument, "logits cannot be a scalar");
        shapes::unchanged(cx)
    })
    .kernel(|setup| real_kernel!(setup, F => |cx| along_rows::<F>(cx, F::softmax)))
    .lowering(|cx| Ok(Rows::of(cx.wide(0)).probabilities()))
    .gradient(|cx| Ok(vec![through_softmax(cx.upstream(0), cx.output(0)).into()]));

static LOG_SOFTMAX: Op = SOFTMAX
    .renamed("LogSoftmax")
    .outputs(&["logsoftmax: T"])
    .kernel(|setup| real_kernel!(setup, F => |cx| along_rows::<F>(cx, F::log_softmax)))
    .lowering(|cx| Ok(Rows::of(cx.wide(0)).logarithms()))
    .gradient(|cx| {
        let upstream = cx.upstream(0);
        Ok(vec![(upstream - row_sums(upstream) * exp(cx.output(0))).into()])
    });

static CROSS_ENTROPY: Op = SOFTMAX
    .renamed("SoftmaxCrossEntropyWithLogits")
    .inputs(&["features: T", "labels: T"])
    .outputs(&["loss: T", "backprop: T"])
    .shape(|cx| {
        let [batch, classes] = cx.input(0).broadcast(cx.input(1))?.with_rank()?;
        Ok(vec![PartialShape::new([batch]), PartialShape::new([batch, classes])])
    })
    .kernel(|setup| Ok(dispatch!(real, real_dtype(setup.attr("T")?), F => Kernel::new(dense_entropy::<F>))))
    .lowering_all(lower_dense_entropy)
    .gradient(|cx| {
        let weights = expand_dims(cx.upstream(0), -1);
        let of_labels = || {
            let through_loss = weights * -log_softmax(cx.input(0));
            cx.upstream_grad(1).to_dense().map_or(through_loss, |second| through_loss - second)
        };
        // Only a size that is known to be one counts as broadcast, so that an open batch size costs nothing.
        let fitted = |gradient, own: usize| match cx.input(own).shape().dims() {
            Some(dims) if dims.len() < 2 || dims.contains(&Dim::from(1)) => {
                unbroadcast(gradient, cx.input(own), &cx.input(1 - own).shape())
            }
            _ => gradient,
        };
        Ok(vec![
            cx.if_wanted(0, || fitted(logits_gradient(cx, weights), 0)),
            cx.if_wanted(1, || fitted(of_labels(), 1)),
        ])
    });

static SPARSE_CROSS_ENTROPY: Op = CROSS_ENTROPY
    .renamed("SparseSoftmaxCrossEntropyWithLogits")
    .inputs(&["features: T", "labels: Tlabels"])
    .attrs(&[Attr::dtype("T", DTypes::FLOAT), Attr::dtype_or("Tlabels", DTypes::INDEX, DType::I64)])
    .shape(|cx| {
        let ([batch, classes], [labels]) = (cx.input(0).with_rank()?, cx.input(1).with_rank()?);
        let batch = batch.merge(labels).map_err(|error| error.context("each row of logits needs one label"))?;
        Ok(vec![PartialShape::new([batch]), PartialShape::new([batch, classes])])
    })
    .kernel(|setup| {
        Ok(dispatch!(real, real_dtype(setup.attr("T")?), F => {
            dispatch!(index, setup.attr("Tlabels")?, L => Kernel::new(sparse_entropy::<F, L>))
        }))
    })
    .lowering_all(lower_sparse_entropy)
    .gradient(|cx| Ok(vec![logits_gradient(cx, expand_dims(cx.upstream(0), -1)).into()]));

fn row_sums(x: Output<'_>) -> Output<'_> {
    reduce_sum_with(x, -1, ReduceOptions::KEEP)
}

fn through_softmax<'g>(upstream: Output<'g>, probabilities: Output<'g>) -> Output<'g> {
    (upstream - row_sums(upstream * probabilities)) * probabilities
}

fn logits_gradient<'g>(cx: &GradientContext<'g>, weights: Output<'g>) -> Output<'g> {
    let through_loss = weights * cx.output(1);
    let second = cx.upstream_grad(1).to_dense();
    second.map_or(through_loss, |second| through_loss + through_softmax(second, softmax(cx.input(0))))
}

fn along_rows<F: Real>(cx: &KernelContext<'_>, run: fn(&dyn Workers, &[F], usize, &mut [F])) -> Result<Tensor> {
    let (workers, input) = (workers(cx), cx.input(0));
    let Some(&columns) = input.shape().last() else { bail!(InvalidArgument, "logits cannot be a scalar") };
    let (logits, mut output) = (widened::<F>(&workers, input)?, Tensor::for_overwrite(F::DTYPE, input.shape())?);
    run(&workers, logits.as_slice()?, columns.max(1), output.as_mut_slice()?);
    narrowed(&workers, output, input.dtype())
}

/// Sets both outputs of a cross entropy. `run` gets the index of a first row, and the losses and gradients from there.
fn entropy_outputs<F: Real>(
    cx: &KernelContext<'_>,
    [batch, classes]: [usize; 2],
    run: impl Fn(usize, &mut [F], &mut [F]) + Sync,
) -> Result<[Tensor; 2]> {
    let (mut loss, mut gradient) =
        (Tensor::try_zeros(F::DTYPE, [batch])?, Tensor::for_overwrite(F::DTYPE, [batch, classes])?);
    if classes > 0 {
        let outputs = (loss.as_mut_slice()?, gradient.as_mut_slice()?);
        let cost = classes.saturating_mul(8).saturating_add(100);
        for_each_chunk(&workers(cx), batch, cost, outputs, |rows, (loss, gradient)| run(rows.start, loss, gradient));
    }
    let dtype = cx.input(0).dtype();
    Ok([narrowed(&workers(cx), loss, dtype)?, narrowed(&workers(cx), gradient, dtype)?])
}

fn broadcast_input<'c, F: Real>(cx: &'c KernelContext<'_>, index: usize, shape: &Shape) -> Result<Cow<'c, Tensor>> {
    let input = widened::<F>(&workers(cx), cx.input(index))?;
    if input.shape() == shape {
        return Ok(input);
    }
    let (values, zeros) = (Shaped::new(input.as_slice::<F>()?, input.shape()), Tensor::try_zeros(DType::U8, shape)?);
    let frame = Shaped::new(zeros.as_slice::<u8>()?, shape);
    Tensor::build(shape, |output| zip(&workers(cx), 1, values, frame, output, |value, _| value)).map(Cow::Owned)
}

fn dense_entropy<F: Real>(cx: &mut KernelContext<'_>) -> Result<()> {
    let shape = cx.input(0).shape().broadcast(cx.input(1).shape())?;
    let [batch, classes] = shape[..] else { bail!(InvalidArgument, "logits and labels must be matrices, not {shape}") };
    let (logits, labels) = (broadcast_input::<F>(cx, 0, &shape)?, broadcast_input::<F>(cx, 1, &shape)?);
    let (logits, labels) = (logits.as_slice::<F>()?, labels.as_slice::<F>()?);
    let [loss, gradient] = entropy_outputs(cx, [batch, classes], |first, losses, gradients: &mut [F]| {
        let cells = first * classes..first * classes + gradients.len();
        let labels = &labels[cells.clone()];
        F::log_softmax(&Serial, &logits[cells], classes, gradients);
        for ((loss, logs), labels) in losses.iter_mut().zip(gradients.chunks(classes)).zip(labels.chunks(classes)) {
            *loss = F::zero() - dot(logs, labels);
        }
        F::exp_all(gradients);
        gradients.iter_mut().zip(labels).for_each(|(gradient, &label)| *gradient = *gradient - label);
    })?;
    cx.output(0, loss);
    cx.output(1, gradient);
    Ok(())
}

/// Eight running sums vectorise, and lose less than one.
fn dot<F: Real>(a: &[F], b: &[F]) -> F {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [F::zero(); 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).map(|(&a, &b)| a * b).chain(sums).fold(F::zero(), |sum, term| sum + term)
}

fn sparse_entropy<F: Real, L: Element + Copy + Into<i64>>(cx: &mut KernelContext<'_>) -> Result<()> {
    let (shape, label_shape) = (cx.input(0).shape(), cx.input(1).shape());
    let [batch, classes] = shape[..] else { bail!(InvalidArgument, "logits must be a matrix, not {shape}") };
    ensure!(*label_shape == [batch], InvalidArgument, "logits {shape} need labels [{batch}], not {label_shape}");
    ensure!(classes > 0, InvalidArgument, "logits {shape} have no classes");
    let (logits, labels) = (widened::<F>(&workers(cx), cx.input(0))?, cx.input(1).as_slice::<L>()?);
    if let Some(row) = labels.iter().position(|&label| !(0..classes as i64).contains(&label.into())) {
        bail!(InvalidArgument, "label {:?} in row {row} is outside the range [0, {classes})", labels[row]);
    }
    let logits = logits.as_slice::<F>()?;
    let [loss, gradient] = entropy_outputs(cx, [batch, classes], |first, losses, gradients: &mut [F]| {
        let logits = &logits[first * classes..][..gradients.len()];
        F::softmax(&Serial, logits, classes, gradients);
        let rows = gradients.chunks_mut(classes).zip(logits.chunks(classes));
        for ((loss, &label), (row, logits)) in losses.iter_mut().zip(&labels[first..]).zip(rows) {
            let label = label.into() as usize;
            *loss = surprise(row, logits, label);
            row[label] = row[label] - F::one();
        }
    })?;
    cx.output(0, loss);
    cx.output(1, gradient);
    Ok(())
}

/// `-ln(probabilities[label])`, by way of the likeliest class if that probability has underflowed.
fn surprise<F: Real>(probabilities: &[F], logits: &[F], label: usize) -> F {
    if probabilities[label] < F::of(1e-30) {
        let largest = |values: &[F]| values.iter().copied().fold(F::neg_infinity(), F::max);
        return (largest(logits) - logits[label]) - largest(probabilities).ln();
    }
    F::zero() - probabilities[label].ln()
}

/// The parts of a softmax in XLA.
struct Rows<'b> {
    /// The logits, less the largest of their row.
    shifted: hlo::Value<'b>,
    powers: hlo::Value<'b>,
    sums: hlo::Value<'b>,
}

impl<'b> Rows<'b> {
    fn of(logits: hlo::Value<'b>) -> Rows<'b> {
        let last = [logits.rank().saturating_sub(1)];
        let shifted = logits - logits.reduce_keeping(&last, Reducer::Max);
        let powers = shifted.exp();
        Rows { shifted, powers, sums: powers.reduce_keeping(&last, Reducer::Sum) }
    }

    fn probabilities(&self) -> hlo::Value<'b> {
        self.powers / self.sums
    }

    fn logarithms(&self) -> hlo::Value<'b> {
        self.shifted - self.sums.log()
    }
}

fn lower_dense_entropy<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (rows, labels) = (Rows::of(cx.wide(0).broadcast_to(cx.output_shape(1)?)), cx.wide(1));
    let loss = 0.0 - (rows.logarithms() * labels).reduce(&[1], Reducer::Sum);
    Ok(vec![loss.into(), (rows.probabilities() - labels).into()])
}

fn lower_sparse_entropy<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (shape, logits, labels) = (cx.shape(0), cx.wide(0), cx.input(1).convert(DType::I32));
    ensure!(shape[1] > 0, InvalidArgument, "logits {shape} have no classes");
    cx.require_indices(1, shape[1], "label")?;
    let (rows, is_label) = (Rows::of(logits), cx.builder().iota(DType::I32, shape, 1).eq(labels.expand_dims(1)));
    let loss = rows.sums.at(1, 0).log() - is_label.select(rows.shifted, 0).reduce(&[1], Reducer::Sum);
    Ok(vec![loss.into(), (rows.probabilities() - is_label.convert(logits.dtype())).into()])
}

/// `exp(logits)`, scaled to sum to one along the last dimension.
#[track_caller]
pub fn softmax(logits: Output<'_>) -> Output<'_> {
    logits.apply(&SOFTMAX).output()
}

/// The logarithm of [`softmax`], without its underflow.
#[track_caller]
pub fn log_softmax(logits: Output<'_>) -> Output<'_> {
    logits.apply(&LOG_SOFTMAX).output()
}

/// The cross entropy of each example, from `logits`, `[..., classes]`, and probabilities of the same shape.
#[track_caller]
pub fn softmax_cross_entropy<'g>(logits: Output<'g>, labels: impl Operand<'g>) -> Output<'g> {
    let labels = logits.alike(labels);
    logits.graph().as_caller(|| loss_of_rows(&CROSS_ENTROPY, logits, labels, as_rows))
}

/// The cross entropy of each example, from `logits`, `[..., classes]`, and the index of its true class, `[...]`.
#[track_caller]
pub fn sparse_softmax_cross_entropy<'g>(logits: Output<'g>, labels: impl Operand<'g>) -> Output<'g> {
    let labels = logits.graph().operand(labels);
    logits.graph().as_caller(|| loss_of_rows(&SPARSE_CROSS_ENTROPY, logits, labels, |labels| reshape(labels, [-1])))
}

/// The ops take matrices, so logits of any other rank are flattened, and their labels by `flatten`.
fn loss_of_rows<'g>(
    op: &'static Op,
    logits: Output<'g>,
    labels: Output<'g>,
    flatten: fn(Output<'g>) -> Output<'g>,
) -> Output<'g> {
    if logits.shape().rank() == Some(2) {
        return logits.apply(op).input(labels).output();
    }
    let losses = as_rows(logits).apply(op).input(flatten(labels)).output();
    reshape(losses, strided_slice(shape(logits), ..-1))
}

fn as_rows(x: Output<'_>) -> Output<'_> {
    reshape(x, stack(&[x.graph().constant(-1), strided_slice(shape(x), -1)], 0))
}
