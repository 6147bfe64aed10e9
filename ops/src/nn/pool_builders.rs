//! The builders of poolings.

use tensorweir_core::NodeBuilder;

use super::avg_pool::{AVG_POOL, AVG_POOL_3D};
use super::layout::{DataFormat, Layout};
use super::max_pool::{MAX_POOL, MAX_POOL_3D, WITH_ARGMAX};
use super::sliding::{Padding, Spatial, sizes_attr, slide};
use crate::support::prelude::*;

/// The rarely needed settings of a pooling.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct PoolOptions {
    format: DataFormat,
}

impl PoolOptions {
    /// Where the input and the output have their channels. The default is last.
    pub fn data_format(self, format: DataFormat) -> Self {
        PoolOptions { format }
    }

    fn configure<'g>(
        self,
        node: NodeBuilder<'g>,
        size: &[usize],
        stride: &[usize],
        padding: Padding,
    ) -> NodeBuilder<'g> {
        let layout = Layout { format: self.format, rank: size.len() + 2 };
        slide(node, layout, stride, padding).attr("ksize", sizes_attr(layout, size))
    }
}

macro_rules! poolings {
    ($($(#[$doc:meta])* $plain:ident, $with:ident<$n:literal> = $op:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $plain(
            x: Output<'_>,
            size: impl Into<Spatial<$n>>,
            stride: impl Into<Spatial<$n>>,
            padding: Padding,
        ) -> Output<'_> {
            $with(x, size, stride, padding, PoolOptions::default())
        }

        #[doc = concat!("[`", stringify!($plain), "`] in another data format.")]
        #[track_caller]
        pub fn $with(
            x: Output<'_>,
            size: impl Into<Spatial<$n>>,
            stride: impl Into<Spatial<$n>>,
            padding: Padding,
            options: PoolOptions,
        ) -> Output<'_> {
            options.configure(x.apply(&$op), &size.into().0, &stride.into().0, padding).output()
        }
    )*};
}

poolings! {
    /// The maximum of each window over `x`, `[batch, height, width, channels]`.
    max_pool, max_pool_with<2> = MAX_POOL;
    /// The mean of each window over `x`, `[batch, height, width, channels]`. Padding does not count.
    avg_pool, avg_pool_with<2> = AVG_POOL;
    /// The maximum of each window through `x`, `[batch, depth, height, width, channels]`.
    max_pool3d, max_pool3d_with<3> = MAX_POOL_3D;
    /// The mean of each window through `x`, `[batch, depth, height, width, channels]`. Padding does not count.
    avg_pool3d, avg_pool3d_with<3> = AVG_POOL_3D;
}

/// [`max_pool`], and the `int64` index of each maximum in its flattened image.
#[track_caller]
pub fn max_pool_with_argmax(
    x: Output<'_>,
    size: impl Into<Spatial<2>>,
    stride: impl Into<Spatial<2>>,
    padding: Padding,
) -> (Output<'_>, Output<'_>) {
    PoolOptions::default().configure(x.apply(&WITH_ARGMAX), &size.into().0, &stride.into().0, padding).outputs().into()
}
