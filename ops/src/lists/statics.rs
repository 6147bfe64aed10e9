//! What is known of lists before the graph runs, and the parts that their ops' declarations share.

use crate::array::{shape_as, slice};
use crate::support::prelude::*;

pub(super) const ELEMENT_DTYPE: Attr = Attr::dtype("element_dtype", DTypes::ANY);
pub(super) const SHAPE_TYPE: Attr = Attr::dtype("shape_type", DTypes::INDEX);

/// The start of an op that makes a list.
pub(super) const MAKER: Op =
    Op::new("").outputs(&["output_handle: variant"]).attrs(&[ELEMENT_DTYPE, SHAPE_TYPE]).shape(shapes::scalars);

/// The start of an op that gives a changed form of its first input.
pub(super) const CHANGER: Op = MAKER.attrs(&[ELEMENT_DTYPE]).known(same_contents).shape(|cx| {
    held_shape(cx)?;
    shapes::scalars(cx)
});

/// The first output is a list of the same kind as the first input, if that is one.
pub(crate) fn same_contents(cx: &ShapeContext<'_>, output: usize) -> Known {
    match cx.known(0) {
        contents @ Known::Contents(..) if output == 0 && cx.dtype(0) == DType::Variant => contents.clone(),
        _ => Known::Nothing,
    }
}

/// The contents of a new list, whose `element_shape` is input `INPUT`.
pub(super) fn new_contents<const INPUT: usize>(cx: &ShapeContext<'_>, _: usize) -> Known {
    let contents = cx.attr("element_dtype").and_then(|dtype| Ok(Known::Contents(dtype, given_shape(cx, INPUT)?)));
    contents.unwrap_or(Known::Nothing)
}

fn given_shape(cx: &ShapeContext<'_>, input: usize) -> Result<PartialShape> {
    if cx.input(input).rank() == Some(1) { cx.as_shape(input) } else { Ok(PartialShape::UNKNOWN) }
}

/// The shape of the items of the first input, whose type must be the node's `element_dtype`.
pub(super) fn held_shape(cx: &ShapeContext<'_>) -> Result<PartialShape> {
    let Known::Contents(held, shape) = cx.known(0) else { return Ok(PartialShape::UNKNOWN) };
    let dtype = cx.attr("element_dtype").unwrap_or(*held);
    ensure!(*held == dtype, InvalidArgument, "the list holds {held}, not {dtype}");
    Ok(shape.clone())
}

/// The shape of the items that a node reads, whose `element_shape` is the input with this index.
pub(super) fn read_shape(cx: &ShapeContext<'_>, input: usize) -> Result<PartialShape> {
    held_shape(cx)?.merge(&given_shape(cx, input)?)
}

/// The shape of a tensor without its first `skipped` dimensions, as an `element_shape`.
/// A constant where it can be, so that a gradient does not keep the tensor alive.
pub(super) fn shape_after(tensor: Output<'_>, skipped: usize) -> Output<'_> {
    let known = tensor.shape().skip(skipped);
    match known.to_shape().and_then(|_| super::list::spelled_out(&known).convert(DType::I32).ok()) {
        Some(sizes) => tensor.graph().constant(sizes),
        None if skipped == 0 => shape_as(tensor, DType::I32),
        None => slice(shape_as(tensor, DType::I32), [skipped as i32], [-1]),
    }
}
