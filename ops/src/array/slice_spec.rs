//! What the bounds and masks of a strided slice mean.

use super::ints::{Ints, vector};
use super::part::{Part, Span};
use super::view::View;
use crate::support::prelude::*;

/// TensorFlow's masks are 32-bit integers, with one bit kept for an implied ellipsis.
pub(super) const MOST_SUBSCRIPTS: usize = 31;

/// Bit `i` of each mask is about subscript `i`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Masks {
    pub(super) begin: i64,
    pub(super) end: i64,
    pub(super) ellipsis: i64,
    pub(super) new_axis: i64,
    pub(super) shrink: i64,
}

/// What becomes of the next dimension. The numbers are positions among the subscripts.
enum Role {
    NewAxis,
    Whole,
    Index(usize),
    Range(usize),
}

fn has(mask: i64, position: usize) -> bool {
    mask >> position & 1 == 1
}

impl Masks {
    pub fn of(attrs: &Attrs) -> Result<Masks> {
        let masks = Masks {
            begin: attrs.get("begin_mask")?,
            end: attrs.get("end_mask")?,
            ellipsis: attrs.get("ellipsis_mask")?,
            new_axis: attrs.get("new_axis_mask")?,
            shrink: attrs.get("shrink_axis_mask")?,
        };
        ensure!(masks.ellipsis.count_ones() <= 1, InvalidArgument, "a slice may have only one ellipsis");
        Ok(masks)
    }

    /// The part of a tensor of `shape` that a node's inputs 1 to 3 select. The view has the shape of the result.
    pub fn view(&self, shape: &Shape, cx: &KernelContext<'_>) -> Result<View> {
        let operand = |index, what| vector(cx.input(index), what);
        self.view_within(shape, &[operand(1, "begin")?, operand(2, "end")?, operand(3, "strides")?])
    }

    pub(super) fn view_within(&self, shape: &Shape, [begin, end, strides]: &[Ints; 3]) -> Result<View> {
        let is_even = begin.len() == end.len() && begin.len() == strides.len();
        ensure!(is_even, InvalidArgument, "begin {begin:?}, end {end:?} and strides {strides:?} differ in length");
        let (mut view, mut axis) = (View::dense(shape), 0);
        self.walk(begin.len(), shape.rank(), |role| {
            match role {
                Role::NewAxis => view.insert_axis(axis),
                Role::Whole => {}
                Role::Index(at) => {
                    view.narrow(axis, position(view.axes()[axis].0, begin[at], strides[at])?, 1, 1);
                    view.remove_axis(axis);
                    return Ok(());
                }
                Role::Range(at) => {
                    let (start, count) = self.span(at, view.axes()[axis].0, begin[at], end[at], strides[at])?;
                    view.narrow(axis, start, count, strides[at] as isize);
                }
            }
            axis += 1;
            Ok(())
        })?;
        Ok(view)
    }

    /// The part of a value of shape `whole` that a node's inputs 1 to 3 select. Single indices need not be known, nor
    /// the bounds of ranges if the part's shape is `given`.
    pub fn part<'b>(&self, whole: &Shape, given: Option<&Shape>, cx: &Lowering<'_, 'b>) -> Result<Part<'b>> {
        let (strides, begin, end) = (vector(cx.constant(3)?, "strides")?, cx.partial_ints(1)?, cx.partial_ints(2)?);
        let is_even = [1, 2].iter().all(|&input| cx.shape(input) == [strides.len()]);
        ensure!(is_even, InvalidArgument, "begin, end and strides differ in shape");
        let (mut spans, mut shape) = (Vec::new(), Shape::SCALAR);
        self.walk(strides.len(), whole.rank(), |role| {
            let size = whole.get(spans.len()).copied().unwrap_or(1);
            match role {
                Role::NewAxis => shape.push(1),
                Role::Whole => {
                    spans.push(Span::fixed(0, size, 1));
                    shape.push(size);
                }
                Role::Index(at) => {
                    let fixed = position(size, begin[at].unwrap_or(0), strides[at])?;
                    spans.push(if begin[at].is_some() {
                        Span::fixed(fixed, 1, 1)
                    } else {
                        let index = from_start(cx.input(1).at(0, at), size);
                        cx.require(
                            index.ge(0) & index.lt(size),
                            format_args!("an index is outside a dimension of size {size}"),
                        );
                        Span::moving(index, 1, 1)
                    });
                }
                Role::Range(at) => {
                    let bound = |known: Option<i64>, mask| if has(mask, at) { Some(0) } else { known };
                    let (span, count) = match (
                        bound(begin[at], self.begin),
                        bound(end[at], self.end),
                        given.and_then(|given| given.get(shape.rank())),
                    ) {
                        (Some(begin), Some(end), _) => {
                            let (start, count) = self.span(at, size, begin, end, strides[at])?;
                            (Span::fixed(start, count, strides[at]), count)
                        }
                        (_, _, Some(&count)) => (self.moving_span(at, size, count, strides[at], cx)?, count),
                        (begin, _, None) => return Err(cx.want(if begin.is_none() { 1 } else { 2 })),
                    };
                    spans.push(span);
                    shape.push(count);
                }
            }
            Ok(())
        })?;
        Ok(Part { spans, shape })
    }

