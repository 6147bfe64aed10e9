//! Resizing by interpolation.

use tensorweir_cpu::for_each_chunk;

pub use super::grid::PixelGrid;
use super::grid::{Between, Side, image_sizes, interpolate, interpolate_rgb_row, original_shape, resized_shape, sides};
use super::lower_resize;
use super::taps::{Taps, cubic, normalize, resample};
use crate::array::{expand_dims, shape, squeeze, strided_slice};
use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, real_kernel, widened};

pub(super) static OPS: &[&Op] = &[&BILINEAR, &BILINEAR_GRAD, &BICUBIC, &BICUBIC_GRAD, &NEAREST, &NEAREST_GRAD, &AREA];

const NUMBER: Attr = Attr::dtype("T", DTypes::NUMBER);
const ALIGN_CORNERS: Attr = Attr::flag("align_corners", false);
const ATTRS: &[Attr] = &[NUMBER, ALIGN_CORNERS, Attr::flag("half_pixel_centers", false)];

pub(super) const RESIZE: Op = Op::new("")
    .inputs(&["images: T", "size: int32"])
    .outputs(&["resized_images: float32"])
    .attrs(ATTRS)
    .shape(resized_shape);
const RESIZE_GRAD: Op =
    RESIZE.inputs(&["grads: float32", "original_image: T"]).outputs(&["output: T"]).shape(original_shape);

static BILINEAR: Op = RESIZE
    .renamed("ResizeBilinear")
    .kernel(|setup| {
        let grid = PixelGrid::of(setup.attrs())?;
        Ok(Kernel::single(move |cx| match cx.input(0) {
            bytes if bytes.dtype() == DType::U8 => bilinear::<u8>(cx, bytes, grid),
            images => bilinear::<f32>(cx, &*widened::<f32>(&workers(cx), images)?, grid),
        }))
    })
    .lowering(lower_resize::bilinear)
    .gradient(|cx| interpolation_gradient(cx, &BILINEAR_GRAD));

static BILINEAR_GRAD: Op = RESIZE_GRAD
    .renamed("ResizeBilinearGrad")
    .kernel(|setup| gradient_kernel(setup, linear_taps))
    .lowering(|cx| lower_resize::send_back(cx, lower_resize::original_size(cx)?, linear_taps))
    .no_gradient();

static BICUBIC: Op = RESIZE
    .renamed("ResizeBicubic")
    .kernel(|setup| resample_kernel(setup, cubic_taps))
    .lowering(|cx| lower_resize::by_taps(cx, cubic_taps))
    .gradient(|cx| interpolation_gradient(cx, &BICUBIC_GRAD));

static BICUBIC_GRAD: Op = RESIZE_GRAD
    .renamed("ResizeBicubicGrad")
    .kernel(|setup| gradient_kernel(setup, cubic_taps))
    .lowering(|cx| lower_resize::send_back(cx, lower_resize::original_size(cx)?, cubic_taps));

static AREA: Op = RESIZE
    .renamed("ResizeArea")
    .attrs(&[NUMBER, ALIGN_CORNERS])
    .kernel(|setup| resample_kernel(setup, area_taps))
    .lowering(|cx| lower_resize::by_taps(cx, area_taps));

static NEAREST: Op = RESIZE
    .renamed("ResizeNearestNeighbor")
    .outputs(&["resized_images: T"])
    .kernel(|setup| {
        let grid = PixelGrid::of(setup.attrs())?;
        Ok(dispatch_cells!(setup.attr("T")?, T => Kernel::single(move |cx| nearest::<T>(cx, grid))))
    })
    .lowering(lower_resize::nearest)
    .gradient(|cx| {
        let node = cx.upstream(0).apply(&NEAREST_GRAD).input(strided_slice(shape(cx.input(0)), 1..3));
        Ok(vec![node.attrs_like(cx.node()).output().into()])
    });

static NEAREST_GRAD: Op =
    RESIZE.renamed("ResizeNearestNeighborGrad").inputs(&["grads: T", "size: int32"]).outputs(&["output: T"]).kernel(
        |setup| {
            let grid = PixelGrid::of(setup.attrs())?;
            real_kernel!(setup, F => move |cx| send_back::<F>(cx, grid, sides(cx.input(1))?, nearest_taps, cx.input(0).dtype()))
        },
    ).lowering(|cx| lower_resize::send_back(cx, sides(cx.constant(1)?)?, nearest_taps));

