//! The commonest shape functions.

use super::prelude::*;

/// One output, shaped like the first input.
pub(crate) fn unchanged(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![cx.input(0).clone()])
}

/// Every output is a scalar.
pub(crate) fn scalars(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![PartialShape::SCALAR; cx.output_count()])
}

/// One output, with the shape in the attribute `shape`.
pub(crate) fn declared(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![cx.attr("shape")?])
}
