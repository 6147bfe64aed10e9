//! Convolution as matrix products whose left operand is the image itself, addressed as its im2col matrix.

use super::Convolution;
use super::padded::{Padded, strides};
use crate::gemm::{Axis, Product};
use crate::real::Float;
use crate::{Matrix, Prepared, Scratch, SpatialDim, Workers, for_each_chunk, transpose};

/// Repeats `inner` along three spatial dimensions, each given as a size and a stride.
fn spatial_axis(inner: Axis, dimension: impl Fn(usize) -> (usize, usize)) -> Axis {
    [2, 1, 0].map(dimension).into_iter().fold(inner, |axis, (size, stride)| axis.repeated(size, stride))
}

/// An axis over the pixels of several images.
fn pixel_axis(images: usize, image_stride: usize, dimension: impl Fn(usize) -> (usize, usize)) -> Axis {
    spatial_axis(Axis::new(1, 0), dimension).repeated(images, image_stride)
}

/// Calls `visit` for each group of channels in each few images, with its first output pixel, its first output channel,
/// the input, and the axes over the windows and within one.
fn for_each_im2col<T: Float>(
    workers: &dyn Workers,
    conv: &Convolution,
    x: &[T],
    mut visit: impl FnMut(usize, usize, &[T], Axis, Axis),
) {
    let (dims, (inputs, outputs)) = (conv.windows.dims, conv.group_channels());
    let layout =
        Padded { sizes: dims.map(|dim| dim.input), padding: dims.map(|dim| dim.padding), channels: conv.in_channels };
    let (image_stride, strides) = layout.strides();
    // A stride that is never taken may be too large to multiply.
    let step = |count: usize, step: usize, axis: usize| (count, if count > 1 { step * strides[axis] } else { 0 });
    let within = spatial_axis(Axis::new(inputs, 1), |axis| step(dims[axis].window, dims[axis].dilation, axis));
    layout.for_each_group(workers, x, |images, x| {
        let across = pixel_axis(images.len(), image_stride, |axis| step(dims[axis].output(), dims[axis].stride, axis));
        for group in 0..conv.groups {
            visit(images.start * conv.windows.output_pixels(), group * outputs, &x[group * inputs..], across, within);
        }
    });
}

pub(super) fn forward<T: Float>(
    workers: &dyn Workers,
    conv: &Convolution,
    x: &[T],
    w: &[T],
    prepared: Option<&Prepared>,
    y: &mut [T],
) {
    let (stride, outputs, prepared) =
        (conv.out_channels, conv.group_channels().1, prepared.filter(|_| conv.groups == 1));
    for_each_im2col(workers, conv, x, |pixel, channel, a, across, within| {
        let b = Matrix::strided(&w[channel..], within.len(), outputs, stride, 1);
        let c_rows = Axis::new(across.len(), stride);
        Product { a, a_rows: across, a_depth: within, b, packed: None, c_rows, accumulate: false }
            .using(workers, prepared)
            .compute(workers, &mut y[pixel * stride + channel..]);
    });
}

pub(super) fn filter_gradient<T: Float>(workers: &dyn Workers, conv: &Convolution, x: &[T], dy: &[T], dw: &mut [T]) {
    let (stride, outputs) = (conv.out_channels, conv.group_channels().1);
    for_each_im2col(workers, conv, x, |pixel, channel, a, across, within| {
        let b = Matrix::strided(&dy[pixel * stride + channel..], across.len(), outputs, stride, 1);
        let c_rows = Axis::new(within.len(), stride);
        Product { a, a_rows: within, a_depth: across, b, packed: None, c_rows, accumulate: pixel > 0 }
            .compute(workers, &mut dw[channel..]);
    });
}

/// The input positions along one dimension that lie a whole number of strides apart.
///
/// The same taps reach all of them, so their gradient is a convolution of `dy` with those taps, at stride one.
struct Phase {
    first: usize,
    count: usize,
    /// From the last to the first, which is the order in which they meet `dy`.
    taps: Vec<usize>,
    /// Where in the padded `dy` the first position meets the first of `taps`, and how far on it meets the next.
    source: usize,
    source_step: usize,
}

/// The zeros that `dy` needs around it for every phase to stay inside.
fn gradient_padding(dim: &SpatialDim) -> [usize; 2] {
    let last = (dim.input - 1 + dim.padding[0]) / dim.stride;
    [(dim.reach() - 1).saturating_sub(dim.padding[0]) / dim.stride, (last + 1).saturating_sub(dim.output())]
}

