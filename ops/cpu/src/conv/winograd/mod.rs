//! Winograd's F(4x4, 3x3), which needs a quarter of the multiplications of a 3x3 convolution at stride one.
//!
//! Tiles and filters are carried to 36 points, where the convolution is one matrix product for each point. Each entry
//! point returns whether its results are all finite.
#![allow(unsafe_code)]

mod tiles;
mod transform;

use std::sync::atomic::{AtomicBool, Ordering};

use tiles::{POINTS, Points, TILE, Tiling};
use transform::{Adjoint, Input, Output};

use super::Convolution;
use crate::gemm::{PackedMatrix, Product, multiply_add_cost};
use crate::parallel::{SharedMut, piece};
use crate::real::Float;
use crate::simd::{Vector, with_level};
use crate::{Matrix, Prepared, Scratch, Serial, SpatialDim, Workers, for_each_chunk, for_each_range, transpose};

/// Beyond this many weights for each tap, the transformed filter would be too large a scratch buffer.
const MAX_TAP_WEIGHTS: usize = 512 * 512;

/// Whether the convolution is of the right kind, and large enough to repay the transforms.
///
/// A forward pass over few pixels is most likely inference, whose filter is [`Prepared`], and so only has to be read. The
/// choice cannot follow whether it really is, since that must not change any bit.
pub(super) fn is_faster<T: Float>(conv: &Convolution, is_forward: bool) -> bool {
    let ([depth, height, width], weights) = (conv.windows.dims, conv.in_channels * conv.out_channels);
    let fits =
        |dim: SpatialDim| (dim.window, dim.stride, dim.dilation) == (3, 1, 1) && dim.padding.iter().all(|&p| p <= 2);
    if !(fits(height) && fits(width) && depth == SpatialDim::new(1, 1, 1))
        || conv.groups > 1
        || weights > MAX_TAP_WEIGHTS
    {
        return false;
    }
    // In multiply-adds. A transform is bound by memory, so it costs more of them the wider the vectors are.
    let moving = 2 * with_level!(L => T::Vector::<L>::LANES).max(8);
    let tiles = conv.windows.batch * height.output().div_ceil(TILE) * width.output().div_ceil(TILE);
    let per_tile = weights + weights / 8 + moving * (conv.in_channels + conv.out_channels + 16);
    let per_weight = if is_forward { moving / 2 } else { 2 * moving };
    POINTS * (tiles * per_tile + per_weight * weights) < 9 * conv.windows.batch * conv.windows.output_pixels() * weights
}

/// The tilings of the input and the output of a convolution along `dims`.
fn tilings(dims: [SpatialDim; 2], [in_channels, out_channels]: [usize; 2]) -> [Tiling; 2] {
    let grid = dims.map(|dim| dim.output().div_ceil(TILE));
    [
        Tiling {
            grid,
            sizes: dims.map(|dim| dim.input),
            margin: dims.map(|dim| dim.padding[0]),
            channels: in_channels,
        },
        Tiling { grid, sizes: dims.map(|dim| dim.output()), margin: [0, 0], channels: out_channels },
    ]
}

fn plane(conv: &Convolution) -> [SpatialDim; 2] {
    [conv.windows.dims[1], conv.windows.dims[2]]
}

/// Computes each matrix of `c` as the product for its point.
fn multiply_points<'a, T: Float>(
    workers: &dyn Workers,
    c: &mut Points<T>,
    product: impl Fn(usize) -> Product<'a, T> + Sync,
) {
    let (cost, stride) = (multiply_add_cost(c.rows, product(0).b.rows, c.columns), c.stride);
    for_each_chunk(workers, POINTS, cost, &mut c.values[..], |points, c| {
        points.zip(c.chunks_exact_mut(stride)).for_each(|(point, c)| product(point).compute(&Serial, c));
    });
}

/// Gives the filter's matrix at a point, and its packed form if there is one, which is then all that is read.
type FilterAt<'a, T> = dyn Fn(usize) -> (Matrix<'a, T>, Option<&'a PackedMatrix>) + Sync + 'a;

