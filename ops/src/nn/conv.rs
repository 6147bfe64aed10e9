//! Convolutions in two and three dimensions, depthwise ones, and their gradient ops.

use tensorweir_cpu::{Convolution, SpatialDim, Windows};

use super::layout::{FORMAT_2D, FORMAT_3D, PerDim};
use super::lower_conv;
use super::sliding::{
    ANY_PADDING, EXPLICIT_PADDINGS, PADDING, Sliding, listed_sizes, require_gradient_shape, windowed_shape,
};
use crate::array::shape;
use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, real_kernel, widened};
use crate::support::steady::Steady;

pub(super) static OPS: &[&Op] = &[
    &CONV_2D,
    &CONV_2D_INPUT,
    &CONV_2D_FILTER,
    &CONV_3D,
    &CONV_3D_INPUT,
    &CONV_3D_FILTER,
    &DEPTHWISE,
    &DEPTHWISE_INPUT,
    &DEPTHWISE_FILTER,
];

const FLOAT: Attr = Attr::dtype("T", DTypes::FLOAT);
pub(crate) const STRIDES: Attr = Attr::ints("strides");
pub(crate) const DILATIONS_2D: Attr = Attr::ints_or("dilations", &[1; 4]);
pub(crate) const DILATIONS_3D: Attr = Attr::ints_or("dilations", &[1; 5]);
const ATTRS_2D: &[Attr] = &[
    Attr::dtype("T", DTypes::FLOAT.with(DType::I32)),
    STRIDES,
    Attr::flag("use_cudnn_on_gpu", true),
    ANY_PADDING,
    EXPLICIT_PADDINGS,
    FORMAT_2D,
    DILATIONS_2D,
];
const ATTRS_3D: &[Attr] = &[FLOAT, STRIDES, PADDING, FORMAT_3D, DILATIONS_3D];
const DEPTHWISE_ATTRS: &[Attr] = &[FLOAT, STRIDES, ANY_PADDING, EXPLICIT_PADDINGS, FORMAT_2D, DILATIONS_2D];

/// Padding is written out, so a huge dilation or padding around a small image is refused beyond this many elements.
const MOST_PADDED: f64 = (1 << 27) as f64;

pub(crate) static CONV_2D: Op = forward_op::<false>("Conv2D", ATTRS_2D);
pub(super) static CONV_2D_INPUT: Op = input_op::<false>("Conv2DBackpropInput", ATTRS_2D);
static CONV_2D_FILTER: Op = filter_op::<false>("Conv2DBackpropFilter", ATTRS_2D);

pub(crate) static CONV_3D: Op = forward_op::<false>("Conv3D", ATTRS_3D);
pub(super) static CONV_3D_INPUT: Op = input_op::<false>("Conv3DBackpropInputV2", &[])
    .inputs(&["input_sizes: Tshape", "filter: T", "out_backprop: T"])
    .attrs(&[FLOAT, STRIDES, PADDING, FORMAT_3D, DILATIONS_3D, Attr::dtype_or("Tshape", DTypes::INDEX, DType::I32)]);
static CONV_3D_FILTER: Op = filter_op::<false>("Conv3DBackpropFilterV2", ATTRS_3D);

pub(crate) static DEPTHWISE: Op = forward_op::<true>("DepthwiseConv2dNative", DEPTHWISE_ATTRS);
static DEPTHWISE_INPUT: Op = input_op::<true>("DepthwiseConv2dNativeBackpropInput", DEPTHWISE_ATTRS);
static DEPTHWISE_FILTER: Op = filter_op::<true>("DepthwiseConv2dNativeBackpropFilter", DEPTHWISE_ATTRS);