fn interpolation_gradient<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    Ok(vec![cx.upstream(0).apply(op).input(cx.input(0)).attrs_like(cx.node()).output().into()])
}

/// The height and the width of the images, and the shape that `size` gives them.
pub(super) fn plan(images: &Shape, size: &Tensor, grid: PixelGrid) -> Result<([Side; 2], [usize; 4])> {
    let ([batch, height, width, channels], size) = (image_sizes(images)?, sides(size)?);
    let sides = [(height, size[0]), (width, size[1])].map(|(original, resized)| Side { grid, original, resized });
    Ok((sides, [batch, size[0], size[1], channels]))
}

fn resample_kernel(setup: &KernelSetup<'_>, taps: fn(Side) -> Taps) -> Result<Kernel> {
    let grid = PixelGrid::of(setup.attrs())?;
    Ok(Kernel::single(move |cx| {
        let (sides, [_, height, width, _]) = plan(cx.input(0).shape(), cx.input(1), grid)?;
        resample::<f32>(&workers(cx), cx.input(0), [height, width], &|axis| Ok(taps(sides[axis])))
    }))
}

fn gradient_kernel(setup: &KernelSetup<'_>, taps: fn(Side) -> Taps) -> Result<Kernel> {
    let grid = PixelGrid::of(setup.attrs())?;
    real_kernel!(setup, F => move |cx| {
        let [_, height, width, _] = image_sizes(cx.input(1).shape())?;
        send_back::<F>(cx, grid, [height, width], taps, cx.input(1).dtype())
    })
}

/// Sends the gradient in input 0 back to images of the `original` height and width.
fn send_back<F: Real>(
    cx: &KernelContext<'_>,
    grid: PixelGrid,
    original: [usize; 2],
    taps: fn(Side) -> Taps,
    dtype: DType,
) -> Result<Tensor> {
    let resized = image_sizes(cx.input(0).shape())?;
    let along =
        |axis: usize| Ok(taps(Side { grid, original: original[axis], resized: resized[axis + 1] }).transposed());
    narrowed(&workers(cx), resample::<F>(&workers(cx), cx.input(0), original, &along)?, dtype)
}

fn nearest_taps(side: Side) -> Taps {
    Taps::new(side.resized, |index| [(side.nearest(index), 1.0)])
}

fn linear_taps(side: Side) -> Taps {
    Taps::new(side.resized, |index| side.between(index).weights())
}

/// With half-pixel centres, taps outside the image are left out. Otherwise they repeat its edge.
fn cubic_taps(side: Side) -> Taps {
    /// TensorFlow looks weights up in a table with this many steps to a pixel.
    const STEPS: f32 = 1024.0;
    let is_centered = side.grid == PixelGrid::HalfPixel;
    Taps::new(side.resized, |index| {
        let position = side.position(index);
        let fraction = ((position - position.floor()) * STEPS).round_ties_even() / STEPS;
        let mut taps = [-1.0, 0.0, 1.0, 2.0].map(|offset: f32| {
            let pixel = position.floor() + offset;
            let weight = cubic(if is_centered { -0.5 } else { -0.75 }, (offset - fraction).abs());
            (side.clamp(pixel), if is_centered && side.clamp(pixel) as f32 != pixel { 0.0 } else { weight })
        });
        normalize(&mut taps);
        taps
    })
}

fn area_taps(side: Side) -> Taps {
    Taps::new(side.resized, |index| {
        let (start, end) = (side.position(index), side.position(index + 1));
        (start as usize..(end.ceil() as usize).max(start as usize + 1)).map(move |pixel| {
            let overlap = end.min(pixel as f32 + 1.0) - start.max(pixel as f32);
            (side.clamp(pixel as f32), if end > start { overlap / side.step() } else { 1.0 })
        })
    })
}

/// Calls `fill` with the image, the height within it, and the cells of each row of an output that is not empty.
fn for_each_row<T: Element, O: Element>(
    cx: &KernelContext<'_>,
    images: &[T],
    output: &mut [O],
    [batch, height, width, channels]: [usize; 4],
    fill: impl Fn(&[T], usize, &mut [O]) + Sync,
) {
    let image_len = images.len() / batch;
    for_each_chunk(&workers(cx), batch * height, width * (channels + 12), output, |rows, output| {
        for (row, output) in rows.zip(output.chunks_exact_mut(width * channels)) {
            fill(&images[row / height * image_len..][..image_len], row % height, output);
        }
    });
}

