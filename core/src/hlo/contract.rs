//! Matrix products and convolutions.
//!
//! Floats of half precision are multiplied as they are and added up as `float32`, which the result then is.

use super::reduce::{padding_attr, window_attr};
use super::shaping::are_distinct_axes;
use super::types::joined;
use super::{Type, Value, Window};
use crate::{DType, Shape};

/// Which axis of one of a convolution's tensors is which.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The batch of the input and the output, or the input channels of the filter.
    pub outer: usize,
    /// The channels of the input and the output, or the output channels of the filter.
    pub channels: usize,
    /// The axes that the window moves along.
    pub spatial: Vec<usize>,
}

/// All about a convolution but its operands.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// The layouts of the input, the filter and the output.
    pub layouts: [Layout; 3],
    /// One for each spatial axis. Their sizes are taken from the filter.
    pub windows: Vec<Window>,
    /// The number of groups that the input's channels are split into.
    pub channel_groups: usize,
    /// The number of groups that the batch is split into, as a grouped filter's gradient needs.
    pub batch_groups: usize,
}

impl Layout {
    fn spelt(&self, [outer, channels]: [&str; 2]) -> String {
        let name = |axis: usize| match self.spatial.iter().position(|&own| own == axis) {
            Some(position) => position.to_string(),
            None => (if axis == self.outer { outer } else { channels }).to_owned(),
        };
        format!("[{}]", joined((0..self.spatial.len() + 2).map(name)))
    }

    fn fits(&self, rank: usize, spatial_rank: usize) -> bool {
        let axes = [&[self.outer, self.channels], &self.spatial[..]].concat();
        self.spatial.len() == spatial_rank && axes.len() == rank && are_distinct_axes(&axes, rank)
    }
}

impl<'b> Value<'b> {
    /// The product with `other`, summed over the pairs of axes in `contracted`. The result has the `batch` axes, then
    /// the other axes of this value, then those of `other`.
    pub fn dot(self, other: Value<'b>, batch: [&[usize]; 2], contracted: [&[usize]; 2]) -> Value<'b> {
        let shapes = [self.shape(), other.shape()];
        let paired = [0, 1].map(|side| [batch[side], contracted[side]].concat());
        let sizes = |side: usize| paired[side].iter().map(|&axis| shapes[side][axis]).collect::<Vec<_>>();
        if ![0, 1].iter().all(|&side| are_distinct_axes(&paired[side], shapes[side].rank())) || sizes(0) != sizes(1) {
            return self.builder.refuse(format_args!("cannot multiply {} by {}", shapes[0], shapes[1]));
        }
        let (shapes, paired) = (&shapes, &paired);
        let free = |side: usize| {
            (0..shapes[side].rank())
                .filter(move |axis| !paired[side].contains(axis))
                .map(move |axis| shapes[side][axis])
        };
        let shape = batch[0].iter().map(|&axis| shapes[0][axis]).chain(free(0)).chain(free(1)).collect();
        let [left_batch, right_batch, left, right] = [batch[0], batch[1], contracted[0], contracted[1]].map(joined);
        let attrs = format!(
            "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{left_batch}], rhs_batching_dimensions = \
             [{right_batch}], lhs_contracting_dimensions = [{left}], rhs_contracting_dimensions = [{right}]>"
        );
        self.multiply("stablehlo.dot_general", other, &attrs, shape)
    }

    /// The convolution with `filter`, which is not flipped.
    pub fn convolve(self, filter: Value<'b>, how: &Convolution) -> Value<'b> {
        let Convolution { layouts: [of_input, of_filter, of_output], windows, channel_groups, batch_groups } = how;
        let (input_shape, filter_shape) = (self.shape(), filter.shape());
        let ranks = [input_shape.rank(), filter_shape.rank(), input_shape.rank()];
        let fits = how.layouts.iter().zip(ranks).all(|(layout, rank)| layout.fits(rank, windows.len()))
            && input_shape[of_input.channels] == filter_shape[of_filter.outer] * channel_groups
            && filter_shape[of_filter.channels].is_multiple_of(channel_groups * batch_groups);
        if !fits {
            return self.builder.refuse(format_args!("cannot convolve {input_shape} with {filter_shape}"));
        }
        let mut shape = input_shape.clone();
        shape[of_output.outer] = input_shape[of_input.outer] / (*batch_groups).max(1);
        shape[of_output.channels] = filter_shape[of_filter.channels];
        for (axis, window) in windows.iter().enumerate() {
            let window = Window { size: filter_shape[of_filter.spatial[axis]], ..*window };
            shape[of_output.spatial[axis]] = window.positions(input_shape[of_input.spatial[axis]]);
        }
        let attrs = format!(
            "dimension_numbers = #stablehlo.conv<{}x{}->{}>, window_strides = {}, padding = {}, lhs_dilation = {}, \
             rhs_dilation = {}, feature_group_count = {channel_groups} : i64, batch_group_count = {batch_groups} : i64",
            of_input.spelt(["b", "f"]),
            of_filter.spelt(["i", "o"]),
            of_output.spelt(["b", "f"]),
            window_attr(windows, |window| window.stride),
            padding_attr(windows),
            window_attr(windows, |window| window.input_dilation),
            window_attr(windows, |window| window.dilation),
        );
        self.multiply("stablehlo.convolution", filter, &attrs, shape)
    }

    /// This value as products and convolutions take it, which is rounded under the `bfloat16` policy.
    pub fn multiplicand(self) -> Value<'b> {
        if self.builder.multiplies_in_bfloat16 && self.dtype() == DType::F32 { self.convert(DType::BF16) } else { self }
    }

    fn multiply(self, name: &str, other: Value<'b>, attrs: &str, shape: Shape) -> Value<'b> {
        let builder = self.builder;
        let operands = [self, other].map(Value::multiplicand);
        // A TPU would otherwise round `float32` operands without being asked to.
        let (dtype, precision) = match operands[0].dtype() {
            DType::BF16 => (DType::F32, "DEFAULT"),
            DType::F16 => (DType::F32, "HIGHEST"),
            dtype => (dtype, "HIGHEST"),
        };
        if self.is_empty() || other.is_empty() || shape.contains(&0) {
            return builder.zeros(dtype, shape);
        }
        let attrs = format!(
            "{attrs}, precision_config = [#stablehlo<precision {precision}>, #stablehlo<precision {precision}>]"
        );
        builder.op(name, &operands, &attrs, Type::new(dtype, shape))
    }
}
