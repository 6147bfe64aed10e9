//! Ops that move elements by a plan known ahead of time.

use std::ops::Range;

use super::types::array;
use super::{Builder, Operand, Type, Value};
use crate::{DType, Shape};

/// Whether `axes` are below `rank`, and none comes twice.
pub(super) fn are_distinct_axes(axes: &[usize], rank: usize) -> bool {
    axes.iter().enumerate().all(|(position, axis)| *axis < rank && !axes[..position].contains(axis))
}

impl Builder {
    /// Each element's index along `axis`.
    pub fn iota(&self, dtype: DType, shape: impl Into<Shape>, axis: usize) -> Value<'_> {
        let kind = Type::new(dtype, shape);
        if axis >= kind.shape.rank() {
            return self.refuse(format_args!("{} has no axis {axis}", kind.shape));
        }
        self.op("stablehlo.iota", &[], &format!("iota_dimension = {axis} : i64"), kind)
    }

    /// The parts joined along `axis`.
    pub fn concatenate<'b>(&'b self, parts: &[Value<'b>], axis: usize) -> Value<'b> {
        let across = |part: &Value<'b>| {
            let mut kind = part.kind();
            *kind.shape.get_mut(axis)? = 0;
            Some(kind)
        };
        let first = parts.first().and_then(across);
        let Some(mut kind) = first.clone().filter(|_| parts.iter().all(|part| across(part) == first)) else {
            return self.refuse(format_args!("the parts cannot be joined along axis {axis}"));
        };
        kind.shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        if let [only] = parts {
            *only
        } else {
            self.op("stablehlo.concatenate", parts, &format!("dimension = {axis} : i64"), kind)
        }
    }

    /// The parts side by side along a new `axis`.
    pub fn stack<'b>(&'b self, parts: &[Value<'b>], axis: usize) -> Value<'b> {
        self.concatenate(&parts.iter().map(|part| part.expand_dims(axis)).collect::<Vec<_>>(), axis)
    }
}

