//! How the window of a convolution or a pooling slides: from builders to attributes, and from those to sizes.

use tensorweir_core::NodeBuilder;
use tensorweir_cpu::SpatialDim;

use super::layout::{Layout, PerDim};
use crate::support::prelude::*;

pub(crate) const PADDING: Attr = Attr::choice("padding", &["SAME", "VALID"]);
pub(crate) const ANY_PADDING: Attr = Attr::choice("padding", &["SAME", "VALID", "EXPLICIT"]);
pub(crate) const EXPLICIT_PADDINGS: Attr = Attr::ints("explicit_paddings").or_empty();

/// TensorFlow keeps strides and their kin in 32 bits. The same limit keeps the sums here from overflowing.
const LARGEST_SIZE: usize = i32::MAX as usize;

/// What surrounds an image while a window slides over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// Enough for the output to have the input's size divided by the stride, rounded up.
    Same,
    /// Nothing: every window lies within the image.
    Valid,
    /// `[[top, bottom], [left, right]]`, for convolutions and max pooling in two dimensions.
    Explicit([[usize; 2]; 2]),
}

/// A size for each of `N` spatial dimensions. Write one number for all of them, or an array such as `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spatial<const N: usize>(pub(super) [usize; N]);

impl<const N: usize> Spatial<N> {
    /// The size for each dimension.
    pub fn sizes(self) -> [usize; N] {
        self.0
    }
}

impl<const N: usize> From<usize> for Spatial<N> {
    fn from(size: usize) -> Self {
        Spatial([size; N])
    }
}

impl<const N: usize> From<[usize; N]> for Spatial<N> {
    fn from(sizes: [usize; N]) -> Self {
        Spatial(sizes)
    }
}

/// Spatial sizes as an attribute, which has ones for the batch and the channels.
pub(super) fn sizes_attr(layout: Layout, sizes: &[usize]) -> Vec<usize> {
    layout.arranged([&[1], sizes, &[1]].concat().into()).into_vec()
}

/// Sets the attributes that convolutions and poolings share.
pub(super) fn slide<'g>(node: NodeBuilder<'g>, layout: Layout, strides: &[usize], padding: Padding) -> NodeBuilder<'g> {
    let mut node = node.attr("strides", sizes_attr(layout, strides));
    if layout.format != Default::default() {
        node = node.attr("data_format", layout.name());
    }
    match padding {
        Padding::Same => node.attr("padding", "SAME"),
        Padding::Valid => node.attr("padding", "VALID"),
        Padding::Explicit([rows, columns]) => {
            let amounts = layout.arranged(vec![[0, 0], rows, columns, [0, 0]].into());
            node.attr("padding", "EXPLICIT").attr("explicit_paddings", amounts.concat())
        }
    }
}

/// A node's strides, dilations and padding, for each dimension with channels last.
#[derive(Clone)]
pub(super) struct Sliding {
    pub layout: Layout,
    pub strides: PerDim<usize>,
    dilations: PerDim<usize>,
    /// Absent for `SAME`.
    padding: Option<PerDim<[usize; 2]>>,
}

impl Sliding {
    pub fn new(attrs: &Attrs, strides: &[i64]) -> Result<Sliding> {
        let layout = Layout::of(attrs)?;
        let dilations = attrs.get("dilations").or_else(|_| attrs.get("rates")).unwrap_or_else(|_| vec![1; layout.rank]);
        let dilations = positive_sizes(layout, &dilations, "dilations")?;
        let is_spatial = dilations[0] == 1 && dilations[layout.rank - 1] == 1;
        ensure!(is_spatial, InvalidArgument, "the batch and the channels cannot be dilated");
        let strides = positive_sizes(layout, strides, "strides")?;
        ensure!(strides[0] == 1, Unimplemented, "strides must be 1 for the batch, not {}", strides[0]);
        Ok(Sliding { layout, strides, dilations, padding: padding_of(attrs, layout)? })
    }

