//! Cutting boxes out of images, all at one size.

use tensorweir_cpu::for_each_chunk;

use super::grid::{Between, image_sizes, interpolate, sides, sized_shape};
use super::lower_crop;
use super::resize::ResizeMethod;
use super::taps::add_weighted;
use crate::array::shape;
use crate::support::prelude::*;
use crate::support::reals::{narrowed, widened};

pub(super) static OPS: &[&Op] = &[&CROP, &IMAGE_GRAD, &BOXES_GRAD];

const NUMBER: Attr = Attr::dtype("T", DTypes::NUMBER);
const METHOD: Attr = Attr::choice_or("method", &["bilinear", "nearest"], "bilinear");

static CROP: Op = Op::new("CropAndResize")
    .inputs(&["image: T", "boxes: float32", "box_ind: int32", "crop_size: int32"])
    .outputs(&["crops: float32"])
    .attrs(&[NUMBER, METHOD, Attr::float_or("extrapolation_value", 0.0)])
    .shape(|cx| sized_shape(cx, cx.input(2).element_count(), 3))
    .kernel(|setup| {
        let (is_nearest, outside) = (is_nearest(setup)?, setup.attr("extrapolation_value")?);
        Ok(Kernel::single(move |cx| crop(cx, is_nearest, outside)))
    })
    .lowering(lower_crop::crop)
    .gradient(|cx| {
        let (upstream, [image, boxes, owners]) = (cx.upstream(0), [0, 1, 2].map(|index| cx.input(index)));
        let of_image =
            || upstream.apply(&IMAGE_GRAD).input(boxes).input(owners).input(shape(image)).attrs_like(cx.node());
        let of_boxes = || upstream.apply(&BOXES_GRAD).input(image).input(boxes).input(owners).output();
        Ok(vec![cx.if_wanted(0, || of_image().output()), cx.if_wanted(1, of_boxes)])
    });

static IMAGE_GRAD: Op = Op::new("CropAndResizeGradImage")
    .inputs(&["grads: float32", "boxes: float32", "box_ind: int32", "image_size: int32"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::FLOAT), METHOD])
    .shape(|cx| Ok(vec![cx.as_shape(3)?.merge(&PartialShape::of_rank(4))?]))
    .kernel(|setup| {
        let (is_nearest, dtype) = (is_nearest(setup)?, setup.attr("T")?);
        Ok(Kernel::single(move |cx| narrowed(&workers(cx), image_gradient(cx, is_nearest)?, dtype)))
    })
    .lowering(lower_crop::image_gradient);

static BOXES_GRAD: Op = Op::new("CropAndResizeGradBoxes")
    .inputs(&["grads: float32", "image: T", "boxes: float32", "box_ind: int32"])
    .outputs(&["output: float32"])
    .attrs(&[NUMBER, Attr::choice_or("method", &["bilinear"], "bilinear")])
    .shape(|cx| Ok(vec![PartialShape::new([cx.input(3).element_count(), 4.into()])]))
    .kernel(|_| Ok(Kernel::single(|cx| boxes_gradient(cx))))
    .lowering(lower_crop::boxes_gradient);

pub(super) fn is_nearest(setup: &KernelSetup<'_>) -> Result<bool> {
    Ok(setup.attr::<Bytes>("method")? == "nearest")
}

pub(super) fn box_count(boxes: &Shape, owners: &Shape) -> Result<usize> {
    let count = owners.element_count()?;
    let fits = (*boxes == [count, 4] && owners.rank() == 1) || (boxes.contains(&0) && count == 0);
    ensure!(fits, InvalidArgument, "boxes {boxes} and box_ind {owners} must be [n, 4] and [n]");
    Ok(count)
}

struct Crops<'a> {
    boxes: &'a [[f32; 4]],
    /// The image of each box.
    owners: &'a [i32],
    images: [usize; 4],
    size: [usize; 2],
    is_nearest: bool,
}