/// The phases that some tap reaches.
fn phases(dim: &SpatialDim) -> Vec<Phase> {
    let shift = dim.padding[0] + gradient_padding(dim)[0] * dim.stride;
    let phase = |first: usize| {
        let source = |tap: usize| {
            let distance = (first + shift).checked_sub(tap * dim.dilation)?;
            distance.is_multiple_of(dim.stride).then(|| distance / dim.stride)
        };
        let (taps, sources): (Vec<_>, Vec<_>) =
            (0..dim.window).rev().filter_map(|tap| Some((tap, source(tap)?))).unzip();
        let source = *sources.first()?;
        let source_step = sources.get(1).map_or(0, |next| next - source);
        Some(Phase { first, count: (dim.input - first).div_ceil(dim.stride), taps, source, source_step })
    };
    (0..dim.stride.min(dim.input)).filter_map(phase).collect()
}

/// Writes the taps of a phase in order, each transposed to `[out_channels, in_channels / groups]`.
fn gather_taps<T: Float>(workers: &dyn Workers, conv: &Convolution, phase: [&Phase; 3], w: &[T]) -> Scratch<T> {
    let ([_, height, width], inputs) = (conv.windows.dims.map(|dim| dim.window), conv.group_channels().0);
    let ([z, y, x], (outputs, tap_len)) =
        (phase.map(|phase| &phase.taps), (conv.out_channels, inputs * conv.out_channels));
    let count = z.len() * y.len() * x.len();
    let mut gathered = Scratch::new(count * tap_len);
    for_each_chunk(workers, count, 2 * tap_len, &mut gathered[..], |range, gathered| {
        for (index, target) in range.zip(gathered.chunks_exact_mut(tap_len)) {
            let row = index / x.len();
            let tap = (z[row / y.len()] * height + y[row % y.len()]) * width + x[index % x.len()];
            transpose(workers, &w[tap * tap_len..][..tap_len], &[inputs, outputs], &[1, 0], target);
        }
    });
    gathered
}

pub(super) fn input_gradient<T: Float>(workers: &dyn Workers, conv: &Convolution, w: &[T], dy: &[T], dx: &mut [T]) {
    let (dims, (inputs, outputs)) = (conv.windows.dims, conv.group_channels());
    let [zs, ys, xs] = dims.each_ref().map(phases);
    if zs.len() * ys.len() * xs.len() < dims.iter().map(|dim| dim.stride.min(dim.input)).product() {
        dx.fill(T::ZERO);
    }
    let padding = dims.each_ref().map(gradient_padding);
    let layout = Padded { sizes: dims.map(|dim| dim.output()), padding, channels: conv.out_channels };
    let (dy_image, dy_strides) = layout.strides();
    let (dx_image, dx_strides) = strides(dims.map(|dim| dim.input), conv.in_channels);
    let dx_steps = [0, 1, 2].map(|axis| dims[axis].stride.min(dims[axis].input) * dx_strides[axis]);
    layout.for_each_group(workers, dy, |images, dy| {
        for phase in
            zs.iter().flat_map(|z| ys.iter().map(move |y| (z, y))).flat_map(|(z, y)| xs.iter().map(move |x| [z, y, x]))
        {
            let a_rows = pixel_axis(images.len(), dy_image, |axis| (phase[axis].count, dy_strides[axis]));
            let c_rows = pixel_axis(images.len(), dx_image, |axis| (phase[axis].count, dx_steps[axis]));
            let a_depth = spatial_axis(Axis::new(outputs, 1), |axis| {
                (phase[axis].taps.len(), phase[axis].source_step * dy_strides[axis])
            });
            let source: usize = (0..3).map(|axis| phase[axis].source * dy_strides[axis]).sum();
            let target: usize = (0..3).map(|axis| phase[axis].first * dx_strides[axis]).sum();
            let filters = by_group(workers, conv, gather_taps(workers, conv, phase, w));
            for (group, filter) in filters.chunks_exact(a_depth.len() * inputs).enumerate() {
                let (a, b) = (&dy[source + group * outputs..], Matrix::new(filter, a_depth.len(), inputs));
                Product { a, a_rows, a_depth, b, packed: None, c_rows, accumulate: false }
                    .compute(workers, &mut dx[images.start * dx_image + target + group * inputs..]);
            }
        }
    });
}

/// Reorders gathered taps so that each group's are together.
fn by_group<T: Float>(workers: &dyn Workers, conv: &Convolution, taps: Scratch<T>) -> Scratch<T> {
    if conv.groups == 1 {
        return taps;
    }
    let ((inputs, outputs), mut grouped) = (conv.group_channels(), Scratch::new(taps.len()));
    let shape = [taps.len() / (conv.out_channels * inputs), conv.groups, outputs * inputs];
    transpose(workers, &taps, &shape, &[1, 0, 2], &mut grouped);
    grouped
}
