//! Running sums and products.

use tensorweir_cpu::for_each_chunk;

use super::*;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&CUMSUM, &CUMPROD, &CUMULATIVE_LOGSUMEXP];

const fn scan_attrs(dtypes: DTypes) -> [Attr; 4] {
    let axis_type = Attr::dtype_or("Tidx", DTypes::INDEX, DType::I32);
    [Attr::flag("exclusive", false), Attr::flag("reverse", false), Attr::dtype("T", dtypes), axis_type]
}

static CUMSUM: Op = Op::new("Cumsum")
    .inputs(&["x: T", "axis: Tidx"])
    .outputs(&["out: T"])
    .attrs(&scan_attrs(DTypes::NUMBER))
    .shape(shapes::unchanged)
    .kernel(|setup| kernel_for!(setup, T: number => scan_kernel(setup, 1, T::ZERO, T::plus)?))
    .lowering(|cx| lower_scan(cx, 0.0, |x, axis| running(x, axis, Reducer::Sum)))
    .gradient(|cx| Ok(vec![cumsum_with(cx.upstream(0), cx.input(1), ScanOptions::backward(cx)?).into()]))
    .lowered_when_empty();

static CUMPROD: Op = CUMSUM
    .renamed("Cumprod")
    .kernel(|setup| kernel_for!(setup, T: number => scan_kernel(setup, 1, T::ONE, T::times)?))
    .lowering(|cx| lower_scan(cx, 1.0, |x, axis| running(x, axis, Reducer::Product)))
    .gradient(|cx| {
        let (grad, x, axis) = (cx.upstream(0), cx.input(0), cx.input(1));
        let (forward, backward) = (ScanOptions::of(&cx.node().attrs())?, ScanOptions::backward(cx)?);
        let is_zero = equal(x, 0);
        let factors = select(is_zero, 1, x);
        // A zero affects only the products in which it is the only one.
        let has_one_zero = equal(cumsum_with(cast(is_zero, DType::I32), axis, forward), 1);
        let of_zeros =
            cumsum_with(select(has_one_zero, grad * cumprod_with(factors, axis, forward), 0), axis, backward);
        Ok(vec![select(is_zero, of_zeros, cumsum_with(grad * cx.output(0), axis, backward) / factors).into()])
    });

static CUMULATIVE_LOGSUMEXP: Op = CUMSUM
    .renamed("CumulativeLogsumexp")
    .attrs(&scan_attrs(DTypes::FLOAT))
    .kernel(|setup| {
        kernel_for!(setup, T: float => scan_kernel::<T>(setup, 100, T::NEG_INFINITY, |a, b| {
            let (low, high) = (a.smaller(b), a.larger(b));
            if high.is_infinite() { high } else { high + (low - high).exp().ln_1p() }
        })?)
    })
    .lowering(|cx| lower_scan(cx, f64::NEG_INFINITY, running_logsumexp))
    .gradient(|cx| {
        let (grad, backward) = (cx.upstream(0), ScanOptions::backward(cx)?);
        // Summing logarithms avoids overflow, and needs the two signs kept apart.
        let share = |part| {
            let logs = log(maximum(part, 0)) - cx.output(0);
            exp(cumulative_logsumexp_with(logs, cx.input(1), backward) + cx.input(0))
        };
        Ok(vec![(share(grad) - share(-grad)).into()])
    });

/// The settings of [`cumsum_with`] and its siblings.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanOptions {
    exclusive: bool,
    reverse: bool,
}

impl ScanOptions {
    /// Whether each result leaves out the element at its own position.
    #[must_use]
    pub fn exclusive(self, exclusive: bool) -> ScanOptions {
        ScanOptions { exclusive, ..self }
    }

    /// Whether the scan runs from the end of the axis to its start.
    #[must_use]
    pub fn reverse(self, reverse: bool) -> ScanOptions {
        ScanOptions { reverse, ..self }
    }

    fn of(attrs: &Attrs) -> Result<ScanOptions> {
        Ok(ScanOptions { exclusive: attrs.get("exclusive")?, reverse: attrs.get("reverse")? })
    }

    fn backward(cx: &GradientContext<'_>) -> Result<ScanOptions> {
        ScanOptions::of(&cx.node().attrs()).map(|forward| forward.reverse(!forward.reverse))
    }
}