impl<'a> Crops<'a> {
    /// The boxes in input `first`, and their images' indices in the next.
    fn new(
        cx: &'a KernelContext<'_>,
        first: usize,
        images: &Shape,
        size: [usize; 2],
        is_nearest: bool,
    ) -> Result<Self> {
        let (boxes, owners, images) = (cx.input(first), cx.input(first + 1), image_sizes(images)?);
        box_count(boxes.shape(), owners.shape())?;
        let (boxes, owners) = (boxes.as_slice::<f32>()?, owners.as_slice::<i32>()?);
        ensure!(boxes.iter().all(|edge| edge.is_finite()), InvalidArgument, "boxes must be finite");
        if let Some(owner) = owners.iter().find(|&&owner| !usize::try_from(owner).is_ok_and(|owner| owner < images[0]))
        {
            bail!(OutOfRange, "box_ind {owner} is outside the range [0, {})", images[0]);
        }
        Ok(Crops { boxes: boxes.as_chunks().0, owners, images, size, is_nearest })
    }

    /// Like `new`, with the size of the crops' gradient in input 0.
    fn for_gradient(cx: &'a KernelContext<'_>, first: usize, images: &Shape, is_nearest: bool) -> Result<Self> {
        let sizes @ [_, height, width, _] = image_sizes(cx.input(0).shape())?;
        let crops = Crops::new(cx, first, images, [height, width], is_nearest)?;
        ensure!(sizes == crops.shape(), InvalidArgument, "the gradient has shape {sizes:?}, not {:?}", crops.shape());
        Ok(crops)
    }

    fn shape(&self) -> [usize; 4] {
        [self.boxes.len(), self.size[0], self.size[1], self.images[3]]
    }

    /// Where a row (axis 0) or column of a crop lies in its image, unless that is outside.
    fn locate(&self, crop: usize, axis: usize, index: usize) -> Option<Between> {
        let (start, end, side) = (self.boxes[crop][axis], self.boxes[crop][axis + 2], self.images[axis + 1]);
        let last = (side - 1) as f32;
        let position = match self.size[axis] {
            1 => 0.5 * (start + end) * last,
            size => start * last + index as f32 * ((end - start) * last / (size - 1) as f32),
        };
        (0.0..=last)
            .contains(&position)
            .then(|| Between::at(if self.is_nearest { position.round() } else { position }, side))
    }

    /// Calls `visit` with the row and column of each pixel of a crop that lies inside its image, and where it lies.
    fn for_each_sample(&self, crop: usize, mut visit: impl FnMut([usize; 2], Between, Between)) {
        let inside =
            |axis| (0..self.size[axis]).filter_map(move |index| Some((index, self.locate(crop, axis, index)?)));
        let columns: Vec<_> = inside(1).collect();
        for (row, y) in inside(0) {
            columns.iter().for_each(|&(column, x)| visit([row, column], y, x));
        }
    }

    /// The offset of a pixel of a crop's image.
    fn source(&self, crop: usize, y: usize, x: usize) -> usize {
        ((self.owners[crop] as usize * self.images[1] + y) * self.images[2] + x) * self.images[3]
    }

    /// The offset of a pixel of a crop.
    fn target(&self, crop: usize, [row, column]: [usize; 2]) -> usize {
        ((crop * self.size[0] + row) * self.size[1] + column) * self.images[3]
    }
}

fn crop(cx: &KernelContext<'_>, is_nearest: bool, outside: f32) -> Result<Tensor> {
    let crops = Crops::new(cx, 1, cx.input(0).shape(), sides(cx.input(3))?, is_nearest)?;
    let (images, channels) = (widened::<f32>(&workers(cx), cx.input(0))?, crops.images[3]);
    let images = images.as_slice::<f32>()?;
    Tensor::build(crops.shape(), |output: &mut [f32]| {
        let count = if output.is_empty() { 0 } else { crops.boxes.len() };
        for_each_chunk(&workers(cx), count, 8 * (output.len() / count.max(1)), output, |range, output| {
            output.fill(outside);
            for (local, crop) in range.enumerate() {
                crops.for_each_sample(crop, |at, y, x| {
                    let (rows, pixel) = ([y.low, y.high], &mut output[crops.target(local, at)..][..channels]);
                    match is_nearest {
                        true => pixel.copy_from_slice(&images[crops.source(crop, y.low, x.low)..][..channels]),
                        false => interpolate(rows.map(|row| &images[crops.source(crop, row, 0)..]), y, x, pixel),
                    }
                });
            }
        });
    })
}

