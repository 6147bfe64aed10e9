//! Convolutions and their gradients in XLA.

use hlo::{Value, Window};
use tensorweir_cpu::SpatialDim;

use super::conv::Conv;
use super::layout::PerDim;
use super::lower_windows::{are_few, exact_padding, taps, transposed_window, window};
use super::sliding::{listed_sizes, require_gradient_shape};
use crate::support::prelude::*;
use crate::support::reals::real_dtype;

pub(super) fn forward<'b>(cx: &Lowering<'_, 'b>, conv: &Conv) -> Result<Value<'b>> {
    let layout = conv.sliding.layout;
    let (x, w) = (layout.lower_read(operand(cx, 0), "the input")?, operand(cx, 1));
    let plan = Plan::new(conv, &x.shape(), &w.shape())?;
    let y = unless_empty([x, w], &plan.output, || {
        plan.slide(x, w.reshape(&plan.filter), plan.spatial.iter().map(window).collect(), plan.filter_layout())
    });
    Ok(layout.lower_write(y).convert(cx.output_dtype(0)))
}

pub(super) fn input_gradient<'b>(cx: &Lowering<'_, 'b>, conv: &Conv) -> Result<Value<'b>> {
    let layout = conv.sliding.layout;
    let (w, dy) = (operand(cx, 1), layout.lower_read(operand(cx, 2), "the gradient")?);
    let channels = w.shape().get(2).copied().unwrap_or_default();
    let sizes = conv.input_sizes(&listed_sizes(cx.constant(0)?)?, dy.shape()[0], channels)?;
    let plan = Plan::new(conv, &sizes, &w.shape())?;
    require_gradient_shape(&dy.shape(), &plan.output)?;
    let dx = unless_empty([dy, w], &sizes, || {
        let (rank, groups) = (plan.spatial.len(), plan.groups);
        let (window, inputs, outputs) = (&plan.filter[..rank], plan.filter[rank], plan.filter[rank + 1] / groups);
        // The groups move from the filter's outputs to its inputs, and then those two change roles.
        let order = Vec::from_iter((0..rank).chain([rank + 1, rank, rank + 2]));
        let w = w.reshape([window, &[inputs, groups, outputs]].concat()).transpose(&order);
        let w = w.reshape([window, &[groups * inputs, outputs]].concat()).reverse(&order[..rank]);
        plan.slide(dy, w, plan.spatial.iter().map(transposed_window).collect(), swapped(plan.filter_layout()))
    });
    Ok(layout.lower_write(dx).convert(cx.output_dtype(0)))
}

pub(super) fn filter_gradient<'b>(cx: &Lowering<'_, 'b>, conv: &Conv) -> Result<Value<'b>> {
    let (layout, sizes) = (conv.sliding.layout, listed_sizes(cx.constant(1)?)?);
    let (x, dy) = (layout.lower_read(operand(cx, 0), "the input")?, layout.lower_read(operand(cx, 2), "the gradient")?);
    let plan = Plan::new(conv, &x.shape(), &sizes)?;
    require_gradient_shape(&dy.shape(), &plan.output)?;
    let dw = unless_empty([x, dy], &sizes, || plan.correlate(x, dy).reshape(&sizes));
    Ok(dw.convert(cx.output_dtype(0)))
}

/// Integers are multiplied as reals, as the kernels do.
fn operand<'b>(cx: &Lowering<'_, 'b>, index: usize) -> Value<'b> {
    let value = cx.input(index);
    if value.dtype().is_float() { value } else { value.convert(real_dtype(value.dtype())) }
}

fn unless_empty<'b>([a, b]: [Value<'b>; 2], shape: &[usize], product: impl FnOnce() -> Value<'b>) -> Value<'b> {
    if a.is_empty() || b.is_empty() || shape.contains(&0) { a.like(0).broadcast_to(shape) } else { product() }
}

fn swapped(layout: hlo::Layout) -> hlo::Layout {
    hlo::Layout { outer: layout.channels, channels: layout.outer, ..layout }
}

/// A convolution with channels last. A depthwise one is a grouped one with a group for each input channel.
struct Plan {
    spatial: PerDim<SpatialDim>,
    groups: usize,
    /// With the input channels of one group, and all output channels.
    filter: Shape,
    output: Shape,
}

