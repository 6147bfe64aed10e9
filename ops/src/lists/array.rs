//! A tensor array at run time: places that are each written once, and the arrays that collect their gradients.

use parking_lot::{Mutex, MutexGuard};
use tensorweir_core::runtime::ResourceHandle;
use tensorweir_cpu::Workers;

use super::add_into;
use super::pieces::{common_row_shape, common_shape, concatenated, handle_of, row, rows_of, split, stacked, vector};
use super::slots::Slots;
use crate::support::prelude::*;

/// A place that has been written or read. A gradient array starts with only the shapes, which stand for zeros.
#[derive(Clone)]
struct Item {
    value: Option<Tensor>,
    shape: Shape,
    was_read: bool,
}

#[derive(Clone)]
pub(super) struct Rules {
    pub dtype: DType,
    pub item_shape: PartialShape,
    pub grows: bool,
    pub clears: bool,
    pub shapes_are_identical: bool,
}

pub(super) struct Array {
    rules: Rules,
    items: Slots<Item>,
    /// Writes to one place of a gradient array add up.
    is_gradient: bool,
    has_added: bool,
    is_closed: bool,
    /// How many places a split has filled, which is how many its gradient joins.
    split_into: Option<usize>,
    gradients: Vec<(Bytes, ResourceHandle)>,
}

struct TensorArray(Mutex<Array>);

impl Array {
    pub fn new(rules: Rules, len: usize) -> Array {
        let (items, gradients) = (Slots::unset(len), Vec::new());
        Array { rules, items, is_gradient: false, has_added: false, is_closed: false, split_into: None, gradients }
    }

    pub fn into_handle(self, name: &str) -> ResourceHandle {
        ResourceHandle::new(name, TensorArray(Mutex::new(self)))
    }

