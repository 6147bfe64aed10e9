//! Pooling and its gradients in XLA.

use hlo::{Value, Window};
use tensorweir_cpu::SpatialDim;

use super::lower_windows::{are_few, fold, for_all_taps, tap_numbers, taps, transposed_window, unfolded_shape, window};
use super::pool_window::PoolWindow;
use super::sliding::{listed_sizes, require_gradient_shape};
use crate::support::prelude::*;
use crate::support::reals::real_dtype;

/// The windows along each axis of an input.
struct Pool {
    dims: Vec<SpatialDim>,
    output: Shape,
}

impl Pool {
    fn new(cx: &Lowering<'_, '_>, input: &[usize]) -> Result<Pool> {
        let dims = PoolWindow::lowered(cx)?.along_each_axis(input)?;
        Ok(Pool { output: dims.iter().map(SpatialDim::output).collect(), dims: dims.iter().map(trimmed).collect() })
    }

    fn windows(&self) -> Vec<Window> {
        self.dims.iter().map(window).collect()
    }

    /// XLA's CPU backend vectorizes elementwise ops, but not the loops of its window ops.
    fn goes_by_taps(&self, builder: &hlo::Builder) -> bool {
        builder.is_for_cpu() && are_few(&self.dims)
    }

    fn reduce<'b>(&self, x: Value<'b>, windows: &[Window], reducer: Reducer) -> Value<'b> {
        if !self.goes_by_taps(x.builder()) {
            return x.reduce_window(windows, reducer);
        }
        let taps = taps(x, windows, reducer.identity(x.builder(), x.dtype()));
        taps[1..].iter().fold(taps[0], |total, &tap| reducer.apply(total, tap))
    }

    /// Where each window starts along an axis. That is negative in the padding.
    fn starts<'b>(&self, builder: &'b hlo::Builder, axis: usize) -> Value<'b> {
        let (dim, mut shape) = (self.dims[axis], Shape::from(vec![1; self.dims.len()]));
        shape[axis] = self.output[axis];
        builder.iota(DType::I32, shape, axis) * dim.stride - dim.padding[0]
    }

    /// Divides the value of each window by the number of its elements that are not padding.
    fn per_element<'b>(&self, totals: Value<'b>) -> Value<'b> {
        let count = |(axis, dim): (usize, &SpatialDim)| {
            let starts = || self.starts(totals.builder(), axis);
            match dim.padding {
                [0, 0] => totals.like(dim.window as f64),
                _ => ((starts() + dim.window).min(dim.input) - starts().max(0)).convert(totals.dtype()),
            }
        };
        totals / self.dims.iter().enumerate().map(count).fold(totals.like(1), |all, own| all * own)
    }

    /// The maximum of each window, and the flat index of its first occurrence.
    fn find_maxima<'b>(&self, x: Value<'b>) -> [Value<'b>; 2] {
        let (builder, dtype) = (x.builder(), index_dtype(x));
        if x.is_empty() {
            return [lowest(x), builder.scalar(dtype, -1)].map(|value| value.broadcast_to(&self.output));
        }
        let inputs = [x, builder.iota(dtype, [x.len()], 0).reshape(x.shape())];
        let starts = [Reducer::Max.identity(builder, x.dtype()), Reducer::Min.identity(builder, dtype)];
        let found = builder.reduce_window(&inputs, &starts, &self.windows(), |a, b| {
            let keeps = beats(a[0], b[0]) | (!beats(b[0], a[0]) & a[1].lt(b[1]));
            vec![keeps.select(a[0], b[0]), keeps.select(a[1], b[1])]
        });
        [found[0], found[1]]
    }

    /// The number of the tap with the first maximum of each window.
    fn winning_taps<'b>(&self, x: Value<'b>) -> Value<'b> {
        let builder = x.builder();
        let first_inside = self.dims.iter().enumerate().fold(builder.constant(0), |outer, (axis, dim)| {
            if dim.padding[0] == 0 {
                outer * dim.window
            } else {
                outer * dim.window - self.starts(builder, axis).min(0)
            }
        });
        let taps = taps(x, &self.windows(), Reducer::Max.identity(builder, x.dtype()));
        let (mut best, mut winner) = (taps[0], first_inside.broadcast_to(&self.output));
        for (number, &tap) in taps.iter().enumerate().skip(1) {
            let wins = beats(tap, best);
            (best, winner) = (wins.select(tap, best), wins.select(winner.like(number as i32), winner));
        }
        winner
    }
}

/// Without the taps that are padding in every window, of which a huge window has many.
fn trimmed(dim: &SpatialDim) -> SpatialDim {
    let last_start = dim.output().saturating_sub(1) * dim.stride;
    let before = dim.padding[0].min(last_start);
    let window = (dim.window - (dim.padding[0] - before)).min(before + dim.input).max(1);
    SpatialDim { window, padding: [before, (last_start + window).saturating_sub(before + dim.input)], ..*dim }
}

/// Whether `a` is larger, where NaN is largest.
fn beats<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    !a.le(b) & b.eq(b)
}