    /// How a window slides along `axis` of an input with channels last.
    pub fn along(&self, axis: usize, input: usize, window: usize) -> Result<SpatialDim> {
        ensure!((1..=LARGEST_SIZE).contains(&window), InvalidArgument, "a window cannot have size {window}");
        ensure!(input <= isize::MAX as usize, InvalidArgument, "an image cannot have size {input}");
        let dilation = if window == 1 { 1 } else { self.dilations[axis] };
        let dim = SpatialDim { dilation, ..SpatialDim::new(input, window, self.strides[axis]) };
        let dim = match &self.padding {
            Some(padding) => SpatialDim { padding: padding[axis], ..dim },
            None => dim.padded_same(),
        };
        let (padded, reach) = (input + dim.padding[0] + dim.padding[1], dim.reach());
        // As in TensorFlow, a window that is only a little too large gives an empty output.
        let fits = self.padding.is_none() || reach < padded + 2 * dim.stride;
        ensure!(fits, InvalidArgument, "a window that spans {reach} does not fit an image of size {padded}");
        // Any longer stride gives the same single window.
        Ok(SpatialDim { stride: dim.stride.min(padded.max(1)), ..dim })
    }

    /// How a window of these spatial sizes slides over an input with channels last.
    pub fn spatial(&self, input: &[usize], window: &[usize]) -> Result<PerDim<SpatialDim>> {
        (1..self.layout.rank - 1).map(|axis| self.along(axis, input[axis], window[axis - 1])).collect()
    }

    /// The static shape of the output, given an input with channels last.
    pub fn output_shape(&self, input: &[Dim], window: &[Dim], channels: Dim) -> Result<PartialShape> {
        let mut dims = PerDim::from_slice(input);
        for axis in 1..self.layout.rank - 1 {
            let window = if self.padding.is_none() { Some(1) } else { window[axis - 1].get() };
            let dim = input[axis].get().zip(window).map(|(input, window)| self.along(axis, input, window));
            dims[axis] = dim.transpose()?.map(|dim| dim.output()).into();
        }
        dims[self.layout.rank - 1] = channels;
        Ok(PartialShape::new(self.layout.arranged(dims)))
    }
}

/// The shape, with channels last, of one value for each window and channel.
pub(super) fn windowed_shape(batch: usize, spatial: &[SpatialDim], channels: usize) -> Shape {
    [batch].into_iter().chain(spatial.iter().map(SpatialDim::output)).chain([channels]).collect()
}

/// Checks the shape of the gradient of an output. Both have channels last.
pub(super) fn require_gradient_shape(given: &Shape, expected: &Shape) -> Result<()> {
    ensure!(given == expected, InvalidArgument, "the gradient has shape {given}, but it must be {expected}");
    Ok(())
}

/// The sizes that an input lists.
pub(super) fn listed_sizes(sizes: &Tensor) -> Result<Shape> {
    ensure!(sizes.rank() == 1, InvalidArgument, "sizes must be a vector, but have shape {}", sizes.shape());
    let shape = Shape::from_signed(&sizes.to_i64s()?)?;
    shape.element_count().map(|_| shape)
}

/// A size for each dimension, with channels last.
pub(super) fn positive_sizes(layout: Layout, sizes: &[i64], what: &str) -> Result<PerDim<usize>> {
    layout.channels_last(&bounded(sizes, 1, what)?, what)
}

fn bounded(sizes: &[i64], least: i64, what: &str) -> Result<PerDim<usize>> {
    let size = |&size: &i64| {
        ensure!((least..=LARGEST_SIZE as i64).contains(&size), InvalidArgument, "{what} cannot hold {size}");
        Ok(size as usize)
    };
    sizes.iter().map(size).collect()
}

fn padding_of(attrs: &Attrs, layout: Layout) -> Result<Option<PerDim<[usize; 2]>>> {
    let (kind, amounts): (Bytes, Vec<i64>) =
        (attrs.get("padding")?, attrs.get("explicit_paddings").unwrap_or_default());
    let (expected, given) = (if kind == "EXPLICIT" { 2 * layout.rank } else { 0 }, amounts.len());
    ensure!(given == expected, InvalidArgument, "explicit_paddings must have {expected} items, not {given}");
    if kind != "EXPLICIT" {
        return Ok((kind == "VALID").then(|| PerDim::from_elem([0, 0], layout.rank)));
    }
    let pairs = layout.channels_last(bounded(&amounts, 0, "explicit_paddings")?.as_chunks().0, "explicit_paddings")?;
    let is_spatial = pairs[0] == [0, 0] && pairs[layout.rank - 1] == [0, 0];
    ensure!(is_spatial, InvalidArgument, "the batch and the channels cannot be padded");
    Ok(Some(pairs))
}
