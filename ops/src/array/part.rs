//! Evenly spaced parts of a value in XLA, whose places may be known only when the program runs.

use crate::support::prelude::*;

/// The positions that a part has along one axis.
#[derive(Clone, Copy)]
pub(super) struct Span<'b> {
    /// The lowest position, or 0 if there is an offset.
    low: usize,
    offset: Option<hlo::Value<'b>>,
    count: usize,
    stride: usize,
    is_reversed: bool,
}

impl<'b> Span<'b> {
    /// `count` positions, from `start` in steps of `step`.
    pub fn fixed(start: usize, count: usize, step: i64) -> Span<'b> {
        let stride = if count > 1 { step.unsigned_abs() as usize } else { 1 };
        let span = Span { low: 0, offset: None, count, stride, is_reversed: step < 0 && count > 1 };
        Span { low: if count == 0 { 0 } else { start.saturating_sub(span.behind_start()) }, ..span }
    }

    /// Like `fixed`, from an integer scalar.
    pub fn moving(start: hlo::Value<'b>, count: usize, step: i64) -> Span<'b> {
        let span = Span::fixed(0, count, step);
        Span { offset: Some(start.convert(DType::I32) - span.behind_start()), ..span }
    }

    fn behind_start(self) -> usize {
        if self.is_reversed { self.extent() - 1 } else { 0 }
    }

    fn extent(self) -> usize {
        self.count.checked_sub(1).map_or(0, |steps| steps.saturating_mul(self.stride).saturating_add(1))
    }
}

/// A span for each axis of the whole, and the shape that their elements are seen in.
pub(crate) struct Part<'b> {
    pub(super) spans: Vec<Span<'b>>,
    pub(super) shape: Shape,
}

impl<'b> Part<'b> {
    /// Its elements of `whole`.
    pub fn read(&self, mut whole: hlo::Value<'b>) -> hlo::Value<'b> {
        if self.moves() {
            whole = whole.dynamic_slice(&self.corner(whole.builder()), self.extents());
        }
        let range = |span: &Span<'b>| {
            let low = if self.moves() { 0 } else { span.low };
            (low..low + span.extent(), span.stride)
        };
        whole.slice(&Vec::from_iter(self.spans.iter().map(range))).reverse(&self.reversed_axes()).reshape(&self.shape)
    }

    /// Zeros of shape `whole`, with `elements` in this part.
    pub fn among_zeros(&self, whole: &Shape, elements: hlo::Value<'b>) -> hlo::Value<'b> {
        let builder = elements.builder();
        if self.moves() || elements.is_empty() {
            return builder.zeros(elements.dtype(), whole).dynamic_update(self.spread(elements), &self.corner(builder));
        }
        let edges =
            |(span, &size): (&Span<'b>, &usize)| [span.low, size - span.low - span.extent(), 0].map(|n| n as i64);
        self.spread(elements).pad(0, &Vec::from_iter(self.spans.iter().zip(whole.iter()).map(edges)))
    }

    /// `whole` with this part replaced by `value`, which is broadcast to it and may have extra leading axes of one.
    pub fn replace(&self, whole: hlo::Value<'b>, value: hlo::Value<'b>) -> hlo::Value<'b> {
        let (builder, given) = (whole.builder(), value.shape());
        let skipped =
            given[..given.rank().saturating_sub(self.shape.rank())].iter().take_while(|&&size| size == 1).count();
        let mut block = self.spread(value.reshape(&given[skipped..]).broadcast_to(&self.shape));
        let corner = self.corner(builder);
        if self.spans.iter().any(|span| span.stride > 1) {
            let is_replaced = self.spread(builder.constant(true).broadcast_to(&self.shape));
            block = is_replaced.select(block, whole.dynamic_slice(&corner, self.extents()));
        }
        whole.dynamic_update(block, &corner)
    }

    /// The smallest box around the part, with zeros between its elements.
    fn spread(&self, elements: hlo::Value<'b>) -> hlo::Value<'b> {
        let counts: Shape = self.spans.iter().map(|span| span.count).collect();
        let gaps = Vec::from_iter(self.spans.iter().map(|span| [0, 0, span.stride as i64 - 1]));
        elements.reshape(counts).reverse(&self.reversed_axes()).pad(0, &gaps)
    }

    fn moves(&self) -> bool {
        self.spans.iter().any(|span| span.offset.is_some())
    }

    fn corner(&self, builder: &'b hlo::Builder) -> Vec<hlo::Value<'b>> {
        self.spans.iter().map(|span| span.offset.unwrap_or_else(|| builder.scalar(DType::I32, span.low))).collect()
    }

    fn extents(&self) -> Shape {
        self.spans.iter().map(|span| span.extent()).collect()
    }

    fn reversed_axes(&self) -> Vec<usize> {
        (0..self.spans.len()).filter(|&axis| self.spans[axis].is_reversed).collect()
    }
}
