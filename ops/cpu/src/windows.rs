//! How a window slides over a batch of images, for convolution and pooling alike.

use std::ops::Range;

use smallvec::SmallVec;

/// How a window slides along one spatial dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpatialDim {
    /// The size of the input, without padding.
    pub input: usize,
    /// The number of taps in the window.
    pub window: usize,
    /// The distance between windows, at least one.
    pub stride: usize,
    /// The distance between taps, at least one.
    pub dilation: usize,
    /// The padding before and after the input.
    pub padding: [usize; 2],
}

impl SpatialDim {
    /// A dimension with no padding or dilation.
    pub const fn new(input: usize, window: usize, stride: usize) -> Self {
        Self { input, window, stride, dilation: 1, padding: [0, 0] }
    }

    /// This dimension with TensorFlow's `SAME` padding: one window for each stride, and any odd padding at the end.
    #[must_use]
    pub fn padded_same(self) -> Self {
        let last_start = self.input.div_ceil(self.stride).saturating_sub(1) * self.stride;
        let total = if self.input == 0 { 0 } else { (last_start + self.reach()).saturating_sub(self.input) };
        Self { padding: [total / 2, total - total / 2], ..self }
    }

    /// The size of the output: how many windows fit.
    pub fn output(&self) -> usize {
        let padded = self.input + self.padding[0] + self.padding[1];
        padded.checked_sub(self.reach()).map_or(0, |room| room / self.stride + 1)
    }

    /// How much of the input one window spans.
    pub fn reach(&self) -> usize {
        self.window.saturating_sub(1) * self.dilation + self.window.min(1)
    }

    /// The taps of window `index` that fall inside the input.
    #[inline]
    fn taps_inside(&self, index: usize) -> Range<usize> {
        let taps_before = |edge: usize| match (edge.saturating_sub(index * self.stride), self.dilation) {
            (distance, 1) => distance.min(self.window),
            (distance, dilation) => distance.div_ceil(dilation).min(self.window),
        };
        taps_before(self.padding[0])..taps_before(self.padding[0] + self.input)
    }
}

/// The windows over a batch of images with one to three spatial dimensions and channels last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Windows {
    pub(crate) batch: usize,
    /// Depth, height and width. Missing outer ones have size one.
    pub(crate) dims: [SpatialDim; 3],
}

impl Windows {
    /// Takes the spatial dimensions from the outermost to the innermost.
    pub fn new(batch: usize, spatial: &[SpatialDim]) -> Self {
        assert!(spatial.len() <= 3, "there are at most three spatial dimensions");
        assert!(spatial.iter().all(|dim| dim.stride > 0 && dim.dilation > 0), "strides and dilations are positive");
        let mut dims = [SpatialDim::new(1, 1, 1); 3];
        dims[3 - spatial.len()..].copy_from_slice(spatial);
        Self { batch, dims }
    }

    /// The pixels in one input image.
    pub(crate) fn input_pixels(&self) -> usize {
        product(&self.dims.map(|dim| dim.input))
    }

    /// The pixels in one output image.
    pub(crate) fn output_pixels(&self) -> usize {
        product(&self.dims.map(|dim| dim.output()))
    }

    pub(crate) fn taps(&self) -> usize {
        product(&self.dims.map(|dim| dim.window))
    }

    /// A walk over the windows, starting at an output pixel of the batch, which must exist.
    pub(crate) fn walk_from(&self, pixel: usize) -> Walk<'_> {
        let sizes @ [depth, height, width] = self.dims.map(|dim| dim.output());
        let (row, plane) = (pixel / width, pixel / width / height);
        Walk {
            dims: &self.dims,
            sizes,
            image: plane / depth,
            at: [plane % depth, row % height, pixel % width],
            row_start: None,
            inside: [0..0, 0..0, 0..0],
            taps: SmallVec::new(),
        }
    }
}

/// Saturates, so that an impossible size matches no slice.
pub(crate) fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// Visits windows in the order of the output, keeping the list of taps for as long as the padding clips it alike.
pub(crate) struct Walk<'a> {
    dims: &'a [SpatialDim; 3],
    sizes: [usize; 3],
    image: usize,
    at: [usize; 3],
    /// The input pixel under the first tap of this row's first window. It wraps around when that lies in the padding.
    row_start: Option<usize>,
    inside: [Range<usize>; 3],
    taps: SmallVec<[(usize, usize); 32]>,
}

/// The part of one window that lies inside the input.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    start: usize,
    taps: &'a [(usize, usize)],
}

impl Window<'_> {
    /// The input pixel at a position in `taps`.
    #[inline(always)]
    pub(crate) fn pixel(self, position: usize) -> usize {
        self.start.wrapping_add(self.taps[position].0)
    }

    /// Each tap's input pixel within the batch and its index within the window, in row-major order.
    #[inline(always)]
    pub(crate) fn taps(self) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.taps.iter().map(move |&(pixel, tap)| (self.start.wrapping_add(pixel), tap))
    }
}

impl Walk<'_> {
    #[inline(always)]
    pub(crate) fn next_window(&mut self) -> Window<'_> {
        let (width, x) = (&self.dims[2], self.at[2]);
        let inside = width.taps_inside(x);
        let row_start = match self.row_start {
            Some(start) if inside == self.inside[2] => start,
            _ => self.list_taps(),
        };
        self.at[2] += 1;
        if self.at[2] == self.sizes[2] {
            self.next_row();
        }
        Window { start: row_start.wrapping_add(x * width.stride), taps: &self.taps }
    }

    fn next_row(&mut self) {
        self.row_start = None;
        self.at = [self.at[0], self.at[1] + 1, 0];
        if self.at[1] == self.sizes[1] {
            self.at = [self.at[0] + 1, 0, 0];
        }
        if self.at[0] == self.sizes[0] {
            (self.image, self.at) = (self.image + 1, [0; 3]);
        }
    }

    /// Brings the taps up to date and returns the start of the row.
    fn list_taps(&mut self) -> usize {
        let [depth, height, width] = self.dims;
        let inside = [0, 1, 2].map(|axis| self.dims[axis].taps_inside(self.at[axis]));
        if inside != self.inside {
            self.taps.clear();
            for z in inside[0].clone() {
                for y in inside[1].clone() {
                    let pixel = (z * depth.dilation * height.input + y * height.dilation) * width.input;
                    let tap = (z * height.window + y) * width.window;
                    self.taps.extend(inside[2].clone().map(|x| (pixel + x * width.dilation, tap + x)));
                }
            }
            self.inside = inside;
        }
        let start = self.dims.iter().zip([self.at[0], self.at[1], 0]).fold(self.image, |start, (dim, at)| {
            start.wrapping_mul(dim.input).wrapping_add(at * dim.stride).wrapping_sub(dim.padding[0])
        });
        *self.row_start.insert(start)
    }
}