fn bilinear<T: Element + Copy + Into<f32>>(cx: &KernelContext<'_>, images: &Tensor, grid: PixelGrid) -> Result<Tensor> {
    let ([down, across], sizes @ [.., channels]) = plan(cx.input(0).shape(), cx.input(1), grid)?;
    let (mut output, row_len) = (Tensor::for_overwrite(DType::F32, sizes)?, across.original * channels);
    if output.is_empty() {
        return Ok(output);
    }
    let columns: Vec<Between> = (0..across.resized).map(|x| across.between(x)).collect();
    for_each_row::<T, f32>(cx, images.as_slice()?, output.as_mut_slice()?, sizes, |image, y, output| {
        let y = down.between(y);
        let rows = [y.low, y.high].map(|row| &image[row * row_len..][..row_len]);
        // With the commonest counts of channels known, the loop over them is unrolled.
        match channels {
            1 => output.chunks_exact_mut(1).zip(&columns).for_each(|(pixel, &x)| interpolate(rows, y, x, pixel)),
            3 => interpolate_rgb_row(rows, y, &columns, output),
            _ => output.chunks_exact_mut(channels).zip(&columns).for_each(|(pixel, &x)| interpolate(rows, y, x, pixel)),
        }
    });
    Ok(output)
}

fn nearest<T: Element>(cx: &KernelContext<'_>, grid: PixelGrid) -> Result<Tensor> {
    let ([down, across], sizes @ [.., channels]) = plan(cx.input(0).shape(), cx.input(1), grid)?;
    let mut output = Tensor::for_overwrite(cx.input(0).dtype(), sizes)?;
    if output.is_empty() {
        return Ok(output);
    }
    let starts: Vec<usize> = (0..across.resized).map(|x| across.nearest(x) * channels).collect();
    for_each_row::<T, T>(cx, cx.input(0).cells()?, output.cells_mut()?, sizes, |image, y, output| {
        let row = &image[down.nearest(y) * across.original * channels..];
        for (pixel, &start) in output.chunks_exact_mut(channels).zip(&starts) {
            pixel.clone_from_slice(&row[start..][..channels]);
        }
    });
    Ok(output)
}

/// How [`resize`] computes a pixel from those around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResizeMethod {
    /// Linearly from the nearest four.
    #[default]
    Bilinear,
    /// As a copy of the nearest. Only this method keeps the element type.
    Nearest,
    /// Cubically from the nearest sixteen.
    Bicubic,
    /// As the mean of those that it covers, which suits shrinking. It has no gradient.
    Area,
}

/// The rarely needed settings of [`resize_with`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ResizeOptions {
    method: ResizeMethod,
    grid: PixelGrid,
}

impl ResizeOptions {
    /// The default is [`Bilinear`](ResizeMethod::Bilinear).
    pub fn method(self, method: ResizeMethod) -> Self {
        ResizeOptions { method, ..self }
    }

    /// The default is [`HalfPixel`](PixelGrid::HalfPixel).
    pub fn grid(self, grid: PixelGrid) -> Self {
        ResizeOptions { grid, ..self }
    }
}

/// Resizes a batch of images, or one that is known to have rank 3, to `[height, width]`, bilinearly and as `float32`.
#[track_caller]
pub fn resize<'g>(images: Output<'g>, size: impl Operand<'g>) -> Output<'g> {
    resize_with(images, size, ResizeOptions::default())
}

/// [`resize`] by another method or grid.
#[track_caller]
pub fn resize_with<'g>(images: Output<'g>, size: impl Operand<'g>, options: ResizeOptions) -> Output<'g> {
    let is_single = images.shape().rank() == Some(3);
    let batch = if is_single { expand_dims(images, 0) } else { images };
    let is_centered = options.grid == PixelGrid::HalfPixel;
    let node = match options.method {
        ResizeMethod::Bilinear => batch.apply(&BILINEAR).attr("half_pixel_centers", is_centered),
        ResizeMethod::Nearest => batch.apply(&NEAREST).attr("half_pixel_centers", is_centered),
        ResizeMethod::Bicubic => batch.apply(&BICUBIC).attr("half_pixel_centers", is_centered),
        ResizeMethod::Area => batch.apply(&AREA),
    };
    let resized = node.input(size).attr("align_corners", options.grid == PixelGrid::AlignCorners).output();
    if is_single { squeeze(resized, &[0]) } else { resized }
}