    /// The array behind a handle, which must still be open.
    pub fn of(handle: &Tensor) -> Result<MutexGuard<'_, Array>> {
        let array = handle_of(handle)?.get::<TensorArray>()?.0.lock();
        ensure!(!array.is_closed, InvalidArgument, "the array is closed");
        Ok(array)
    }

    pub fn close(handle: &Tensor) -> Result<()> {
        let mut array = handle_of(handle)?.get::<TensorArray>()?.0.lock();
        (array.is_closed, array.items) = (true, Slots::unset(0));
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn check_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(dtype == self.rules.dtype, InvalidArgument, "the array holds {}, not {dtype}", self.rules.dtype);
        Ok(())
    }

    fn position(&self, index: i64, may_grow: bool) -> Result<usize> {
        let position = usize::try_from(index).ok().filter(|&position| may_grow || position < self.len());
        position.ok_or_else(|| error!(InvalidArgument, "an array of {} items has no item {index}", self.len()))
    }

    pub fn write(&mut self, workers: &dyn Workers, index: i64, value: Tensor) -> Result<()> {
        let position = self.position(index, self.rules.grows)?;
        self.check_dtype(value.dtype())?;
        let (own, shape) = (&mut self.rules.item_shape, value.shape().clone());
        ensure!(own.admits(&shape), InvalidArgument, "the array's items have shape {own}, not {shape}");
        if self.rules.shapes_are_identical {
            *own = (&shape).into();
        }
        let item = match self.items.place(position)? {
            Some(item) => item,
            unset => {
                *unset = Some(Item { value: Some(value), shape, was_read: false });
                return Ok(());
            }
        };
        ensure!(!item.was_read, InvalidArgument, "item {index} cannot be written after it was read");
        ensure!(self.is_gradient, InvalidArgument, "item {index} cannot be written twice");
        ensure!(item.shape == shape, InvalidArgument, "item {index} has shape {}, not {shape}", item.shape);
        match &mut item.value {
            Some(sum) => {
                self.has_added = true;
                add_into(workers, sum, &value)?;
            }
            zeros => *zeros = Some(value),
        }
        Ok(())
    }

    pub fn read(&mut self, index: i64) -> Result<Tensor> {
        // A gradient array is made as long as the forward one is then, and that may be too soon.
        let position = self.position(index, self.is_gradient)?;
        let Rules { dtype, ref item_shape, clears, .. } = self.rules;
        let item = match self.items.place(position)? {
            Some(item) => item,
            unset => {
                let Some(shape) = item_shape.to_shape() else {
                    bail!(InvalidArgument, "item {index} was not written, and zeros cannot have shape {item_shape}");
                };
                unset.insert(Item { value: None, shape, was_read: false })
            }
        };
        ensure!(!(clears && item.was_read), InvalidArgument, "item {index} is read twice, but clear_after_read is set");
        item.was_read = true;
        let value = if clears { item.value.take() } else { item.value.clone() };
        value.map_or_else(|| Tensor::try_zeros(dtype, &item.shape), Ok)
    }

    pub fn gather(&mut self, indices: &Tensor, each: &PartialShape) -> Result<Tensor> {
        self.rules.item_shape = self.rules.item_shape.merge(each)?;
        let values = vector::<i32>(indices, "indices")?.iter().map(|&index| self.read(index.into()));
        let values = values.collect::<Result<Vec<_>>>()?;
        let each = common_shape(&self.rules.item_shape, values.iter().map(|value| &value.shape()[..]))?;
        stacked(self.rules.dtype, values.len(), &each.ok_or_else(no_shape)?, |at| values.get(at))
    }

    pub fn scatter(&mut self, workers: &dyn Workers, indices: &Tensor, rows: &Tensor) -> Result<()> {
        self.check_dtype(rows.dtype())?;
        let (count, indices) = (rows_of(rows)?.0, vector::<i32>(indices, "indices")?);
        ensure!(count == indices.len(), InvalidArgument, "there are {count} rows for {} indices", indices.len());
        indices.iter().enumerate().try_for_each(|(at, &index)| self.write(workers, index.into(), row(rows, at)?))
    }

    /// All items end to end, and their lengths.
    pub fn concat(&mut self, each: &PartialShape) -> Result<[Tensor; 2]> {
        let count = self.split_into.filter(|_| self.is_gradient).unwrap_or(self.len());
        let mut lengths = Tensor::for_overwrite(DType::I64, [count])?;
        let values = (0..count).map(|index| self.read(index as i64)).collect::<Result<Vec<_>>>()?;
        let each = common_row_shape(each, values.iter())?.ok_or_else(no_shape)?;
        lengths.as_mut_slice()?.iter_mut().zip(&values).for_each(|(length, value)| *length = value.shape()[0] as i64);
        Ok([concatenated(self.rules.dtype, lengths.as_slice()?, &each, |at| values.get(at))?, lengths])
    }

    pub fn split(&mut self, workers: &dyn Workers, whole: &Tensor, lengths: &Tensor) -> Result<()> {
        self.check_dtype(whole.dtype())?;
        let (pieces, len) = (split(whole, lengths)?, self.len());
        let fits = pieces.len() == len || (self.rules.grows && pieces.len() > len);
        ensure!(fits, InvalidArgument, "an array of {len} items cannot take {} pieces", pieces.len());
        if !self.is_gradient {
            self.split_into = Some(pieces.len());
        }
        (0..).zip(pieces).try_for_each(|(index, piece)| self.write(workers, index, piece))
    }

    /// The gradient array of one differentiation, made on first use. Its items have the `leading` dimensions too.
    pub fn gradient(&mut self, source: &Bytes, leading: &Shape) -> Result<ResourceHandle> {
        ensure!(!self.has_added, InvalidArgument, "an array whose writes were added up has no gradient");
        if let Some((_, handle)) = self.gradients.iter().find(|(name, _)| name == source) {
            return Ok(handle.clone());
        }
        self.rules.grows = false;
        let item_shape = PartialShape::from(leading).concat(&self.rules.item_shape);
        let rules = Rules { item_shape, clears: true, ..self.rules.clone() };
        let mut gradient = Array { is_gradient: true, split_into: self.split_into, ..Array::new(rules, self.len()) };
        for (position, item) in self.items.entries() {
            let shape = leading.iter().chain(item.shape.iter()).copied().collect();
            *gradient.items.place(position)? = Some(Item { value: None, shape, was_read: false });
        }
        let handle = gradient.into_handle(&String::from_utf8_lossy(source));
        self.gradients.push((source.clone(), handle.clone()));
        Ok(handle)
    }
}

fn no_shape() -> tensorweir_core::Error {
    error!(Unimplemented, "there are no items, so their shape must be declared in full")
}
