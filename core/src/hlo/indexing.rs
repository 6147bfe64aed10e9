//! Ops that move elements by indices that the program computes.

use super::reduce::scalars;
use super::types::{array, joined};
use super::{Type, Value};
use crate::Shape;

/// The settings of [`Value::gather`]. The last axis of the indices holds the coordinates of one slice.
#[derive(Clone, Debug)]
pub struct Gather {
    /// The axis of the operand that each coordinate is for.
    pub indexed: Vec<usize>,
    /// The size of a slice along each axis of the operand.
    pub slice: Vec<usize>,
    /// The axes of a slice, each of size one, that the result leaves out.
    pub collapsed: Vec<usize>,
    /// Where the other axes of a slice are in the result. Those of the indices fill the rest.
    pub offsets: Vec<usize>,
}

/// The settings of [`Value::scatter`]. The last axis of the indices holds the coordinates of one slice.
#[derive(Clone, Debug)]
pub struct Scatter {
    /// The axis of the operand that each coordinate is for.
    pub indexed: Vec<usize>,
    /// The axes of the operand that a slice of the updates does not have.
    pub collapsed: Vec<usize>,
    /// The axes of the updates that make up a slice. The rest are those of the indices.
    pub offsets: Vec<usize>,
}

impl<'b> Value<'b> {
    /// A part of shape `sizes`, from one integer scalar for each axis. It is moved as needed to lie inside.
    pub fn dynamic_slice(self, starts: &[Value<'b>], sizes: impl Into<Shape>) -> Value<'b> {
        let (own, sizes) = (self.shape(), sizes.into());
        if [starts.len(), sizes.rank()] != [own.rank(); 2] || sizes.iter().zip(own.iter()).any(|(part, all)| part > all)
        {
            return self.builder.refuse(format_args!("{own} has no part of shape {sizes}"));
        }
        let attrs = format!("slice_sizes = {}", array(sizes.iter()));
        self.builder.op("stablehlo.dynamic_slice", &[&[self], starts].concat(), &attrs, Type::new(self.dtype(), sizes))
    }

    /// With `part` written from one integer scalar for each axis. It is moved as needed to lie inside.
    pub fn dynamic_update(self, part: Value<'b>, starts: &[Value<'b>]) -> Value<'b> {
        let (own, sizes) = (self.shape(), part.shape());
        if [starts.len(), sizes.rank()] != [own.rank(); 2] || sizes.iter().zip(own.iter()).any(|(part, all)| part > all)
        {
            return self.builder.refuse(format_args!("{own} has no part of shape {sizes}"));
        }
        self.builder.op("stablehlo.dynamic_update_slice", &[&[self, part], starts].concat(), "", self.kind())
    }

    /// A slice for each index. One that reaches outside is moved to lie inside.
    pub fn gather(self, indices: Value<'b>, how: &Gather) -> Value<'b> {
        let (Gather { indexed, slice, collapsed, offsets }, of_indices) = (how, indices.shape());
        let batch_rank = of_indices.rank().saturating_sub(1);
        let mut batch = of_indices[..batch_rank].iter();
        let mut kept = slice.iter().enumerate().filter(|(axis, _)| !collapsed.contains(axis)).map(|(_, size)| size);
        let size = |axis| if offsets.contains(&axis) { kept.next() } else { batch.next() }.copied();
        let shape: Option<Shape> = (0..batch_rank + offsets.len()).map(size).collect();
        let Some(shape) = shape.filter(|_| of_indices.last() == Some(&indexed.len()) && slice.len() == self.rank())
        else {
            return self.builder.refuse(format_args!("cannot index {} by {of_indices}", self.shape()));
        };
        if self.is_empty() || shape.contains(&0) {
            return self.builder.zeros(self.dtype(), shape);
        }
        let attrs = format!(
            "dimension_numbers = #stablehlo.gather<offset_dims = [{}], collapsed_slice_dims = [{}], start_index_map = \
             [{}], index_vector_dim = {batch_rank}>, slice_sizes = {}",
            joined(offsets),
            joined(collapsed),
            joined(indexed),
            array(slice),
        );
        self.builder.op("stablehlo.gather", &[self, indices], &attrs, Type::new(self.dtype(), shape))
    }

    /// The parts at `indices` along `axis`, whose place the axes of the indices take.
    pub fn take(self, indices: Value<'b>, axis: usize) -> Value<'b> {
        let slice = self.shape().iter().enumerate().map(|(own, &size)| if own == axis { 1 } else { size }).collect();
        let offsets = (0..axis).chain((axis + 1..self.rank()).map(|own| own + indices.rank() - 1)).collect();
        self.gather(
            indices.expand_dims(indices.rank()),
            &Gather { indexed: vec![axis], slice, collapsed: vec![axis], offsets },
        )
    }

    /// The parts at `indices`, whose last axis holds coordinates along the first axes of this value.
    pub fn take_nd(self, indices: Value<'b>) -> Value<'b> {
        let (depth, batch_rank) = depth_and_batch_rank(indices);
        let slice = self.shape().iter().enumerate().map(|(axis, &size)| if axis < depth { 1 } else { size }).collect();
        let offsets = (batch_rank..batch_rank + self.rank().saturating_sub(depth)).collect();
        self.gather(indices, &Gather { indexed: (0..depth).collect(), slice, collapsed: (0..depth).collect(), offsets })
    }

    /// With each slice of `updates` merged in by `combine` of the old and the new element. A slice that reaches outside
    /// is dropped. Those with the same index are merged in any order.
    pub fn scatter(
        self,
        indices: Value<'b>,
        updates: Value<'b>,
        how: &Scatter,
        combine: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Value<'b> {
        if self.is_empty() || updates.is_empty() {
            return self;
        }
        let region = self.builder.function(&scalars([self.dtype(); 2]), |args| vec![combine(args[0], args[1])]);
        let attrs = format!(
            "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{}], inserted_window_dims = [{}], \
             scatter_dims_to_operand_dims = [{}], index_vector_dim = {}>",
            joined(&how.offsets),
            joined(&how.collapsed),
            joined(&how.indexed),
            depth_and_batch_rank(indices).1,
        );
        self.builder.op_with_regions(
            "stablehlo.scatter",
            &[self, indices, updates],
            &[region],
            &attrs,
            vec![self.kind()],
        )[0]
    }

    /// [`scatter`](Value::scatter) into the parts that [`take_nd`](Value::take_nd) would give.
    pub fn scatter_nd(
        self,
        indices: Value<'b>,
        updates: Value<'b>,
        combine: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Value<'b> {
        let ((depth, batch_rank), own) = (depth_and_batch_rank(indices), self.shape());
        let needed = own.get(depth..).map(|slice| Shape::from([&indices.shape()[..batch_rank], slice].concat()));
        if indices.rank() == 0 || needed != Some(updates.shape()) {
            let (indices, updates) = (indices.shape(), updates.shape());
            return self.builder.refuse(format_args!("updates {updates} at indices {indices} do not fit {own}"));
        }
        let (axes, offsets) = (Vec::from_iter(0..depth), (batch_rank..updates.rank()).collect());
        self.scatter(indices, updates, &Scatter { indexed: axes.clone(), collapsed: axes, offsets }, combine)
    }
}

fn depth_and_batch_rank(indices: Value<'_>) -> (usize, usize) {
    (indices.shape().last().copied().unwrap_or(0), indices.rank().saturating_sub(1))
}
