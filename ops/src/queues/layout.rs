//! What a queue's attributes say, and the batches that follow from them.

use crate::lists::pieces::{rows_of, stacked};
use crate::support::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    Fifo,
    /// First in, first out, with batches padded to their largest element.
    Padding,
    Shuffle {
        least_left: usize,
        seeds: [i64; 2],
    },
}

impl Order {
    pub fn shuffle(attrs: &Attrs) -> Result<Order> {
        Ok(Order::Shuffle {
            least_left: attrs.get("min_after_dequeue")?,
            seeds: [attrs.get("seed")?, attrs.get("seed2")?],
        })
    }
}

/// An element is one tensor for each of `dtypes`.
#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    pub order: Order,
    pub capacity: usize,
    dtypes: Vec<DType>,
    /// Empty if any shapes will do.
    shapes: Vec<PartialShape>,
}

impl Layout {
    pub fn new(attrs: &Attrs, order: Order) -> Result<Layout> {
        let (dtypes, shapes): (Vec<DType>, Vec<PartialShape>) = (attrs.get("component_types")?, attrs.get("shapes")?);
        let capacity = attrs.get::<i64>("capacity")?.try_into().unwrap_or(usize::MAX);
        ensure!(!dtypes.is_empty(), InvalidArgument, "a queue needs at least one component");
        let pads = order == Order::Padding;
        let is_complete = shapes.len() == dtypes.len() || (shapes.is_empty() && !pads);
        ensure!(is_complete, InvalidArgument, "there are {} shapes for {} components", shapes.len(), dtypes.len());
        for shape in &shapes {
            ensure!(shape.rank().is_some(), InvalidArgument, "the rank of each component must be known");
            ensure!(pads || shape.to_shape().is_some(), InvalidArgument, "only a padding queue can have shape {shape}");
        }
        if let Order::Shuffle { least_left, .. } = order {
            ensure!(least_left < capacity, InvalidArgument, "min_after_dequeue {least_left} must be below {capacity}");
        }
        Ok(Layout { order, capacity, dtypes, shapes })
    }

    pub fn check_dtypes(&self, dtypes: impl Iterator<Item = DType> + Clone) -> Result<()> {
        let names = |dtypes: Vec<DType>| dtypes.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(", ");
        let fits = dtypes.clone().eq(self.dtypes.iter().copied());
        ensure!(
            fits,
            InvalidArgument,
            "the queue holds {}, not {}",
            names(self.dtypes.clone()),
            names(dtypes.collect())
        );
        Ok(())
    }

    /// Checks one element, or with `skipped` at 1 a batch of them.
    pub fn check(&self, components: &[Tensor], skipped: usize) -> Result<()> {
        self.check_dtypes(components.iter().map(Tensor::dtype))?;
        for (index, (component, own)) in components.iter().zip(&self.shapes).enumerate() {
            let given = component.shape().get(skipped..).unwrap_or_default();
            ensure!(own.admits(given), InvalidArgument, "component {index} must have shape {own}, not {given:?}");
        }
        Ok(())
    }

    /// The number of elements in a batch.
    pub fn batch_size(&self, batch: &[Tensor]) -> Result<usize> {
        self.check(batch, 1)?;
        let size = rows_of(&batch[0])?.0;
        for component in batch {
            let other = rows_of(component)?.0;
            ensure!(other == size, InvalidArgument, "the components have {size} and {other} rows");
        }
        Ok(size)
    }

    pub fn check_can_batch(&self) -> Result<()> {
        ensure!(!self.shapes.is_empty(), InvalidArgument, "a queue without shapes cannot give batches");
        Ok(())
    }

    pub fn batch(&self, elements: &[Vec<Tensor>]) -> Result<Vec<Tensor>> {
        let component = |(index, (&dtype, declared)): (usize, (&DType, &PartialShape))| {
            if let Some(each) = declared.to_shape() {
                return stacked(dtype, elements.len(), &each, |at| Some(&elements[at][index]));
            }
            let largest = |axis: usize| elements.iter().map(|element| element[index].shape()[axis]).max().unwrap_or(0);
            let dims = declared.dims().unwrap_or_default().iter().enumerate();
            let sizes = dims.map(|(axis, dim)| dim.get().unwrap_or_else(|| largest(axis)));
            let mut batch = Tensor::try_zeros(dtype, std::iter::once(elements.len()).chain(sizes).collect::<Shape>())?;
            elements.iter().enumerate().try_for_each(|(at, element)| put_in_corner(&mut batch, at, &element[index]))?;
            Ok(batch)
        };
        self.dtypes.iter().zip(&self.shapes).enumerate().map(component).collect()
    }
}

/// Copies `value`, which is no scalar, to the start of each dimension of one row of `batch`.
fn put_in_corner(batch: &mut Tensor, row: usize, value: &Tensor) -> Result<()> {
    let Some((&run, outer)) = value.shape().split_last().filter(|_| !value.is_empty()) else { return Ok(()) };
    let room = Shape::from(&batch.shape()[1..]);
    dispatch_cells!(value.dtype(), T => {
        let target = &mut batch.cells_mut::<T>()?[row * room.element_count()?..];
        for (mut number, cells) in value.cells::<T>()?.chunks_exact(run).enumerate() {
            let (mut start, mut stride) = (0, room[outer.len()]);
            for (&size, &padded) in outer.iter().zip(&room[..outer.len()]).rev() {
                start += number % size * stride;
                (number, stride) = (number / size, stride * padded);
            }
            target[start..][..run].clone_from_slice(cells);
        }
    });
    Ok(())
}