    /// A range with bounds that the program computes, and that must have `count` positions.
    fn moving_span<'b>(
        &self,
        at: usize,
        size: usize,
        count: usize,
        step: i64,
        cx: &Lowering<'_, 'b>,
    ) -> Result<Span<'b>> {
        ensure!(step != 0, InvalidArgument, "strides[{at}] must not be zero");
        let (first, last) = ends(size as i64, step);
        let place = |input, mask, open: i64| match has(mask, at) {
            true => cx.builder().constant(open),
            false => {
                from_start(cx.input(input).at(0, at), size).clamp(first.min(last), first.max(last)).convert(DType::I64)
            }
        };
        let (start, stop) = (place(1, self.begin, first), place(2, self.end, last));
        let (distance, stride) = ((stop - start) * step.signum(), step.unsigned_abs().min(size as u64 + 1));
        let found = (distance.max(0) + (stride - 1)) / stride;
        cx.require(found.eq(count), format_args!("range {at} of the slice does not have {count} positions"));
        Ok(Span::moving(start, count, step))
    }

    /// The static shape of the part of `shape` that a node's inputs 1 to 3 select.
    pub(super) fn static_shape(&self, shape: &PartialShape, cx: &ShapeContext<'_>) -> Result<PartialShape> {
        let [count] = cx.input(1).merge(cx.input(2))?.merge(cx.input(3))?.with_rank()?;
        let (Some(dims), Some(count)) = (shape.dims(), count.get()) else { return Ok(PartialShape::UNKNOWN) };
        let operands = [1, 2, 3].map(|index| cx.partial_ints(index));
        let operand = |which: usize, at: usize| *operands[which].as_ref()?.get(at)?;
        let bound = |which, mask, at| if has(mask, at) { Some(0) } else { operand(which, at) };
        let (mut remaining, mut result) = (dims.iter().copied(), Vec::new());
        self.walk(count, dims.len(), |role| {
            let dim = if let Role::NewAxis = role { 1.into() } else { remaining.next().unwrap_or(Dim::UNKNOWN) };
            match role {
                Role::NewAxis | Role::Whole => result.push(dim),
                Role::Index(at) => {
                    if let (Some(size), Some(index)) = (dim.get(), operand(0, at)) {
                        position(size, index, 1)?;
                    }
                }
                Role::Range(at) => {
                    result.push(match (dim.get(), bound(0, self.begin, at), bound(1, self.end, at), operand(2, at)) {
                        (Some(size), Some(begin), Some(end), Some(step)) => {
                            self.span(at, size, begin, end, step)?.1.into()
                        }
                        _ => Dim::UNKNOWN,
                    });
                }
            }
            Ok(())
        })?;
        Ok(PartialShape::new(result))
    }

    fn walk(&self, count: usize, rank: usize, mut visit: impl FnMut(Role) -> Result<()>) -> Result<()> {
        ensure!(count <= MOST_SUBSCRIPTS, InvalidArgument, "{count} subscripts are more than {MOST_SUBSCRIPTS}");
        let indexing = (0..count).filter(|&at| !has(self.ellipsis | self.new_axis, at)).count();
        ensure!(indexing <= rank, InvalidArgument, "{indexing} subscripts are too many for rank {rank}");
        let mut unnamed = 0..rank - indexing;
        for at in 0..count {
            if has(self.ellipsis, at) {
                unnamed.try_for_each(|_| visit(Role::Whole))?;
            } else if has(self.new_axis, at) {
                visit(Role::NewAxis)?;
            } else {
                visit(if has(self.shrink, at) { Role::Index(at) } else { Role::Range(at) })?;
            }
        }
        unnamed.try_for_each(|_| visit(Role::Whole))
    }

    /// The first position and the number of positions of a range, which is clamped to the dimension.
    fn span(&self, at: usize, size: usize, begin: i64, end: i64, step: i64) -> Result<(usize, usize)> {
        ensure!(step != 0, InvalidArgument, "strides[{at}] must not be zero");
        let size = size as i64;
        let (first, last) = ends(size, step);
        let place = |bound: i64| if bound < 0 { bound + size } else { bound }.clamp(first.min(last), first.max(last));
        let start = if has(self.begin, at) { first } else { place(begin) };
        let stop = if has(self.end, at) { last } else { place(end) };
        let distance = if step > 0 { stop - start } else { start - stop };
        Ok((start as usize, (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize))
    }
}

/// Where a range without bounds starts and stops.
fn ends(size: i64, step: i64) -> (i64, i64) {
    if step > 0 { (0, size) } else { (size - 1, -1) }
}

/// An index that may count from the end, as one that does not.
fn from_start(index: hlo::Value<'_>, size: usize) -> hlo::Value<'_> {
    let index = super::rows::wide_indices(index);
    index.lt(0).select(index + size, index)
}

fn position(size: usize, index: i64, step: i64) -> Result<usize> {
    ensure!(step > 0, InvalidArgument, "a single index cannot have stride {step}");
    axis_index(index, size).map_err(|_| error!(InvalidArgument, "index {index} is outside a dimension of size {size}"))
}
