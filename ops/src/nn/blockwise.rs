//! The loop of activations that take several passes, such as one of exponentials.

use tensorweir_cpu::{for_each_chunk, vectorized};

use crate::math::check_same_shapes;
use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, widened};

/// How many elements [`blockwise`] takes at a time, so that several passes over them stay in the cache.
pub(super) const BLOCK: usize = 512;

/// Computes an output in `F` from blocks of the first and the last input, which are one and the same for an activation.
#[inline]
pub(super) fn blockwise<F: Real>(cx: &KernelContext<'_>, run: impl Fn(&[F], &[F], &mut [F]) + Sync) -> Result<Tensor> {
    for_each_block(cx, &|first, last, output| {
        vectorized(
            #[inline(always)]
            || run(first, last, output),
        );
    })
}

type BlockRun<'a, F> = dyn Fn(&[F], &[F], &mut [F]) + Sync + 'a;

fn for_each_block<F: Real>(cx: &KernelContext<'_>, run: &BlockRun<'_, F>) -> Result<Tensor> {
    check_same_shapes(cx)?;
    let (workers, shape) = (workers(cx), cx.input(0).shape());
    let first = widened::<F>(&workers, cx.input(0))?;
    let second = cx.inputs().nth(1).map(|second| widened::<F>(&workers, second)).transpose()?;
    let last = second.as_ref().unwrap_or(&first);
    let (first, last) = (first.as_slice::<F>()?, last.as_slice::<F>()?);
    let output = Tensor::build(shape, |output: &mut [F]| {
        for_each_chunk(&workers, first.len(), 6, output, |range, output| {
            for (start, output) in range.step_by(BLOCK).zip(output.chunks_mut(BLOCK)) {
                run(&first[start..][..output.len()], &last[start..][..output.len()], output);
            }
        });
    })?;
    narrowed(&workers, output, cx.input(0).dtype())
}

/// Sets each element of `output` to `f` of itself and of the matching elements of `a` and `b`.
#[inline(always)]
pub(super) fn update<F: Copy>(output: &mut [F], a: &[F], b: &[F], f: impl Fn(F, F, F) -> F) {
    for ((output, &a), &b) in output.iter_mut().zip(a).zip(b) {
        *output = f(*output, a, b);
    }
}