const fn forward_op<const IS_DEPTHWISE: bool>(name: &'static str, attrs: &'static [Attr]) -> Op {
    Op::new(name)
        .inputs(&["input: T", "filter: T"])
        .outputs(&["output: T"])
        .attrs(attrs)
        .shape(|cx| Conv::new(cx.attrs(), IS_DEPTHWISE)?.output_shape(cx.input(0), cx.input(1)))
        .kernel(|setup| {
            let (conv, filter) = (Conv::new(setup.attrs(), IS_DEPTHWISE)?, Steady::of(setup, 1));
            real_kernel!(setup, F => move |cx| conv.forward::<F>(cx, &filter))
        })
        .lowering(|cx| lower_conv::forward(cx, &Conv::new(cx.attrs(), IS_DEPTHWISE)?))
        .gradient(|cx| {
            let (sibling, [x, w, dy]) = (Siblings::of(cx, IS_DEPTHWISE)?, [cx.input(0), cx.input(1), cx.upstream(0)]);
            Ok(vec![cx.if_wanted(0, || sibling.input(x, w, dy)), cx.if_wanted(1, || sibling.filter(x, w, dy))])
        })
}

const fn input_op<const IS_DEPTHWISE: bool>(name: &'static str, attrs: &'static [Attr]) -> Op {
    forward_op::<IS_DEPTHWISE>(name, attrs)
        .inputs(&["input_sizes: int32", "filter: T", "out_backprop: T"])
        .shape(|cx| Conv::new(cx.attrs(), IS_DEPTHWISE)?.input_shape(cx))
        .kernel(|setup| {
            let conv = Conv::new(setup.attrs(), IS_DEPTHWISE)?;
            real_kernel!(setup, F => move |cx| conv.input_gradient::<F>(cx))
        })
        .lowering(|cx| lower_conv::input_gradient(cx, &Conv::new(cx.attrs(), IS_DEPTHWISE)?))
        .gradient(|cx| {
            let (sibling, [x, w, dy]) = (Siblings::of(cx, IS_DEPTHWISE)?, [cx.upstream(0), cx.input(1), cx.input(2)]);
            Ok(vec![
                Grad::Absent,
                cx.if_wanted(1, || sibling.filter(x, w, dy)),
                cx.if_wanted(2, || sibling.forward(x, w)),
            ])
        })
}

const fn filter_op<const IS_DEPTHWISE: bool>(name: &'static str, attrs: &'static [Attr]) -> Op {
    forward_op::<IS_DEPTHWISE>(name, attrs)
        .inputs(&["input: T", "filter_sizes: int32", "out_backprop: T"])
        .shape(|cx| {
            let rank = Conv::new(cx.attrs(), IS_DEPTHWISE)?.sliding.layout.rank;
            Ok(vec![cx.as_shape(1)?.merge(&PartialShape::of_rank(rank))?])
        })
        .kernel(|setup| {
            let conv = Conv::new(setup.attrs(), IS_DEPTHWISE)?;
            real_kernel!(setup, F => move |cx| conv.filter_gradient::<F>(cx))
        })
        .lowering(|cx| lower_conv::filter_gradient(cx, &Conv::new(cx.attrs(), IS_DEPTHWISE)?))
        .gradient(|cx| {
            let (sibling, [x, w, dy]) = (Siblings::of(cx, IS_DEPTHWISE)?, [cx.input(0), cx.upstream(0), cx.input(2)]);
            Ok(vec![
                cx.if_wanted(0, || sibling.input(x, w, dy)),
                Grad::Absent,
                cx.if_wanted(2, || sibling.forward(x, w)),
            ])
        })
}

/// Builds the three ops of one convolution, each of which has the other two as its gradients.
struct Siblings<'g> {
    node: Operation<'g>,
    ops: [&'static Op; 3],
}

