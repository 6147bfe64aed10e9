//! Colour spaces and adjustments in XLA.

use hlo::Value;

use crate::support::prelude::*;

/// The hue in turns, the largest channel, and how far below that the smallest lies.
#[derive(Clone, Copy)]
struct Color<'b> {
    hue: Value<'b>,
    value: Value<'b>,
    range: Value<'b>,
}

/// The larger number, or the other if one is NaN.
pub(super) fn larger<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    (a.gt(b) | b.ne(b)).select(a, b)
}

/// The smaller number, or the other if one is NaN.
pub(super) fn smaller<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    (a.lt(b) | b.ne(b)).select(a, b)
}

impl<'b> Color<'b> {
    fn of([red, green, blue]: [Value<'b>; 3]) -> Self {
        let value = larger(larger(red, green), blue);
        let range = value - smaller(smaller(red, green), blue);
        let by_largest = |[r, g, b]: [Value<'b>; 3]| red.eq(value).select(r, green.eq(value).select(g, b));
        let lead = by_largest([green - blue, blue - red, red - green]);
        let sixths = by_largest([green.lt(blue).select(red.like(6), 0), red.like(2), red.like(4)]);
        Color { hue: range.gt(0).select((lead / range + sixths) / 6, 0), value, range }
    }

    fn from_hsv([hue, saturation, value]: [Value<'b>; 3]) -> Self {
        Color { hue, value, range: saturation * value }
    }

    fn hsv(self) -> [Value<'b>; 3] {
        [self.hue, self.value.gt(0).select(self.range / self.value, 0), self.value]
    }

    fn rgb(self) -> [Value<'b>; 3] {
        let distance = |sixths: i32| (self.hue * 6 - sixths).abs();
        let shortfalls = [2.0 - distance(3), distance(2) - 1, distance(4) - 1];
        shortfalls.map(|shortfall| self.value - self.range * shortfall.gt(0).select(shortfall.min(1), 0))
    }
}

fn recolor<'b>(cx: &Lowering<'_, 'b>, change: impl FnOnce([Value<'b>; 3]) -> [Value<'b>; 3]) -> Result<Value<'b>> {
    let (images, shape) = (cx.wide(0), cx.shape(0));
    ensure!(shape.last() == Some(&3), InvalidArgument, "images {shape} must have 3 channels");
    let axis = shape.rank() - 1;
    Ok(cx.builder().stack(&change([0, 1, 2].map(|channel| images.at(axis, channel))), axis))
}

/// An input with one element, as a scalar that is not of half precision.
pub(super) fn scalar<'b>(cx: &Lowering<'_, 'b>, index: usize) -> Value<'b> {
    cx.wide(index).reshape(Shape::SCALAR)
}

pub(super) fn rgb_to_hsv<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    recolor(cx, |rgb| Color::of(rgb).hsv())
}

pub(super) fn hsv_to_rgb<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    recolor(cx, |hsv| Color::from_hsv(hsv).rgb())
}

pub(super) fn adjust_hue<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    recolor(cx, |rgb| {
        let color = Color::of(rgb);
        let turns = color.hue + scalar(cx, 1).convert(color.hue.dtype());
        Color { hue: turns - turns.floor(), ..color }.rgb()
    })
}

pub(super) fn adjust_saturation<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    recolor(cx, |rgb| {
        let [hue, saturation, value] = Color::of(rgb).hsv();
        Color::from_hsv([hue, (saturation * scalar(cx, 1).convert(hue.dtype())).clamp(0, 1), value]).rgb()
    })
}

pub(super) fn adjust_contrast<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (images, shape) = (cx.wide(0), cx.shape(0));
    let [.., height, width, _] = shape[..] else {
        bail!(InvalidArgument, "images must have at least rank 3, but have shape {shape}");
    };
    let means = images.reduce_keeping(&[shape.rank() - 3, shape.rank() - 2], Reducer::Sum) / (height * width);
    Ok((images - means) * scalar(cx, 1).convert(images.dtype()) + means)
}
