//! Where the channels of a batch of images lie. Kernels compute with channels last, and rearrange the others.

use std::borrow::Cow;

use smallvec::SmallVec;
use tensorweir_cpu::{Workers, transpose};

use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, widened};

pub(crate) const FORMAT_2D: Attr = Attr::choice_or("data_format", &["NHWC", "NCHW"], "NHWC");
pub(crate) const FORMAT_3D: Attr = Attr::choice_or("data_format", &["NDHWC", "NCDHW"], "NDHWC");

/// One item for each dimension of a batch of images.
pub(super) type PerDim<T> = SmallVec<[T; 5]>;

/// The order of the dimensions in a batch of images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataFormat {
    /// `[batch, spatial..., channels]`, such as TensorFlow's `NHWC`. It is the faster one.
    #[default]
    ChannelsLast,
    /// `[batch, channels, spatial...]`, such as TensorFlow's `NCHW`.
    ChannelsFirst,
}

/// A data format, and the rank of the tensors in it.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub format: DataFormat,
    pub rank: usize,
}

impl Layout {
    /// The layout in the attribute `data_format`, or `NHWC` if there is none.
    pub fn of(attrs: &Attrs) -> Result<Layout> {
        let name: Bytes = attrs.get("data_format").unwrap_or(Bytes::from_static(b"NHWC"));
        ensure!(name != "NCHW_VECT_C", Unimplemented, "data_format NCHW_VECT_C is not supported");
        let format = if name.starts_with(b"NC") { DataFormat::ChannelsFirst } else { DataFormat::ChannelsLast };
        Ok(Layout { format, rank: name.len() })
    }

    /// The value of the attribute `data_format`.
    pub fn name(self) -> &'static str {
        match (self.format, self.rank) {
            (DataFormat::ChannelsLast, 5) => "NDHWC",
            (DataFormat::ChannelsFirst, 5) => "NCDHW",
            (DataFormat::ChannelsLast, _) => "NHWC",
            (DataFormat::ChannelsFirst, _) => "NCHW",
        }
    }

    /// Checks that there is an item for each dimension of `what`, and moves that of the channels to the end.
    pub fn channels_last<T: Copy>(self, items: &[T], what: &str) -> Result<PerDim<T>> {
        let (rank, given) = (self.rank, items.len());
        ensure!(given == rank, InvalidArgument, "{what} must have {rank} dimensions, not {given}");
        let mut items = PerDim::from_slice(items);
        if self.format == DataFormat::ChannelsFirst {
            items[1..].rotate_left(1);
        }
        Ok(items)
    }

    /// Undoes [`channels_last`](Layout::channels_last).
    pub fn arranged<T>(self, mut items: PerDim<T>) -> PerDim<T> {
        if self.format == DataFormat::ChannelsFirst {
            items[1..].rotate_right(1);
        }
        items
    }

    /// The dimensions of a static shape, with channels last.
    pub fn dims(self, shape: &PartialShape, what: &str) -> Result<PerDim<Dim>> {
        self.channels_last(shape.dims().unwrap_or(&[Dim::UNKNOWN; 5][..self.rank]), what)
    }

    /// Images as `F`, with channels last.
    pub fn read<'t, F: Real>(self, workers: &dyn Workers, images: &'t Tensor, what: &str) -> Result<Cow<'t, Tensor>> {
        self.channels_last(images.shape(), what)?;
        let images = widened::<F>(workers, images)?;
        if self.format == DataFormat::ChannelsLast {
            return Ok(images);
        }
        permuted(workers, &images, &self.channels_last(&self.axes(), what)?).map(Cow::Owned)
    }

    /// Undoes [`read`](Layout::read).
    pub fn write(self, workers: &dyn Workers, mut images: Tensor, dtype: DType) -> Result<Tensor> {
        if self.format == DataFormat::ChannelsFirst {
            images = permuted(workers, &images, &self.arranged(self.axes()))?;
        }
        narrowed(workers, images, dtype)
    }

    /// Images in XLA, with channels last.
    pub fn lower_read<'b>(self, images: hlo::Value<'b>, what: &str) -> Result<hlo::Value<'b>> {
        Ok(images.transpose(&self.channels_last(&Vec::from_iter(0..images.rank()), what)?))
    }

    /// Undoes [`lower_read`](Layout::lower_read).
    pub fn lower_write(self, images: hlo::Value<'_>) -> hlo::Value<'_> {
        images.transpose(&self.arranged(self.axes()))
    }

    fn axes(self) -> PerDim<usize> {
        (0..self.rank).collect()
    }
}

fn permuted(workers: &dyn Workers, tensor: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let shape: Shape = axes.iter().map(|&axis| tensor.shape()[axis]).collect();
    dispatch!(real, tensor.dtype(), F => {
        let values = tensor.as_slice::<F>()?;
        Tensor::build(shape, |output| transpose(workers, values, tensor.shape(), axes, output))
    })
}
