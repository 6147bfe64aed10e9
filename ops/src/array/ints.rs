//! Small integer operands and results: shapes, axes and bounds.

use smallvec::SmallVec;

use crate::support::prelude::*;

/// TensorFlow's limit on the rank of a tensor.
const MOST_DIMENSIONS: usize = 254;

pub(crate) type Ints = SmallVec<[i64; 8]>;

pub(super) const ANY_T: Attr = Attr::dtype("T", DTypes::ANY);

/// An attribute that holds `int32`, the default, or `int64`.
pub(super) const fn index_type(name: &'static str) -> Attr {
    Attr::dtype_or(name, DTypes::INDEX, DType::I32)
}

/// The elements of an integer tensor of any shape.
pub(crate) fn ints(tensor: &Tensor) -> Result<Ints> {
    Ok(match tensor.dtype() {
        DType::I32 => tensor.as_slice::<i32>()?.iter().map(|&n| i64::from(n)).collect(),
        DType::I64 => Ints::from_slice(tensor.as_slice()?),
        _ => tensor.to_i64s()?.into(),
    })
}

/// The elements of an integer vector. `what` names it in the error.
pub(crate) fn vector(tensor: &Tensor, what: &str) -> Result<Ints> {
    ensure!(tensor.rank() == 1, InvalidArgument, "{what} must be a vector, but has shape {}", tensor.shape());
    ints(tensor)
}

/// The elements of a vector with one for each of `rank` dimensions.
pub(super) fn per_axis(tensor: &Tensor, rank: usize, what: &str) -> Result<Ints> {
    ensure!(*tensor.shape() == [rank], InvalidArgument, "{what} must have shape [{rank}], not {}", tensor.shape());
    ints(tensor)
}

/// The elements of a shape operand, where a scalar counts as a vector of one.
pub(super) fn signed_sizes(tensor: &Tensor) -> Result<Ints> {
    let fits = tensor.rank() <= 1 && tensor.len() <= MOST_DIMENSIONS;
    ensure!(fits, InvalidArgument, "a tensor of shape {} does not spell out a shape", tensor.shape());
    ints(tensor)
}

/// The shape that an operand spells out.
pub(super) fn shape_from(tensor: &Tensor) -> Result<Shape> {
    Shape::from_signed(&signed_sizes(tensor)?)
}

/// The shape of a result, from a rule that shape function and kernel share. Only overflow leaves a size unknown.
pub(crate) fn settled(shape: &PartialShape) -> Result<Shape> {
    shape.to_shape().ok_or_else(|| error!(InvalidArgument, "the result {shape} has more elements than can be counted"))
}

/// An `int32` or `int64` tensor of sizes or positions.
pub(crate) fn index_tensor(dtype: DType, shape: impl Into<Shape>, values: &[usize]) -> Result<Tensor> {
    let mut tensor = Tensor::for_overwrite(dtype, shape)?;
    dispatch!(index, dtype, T => for (cell, &value) in tensor.as_mut_slice::<T>()?.iter_mut().zip(values) {
        *cell = T::try_from(value).map_err(|_| error!(InvalidArgument, "{value} does not fit {dtype}"))?;
    });
    Ok(tensor)
}

/// What is known of the elements of an input that could be part of a shape.
pub(super) fn known_ints(cx: &ShapeContext<'_>, index: usize) -> Option<Vec<Option<i64>>> {
    DTypes::INDEX.contains(cx.dtype(index)).then(|| cx.partial_ints(index))?
}

/// What is known of the result of an op that only picks from or rearranges a vector, its first input.
pub(super) fn known_picks(
    cx: &ShapeContext<'_>,
    pick: impl FnOnce(&[Option<i64>]) -> Option<Vec<Option<i64>>>,
) -> Known {
    let values = known_ints(cx, 0).filter(|_| cx.input(0).rank() == Some(1));
    values.and_then(|values| pick(&values)).map_or(Known::Nothing, Known::Ints)
}

/// What is known of a dimension, and of the element of an operand that goes with it.
pub(super) type SizeAndValue = (Dim, Option<i64>);

/// What is known of a vector operand with one element per dimension of the first input, whose sizes come with it.
pub(super) fn known_per_axis(cx: &ShapeContext<'_>, index: usize) -> Result<Option<Vec<SizeAndValue>>> {
    let [length] = cx.input(index).with_rank()?;
    length.merge(cx.input(0).rank()).map_err(|error| error.context("one value per dimension is needed"))?;
    let values = cx.partial_ints(index).or_else(|| Some(vec![None; cx.input(0).rank()?]));
    Ok(values.map(|values| (0..).map(|axis| cx.input(0).dim(axis)).zip(values).collect()))
}

/// The shape with another size along one axis.
pub(super) fn with_dim(dims: &[Dim], axis: usize, size: Dim) -> PartialShape {
    dims.iter().enumerate().map(|(index, &dim)| if index == axis { size } else { dim }).collect()
}

/// A size that is divided into equal parts.
pub(super) fn divided(size: Dim, parts: usize) -> Result<Dim> {
    let Some(size) = size.get() else { return Ok(Dim::UNKNOWN) };
    ensure!(parts > 0 && size % parts == 0, InvalidArgument, "size {size} does not divide into {parts} equal parts");
    Ok((size / parts).into())
}

/// The positions of axes that may count from the end, and of which none may be listed twice.
pub(crate) fn distinct_axes(axes: &[i64], rank: usize) -> Result<Shape> {
    let mut indices = Shape::SCALAR;
    for &axis in axes {
        let index = axis_index(axis, rank)?;
        ensure!(!indices.contains(&index), InvalidArgument, "axis {axis} is listed twice");
        indices.push(index);
    }
    Ok(indices)
}