impl<'g> Siblings<'g> {
    fn of(cx: &GradientContext<'g>, is_depthwise: bool) -> Result<Siblings<'g>> {
        let ops = match cx.attr::<Vec<i64>>("strides")?.len() {
            _ if is_depthwise => [&DEPTHWISE, &DEPTHWISE_INPUT, &DEPTHWISE_FILTER],
            5 => [&CONV_3D, &CONV_3D_INPUT, &CONV_3D_FILTER],
            _ => [&CONV_2D, &CONV_2D_INPUT, &CONV_2D_FILTER],
        };
        Ok(Siblings { node: cx.node(), ops })
    }

    fn forward(&self, x: Output<'g>, w: Output<'g>) -> Output<'g> {
        x.apply(self.ops[0]).input(w).attrs_like(self.node).output()
    }

    fn input(&self, x: Output<'g>, w: Output<'g>, dy: Output<'g>) -> Output<'g> {
        shape(x).apply(self.ops[1]).input(w).input(dy).attrs_like(self.node).output()
    }

    fn filter(&self, x: Output<'g>, w: Output<'g>, dy: Output<'g>) -> Output<'g> {
        x.apply(self.ops[2]).input(shape(w)).input(dy).attrs_like(self.node).output()
    }
}

pub(super) struct Conv {
    pub sliding: Sliding,
    is_depthwise: bool,
}

impl Conv {
    fn new(attrs: &Attrs, is_depthwise: bool) -> Result<Conv> {
        let sliding = Sliding::new(attrs, &attrs.get::<Vec<i64>>("strides")?)?;
        let stride = sliding.strides[sliding.layout.rank - 1];
        ensure!(stride == 1, Unimplemented, "strides must be 1 for the channels, not {stride}");
        Ok(Conv { sliding, is_depthwise })
    }

    /// How many groups the input's channels fall into.
    fn groups(&self, channels: usize, filter_in: usize, filter_out: usize) -> Result<usize> {
        let groups = channels.checked_div(filter_in).filter(|&groups| groups > 0 && groups * filter_in == channels);
        let groups = match groups {
            Some(1) if self.is_depthwise => Some(channels),
            _ if self.is_depthwise => (channels == filter_in).then_some(0),
            groups => groups.filter(|&groups| filter_out.is_multiple_of(groups)),
        };
        groups.ok_or_else(|| {
            error!(
                InvalidArgument,
                "a filter from {filter_in} to {filter_out} channels does not fit {channels} channels"
            )
        })
    }

    fn output_shape(&self, input: &PartialShape, filter: &PartialShape) -> Result<Vec<PartialShape>> {
        let layout = self.sliding.layout;
        let (input, filter) = (layout.dims(input, "the input")?, filter.merge(&PartialShape::of_rank(layout.rank))?);
        let (channels, filter_in, filter_out) = (input[layout.rank - 1], filter.dim(-2), filter.dim(-1));
        if let Some((channels, filter_in)) = channels.get().zip(filter_in.get()) {
            self.groups(channels, filter_in, filter_out.get().unwrap_or(channels))?;
        }
        let out_channels = if self.is_depthwise { channels.merge(filter_in)? * filter_out } else { filter_out };
        Ok(vec![self.sliding.output_shape(&input, filter.dims().unwrap_or_default(), out_channels)?])
    }

    /// The sizes of the input with channels last, from all of them or from just a height and a width.
    pub fn input_sizes<T: Copy>(&self, sizes: &[T], batch: T, channels: T) -> Result<PerDim<T>> {
        match *sizes {
            [height, width] if self.sliding.layout.rank == 4 => {
                Ok(PerDim::from_slice(&[batch, height, width, channels]))
            }
            _ => self.sliding.layout.channels_last(sizes, "input_sizes"),
        }
    }

    fn input_shape(&self, cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
        let (layout, sizes) = (self.sliding.layout, cx.as_shape(0)?);
        let batch = layout.dims(cx.input(2), "the gradient")?[0];
        let sizes = sizes.dims().unwrap_or(&[Dim::UNKNOWN; 5][..layout.rank]);
        let mut dims = self.input_sizes(sizes, batch, cx.input(1).dim(-2))?;
        dims[0] = dims[0].merge(batch)?;
        Ok(vec![PartialShape::new(layout.arranged(dims))])
    }

    /// The convolution of an input with channels last, and the shape of its output.
    pub fn plan(&self, input: &[usize], filter: &Shape) -> Result<(Convolution, Shape)> {
        let rank = self.sliding.layout.rank;
        ensure!(filter.rank() == rank, InvalidArgument, "the filter must have rank {rank}, but has shape {filter}");
        let (batch, in_channels, filter_out) = (input[0], input[rank - 1], filter[rank - 1]);
        let groups = self.groups(in_channels, filter[rank - 2], filter_out)?;
        let out_channels = if self.is_depthwise { in_channels * filter_out } else { filter_out };
        let spatial = self.sliding.spatial(input, filter)?;
        let volume = |size: fn(&SpatialDim) -> usize| spatial.iter().map(|dim| size(dim) as f64).product::<f64>();
        let padded = volume(|dim| dim.input + dim.padding[0] + dim.padding[1] + dim.reach());
        let is_modest = padded * in_channels.max(out_channels) as f64 <= MOST_PADDED
            || padded <= 64.0 * volume(|dim| dim.input.max(dim.window));
        ensure!(is_modest, ResourceExhausted, "the padding or dilation is too large for an input of shape {input:?}");
        let convolution = Convolution { windows: Windows::new(batch, &spatial), in_channels, out_channels, groups };
        Ok((convolution, windowed_shape(batch, &spatial, out_channels)))
    }

    fn forward<F: Real>(&self, cx: &KernelContext<'_>, filter: &Steady) -> Result<Tensor> {
        let (workers, layout) = (workers(cx), self.sliding.layout);
        let (x, w) = (layout.read::<F>(&workers, cx.input(0), "the input")?, widened::<F>(&workers, cx.input(1))?);
        let (convolution, shape) = self.plan(x.shape(), w.shape())?;
        let mut y = Tensor::for_overwrite(F::DTYPE, shape)?;
        let prepared = filter.prepared(cx.input(1));
        convolution.forward_prepared::<F>(
            &workers,
            x.as_slice()?,
            w.as_slice()?,
            prepared.as_deref(),
            y.as_mut_slice()?,
        );
        layout.write(&workers, y, cx.input(0).dtype())
    }

    fn input_gradient<F: Real>(&self, cx: &KernelContext<'_>) -> Result<Tensor> {
        let (workers, layout) = (workers(cx), self.sliding.layout);
        let (w, dy) = (widened::<F>(&workers, cx.input(1))?, layout.read::<F>(&workers, cx.input(2), "the gradient")?);
        let channels = w.shape().get(2).copied().unwrap_or_default();
        let sizes = self.input_sizes(&listed_sizes(cx.input(0))?, dy.shape()[0], channels)?;
        let (convolution, shape) = self.plan(&sizes, w.shape())?;
        require_gradient_shape(dy.shape(), &shape)?;
        let mut dx = Tensor::for_overwrite(F::DTYPE, &sizes[..])?;
        convolution.input_gradient::<F>(&workers, w.as_slice()?, dy.as_slice()?, dx.as_mut_slice()?);
        layout.write(&workers, dx, cx.input(1).dtype())
    }

    fn filter_gradient<F: Real>(&self, cx: &KernelContext<'_>) -> Result<Tensor> {
        let (workers, layout, sizes) = (workers(cx), self.sliding.layout, listed_sizes(cx.input(1))?);
        let x = layout.read::<F>(&workers, cx.input(0), "the input")?;
        let dy = layout.read::<F>(&workers, cx.input(2), "the gradient")?;
        let (convolution, shape) = self.plan(x.shape(), &sizes)?;
        require_gradient_shape(dy.shape(), &shape)?;
        let mut dw = Tensor::for_overwrite(F::DTYPE, sizes)?;
        convolution.filter_gradient::<F>(&workers, x.as_slice()?, dy.as_slice()?, dw.as_mut_slice()?);
        narrowed(&workers, dw, cx.input(0).dtype())
    }
}