fn convolve<T: Float>(
    workers: &dyn Workers,
    batch: usize,
    dims: [SpatialDim; 2],
    x: &[T],
    filter_at: &FilterAt<'_, T>,
    y: &mut [T],
) -> bool {
    let filter = filter_at(0).0;
    let [input, output] = tilings(dims, [filter.rows, filter.columns]);
    assert_eq!(y.len(), batch * output.sizes[0] * output.sizes[1] * output.channels);
    let tiles = batch * output.grid[0] * output.grid[1];
    // A round has enough tiles to repay reading the filter, and otherwise few enough to stay in the cache.
    let rounds = tiles.div_ceil((filter.rows.min(filter.columns) / 2).clamp(48, 128));
    let [outer_workers, inner_workers]: [&dyn Workers; 2] =
        if rounds >= 4 * workers.threads() { [workers, &Serial] } else { [&Serial, workers] };
    let (y, is_finite) = (SharedMut::new(y), AtomicBool::new(true));
    let cost = POINTS * multiply_add_cost(tiles / rounds, filter.rows, filter.columns);
    for_each_range(outer_workers, rounds, cost, &|range| {
        for tiles in range.map(|round| piece(tiles, rounds, round)) {
            let patches = input.gather::<T, Input, 6>(inner_workers, x, tiles.clone());
            let mut products = Points::new(tiles.len(), filter.columns);
            multiply_points(inner_workers, &mut products, |point| {
                let (b, packed) = filter_at(point);
                Product { packed, ..Product::of_matrices(patches.matrix(point), b) }
            });
            // SAFETY: `y` holds the whole batch, and each tile belongs to one round.
            if !unsafe { output.scatter(inner_workers, &products, tiles.start, &y) } {
                is_finite.store(false, Ordering::Relaxed);
            }
        }
    });
    is_finite.into_inner()
}

pub(super) fn forward<T: Float>(
    workers: &dyn Workers,
    conv: &Convolution,
    x: &[T],
    w: &[T],
    prepared: Option<&Prepared>,
    y: &mut [T],
) -> bool {
    let transformed = || Points::of_filter(workers, w, [conv.in_channels, conv.out_channels], false);
    let Some(prepared) = prepared else {
        let filter = transformed();
        return convolve(workers, conv.windows.batch, plane(conv), x, &|point| (filter.matrix(point), None), y);
    };
    let packed = prepared.points.get_or_init(|| {
        let filter = transformed();
        (0..POINTS).map(|point| PackedMatrix::of(workers, filter.matrix(point))).collect()
    });
    // One tap has the layout of a point's matrix.
    let like = Matrix::new(w, conv.in_channels, conv.out_channels);
    convolve(workers, conv.windows.batch, plane(conv), x, &|point| (like, Some(&packed[point])), y)
}

/// This gradient is itself a convolution, with the filter turned around and the padding complemented.
pub(super) fn input_gradient<T: Float>(
    workers: &dyn Workers,
    conv: &Convolution,
    w: &[T],
    dy: &[T],
    dx: &mut [T],
) -> bool {
    let mut transposed = Scratch::new(w.len());
    transpose(workers, w, &[9, conv.in_channels, conv.out_channels], &[0, 2, 1], &mut transposed);
    let filter = Points::of_filter(workers, &transposed, [conv.out_channels, conv.in_channels], true);
    drop(transposed);
    let dims = plane(conv).map(|dim| SpatialDim { input: dim.output(), padding: dim.padding.map(|p| 2 - p), ..dim });
    convolve(workers, conv.windows.batch, dims, dy, &|point| (filter.matrix(point), None), dx)
}

pub(super) fn filter_gradient<T: Float>(
    workers: &dyn Workers,
    conv: &Convolution,
    x: &[T],
    dy: &[T],
    dw: &mut [T],
) -> bool {
    let [input, output] = tilings(plane(conv), [conv.in_channels, conv.out_channels]);
    let tiles = conv.windows.batch * output.grid[0] * output.grid[1];
    let rounds = tiles.div_ceil(128);
    let mut gradient = Points::new(conv.in_channels, conv.out_channels);
    for round in 0..rounds {
        let patches = input.gather::<T, Input, 6>(workers, x, piece(tiles, rounds, round));
        let slopes = output.gather::<T, Adjoint<Output>, 4>(workers, dy, piece(tiles, rounds, round));
        multiply_points(workers, &mut gradient, |point| Product {
            accumulate: round > 0,
            ..Product::of_matrices(patches.matrix(point).transposed(), slopes.matrix(point))
        });
    }
    gradient.to_filter_gradient(workers, dw)
}
