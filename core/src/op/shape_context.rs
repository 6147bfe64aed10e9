//! What a shape function sees.

use super::{Attrs, FromAttr};
use crate::graph::OutputInfo;
use crate::{DType, Dim, PartialShape, Result, Tensor, ensure};

/// TensorFlow's limit on the rank of a tensor.
const MOST_DIMENSIONS: usize = 254;

/// What is known about a tensor's value before the graph runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Known {
    /// Nothing.
    Nothing,
    /// All of it.
    Value(Tensor),
    /// Some elements of an integer scalar or vector, such as a shape with an open batch size.
    Ints(Vec<Option<i64>>),
    /// For a handle to a variable, the type and shape that the variable holds. For a list, those of its items.
    Contents(DType, PartialShape),
    /// For a handle to a queue, the shape of each tensor of an element.
    Components(Vec<PartialShape>),
}

/// A node's attributes, and what is known of its inputs.
///
/// Any tensor can be fed, so what a shape function concludes may not hold in every run. Kernels check again.
pub struct ShapeContext<'a> {
    pub(crate) attrs: &'a Attrs,
    pub(crate) inputs: &'a [&'a OutputInfo],
    pub(crate) output_count: usize,
}

impl<'a> ShapeContext<'a> {
    /// The node's attributes.
    pub fn attrs(&self) -> &'a Attrs {
        self.attrs
    }

    /// One attribute, as [`Attrs::get`] reads it.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.attrs.get(name)
    }

    /// The number of input tensors.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of output tensors.
    pub fn output_count(&self) -> usize {
        self.output_count
    }

    /// The shape of an input.
    pub fn input(&self, index: usize) -> &'a PartialShape {
        &self.inputs[index].shape
    }

    /// The type of an input.
    pub fn dtype(&self, index: usize) -> DType {
        self.inputs[index].dtype
    }

    /// What is known of an input's value.
    pub fn known(&self, index: usize) -> &'a Known {
        self.inputs[index].known()
    }

    /// The value of an input, if all of it is known.
    pub fn constant(&self, index: usize) -> Option<&'a Tensor> {
        if let Known::Value(tensor) = self.known(index) { Some(tensor) } else { None }
    }

    /// The elements of an integer input, if all of them are known.
    pub fn ints(&self, index: usize) -> Option<Vec<i64>> {
        self.constant(index)?.to_i64s().ok()
    }

    /// The value of an integer input with one element, if it is known.
    pub fn int(&self, index: usize) -> Option<i64> {
        self.constant(index).filter(|tensor| tensor.len() == 1)?.to_i64s().ok()?.pop()
    }

    /// The elements of an integer input as far as they are known, if there are few enough to be a shape.
    pub fn partial_ints(&self, index: usize) -> Option<Vec<Option<i64>>> {
        let count = self.input(index).element_count().get().filter(|&count| count <= MOST_DIMENSIONS)?;
        Some(match self.known(index) {
            Known::Value(tensor) => tensor.to_i64s().ok()?.into_iter().map(Some).collect(),
            Known::Ints(values) => values.clone(),
            _ => vec![None; count],
        })
    }

    /// The shape that an integer vector input spells out. An element of -1 is an unknown size.
    pub fn as_shape(&self, index: usize) -> Result<PartialShape> {
        let Some(sizes) = self.partial_ints(index) else { return Ok(PartialShape::UNKNOWN) };
        let dim = |size: Option<i64>| {
            let size = size.unwrap_or(-1);
            ensure!(size >= -1, InvalidArgument, "a shape cannot have size {size}");
            Ok(Dim::from_signed(size))
        };
        sizes.into_iter().map(dim).collect()
    }

    /// The shape of the variable behind an input, which is a resource handle or a reference.
    pub fn variable_shape(&self, index: usize) -> PartialShape {
        match self.known(index) {
            Known::Contents(_, shape) => shape.clone(),
            _ if self.inputs[index].is_ref => self.input(index).clone(),
            _ => PartialShape::UNKNOWN,
        }
    }
}
