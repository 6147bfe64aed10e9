//! A list of tensors at run time.

use tensorweir_core::Variant;

use super::pieces::{common_shape, row, rows_of, stacked, vector};
use super::slots::Slots;
use crate::support::prelude::*;

/// Every item that is set has the type and fits the shape. One that is not set reads as zeros.
#[derive(Clone)]
pub(super) struct List {
    pub dtype: DType,
    pub item_shape: PartialShape,
    pub most_items: Option<usize>,
    pub items: Slots<Tensor>,
}

/// The only element of a variant tensor.
pub(super) fn variant_of(tensor: &Tensor) -> Result<&Variant> {
    ensure!(tensor.rank() == 0, InvalidArgument, "the handle must be a scalar, but has shape {}", tensor.shape());
    Ok(&tensor.as_slice()?[0])
}

/// The shape that an `element_shape` input spells out. The scalar -1 is a shape of unknown rank.
pub(super) fn item_shape_of(sizes: &Tensor) -> Result<PartialShape> {
    dispatch!(index, sizes.dtype(), I => match (sizes.rank(), sizes.as_slice::<I>()?) {
        (0, [-1]) => Ok(PartialShape::UNKNOWN),
        #[allow(clippy::useless_conversion)]
        (1, sizes) if sizes.iter().all(|&size| size >= -1) => {
            Ok(sizes.iter().map(|&size| Dim::from_signed(size.into())).collect())
        }
        _ => bail!(InvalidArgument, "element_shape must be -1 or a vector of sizes, not {}", sizes.summary(8)),
    })
}

/// The form of a shape that [`item_shape_of`] reads.
pub(super) fn spelled_out(shape: &PartialShape) -> Tensor {
    let Some(dims) = shape.dims() else { return (-1_i64).into() };
    let fill = |cells: &mut [i64]| cells.iter_mut().zip(dims).for_each(|(cell, dim)| *cell = dim.to_signed());
    Tensor::build([dims.len()], fill).expect("a shape is no larger as a tensor")
}

impl List {
    pub fn new(dtype: DType, item_shape: &Tensor, len: usize) -> Result<List> {
        Ok(List { dtype, item_shape: item_shape_of(item_shape)?, most_items: None, items: Slots::unset(len) })
    }

    pub fn of(handle: &Tensor) -> Result<&List> {
        variant_of(handle)?.get()
    }

    /// The list is copied only if something else still holds it.
    pub fn of_mut(handle: &mut Tensor) -> Result<&mut List> {
        variant_of(handle)?;
        handle.as_mut_slice::<Variant>()?[0].get_mut()
    }

    pub fn into_handle(self) -> Tensor {
        Variant::new(self).into()
    }

    pub fn check_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(self.dtype == dtype, InvalidArgument, "the list holds {}, not {dtype}", self.dtype);
        Ok(())
    }

    pub fn position(&self, index: i64) -> Result<usize> {
        let len = self.items.len();
        let position = usize::try_from(index).ok().filter(|&position| position < len);
        position.ok_or_else(|| error!(InvalidArgument, "a list of {len} items has no item {index}"))
    }

    /// The list grows to have the position.
    pub fn set(&mut self, position: usize, item: Tensor) -> Result<()> {
        self.check_dtype(item.dtype())?;
        let (own, given) = (&self.item_shape, item.shape());
        ensure!(own.admits(given), InvalidArgument, "the list's items have shape {own}, not {given}");
        *self.items.place(position)? = Some(item);
        Ok(())
    }

    pub fn push(&mut self, item: Tensor) -> Result<()> {
        let len = self.items.len();
        ensure!(self.most_items.is_none_or(|most| len < most), InvalidArgument, "the list is full at {len} items");
        self.set(len, item)
    }

    /// Sets the items at `indices`, all below `limit`, to the rows of `rows`.
    pub fn scatter(&mut self, rows: &Tensor, indices: &Tensor, limit: usize) -> Result<()> {
        self.check_dtype(rows.dtype())?;
        let (count, indices) = (rows_of(rows)?.0, vector::<i32>(indices, "indices")?);
        ensure!(count == indices.len(), InvalidArgument, "there are {count} rows for {} indices", indices.len());
        for (at, &index) in indices.iter().enumerate() {
            ensure!((index as usize) < limit, InvalidArgument, "indices[{at}] = {index} is not in [0, {limit})");
            self.set(index as usize, row(rows, at)?)?;
        }
        Ok(())
    }

    /// What a reader that expects the shape `wanted` gets for a place. The shape of zeros may come from `others`.
    pub fn read<'t>(
        &self,
        item: Option<Tensor>,
        wanted: &Tensor,
        others: impl Iterator<Item = &'t Tensor>,
    ) -> Result<Tensor> {
        let wanted = item_shape_of(wanted)?;
        if let Some(item) = item {
            ensure!(wanted.admits(item.shape()), InvalidArgument, "the item has shape {}, not {wanted}", item.shape());
            return Ok(item);
        }
        let shape = self.item_shape.merge(&wanted)?;
        Tensor::try_zeros(self.dtype, shape.to_shape().map_or_else(|| settled(&shape, others), Ok)?)
    }

    /// The `count` items at the given positions, along a new first dimension.
    pub fn gather(&self, count: usize, position: impl Fn(usize) -> usize, wanted: &Tensor) -> Result<Tensor> {
        let item = |at| self.items.get(position(at));
        let each = settled(&self.item_shape.merge(&item_shape_of(wanted)?)?, (0..count).filter_map(item))?;
        stacked(self.dtype, count, &each, item)
    }

    pub fn stack(&self, wanted: &Tensor) -> Result<Tensor> {
        let each = settled(&self.item_shape.merge(&item_shape_of(wanted)?)?, self.items.values())?;
        stacked(self.dtype, self.items.len(), &each, |index| self.items.get(index))
    }
}

fn settled<'t>(declared: &PartialShape, items: impl Iterator<Item = &'t Tensor>) -> Result<Shape> {
    common_shape(declared, items.map(|item| &item.shape()[..]))?.ok_or_else(|| open_shape(declared))
}

pub(super) fn open_shape(declared: &PartialShape) -> tensorweir_core::Error {
    error!(InvalidArgument, "no item is set that would complete the element shape {declared}")
}
