//! Reading, in a kernel, how the items of a ragged axis are divided into rows.

use crate::array::ints::{Ints, vector};
use crate::support::prelude::*;

pub(super) const SPLIT_TYPE: Attr = Attr::dtype_or("Tsplits", DTypes::INDEX, DType::I64);

pub(super) enum Partition {
    /// Where each row starts, and where the last one ends.
    Splits(Ints),
    /// The row of each item.
    RowIds(Ints),
}

impl Partition {
    pub fn splits(tensor: &Tensor) -> Result<Partition> {
        read_splits(tensor).map(Partition::Splits)
    }

    pub fn row_ids(tensor: &Tensor) -> Result<Partition> {
        let ids = vector(tensor, "row ids")?;
        ensure!(ids.is_sorted() && ids.iter().all(|&id| id >= 0), InvalidArgument, "row ids must rise from 0 or more");
        Ok(Partition::RowIds(ids))
    }

    /// The length of the longest row.
    pub fn width(&self) -> usize {
        match self {
            Partition::Splits(splits) => splits.windows(2).map(|row| (row[1] - row[0]) as usize).max(),
            Partition::RowIds(ids) => ids.chunk_by(i64::eq).map(<[i64]>::len).max(),
        }
        .unwrap_or(0)
    }

    /// The row of an item, and its position in the row.
    fn locate(&self, item: usize) -> Option<(usize, usize)> {
        match self {
            Partition::Splits(splits) => {
                let next = splits.partition_point(|&start| start as usize <= item);
                (next < splits.len()).then(|| (next - 1, item - splits[next - 1] as usize))
            }
            Partition::RowIds(ids) => {
                let row = *ids.get(item)?;
                Some((row as usize, item - ids.partition_point(|&other| other < row)))
            }
        }
    }
}

pub(crate) fn read_splits(tensor: &Tensor) -> Result<Ints> {
    let splits = vector(tensor, "row splits")?;
    ensure!(splits.first() == Some(&0) && splits.is_sorted(), InvalidArgument, "row splits must rise from 0");
    Ok(splits)
}

/// The number of values along the innermost ragged axis, and the shape of each.
pub(super) fn items_of(values: &Tensor) -> Result<(usize, &[usize])> {
    let Some((&count, item)) = values.shape().split_first() else {
        bail!(InvalidArgument, "the values of a ragged tensor cannot be a scalar");
    };
    Ok((count, item))
}

/// The coordinates of one of the values: its outermost row, and its position along each ragged axis.
pub(super) fn coordinates(partitions: &[Partition], value: usize) -> Result<Shape> {
    let mut at = Shape::from([value]);
    for partition in partitions.iter().rev() {
        let (row, column) =
            partition.locate(at[0]).ok_or_else(|| error!(InvalidArgument, "value {value} is in no row"))?;
        at[0] = column;
        at.insert(0, row);
    }
    Ok(at)
}

/// The splits of `rows` rows of these lengths, and the last of them.
pub(crate) fn splits_of(dtype: DType, rows: usize, lengths: impl Iterator<Item = usize>) -> Result<(Tensor, usize)> {
    let (mut splits, mut total) = (Tensor::try_zeros(dtype, [rows.saturating_add(1)])?, 0_usize);
    dispatch!(index, dtype, T => for (split, length) in splits.as_mut_slice::<T>()?[1..].iter_mut().zip(lengths) {
        total = total.saturating_add(length);
        *split = T::try_from(total).map_err(|_| error!(InvalidArgument, "the number of values does not fit {dtype}"))?;
    });
    Ok((splits, total))
}
