//! The builders of convolutions.

use tensorweir_core::NodeBuilder;

use super::conv::{CONV_2D, CONV_2D_INPUT, CONV_3D, CONV_3D_INPUT, DEPTHWISE};
use super::layout::{DataFormat, Layout};
use super::sliding::{Padding, Spatial, sizes_attr, slide};
use crate::array::{expand_dims, squeeze};
use crate::support::prelude::*;

/// The rarely needed settings of a convolution over `N` spatial dimensions.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ConvOptions<const N: usize = 2> {
    dilation: Spatial<N>,
    format: DataFormat,
}

impl<const N: usize> Default for ConvOptions<N> {
    fn default() -> Self {
        ConvOptions { dilation: 1.into(), format: DataFormat::default() }
    }
}

impl<const N: usize> ConvOptions<N> {
    /// The distance between the pixels that neighbouring taps of the filter read. The default is 1.
    pub fn dilation(self, dilation: impl Into<Spatial<N>>) -> Self {
        ConvOptions { dilation: dilation.into(), ..self }
    }

    /// Where the input and the output have their channels. The default is last.
    pub fn data_format(self, format: DataFormat) -> Self {
        ConvOptions { format, ..self }
    }

    #[track_caller]
    fn finish<'g>(self, node: NodeBuilder<'g>, stride: Spatial<N>, padding: Padding) -> Output<'g> {
        let layout = Layout { format: self.format, rank: N + 2 };
        slide(node, layout, &stride.0, padding).attr("dilations", sizes_attr(layout, &self.dilation.0)).output()
    }
}

/// Defines a builder, and the form of it that takes options.
macro_rules! with_options {
    ($(#[$doc:meta])* $plain:ident, $with:ident<$n:literal>($x:ident, $($operand:ident),+) $build:expr) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $plain<'g>(
            $x: Output<'g>,
            $($operand: impl Operand<'g>,)+
            stride: impl Into<Spatial<$n>>,
            padding: Padding,
        ) -> Output<'g> {
            $with($x, $($operand,)+ stride, padding, ConvOptions::default())
        }

        #[doc = concat!("[`", stringify!($plain), "`] with a dilation or another data format.")]
        #[track_caller]
        pub fn $with<'g>(
            $x: Output<'g>,
            $($operand: impl Operand<'g>,)+
            stride: impl Into<Spatial<$n>>,
            padding: Padding,
            options: ConvOptions<$n>,
        ) -> Output<'g> {
            let build = $build;
            $x.graph().as_caller(|| build(stride.into(), padding, options))
        }
    };
}

with_options! {
    /// Slides `filter`, `[width, in, out]`, along `x`, `[batch, width, in]`.
    conv1d, conv1d_with<1>(x, filter) |stride: Spatial<1>, padding, options: ConvOptions<1>| {
        let height_axis = if options.format == DataFormat::ChannelsLast { 1 } else { 2 };
        let options = ConvOptions::default().dilation([1, options.dilation.0[0]]).data_format(options.format);
        let (x, filter) = (expand_dims(x, height_axis), expand_dims(x.alike(filter), 0));
        squeeze(conv2d_with(x, filter, [1, stride.0[0]], padding, options), &[height_axis])
    }
}

with_options! {
    /// Slides `filter`, `[height, width, in, out]`, over `x`, `[batch, height, width, in]`, without flipping it.
    ///
    /// If `x` has a multiple of the filter's input channels, each such group makes its share of the output channels.
    conv2d, conv2d_with<2>(x, filter) |stride, padding, options: ConvOptions| {
        options.finish(x.apply(&CONV_2D).input(filter), stride, padding)
    }
}

with_options! {
    /// Slides `filter`, `[depth, height, width, in, out]`, through `x`, `[batch, depth, height, width, in]`.
    conv3d, conv3d_with<3>(x, filter) |stride, padding, options: ConvOptions<3>| {
        options.finish(x.apply(&CONV_3D).input(filter), stride, padding)
    }
}

with_options! {
    /// The transpose of the [`conv2d`] that takes `output_shape` to the shape of `x`. It enlarges images.
    ///
    /// `filter` is `[height, width, out, in]`.
    conv2d_transpose, conv2d_transpose_with<2>(x, filter, output_shape) |stride, padding, options: ConvOptions| {
        options.finish(x.graph().node(&CONV_2D_INPUT).input(output_shape).input(filter).input(x), stride, padding)
    }
}

with_options! {
    /// The transpose of the [`conv3d`] that takes `output_shape` to the shape of `x`.
    conv3d_transpose, conv3d_transpose_with<3>(x, filter, output_shape) |stride, padding, options: ConvOptions<3>| {
        options.finish(x.graph().node(&CONV_3D_INPUT).input(output_shape).input(filter).input(x), stride, padding)
    }
}

with_options! {
    /// Filters each channel by itself. `filter` is `[height, width, in, multiplier]`, for `in * multiplier` outputs.
    depthwise_conv2d, depthwise_conv2d_with<2>(x, filter) |stride, padding, options: ConvOptions| {
        options.finish(x.apply(&DEPTHWISE).input(filter), stride, padding)
    }
}

with_options! {
    /// A [`depthwise_conv2d`], whose channels are then mixed by `pointwise`, `[1, 1, in * multiplier, out]`.
    separable_conv2d, separable_conv2d_with<2>(x, depthwise, pointwise) |stride: Spatial<2>, padding, options| {
        let filtered = depthwise_conv2d_with(x, depthwise, stride, padding, options);
        conv2d_with(filtered, pointwise, 1, Padding::Valid, options.dilation(1))
    }
}
