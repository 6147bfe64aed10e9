//! Convolution and its two gradients.
//!
//! Here `x` is the input, `w` the filter and `y` the output, and `dx`, `dw` and `dy` are their gradients.

mod depthwise;
mod direct;
mod padded;
mod winograd;

use crate::real::Float;
use crate::windows::product;
use crate::{Prepared, Real, Windows, Workers};

/// The shape of a convolution over images with channels last.
///
/// Filters are `[window..., in_channels / groups, out_channels]`. A depthwise convolution has `in_channels` groups and
/// `in_channels * multiplier` outputs, which makes that the layout of TensorFlow's depthwise filters too.
///
/// ```
/// # use tensorweir_cpu::{Convolution, Serial, SpatialDim, Windows};
/// let windows = Windows::new(1, &[SpatialDim::new(3, 2, 1).padded_same()]);
/// let convolution = Convolution { windows, in_channels: 1, out_channels: 1, groups: 1 };
/// let mut output = [0.0f32; 3];
/// convolution.forward(&Serial, &[1.0, 2.0, 3.0], &[10.0, 1.0], &mut output);
/// assert_eq!(output, [12.0, 23.0, 30.0]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// The batch and the spatial dimensions.
    pub windows: Windows,
    /// The channels of the input.
    pub in_channels: usize,
    /// The channels of the output.
    pub out_channels: usize,
    /// How many independent convolutions the channels are divided among. It divides both counts.
    pub groups: usize,
}

impl Convolution {
    /// Computes the output.
    pub fn forward<T: Real>(&self, workers: &dyn Workers, input: &[T], filter: &[T], output: &mut [T]) {
        self.forward_prepared(workers, input, filter, None, output);
    }

    /// [`forward`](Convolution::forward) with a filter that other calls use too.
    pub fn forward_prepared<T: Real>(
        &self,
        workers: &dyn Workers,
        input: &[T],
        filter: &[T],
        prepared: Option<&Prepared>,
        output: &mut [T],
    ) {
        T::conv_forward(workers, self, input, filter, prepared, output);
    }

    /// Computes the gradient with respect to the input, which is also the transposed convolution.
    pub fn input_gradient<T: Real>(
        &self,
        workers: &dyn Workers,
        filter: &[T],
        output_gradient: &[T],
        input_gradient: &mut [T],
    ) {
        T::conv_input_gradient(workers, self, filter, output_gradient, input_gradient);
    }

    /// Computes the gradient with respect to the filter.
    pub fn filter_gradient<T: Real>(
        &self,
        workers: &dyn Workers,
        input: &[T],
        output_gradient: &[T],
        filter_gradient: &mut [T],
    ) {
        T::conv_filter_gradient(workers, self, input, output_gradient, filter_gradient);
    }

    /// The input and output channels of one group.
    fn group_channels(&self) -> (usize, usize) {
        (self.in_channels / self.groups, self.out_channels / self.groups)
    }

    /// Checks the lengths of input, filter and output, and picks a way to compute any of them from the others.
    fn method<T: Float>(&self, lengths: [usize; 3], is_forward: bool) -> Method {
        let Self { windows, in_channels, out_channels, groups } = *self;
        if in_channels == 0 && groups == 0 {
            return Self { groups: 1, ..*self }.method::<T>(lengths, is_forward);
        }
        assert!(groups > 0 && in_channels % groups == 0 && out_channels % groups == 0, "groups must divide channels");
        let expected = [
            product(&[windows.batch, windows.input_pixels(), in_channels]),
            product(&[windows.taps(), in_channels / groups, out_channels]),
            product(&[windows.batch, windows.output_pixels(), out_channels]),
        ];
        assert_eq!(lengths, expected, "wrong lengths of input, filter and output");
        if lengths.contains(&0) {
            Method::Zeros
        } else if groups == in_channels && groups > 1 {
            Method::Depthwise
        } else if winograd::is_faster::<T>(self, is_forward) {
            Method::Winograd
        } else {
            Method::Direct
        }
    }
}

enum Method {
    Zeros,
    Depthwise,
    /// Falls back on `Direct` if a result is not finite, since the transforms spread NaN to a whole tile.
    Winograd,
    Direct,
}

pub(crate) fn forward<T: Float>(
    workers: &dyn Workers,
    conv: &Convolution,
    x: &[T],
    w: &[T],
    prepared: Option<&Prepared>,
    y: &mut [T],
) {
    match conv.method::<T>([x.len(), w.len(), y.len()], true) {
        Method::Zeros => y.fill(T::ZERO),
        Method::Depthwise => depthwise::forward(workers, conv, x, w, y),
        Method::Winograd if winograd::forward(workers, conv, x, w, prepared, y) => {}
        Method::Winograd | Method::Direct => direct::forward(workers, conv, x, w, prepared, y),
    }
}

pub(crate) fn input_gradient<T: Float>(workers: &dyn Workers, conv: &Convolution, w: &[T], dy: &[T], dx: &mut [T]) {
    match conv.method::<T>([dx.len(), w.len(), dy.len()], false) {
        Method::Zeros => dx.fill(T::ZERO),
        Method::Depthwise => depthwise::input_gradient(workers, conv, w, dy, dx),
        Method::Winograd if winograd::input_gradient(workers, conv, w, dy, dx) => {}
        Method::Winograd | Method::Direct => direct::input_gradient(workers, conv, w, dy, dx),
    }
}

pub(crate) fn filter_gradient<T: Float>(workers: &dyn Workers, conv: &Convolution, x: &[T], dy: &[T], dw: &mut [T]) {
    match conv.method::<T>([x.len(), dw.len(), dy.len()], false) {
        Method::Zeros => dw.fill(T::ZERO),
        Method::Depthwise => depthwise::filter_gradient(workers, conv, x, dy, dw),
        Method::Winograd if winograd::filter_gradient(workers, conv, x, dy, dw) => {}
        Method::Winograd | Method::Direct => direct::filter_gradient(workers, conv, x, dy, dw),
    }
}