/// The maximum of a window that is all padding.
fn lowest(x: Value<'_>) -> Value<'_> {
    let lowest = if real_dtype(x.dtype()) == DType::F32 { f32::MIN.into() } else { f64::MIN };
    x.builder().scalar(real_dtype(x.dtype()), lowest).convert(x.dtype())
}

fn index_dtype(x: Value<'_>) -> DType {
    if i32::try_from(x.len()).is_ok() { DType::I32 } else { DType::I64 }
}

pub(super) fn average<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (pool, x) = (Pool::new(cx, &cx.shape(0))?, cx.wide(0));
    Ok(pool.per_element(pool.reduce(x, &pool.windows(), Reducer::Sum)))
}

pub(super) fn spread<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (sizes, dy) = (listed_sizes(cx.constant(0)?)?, cx.wide(1));
    let pool = Pool::new(cx, &sizes)?;
    require_gradient_shape(&dy.shape(), &pool.output)?;
    if dy.is_empty() {
        return Ok(dy.like(0).broadcast_to(sizes));
    }
    let shares = pool.per_element(dy);
    if pool.dims.iter().all(|dim| dim.window == dim.stride || dim.output() == 1) {
        return Ok(fold(for_all_taps(shares).broadcast_to(unfolded_shape(&pool.dims)), &pool.dims));
    }
    // Not every backend takes a window whose input is dilated, or whose padding is negative.
    let windows = Vec::from_iter(pool.dims.iter().map(transposed_window));
    let amounts = windows.iter().map(|window| [window.padding[0], window.padding[1], window.input_dilation as i64 - 1]);
    let plain = Vec::from_iter(windows.iter().map(|window| Window { size: window.size, ..Window::UNIT }));
    Ok(pool.reduce(shares.pad(0, &Vec::from_iter(amounts)), &plain, Reducer::Sum))
}

pub(super) fn maxima<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (pool, x) = (Pool::new(cx, &cx.shape(0))?, cx.input(0));
    Ok(if x.is_empty() { lowest(x).broadcast_to(pool.output) } else { pool.reduce(x, &pool.windows(), Reducer::Max) })
}

pub(super) fn route_to_maxima<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (pool, dtype) = (Pool::new(cx, &cx.shape(0))?, cx.output_dtype(0));
    require_gradient_shape(&cx.shape(2), &pool.output)?;
    require_gradient_shape(&cx.shape(2), &cx.shape(1))?;
    let [x, dy] = [0, 2].map(|index| cx.input(index).convert(real_dtype(dtype)));
    let dx = if dy.is_empty() {
        x.full_like(0)
    } else if pool.goes_by_taps(cx.builder()) {
        let is_winner = tap_numbers(cx.builder(), &pool.dims).eq(for_all_taps(pool.winning_taps(x)));
        fold(is_winner.select(for_all_taps(dy), 0), &pool.dims)
    } else if cx.builder().is_for_cpu() {
        let places = pool.find_maxima(x)[1].expand_dims(x.rank());
        x.like(0).broadcast_to([x.len()]).scatter_nd(places, dy, |old, new| old + new).reshape(x.shape())
    } else {
        x.scatter_to_maxima(&pool.windows(), dy)
    };
    Ok(dx.convert(dtype))
}

pub(super) fn pick_at_maxima<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (pool, from) = (Pool::new(cx, &cx.shape(0))?, cx.input(2));
    require_gradient_shape(&from.shape(), &cx.shape(0))?;
    Ok(from.reshape([from.len()]).take(pool.find_maxima(cx.input(0))[1], 0))
}

/// Where in the batch the image of each window starts.
fn image_starts<'b>(x: Value<'b>, pooled: &Shape, dtype: DType) -> Value<'b> {
    x.builder().iota(dtype, pooled, 0) * x.shape()[1..].iter().product::<usize>()
}

pub(super) fn maxima_with_indices<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let (pool, x) = (Pool::new(cx, &cx.shape(0))?, cx.input(0));
    let [y, mut places] = pool.find_maxima(x);
    if !cx.attr::<bool>("include_batch_in_index")? {
        places = places - image_starts(x, &pool.output, places.dtype());
    }
    Ok(vec![y.into(), places.convert(cx.output_dtype(1)).into()])
}

/// Adds the gradient at the given indices of a zero input, or else (`PICK`) reads it there.
pub(super) fn at_indices<'b, const PICK: bool>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (pooled, x, gradient) = (Pool::new(cx, &cx.shape(0))?.output, cx.input(0), cx.input(1));
    require_gradient_shape(&gradient.shape(), &if PICK { x.shape() } else { pooled.clone() })?;
    ensure!(cx.shape(2) == pooled, InvalidArgument, "argmax must have shape {pooled}");
    let (given, starts) = (cx.input(2).convert(DType::I64), image_starts(x, &pooled, DType::I64));
    let places = if cx.attr("include_batch_in_index")? { given } else { given + starts };
    let image_len: usize = x.shape()[1..].iter().product();
    cx.require(places.ge(starts) & places.lt(starts + image_len), "some argmax lies outside its image");
    let places = places.convert(index_dtype(x));
    if PICK {
        return Ok(gradient.reshape([x.len()]).take(places, 0));
    }
    let zeros = x.like(0).broadcast_to([x.len()]);
    Ok(zeros.scatter_nd(places.expand_dims(pooled.rank()), gradient, |old, new| old + new).reshape(x.shape()))
}
