//! Cropping and resizing in XLA.

use hlo::Value;

use super::crop::{box_count, is_nearest};
use super::grid::{image_sizes, sides};
use crate::support::prelude::*;

/// Where the rows or the columns of each crop lie in its image. All broadcast to `[crops, height, width, 1]`.
struct Places<'b> {
    /// The pixels on either side.
    pixels: [Value<'b>; 2],
    /// The weight of the second.
    fraction: Value<'b>,
    is_inside: Value<'b>,
    /// How far along the box, from 0 to 1.
    progress: Value<'b>,
}

impl<'b> Places<'b> {
    fn mix(&self, [low, high]: [Value<'b>; 2]) -> Value<'b> {
        low + (high - low) * self.fraction
    }

    fn weight(&self, side: usize) -> Value<'b> {
        if side == 0 { 1.0 - self.fraction } else { self.fraction }
    }
}

struct Crops<'b> {
    owners: Value<'b>,
    places: [Places<'b>; 2],
    images: [usize; 4],
    shape: [usize; 4],
}

impl<'b> Crops<'b> {
    /// The boxes in input `first`, and their images' indices in the next.
    fn new(cx: &Lowering<'_, 'b>, first: usize, images: &Shape, size: [usize; 2]) -> Result<Self> {
        let (images, count) = (image_sizes(images)?, box_count(&cx.shape(first), &cx.shape(first + 1))?);
        let (boxes, owners) =
            (cx.input(first).reshape([count, 1, 1, 4]), cx.input(first + 1).reshape([count, 1, 1, 1]));
        cx.require(boxes.is_finite(), "boxes must be finite");
        let failure = error!(OutOfRange, "some box_ind is outside the range [0, {})", images[0]);
        cx.require_or(owners.ge(0) & owners.lt(images[0]), failure);
        let is_nearest = is_nearest(cx.setup())?;
        let places = [0, 1].map(|axis| {
            let [start, end] = [axis, axis + 2].map(|edge| boxes.narrow(3, edge..edge + 1));
            let (last, mut shape) = ((images[axis + 1] - 1) as f32, [1; 4]);
            shape[axis + 1] = size[axis];
            let (index, steps) = (cx.builder().iota(DType::F32, shape, axis + 1), size[axis] - 1);
            let (position, progress) = match steps {
                0 => (0.5 * (start + end) * last, index + 0.5),
                _ => (start * last + index * quotient((end - start) * last, steps), index / steps),
            };
            let is_inside = position.ge(0) & position.le(last);
            let position = is_inside.select(if is_nearest { position.round_away() } else { position }, 0);
            let pixels = [position.floor(), position.ceil()].map(|pixel| pixel.convert(DType::I32));
            Places { pixels, fraction: position - position.floor(), is_inside, progress }
        });
        Ok(Crops { owners, places, images, shape: [count, size[0], size[1], images[3]] })
    }

    /// Like `new`, with the size of the crops' gradient in input 0.
    fn for_gradient(cx: &Lowering<'_, 'b>, first: usize, images: &Shape) -> Result<Self> {
        let sizes @ [_, height, width, _] = image_sizes(&cx.shape(0))?;
        let crops = Crops::new(cx, first, images, [height, width])?;
        ensure!(sizes == crops.shape, InvalidArgument, "the gradient has shape {sizes:?}, not {:?}", crops.shape);
        Ok(crops)
    }

    fn is_inside(&self) -> Value<'b> {
        self.places[0].is_inside & self.places[1].is_inside
    }

    /// The image, row and column of one of the four pixels around each sample.
    fn corner(&self, down: usize, across: usize) -> Value<'b> {
        let shape = [self.shape[0], self.shape[1], self.shape[2], 1];
        let parts = [self.owners, self.places[0].pixels[down], self.places[1].pixels[across]];
        self.owners.builder().concatenate(&parts.map(|part| part.broadcast_to(shape)), 3)
    }

    fn corners_of(&self, images: Value<'b>) -> [[Value<'b>; 2]; 2] {
        [0, 1].map(|down| [0, 1].map(|across| images.take_nd(self.corner(down, across)).convert(DType::F32)))
    }
}

/// XLA multiplies by the reciprocal of a constant divisor, and that last bit can move a box's end out of its image.
/// Done as `float64`, the product rounds to the true quotient.
fn quotient(dividend: Value<'_>, divisor: usize) -> Value<'_> {
    (dividend.convert(DType::F64) / divisor).convert(DType::F32)
}

pub(super) fn crop<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let crops = Crops::new(cx, 1, &cx.shape(0), sides(cx.constant(3)?)?)?;
    let ([down, across], corners) = (&crops.places, crops.corners_of(cx.input(0)));
    let samples = if is_nearest(cx.setup())? { corners[0][0] } else { down.mix(corners.map(|row| across.mix(row))) };
    Ok(crops.is_inside().select(samples, cx.attr::<f32>("extrapolation_value")?))
}

pub(super) fn image_gradient<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let crops = Crops::for_gradient(cx, 1, &Shape::from_signed(&cx.ints(3)?)?)?;
    let ([y, x], gradient) = (&crops.places, crops.is_inside().select(cx.input(0), 0));
    let add = |sums: Value<'b>, [down, across]: [usize; 2]| {
        sums.scatter_nd(crops.corner(down, across), gradient * (y.weight(down) * x.weight(across)), |old, new| {
            old + new
        })
    };
    Ok([[0, 0], [0, 1], [1, 0], [1, 1]].into_iter().fold(cx.builder().zeros(DType::F32, crops.images), add))
}

pub(super) fn boxes_gradient<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let crops = Crops::for_gradient(cx, 2, &cx.shape(1))?;
    let weighed = |corner: Value<'b>| (corner * cx.input(0)).reduce_keeping(&[3], Reducer::Sum);
    let [[a, b], [c, d]] = crops.corners_of(cx.input(1)).map(|row| row.map(weighed));
    let slopes = [crops.places[1].mix([c - a, d - b]), crops.places[0].mix([b - a, d - c])];
    let edge = |edge: usize| {
        let (axis, progress) = (edge % 2, crops.places[edge % 2].progress);
        let shares = slopes[axis] * (crops.images[axis + 1] - 1) * if edge < 2 { 1.0 - progress } else { progress };
        crops.is_inside().select(shares, 0).reduce(&[1, 2], Reducer::Sum)
    };
    Ok(cx.builder().concatenate(&[0, 1, 2, 3].map(edge), 1))
}