fn scan_kernel<T: Working>(
    setup: &KernelSetup<'_>,
    cost: usize,
    identity: T,
    combine: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Result<Kernel> {
    let ScanOptions { exclusive, reverse } = ScanOptions::of(setup.attrs())?;
    Ok(Kernel::single(move |cx| {
        let (x, shape) = (cx.input(0).as_slice::<T>()?, cx.input(0).shape());
        let axis = axis_index(int_of(cx.input(1), "the axis")?, shape.rank())?;
        let (length, width) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
        let block = length * width;
        let scan_block = |x: &[T], totals: &mut [T]| {
            if width == 1 {
                let cells = totals.iter_mut().zip(x);
                let step = |total, (cell, &x): (&mut T, &T)| {
                    let next = combine(total, x);
                    *cell = if exclusive { total } else { next };
                    next
                };
                _ = if reverse { cells.rev().fold(identity, step) } else { cells.fold(identity, step) };
                return;
            }
            let row = |step: usize| (if reverse { length - 1 - step } else { step }) * width;
            match &mut totals[row(0)..][..width] {
                first if exclusive => first.fill(identity),
                first => first.copy_from_slice(&x[row(0)..][..width]),
            }
            for step in 1..length {
                totals.copy_within(row(step - 1)..row(step - 1) + width, row(step));
                let terms = &x[row(step - usize::from(exclusive))..][..width];
                totals[row(step)..].iter_mut().zip(terms).for_each(|(total, &x)| *total = combine(*total, x));
            }
        };
        Tensor::build(shape, |totals: &mut [T]| {
            let blocks = x.len().checked_div(block).unwrap_or(0);
            for_each_chunk(&workers(cx), blocks, block.saturating_mul(4 * cost), totals, |own, totals| {
                let pairs = x[own.start * block..].chunks_exact(block).zip(totals.chunks_exact_mut(block));
                pairs.for_each(|(x, totals)| scan_block(x, totals));
            });
        })
    }))
}

/// `scan` runs forward, and includes each element.
fn lower_scan<'b>(
    cx: &Lowering<'_, 'b>,
    identity: f64,
    scan: fn(hlo::Value<'b>, usize) -> hlo::Value<'b>,
) -> Result<hlo::Value<'b>> {
    let ScanOptions { exclusive, reverse } = ScanOptions::of(cx.attrs())?;
    let axis = axis_index(int_of(cx.constant(1)?, "the axis")?, cx.shape(0).rank())?;
    if cx.shape(0).contains(&0) {
        return Ok(cx.input(0));
    }
    let turned = |x: hlo::Value<'b>| if reverse { x.reverse(&[axis]) } else { x };
    Ok(turned(scan(delayed(turned(cx.wide(0)), axis, exclusive.into(), identity), axis)))
}

/// Moved toward the end of `axis`.
fn delayed(x: hlo::Value<'_>, axis: usize, distance: i64, filler: f64) -> hlo::Value<'_> {
    let amounts: Vec<_> =
        (0..x.rank()).map(|own| if own == axis { [distance, -distance, 0] } else { [0; 3] }).collect();
    x.pad(filler, &amounts)
}

/// Each element combined with those before it. XLA knows such windows, and does not take quadratic time for them.
pub(crate) fn running(x: hlo::Value<'_>, axis: usize, reducer: Reducer) -> hlo::Value<'_> {
    if x.is_empty() {
        return x;
    }
    let (size, mut windows) = (x.shape()[axis], vec![hlo::Window::UNIT; x.rank()]);
    windows[axis] = hlo::Window { size, padding: [size as i64 - 1, 0], ..hlo::Window::UNIT };
    x.reduce_window(&windows, reducer)
}

/// Each pass doubles the number of elements that a result covers.
fn running_logsumexp<'b>(x: hlo::Value<'b>, axis: usize) -> hlo::Value<'b> {
    let (builder, shape) = (x.builder(), x.shape());
    let pass = |iteration: hlo::Value<'b>, totals: &[hlo::Value<'b>]| {
        let padded = builder.concatenate(&[x.full_like(f64::NEG_INFINITY), totals[0]], axis);
        let mut starts = vec![builder.constant(0_i64); shape.rank()];
        starts[axis] = starts[axis].like(shape[axis]) - (starts[axis].like(1) << iteration.convert(DType::I64));
        let earlier = padded.dynamic_slice(&starts, &shape);
        let (low, high) = (earlier.min(totals[0]), earlier.max(totals[0]));
        vec![high.abs().eq(f64::INFINITY).select(high, high + (low - high).exp().log1p())]
    };
    builder.repeat_times(shape[axis].next_power_of_two().ilog2() as usize, &[x], pass)[0]
}

macro_rules! scans {
    ($($what:literal: $name:ident, $with:ident = $op:ident;)*) => {$(
        #[doc = concat!("The ", $what, " each element and those before it along `axis`.")]
        #[track_caller]
        pub fn $name<'g>(x: Output<'g>, axis: impl Operand<'g>) -> Output<'g> {
            $with(x, axis, ScanOptions::default())
        }

        #[doc = concat!("[`", stringify!($name), "`] with options.")]
        #[track_caller]
        pub fn $with<'g>(x: Output<'g>, axis: impl Operand<'g>, options: ScanOptions) -> Output<'g> {
            x.apply(&$op).input(axis).attr("exclusive", options.exclusive).attr("reverse", options.reverse).output()
        }
    )*};
}

scans! {
    "sum of": cumsum, cumsum_with = CUMSUM;
    "product of": cumprod, cumprod_with = CUMPROD;
    "log-sum-exp of": cumulative_logsumexp, cumulative_logsumexp_with = CUMULATIVE_LOGSUMEXP;
}
