//! Reading the coordinates of a sparse tensor in a kernel.

use tensorweir_cpu::Serial;

use crate::math::converted;
use crate::support::prelude::*;

pub(super) const ANY_VALUES: Attr = Attr::dtype("T", DTypes::ANY);
pub(super) const NUMERIC_VALUES: Attr = Attr::dtype("T", DTypes::NUMBER);

/// A matrix of coordinates, one cell to a row.
#[derive(Clone, Copy)]
pub(super) struct Entries<'a> {
    coordinates: &'a [i64],
    pub count: usize,
    pub rank: usize,
}

impl<'a> Entries<'a> {
    pub fn new(indices: &'a Tensor) -> Result<Entries<'a>> {
        let &[count, rank] = &indices.shape()[..] else {
            bail!(InvalidArgument, "indices must be a matrix, but have shape {}", indices.shape());
        };
        // Without coordinates to store, nothing else would bound the count.
        ensure!(rank > 0 || count <= 1, InvalidArgument, "a scalar cannot have {count} cells");
        Ok(Entries { coordinates: indices.as_slice()?, count, rank })
    }

    /// The entries and the dense shape, from three parts that must fit together.
    pub fn of(indices: &'a Tensor, values: &Tensor, dense_shape: &Tensor) -> Result<(Entries<'a>, Shape)> {
        let (entries, shape) = Entries::within(indices, dense_shape)?;
        entries.check_values(values)?;
        Ok((entries, shape))
    }

    /// Like `of`, for three consecutive inputs.
    pub fn input(cx: &'a KernelContext<'_>, first: usize) -> Result<(Entries<'a>, Shape)> {
        Entries::of(cx.input(first), cx.input(first + 1), cx.input(first + 2))
    }

    pub fn within(indices: &'a Tensor, dense_shape: &Tensor) -> Result<(Entries<'a>, Shape)> {
        let (entries, shape) = (Entries::new(indices)?, sizes_in(dense_shape)?);
        ensure!(entries.rank == shape.rank(), InvalidArgument, "{} coordinates do not fit shape {shape}", entries.rank);
        Ok((entries, shape))
    }

    pub fn check_values(self, values: &Tensor) -> Result<()> {
        let (count, shape) = (self.count, values.shape());
        ensure!(*shape == [count], InvalidArgument, "values of shape {shape} do not fit {count} cells");
        Ok(())
    }

    #[inline]
    pub fn at(self, entry: usize) -> &'a [i64] {
        &self.coordinates[entry * self.rank..][..self.rank]
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [i64]> + Clone {
        (0..self.count).map(move |entry| self.at(entry))
    }

    pub fn check_bounds(self, shape: &Shape) -> Result<()> {
        match self.iter().find(|cell| cell.iter().zip(&shape[..]).any(|(&at, &size)| at as usize >= size)) {
            Some(cell) => bail!(InvalidArgument, "cell {cell:?} is outside shape {shape}"),
            None => Ok(()),
        }
    }

    /// Where each cell lies in a dense tensor of this shape, whose axes of size one stand for any coordinate.
    /// The shape is aligned with the last coordinates, and the bounds must have been checked.
    pub fn offsets(self, shape: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
        let step = |offset: usize, (&at, &size)| offset * size + if size == 1 { 0 } else { at as usize };
        self.iter().map(move |cell| cell[self.rank - shape.len()..].iter().zip(shape).fold(0, step))
    }
}

/// The shape that an integer vector spells out.
pub(super) fn sizes_in(vector: &Tensor) -> Result<Shape> {
    ensure!(vector.rank() == 1, InvalidArgument, "a shape must be a vector, but has shape {}", vector.shape());
    Shape::from_signed(converted(&Serial, vector, DType::I64)?.as_slice()?)
}

/// A vector of the elements of `values` at these positions.
pub(super) fn picked(values: &Tensor, positions: &[usize]) -> Result<Tensor> {
    let mut result = Tensor::for_overwrite(values.dtype(), [positions.len()])?;
    dispatch_cells!(values.dtype(), T => {
        let cells = values.cells::<T>()?;
        result.cells_mut::<T>()?.iter_mut().zip(positions).for_each(|(cell, &at)| cell.clone_from(&cells[at]));
    });
    Ok(result)
}

/// A matrix of `count` rows from the coordinates in row-major order.
pub(super) fn index_matrix(count: usize, rank: usize, coordinates: impl Iterator<Item = i64>) -> Result<Tensor> {
    Tensor::build([count, rank], |cells: &mut [i64]| {
        cells.iter_mut().zip(coordinates).for_each(|(cell, at)| *cell = at)
    })
}

/// A tensor with the only element of `value` in every cell.
pub(super) fn filled(shape: impl Into<Shape>, value: &Tensor) -> Result<Tensor> {
    ensure!(value.rank() == 0, InvalidArgument, "the default must be a scalar, but has shape {}", value.shape());
    let mut result = Tensor::for_overwrite(value.dtype(), shape)?;
    dispatch_cells!(value.dtype(), T => result.cells_mut::<T>()?.fill(T::clone(&value.cells::<T>()?[0])));
    Ok(result)
}

/// Overwrites the cells of `target` at `positions` with `values`, which are repeated if they run out.
pub(super) fn scatter(target: &mut Tensor, positions: impl Iterator<Item = usize>, values: &Tensor) -> Result<()> {
    dispatch_cells!(values.dtype(), T => {
        let cells = target.cells_mut::<T>()?;
        positions.zip(values.cells::<T>()?.iter().cycle()).for_each(|(at, value)| cells[at].clone_from(value));
    });
    Ok(())
}

/// The static shapes of a sparse result with as many axes as the given input has elements.
pub(super) fn sparse_shapes(cx: &ShapeContext<'_>, shape_input: usize, count: Dim) -> Result<Vec<PartialShape>> {
    let [rank] = cx.input(shape_input).with_rank()?;
    Ok(vec![PartialShape::new([count, rank]), PartialShape::new([count]), PartialShape::new([rank])])
}
