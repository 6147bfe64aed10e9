//! Ops that look at each tap of a window by itself: extracting patches, and morphological dilation.

use tensorweir_core::NodeBuilder;
use tensorweir_cpu::{SpatialDim, for_each_chunk};

use super::layout::{DataFormat, Layout};
use super::lower_patches;
use super::sliding::{
    PADDING, Padding, Sliding, Spatial, positive_sizes, require_gradient_shape, sizes_attr, slide, windowed_shape,
};
use crate::array::{gather, reshape, shape, size, stack, strided_slice};
use crate::math::{Working, kernel_for, prod, range, unsorted_segment_sum};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&PATCHES, &DILATION, &DILATION_OF_INPUT, &DILATION_OF_FILTER];

const LAYOUT: Layout = Layout { format: DataFormat::ChannelsLast, rank: 4 };
const STRIDES: Attr = Attr::ints("strides");
const RATES: Attr = Attr::ints("rates");

pub(super) fn sliding_of(attrs: &Attrs) -> Result<Sliding> {
    let sliding = Sliding::new(attrs, &attrs.get::<Vec<i64>>("strides")?)?;
    ensure!(sliding.strides[3] == 1, Unimplemented, "strides must be 1 for the channels, not {}", sliding.strides[3]);
    Ok(sliding)
}

/// The windows over a batch of images.
struct Taps {
    down: SpatialDim,
    across: SpatialDim,
    channels: usize,
    /// With one value for each window and channel.
    shape: Shape,
}

impl Taps {
    fn new(sliding: &Sliding, images: &Shape, window: &[usize]) -> Result<Taps> {
        ensure!(images.rank() == 4, InvalidArgument, "images must have rank 4, but have shape {images}");
        let (spatial, channels) = (sliding.spatial(images, window)?, images[3]);
        Ok(Taps {
            down: spatial[0],
            across: spatial[1],
            channels,
            shape: windowed_shape(images[0], &spatial, channels),
        })
    }

    /// For each tap of a window that lies inside the image, where its channels start in the window and in the batch.
    fn inside(&self, window: usize) -> impl Iterator<Item = (usize, usize)> {
        let along = |dim: SpatialDim, index: usize| {
            let position = move |tap: usize| (index * dim.stride + tap * dim.dilation).wrapping_sub(dim.padding[0]);
            (0..dim.window).map(move |tap| (tap, position(tap))).filter(move |&(_, position)| position < dim.input)
        };
        let &Taps { down, across, channels, .. } = self;
        let (row, column) = (window / self.shape[2], window % self.shape[2]);
        let first_row = row / self.shape[1] * down.input;
        along(down, row % self.shape[1]).flat_map(move |(i, y)| {
            along(across, column).map(move |(j, x)| {
                ((i * across.window + j) * channels, ((first_row + y) * across.input + x) * channels)
            })
        })
    }

    fn len(&self) -> usize {
        (self.down.window * self.across.window).saturating_mul(self.channels)
    }
}

static PATCHES: Op = Op::new("ExtractImagePatches")
    .inputs(&["images: T"])
    .outputs(&["patches: T"])
    .attrs(&[Attr::ints("ksizes"), STRIDES, RATES, Attr::dtype("T", DTypes::NUMBER.with(DType::Bool)), PADDING])
    .shape(|cx| {
        let (images, window) = (cx.input(0).with_rank::<4>()?, patch_size(cx.attrs())?.map(Dim::from));
        Ok(vec![sliding_of(cx.attrs())?.output_shape(&images, &window, window[0] * window[1] * images[3])?])
    })
    .kernel(|setup| {
        let (sliding, window) = (sliding_of(setup.attrs())?, patch_size(setup.attrs())?);
        Ok(dispatch_cells!(setup.attr("T")?, T => Kernel::single(move |cx| {
            extract::<T>(cx, &Taps::new(&sliding, cx.input(0).shape(), &window)?)
        })))
    })
    .lowering(lower_patches::extract)
    .gradient(|cx| {
        // The patches of an image of pixel numbers tell where each tap came from. Padding gives zero.
        let sizes = shape(cx.input(0));
        let [batch, height, width, channels] = [0, 1, 2, 3].map(|axis| gather(sizes, axis));
        let count = prod(strided_slice(sizes, 0..3));
        let numbers = reshape(range(cx.graph(), 0, count, 1) + 1, stack(&[batch, height, width, count.alike(1)], 0));
        let sources = reshape(numbers.apply(&PATCHES).attrs_like(cx.node()).output(), [-1]) - 1;
        let taps = reshape(cx.upstream(0), stack(&[size(sources), channels], 0));
        Ok(vec![reshape(unsorted_segment_sum(taps, sources, count), sizes).into()])
    });