impl Plan {
    fn new(conv: &Conv, input: &[usize], filter: &Shape) -> Result<Plan> {
        let (sizes, output) = conv.plan(input, filter)?;
        let (spatial, groups) = (conv.sliding.spatial(input, filter)?, sizes.groups.max(1));
        let filter = [&filter[..spatial.len()], &[sizes.in_channels / groups, sizes.out_channels]].concat().into();
        Ok(Plan { spatial, groups, filter, output })
    }

    fn image_layout(&self) -> hlo::Layout {
        let rank = self.spatial.len();
        hlo::Layout { outer: 0, channels: rank + 1, spatial: (1..=rank).collect() }
    }

    fn filter_layout(&self) -> hlo::Layout {
        let rank = self.spatial.len();
        hlo::Layout { outer: rank, channels: rank + 1, spatial: (0..rank).collect() }
    }

    /// XLA's CPU backend runs a convolution for each group, which is slow where a group is one channel.
    fn goes_by_taps(&self, builder: &hlo::Builder) -> bool {
        let is_depthwise = self.groups > 1 && self.filter[self.spatial.len()] == 1;
        builder.is_for_cpu() && is_depthwise && are_few(&self.spatial)
    }

    fn factors<'b>(&self, images: Value<'b>, windows: &[Window]) -> Vec<Value<'b>> {
        let (images, windows) = (images.multiplicand().widened(), [&[Window::UNIT], windows, &[Window::UNIT]].concat());
        taps(images, &windows, images.like(0))
    }

    /// Splits the last axis into the groups and their channels, unless each has only one.
    fn split<'b>(&self, x: Value<'b>) -> Value<'b> {
        let (shape, last) = (x.shape(), x.rank().saturating_sub(1));
        match self.filter.last() == Some(&self.groups) {
            true => x,
            false => x.reshape([&shape[..last], &[self.groups, shape[last] / self.groups]].concat()),
        }
    }

    fn slide<'b>(&self, images: Value<'b>, w: Value<'b>, windows: Vec<Window>, of_filter: hlo::Layout) -> Value<'b> {
        let rank = self.spatial.len();
        if !self.goes_by_taps(images.builder()) {
            let layouts = [self.image_layout(), of_filter, self.image_layout()];
            let how = hlo::Convolution { layouts, windows, channel_groups: self.groups, batch_groups: 1 };
            return images.convolve(w, &how);
        }
        let (taps, channels) = (self.factors(images, &windows), w.shape()[of_filter.channels]);
        let rows = w.multiplicand().widened().reshape([taps.len(), self.filter[rank + 1]]);
        let product = |tap: usize| self.split(taps[tap]) * self.split(rows.at(0, tap));
        let sum = (1..taps.len()).fold(product(0), |sum, tap| sum + product(tap));
        let sum = if channels < self.filter[rank + 1] { sum.reduce(&[rank + 2], Reducer::Sum) } else { sum };
        sum.reshape([&taps[0].shape()[..=rank], &[channels]].concat())
    }

    /// The elements of the filter's gradient.
    fn correlate<'b>(&self, x: Value<'b>, dy: Value<'b>) -> Value<'b> {
        if self.goes_by_taps(x.builder()) {
            let (windows, pixels) = (Vec::from_iter(self.spatial.iter().map(window)), 0..=self.spatial.len());
            let (dy, pixels) = (self.split(dy.multiplicand().widened()), Vec::from_iter(pixels));
            let sum = |tap| (self.split(tap) * dy).reduce(&pixels, Reducer::Sum);
            return x.builder().stack(&Vec::from_iter(self.factors(x, &windows).into_iter().map(sum)), 0);
        }
        // The gradient is the filter here, and the batch is what is summed over.
        let of_gradient = |dim: &SpatialDim| Window {
            stride: dim.dilation,
            padding: exact_padding(dim),
            dilation: dim.stride,
            ..Window::UNIT
        };
        let layouts = [swapped(self.image_layout()), self.image_layout(), self.filter_layout()];
        let windows = self.spatial.iter().map(of_gradient).collect();
        x.convolve(dy, &hlo::Convolution { layouts, windows, channel_groups: 1, batch_groups: self.groups })
    }
}