impl<'b> Value<'b> {
    /// The same elements in another shape.
    pub fn reshape(self, shape: impl Into<Shape>) -> Value<'b> {
        match shape.into() {
            shape if shape == self.shape() => self,
            shape if shape.element_count() == Ok(self.len()) => self.moved("stablehlo.reshape", "", shape),
            shape => self.builder.refuse(format_args!("cannot reshape {} to {shape}", self.shape())),
        }
    }

    /// With a new axis of size one.
    pub fn expand_dims(self, axis: usize) -> Value<'b> {
        let mut shape = self.shape();
        if axis > shape.rank() {
            return self.builder.refuse(format_args!("{shape} has no place for an axis {axis}"));
        }
        shape.insert(axis, 1);
        self.reshape(shape)
    }

    /// Repeated to fill `shape`, with the last axes lined up.
    pub fn broadcast_to(self, shape: impl Into<Shape>) -> Value<'b> {
        let shape = shape.into();
        let axes: Vec<_> = (shape.rank().saturating_sub(self.rank())..shape.rank()).collect();
        self.broadcast_along(shape, &axes)
    }

    /// Repeated to fill `shape`. `axes` says where each of its own axes goes.
    pub fn broadcast_along(self, shape: impl Into<Shape>, axes: &[usize]) -> Value<'b> {
        let (own, shape) = (self.shape(), shape.into());
        let fits = |(&size, &axis): (&usize, &usize)| size == 1 || size == shape[axis];
        if axes.len() != own.rank() || !are_distinct_axes(axes, shape.rank()) || !own.iter().zip(axes).all(fits) {
            self.builder.refuse(format_args!("cannot broadcast {own} to {shape}"))
        } else if own == shape && axes.is_sorted() {
            self
        } else {
            self.moved("stablehlo.broadcast_in_dim", &format!("broadcast_dimensions = {}", array(axes)), shape)
        }
    }

    /// Axis `i` of the result is axis `order[i]` of this value.
    pub fn transpose(self, order: &[usize]) -> Value<'b> {
        let own = self.shape();
        if order.len() != own.rank() || !are_distinct_axes(order, own.rank()) {
            self.builder.refuse(format_args!("{order:?} is no order of the axes of {own}"))
        } else if order.is_sorted() {
            self
        } else {
            let shape = order.iter().map(|&axis| own[axis]).collect();
            self.moved("stablehlo.transpose", &format!("permutation = {}", array(order)), shape)
        }
    }

    /// Back to front along each of `axes`.
    pub fn reverse(self, axes: &[usize]) -> Value<'b> {
        match axes {
            [] => self,
            _ if !are_distinct_axes(axes, self.rank()) => self.builder.refuse(format_args!("cannot reverse {axes:?}")),
            _ => self.moved("stablehlo.reverse", &format!("dimensions = {}", array(axes)), self.shape()),
        }
    }

    /// A part along one axis.
    pub fn narrow(self, axis: usize, range: Range<usize>) -> Value<'b> {
        let mut ranges: Vec<_> = self.shape().iter().map(|&size| (0..size, 1)).collect();
        match ranges.get_mut(axis) {
            Some(own) => own.0 = range,
            None => return self.builder.refuse(format_args!("{} has no axis {axis}", self.shape())),
        }
        self.slice(&ranges)
    }

    /// The part at one index of an axis, without that axis.
    pub fn at(self, axis: usize, index: usize) -> Value<'b> {
        let others: Shape =
            self.shape().iter().enumerate().filter(|&(own, _)| own != axis).map(|(_, &size)| size).collect();
        self.narrow(axis, index..index + 1).reshape(others)
    }

    /// A part, with a range and a positive stride for each axis.
    pub fn slice(self, ranges: &[(Range<usize>, usize)]) -> Value<'b> {
        let own = self.shape();
        let fits = |((range, stride), &size): (&(Range<usize>, usize), &usize)| {
            range.start <= range.end && range.end <= size && *stride > 0
        };
        if ranges.len() != own.rank() || !ranges.iter().zip(own.iter()).all(fits) {
            return self.builder.refuse(format_args!("{ranges:?} is no part of {own}"));
        }
        let shape: Shape = ranges.iter().map(|(range, stride)| range.len().div_ceil(*stride)).collect();
        let attrs = format!(
            "start_indices = {}, limit_indices = {}, strides = {}",
            array(ranges.iter().map(|(range, _)| range.start)),
            array(ranges.iter().map(|(range, _)| range.end)),
            array(ranges.iter().map(|(_, stride)| stride)),
        );
        if shape == own { self } else { self.moved("stablehlo.slice", &attrs, shape) }
    }

    /// With, for each axis, so many fillers before, after and between the elements. A negative edge cuts elements off.
    pub fn pad(self, filler: impl Operand<'b>, amounts: &[[i64; 3]]) -> Value<'b> {
        let (own, filler) = (self.shape(), filler.beside(self));
        let padded = |(&size, &[low, high, between]): (&usize, &[i64; 3])| {
            let gaps = usize::try_from(between).ok()?.checked_mul(size.saturating_sub(1))?;
            size.checked_add(gaps)?.checked_add_signed(low.checked_add(high)? as isize)
        };
        let fits = amounts.len() == own.rank() && filler.kind() == Type::new(self.dtype(), Shape::SCALAR);
        let Some(shape) = own.iter().zip(amounts).map(padded).collect::<Option<Shape>>().filter(|_| fits) else {
            return self.builder.refuse(format_args!("cannot pad {own} by {amounts:?} with {}", filler.kind()));
        };
        if amounts.iter().all(|amount| *amount == [0; 3]) {
            return self;
        }
        let [low, high, between] = [0, 1, 2].map(|side| array(amounts.iter().map(|amount| amount[side])));
        let attrs = format!("edge_padding_low = {low}, edge_padding_high = {high}, interior_padding = {between}");
        self.builder.op("stablehlo.pad", &[self, filler], &attrs, Type::new(self.dtype(), shape))
    }

    fn moved(self, name: &str, attrs: &str, shape: Shape) -> Value<'b> {
        self.builder.op(name, &[self], attrs, Type::new(self.dtype(), shape))
    }
}