fn image_gradient(cx: &KernelContext<'_>, is_nearest: bool) -> Result<Tensor> {
    let mut output = Tensor::try_zeros(DType::F32, Shape::from_signed(&cx.input(3).to_i64s()?)?)?;
    let (crops, gradient) = (Crops::for_gradient(cx, 1, output.shape(), is_nearest)?, cx.input(0).as_slice::<f32>()?);
    let [batch, height, width, channels] = crops.images;
    if gradient.is_empty() {
        return Ok(output);
    }
    for_each_chunk(
        &workers(cx),
        batch,
        16 * gradient.len() / batch,
        output.as_mut_slice::<f32>()?,
        |images, output| {
            let start = images.start * height * width * channels;
            for crop in (0..crops.boxes.len()).filter(|&crop| images.contains(&(crops.owners[crop] as usize))) {
                crops.for_each_sample(crop, |at, y, x| {
                    let gradient = &gradient[crops.target(crop, at)..][..channels];
                    for ((y, down), (x, across)) in y.weights().into_iter().flat_map(|y| x.weights().map(|x| (y, x))) {
                        add_weighted(&mut output[crops.source(crop, y, x) - start..], gradient, down * across);
                    }
                });
            }
        },
    );
    Ok(output)
}

fn boxes_gradient(cx: &KernelContext<'_>) -> Result<Tensor> {
    let (crops, images) =
        (Crops::for_gradient(cx, 2, cx.input(1).shape(), false)?, widened::<f32>(&workers(cx), cx.input(1))?);
    let (gradient, images, count) = (cx.input(0).as_slice::<f32>()?, images.as_slice::<f32>()?, crops.boxes.len());
    let mut output = Tensor::try_zeros(DType::F32, [count, 4])?;
    if gradient.is_empty() {
        return Ok(output);
    }
    for_each_chunk(&workers(cx), count, 16 * gradient.len() / count, output.as_mut_slice::<f32>()?, |range, output| {
        for (crop, edges) in range.zip(output.chunks_exact_mut(4)) {
            crops.for_each_sample(crop, |at, y, x| {
                let gradient = &gradient[crops.target(crop, at)..][..crops.images[3]];
                let corner =
                    |y, x| gradient.iter().zip(&images[crops.source(crop, y, x)..]).map(|(g, v)| g * v).sum::<f32>();
                let [[a, b], [c, d]] = [y.low, y.high].map(|y| [corner(y, x.low), corner(y, x.high)]);
                for (axis, slope) in [x.mix(c - a, d - b), y.mix(b - a, d - c)].into_iter().enumerate() {
                    let along =
                        if crops.size[axis] == 1 { 0.5 } else { at[axis] as f32 / (crops.size[axis] - 1) as f32 };
                    let slope = slope * (crops.images[axis + 1] - 1) as f32;
                    edges[axis] += slope * (1.0 - along);
                    edges[axis + 2] += slope * along;
                }
            });
        }
    });
    Ok(output)
}

/// The rarely needed settings of [`crop_and_resize_with`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CropOptions {
    method: ResizeMethod,
    outside: f32,
}

impl CropOptions {
    /// [`Bilinear`](ResizeMethod::Bilinear), which is the default, or [`Nearest`](ResizeMethod::Nearest).
    pub fn method(self, method: ResizeMethod) -> Self {
        CropOptions { method, ..self }
    }

    /// The value of pixels outside the image. The default is 0.
    pub fn extrapolation_value(self, outside: f32) -> Self {
        CropOptions { outside, ..self }
    }
}

/// Cuts each of `boxes` out of the image with the index in `box_images`, and resizes it to `[height, width]`.
///
/// A box is `[top, left, bottom, right]`, where 0 and 1 are the centres of the outermost pixels. Crops are `float32`.
#[track_caller]
pub fn crop_and_resize<'g>(
    images: Output<'g>,
    boxes: impl Operand<'g>,
    box_images: impl Operand<'g>,
    size: impl Operand<'g>,
) -> Output<'g> {
    crop_and_resize_with(images, boxes, box_images, size, CropOptions::default())
}

/// [`crop_and_resize`] with options.
#[track_caller]
pub fn crop_and_resize_with<'g>(
    images: Output<'g>,
    boxes: impl Operand<'g>,
    box_images: impl Operand<'g>,
    size: impl Operand<'g>,
    options: CropOptions,
) -> Output<'g> {
    let node = images.apply(&CROP).input(boxes).input(box_images).input(size);
    let method = format!("{:?}", options.method).to_lowercase();
    node.attr("method", method).attr("extrapolation_value", options.outside).output()
}