pub(super) fn patch_size(attrs: &Attrs) -> Result<[usize; 2]> {
    match positive_sizes(LAYOUT, &attrs.get::<Vec<i64>>("ksizes")?, "ksizes")?[..] {
        [1, height, width, 1] => Ok([height, width]),
        _ => bail!(Unimplemented, "ksizes must be 1 for the batch and the channels"),
    }
}

fn extract<T: Element>(cx: &KernelContext<'_>, taps: &Taps) -> Result<Tensor> {
    let (images, mut shape, length) = (cx.input(0).cells::<T>()?, taps.shape.clone(), taps.len());
    shape[3] = length;
    let mut patches = Tensor::try_zeros(cx.input(0).dtype(), shape)?;
    if !patches.is_empty() {
        for_each_chunk(&workers(cx), patches.len() / length, 4 * length, patches.cells_mut::<T>()?, |own, patches| {
            for (window, patch) in own.zip(patches.chunks_exact_mut(length)) {
                for (to, from) in taps.inside(window) {
                    patch[to..][..taps.channels].clone_from_slice(&images[from..][..taps.channels]);
                }
            }
        });
    }
    Ok(patches)
}

static DILATION: Op = Op::new("Dilation2D")
    .inputs(&["input: T", "filter: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), STRIDES, RATES, PADDING])
    .shape(|cx| {
        let (images, filter) = (cx.input(0).with_rank::<4>()?, cx.input(1).with_rank::<3>()?);
        Ok(vec![sliding_of(cx.attrs())?.output_shape(&images, &filter, images[3].merge(filter[2])?)?])
    })
    .kernel(|setup| {
        let sliding = sliding_of(setup.attrs())?;
        kernel_for!(setup, T: number => Kernel::single(move |cx| dilate::<T>(cx, &filter_taps(cx, &sliding)?)))
    })
    .lowering(lower_patches::dilate)
    .gradient(|cx| {
        let grad = cx.upstream(0);
        let by = |op| cx.input(0).apply(op).input(cx.input(1)).input(grad).attrs_like(cx.node()).output();
        Ok(vec![cx.if_wanted(0, || by(&DILATION_OF_INPUT)), cx.if_wanted(1, || by(&DILATION_OF_FILTER))])
    });

const BACKPROP: Op = Op::new("").inputs(&["input: T", "filter: T", "out_backprop: T"]).attrs(&[
    Attr::dtype("T", DTypes::NUMBER),
    STRIDES,
    RATES,
    PADDING,
]);

static DILATION_OF_INPUT: Op = BACKPROP
    .renamed("Dilation2DBackpropInput")
    .outputs(&["in_backprop: T"])
    .shape(shapes::unchanged)
    .kernel(|setup| backprop_kernel(setup, 0))
    .lowering(lower_patches::input_gradient);

static DILATION_OF_FILTER: Op = BACKPROP
    .renamed("Dilation2DBackpropFilter")
    .outputs(&["filter_backprop: T"])
    .shape(|cx| Ok(vec![cx.input(1).clone()]))
    .kernel(|setup| backprop_kernel(setup, 1))
    .lowering(lower_patches::filter_gradient);

fn filter_taps(cx: &KernelContext<'_>, sliding: &Sliding) -> Result<Taps> {
    let (images, filter) = (cx.input(0).shape(), cx.input(1).shape());
    let fits = filter.rank() == 3 && images.last() == filter.last();
    ensure!(fits, InvalidArgument, "a filter of shape {filter} does not fit images of shape {images}");
    Taps::new(sliding, images, filter)
}

fn dilate<T: Working>(cx: &KernelContext<'_>, taps: &Taps) -> Result<Tensor> {
    let (images, filter) = (cx.input(0).as_slice::<T>()?, cx.input(1).as_slice::<T>()?);
    Tensor::build(&taps.shape, |output: &mut [T]| {
        if output.is_empty() {
            return;
        }
        for_each_chunk(&workers(cx), output.len() / taps.channels, 4 * taps.len(), output, |own, output| {
            output.fill(T::LOWEST);
            for (window, pixel) in own.zip(output.chunks_exact_mut(taps.channels)) {
                for (tap, from) in taps.inside(window) {
                    for ((best, &x), &height) in pixel.iter_mut().zip(&images[from..]).zip(&filter[tap..]) {
                        *best = if x.plus(height) > *best { x.plus(height) } else { *best };
                    }
                }
            }
        });
    })
}

/// The gradient of input `side` goes to the first of the best taps of each window.
fn backprop_kernel(setup: &KernelSetup<'_>, side: usize) -> Result<Kernel> {
    let sliding = sliding_of(setup.attrs())?;
    kernel_for!(setup, T: number => Kernel::single(move |cx| {
        let taps = filter_taps(cx, &sliding)?;
        require_gradient_shape(cx.input(2).shape(), &taps.shape)?;
        let (images, filter) = (cx.input(0).as_slice::<T>()?, cx.input(1).as_slice::<T>()?);
        let mut result = Tensor::try_zeros(T::DTYPE, cx.input(side).shape())?;
        let totals = result.as_mut_slice::<T>()?;
        for (at, &grad) in cx.input(2).as_slice::<T>()?.iter().enumerate() {
            let channel = at % taps.channels;
            let places = taps.inside(at / taps.channels).map(|(tap, from)| [from + channel, tap + channel]);
            let height = |[pixel, tap]: [usize; 2]| images[pixel].plus(filter[tap]);
            if let Some(best) = places.reduce(|best, next| if height(next) > height(best) { next } else { best }) {
                totals[best[side]] = totals[best[side]].plus(grad);
            }
        }
        Ok(result)
    }))
}

/// The rarely needed settings of [`extract_patches_with`] and [`dilation2d_with`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct WindowOptions {
    dilation: Spatial<2>,
}

impl Default for WindowOptions {
    fn default() -> Self {
        WindowOptions { dilation: 1.into() }
    }
}

impl WindowOptions {
    /// The distance between the taps of a window. The default is one.
    pub fn dilation(self, dilation: impl Into<Spatial<2>>) -> Self {
        WindowOptions { dilation: dilation.into() }
    }

    fn configure(self, node: NodeBuilder<'_>, stride: Spatial<2>, padding: Padding) -> NodeBuilder<'_> {
        slide(node, LAYOUT, &stride.0, padding).attr("rates", sizes_attr(LAYOUT, &self.dilation.0))
    }
}

/// Each window over `images`, `[batch, height, width, channels]`, flattened into the channels of one pixel.
#[track_caller]
pub fn extract_patches(
    images: Output<'_>,
    size: impl Into<Spatial<2>>,
    stride: impl Into<Spatial<2>>,
    padding: Padding,
) -> Output<'_> {
    extract_patches_with(images, size, stride, padding, WindowOptions::default())
}

/// [`extract_patches`] with options.
#[track_caller]
pub fn extract_patches_with(
    images: Output<'_>,
    size: impl Into<Spatial<2>>,
    stride: impl Into<Spatial<2>>,
    padding: Padding,
    options: WindowOptions,
) -> Output<'_> {
    let node = images.apply(&PATCHES).attr("ksizes", sizes_attr(LAYOUT, &size.into().0));
    options.configure(node, stride.into(), padding).output()
}

/// For each window and channel, the largest sum of a pixel and its tap of `filter`, `[height, width, channels]`.
#[track_caller]
pub fn dilation2d<'g>(
    images: Output<'g>,
    filter: impl Operand<'g>,
    stride: impl Into<Spatial<2>>,
    padding: Padding,
) -> Output<'g> {
    dilation2d_with(images, filter, stride, padding, WindowOptions::default())
}

/// [`dilation2d`] with options.
#[track_caller]
pub fn dilation2d_with<'g>(
    images: Output<'g>,
    filter: impl Operand<'g>,
    stride: impl Into<Spatial<2>>,
    padding: Padding,
    options: WindowOptions,
) -> Output<'g> {
    options.configure(images.apply(&DILATION).input(filter), stride.into(), padding).output()
}
