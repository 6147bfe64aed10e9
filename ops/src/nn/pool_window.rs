//! The window of a pooling, which comes from attributes or from the last two inputs.

use std::borrow::Cow;

use tensorweir_cpu::{Pooling, SpatialDim, Windows};

use super::layout::{Layout, PerDim};
use super::sliding::{Sliding, positive_sizes, windowed_shape};
use crate::support::prelude::*;

#[derive(Clone)]
pub(super) struct PoolWindow {
    sliding: Sliding,
    /// With channels last.
    sizes: PerDim<usize>,
}

impl PoolWindow {
    fn new(attrs: &Attrs, sizes: &[i64], strides: &[i64]) -> Result<PoolWindow> {
        let sliding = Sliding::new(attrs, strides)?;
        let sizes = positive_sizes(sliding.layout, sizes, "ksize")?;
        ensure!(sizes[0] == 1, Unimplemented, "ksize must be 1 for the batch, not {}", sizes[0]);
        let last = sizes.len() - 1;
        let is_spatial = sizes[last] == 1 && sliding.strides[last] == 1;
        let is_across_channels = sizes == sliding.strides && sizes[..last].iter().all(|&size| size == 1);
        let message = "pooling across channels needs ksize and strides to be equal, and 1 in other dimensions";
        ensure!(is_spatial || is_across_channels, Unimplemented, "{message}");
        Ok(PoolWindow { sliding, sizes })
    }

    fn of(attrs: &Attrs) -> Result<Option<PoolWindow>> {
        let Ok(sizes) = attrs.get::<Vec<i64>>("ksize") else { return Ok(None) };
        PoolWindow::new(attrs, &sizes, &attrs.get::<Vec<i64>>("strides")?).map(Some)
    }

    pub fn layout(&self) -> Layout {
        self.sliding.layout
    }

    /// The pooling of an input with channels last, and the shape of its output.
    pub fn plan(&self, input: &[usize]) -> Result<(Pooling, Shape)> {
        let last = self.sizes.len() - 1;
        let (batch, channels, across) = (input[0], input[last], self.sizes[last]);
        let spatial = self.sliding.spatial(input, &self.sizes[1..])?;
        for SpatialDim { window, padding, .. } in &spatial {
            let fits = padding.iter().all(|amount| amount < window);
            ensure!(fits, InvalidArgument, "padding {padding:?} must be smaller than the window, of size {window}");
        }
        let shape = windowed_shape(batch, &spatial, channels / across);
        if across == 1 {
            return Ok((Pooling { windows: Windows::new(batch, &spatial), channels }, shape));
        }
        ensure!(channels.is_multiple_of(across), Unimplemented, "ksize {across} does not divide {channels} channels");
        let pixels = SpatialDim::new(input[1..last].iter().product(), 1, 1);
        let windows = Windows::new(batch, &[pixels, SpatialDim::new(channels, across, across)]);
        Ok((Pooling { windows, channels: 1 }, shape))
    }

    /// The window of a node that is being lowered.
    pub fn lowered(cx: &Lowering<'_, '_>) -> Result<PoolWindow> {
        let from_end = |back: usize| cx.ints(cx.input_count() - back);
        PoolWindow::of(cx.attrs())?.map_or_else(|| PoolWindow::new(cx.attrs(), &from_end(2)?, &from_end(1)?), Ok)
    }

    /// How the window slides along each axis of an input in the node's own layout.
    pub fn along_each_axis(&self, input: &[usize]) -> Result<PerDim<SpatialDim>> {
        let input = self.layout().channels_last(input, "the input")?;
        self.plan(&input)?;
        let dims = (0..input.len()).map(|axis| self.sliding.along(axis, input[axis], self.sizes[axis]));
        Ok(self.layout().arranged(dims.collect::<Result<_>>()?))
    }
}

/// Gives a kernel its window in each run.
pub(super) enum WindowSource {
    Attributes(Box<PoolWindow>),
    Inputs(Attrs),
}

impl WindowSource {
    pub fn new(attrs: &Attrs) -> Result<WindowSource> {
        Ok(PoolWindow::of(attrs)?
            .map(Box::new)
            .map_or_else(|| WindowSource::Inputs(attrs.clone()), WindowSource::Attributes))
    }

    pub fn get(&self, cx: &KernelContext<'_>) -> Result<Cow<'_, PoolWindow>> {
        let from_end = |back: usize| cx.input(cx.input_count() - back).to_i64s();
        match self {
            WindowSource::Attributes(window) => Ok(Cow::Borrowed(window)),
            WindowSource::Inputs(attrs) => PoolWindow::new(attrs, &from_end(2)?, &from_end(1)?).map(Cow::Owned),
        }
    }
}

/// Every output has a value for each window over the first input.
pub(super) fn pooled_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let layout = Layout::of(cx.attrs())?;
    let input = layout.dims(cx.input(0), "the input")?;
    let from_end = |back: usize| cx.ints(cx.input_count() - back);
    let window = match PoolWindow::of(cx.attrs())? {
        Some(window) => window,
        None => match from_end(2).zip(from_end(1)) {
            Some((sizes, strides)) => PoolWindow::new(cx.attrs(), &sizes, &strides)?,
            None => return Ok(vec![PartialShape::of_rank(layout.rank)]),
        },
    };
    let channels = input[layout.rank - 1].get().map(|channels| channels / window.sizes[layout.rank - 1]);
    let sizes: PerDim<Dim> = window.sizes[1..].iter().map(|&size| size.into()).collect();
    Ok(vec![window.sliding.output_shape(&input, &sizes, channels.into())?; cx.output_count()])
}

/// The output is shaped like the first input, which is a batch of images.
pub(super) fn unpooled_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![cx.input(0).merge(&PartialShape::of_rank(Layout::of(cx.attrs())?.rank))?])
}

/// The kernel factory for `$run`, a function of the context and the window that is generic over the real type.
macro_rules! pool_kernel {
    ($run:ident) => {
        |setup| {
            let source = $crate::nn::pool_window::WindowSource::new(setup.attrs())?;
            $crate::support::reals::real_kernel!(setup, F => move |cx| $run::<F>(cx, &*source.get(cx)?))
        }
    };
}
pub(super) use pool_kernel;
