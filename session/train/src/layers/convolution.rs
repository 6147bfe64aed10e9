//! Layers over images, which are `[batch, height, width, channels]`.

use tensorweir_core::Output;
use tensorweir_ops::math;
use tensorweir_ops::nn::{self, Padding, Spatial};

use super::basic::{Affine, affine_setters};
use super::{Call, Layer, with_width};

/// A convolution with a bias. By default its stride is 1, and it does not pad.
#[derive(Clone, Debug)]
#[must_use]
pub struct Conv2D {
    affine: Affine,
    size: [usize; 2],
    stride: Spatial<2>,
    padding: Padding,
}

impl Conv2D {
    /// One with so many filters, whose window is one size or a height and a width.
    pub fn new(filters: usize, size: impl Into<Spatial<2>>) -> Conv2D {
        Conv2D { affine: Affine::new(filters), size: size.into().sizes(), stride: 1.into(), padding: Padding::Valid }
    }

    /// Sets how far the window moves.
    pub fn stride(self, stride: impl Into<Spatial<2>>) -> Conv2D {
        Conv2D { stride: stride.into(), ..self }
    }

    /// Sets how the images are padded.
    pub fn padding(self, padding: Padding) -> Conv2D {
        Conv2D { padding, ..self }
    }

    affine_setters!();
}

impl Layer for Conv2D {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        with_width(x, 4..=4, |channels| {
            let kernel = self.affine.kernel(cx, &[self.size[0], self.size[1], channels]);
            self.affine.activated(self.affine.biased(nn::conv2d(x, kernel, self.stride, self.padding)))
        })
    }
}

macro_rules! poolings {
    ($($(#[$doc:meta])* $name:ident = $pool:path;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name {
            size: Spatial<2>,
            stride: Spatial<2>,
            padding: Padding,
        }

        impl $name {
            /// One whose windows have this size, do not overlap, and are not padded.
            pub fn new(size: impl Into<Spatial<2>>) -> $name {
                let size = size.into();
                $name { size, stride: size, padding: Padding::Valid }
            }

            /// Sets how far the window moves.
            pub fn stride(self, stride: impl Into<Spatial<2>>) -> $name {
                $name { stride: stride.into(), ..self }
            }

            /// Sets how the images are padded.
            pub fn padding(self, padding: Padding) -> $name {
                $name { padding, ..self }
            }
        }

        impl Layer for $name {
            fn call<'g>(&self, _: &Call<'g>, x: Output<'g>) -> Output<'g> {
                $pool(x, self.size, self.stride, self.padding)
            }
        }
    )*};
}

poolings! {
    /// The largest element of each window.
    MaxPooling2D = nn::max_pool;
    /// The mean of each window.
    AveragePooling2D = nn::avg_pool;
}

/// The mean of each channel over a whole image or sequence: over all axes but the first and the last.
#[derive(Clone, Copy, Debug, Default)]
pub struct GlobalAveragePooling;

impl Layer for GlobalAveragePooling {
    fn call<'g>(&self, _: &Call<'g>, x: Output<'g>) -> Output<'g> {
        let last = x.shape().rank().unwrap_or(0) as i32 - 1;
        with_width(x, 3..=usize::MAX, |_| math::reduce_mean(x, Vec::from_iter(1..last)))
    }
}
