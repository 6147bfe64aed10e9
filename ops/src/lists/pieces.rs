//! Taking a tensor apart along its first dimension, and putting it together again. A missing piece is zeros.

use tensorweir_core::runtime::ResourceHandle;

use crate::support::prelude::*;

/// The only element of a resource or reference input.
pub(crate) fn handle_of(tensor: &Tensor) -> Result<&ResourceHandle> {
    match tensor.as_slice()? {
        [handle] => Ok(handle),
        _ => bail!(InvalidArgument, "the handle must be a scalar, but has shape {}", tensor.shape()),
    }
}

/// The number of rows, and the shape of each.
pub(crate) fn rows_of(tensor: &Tensor) -> Result<(usize, Shape)> {
    match tensor.shape().split_first() {
        Some((&count, each)) => Ok((count, each.into())),
        None => bail!(InvalidArgument, "a scalar has no rows to take apart"),
    }
}

/// One row, without the first dimension.
pub(crate) fn row(tensor: &Tensor, index: usize) -> Result<Tensor> {
    tensor.rows(index..index + 1)?.reshape(&tensor.shape()[1..])
}

/// Runs of rows of the given lengths, which must add up to all of them.
pub(super) fn split(tensor: &Tensor, lengths: &Tensor) -> Result<Vec<Tensor>> {
    let ((count, _), lengths) = (rows_of(tensor)?, vector::<i64>(lengths, "lengths")?);
    let total = lengths.iter().try_fold(0_usize, |total, &length| total.checked_add(length.try_into().ok()?));
    ensure!(total == Some(count), InvalidArgument, "lengths {lengths:?} do not split {count} rows");
    let mut end = 0;
    let next = |&length: &i64| {
        end += length as usize;
        tensor.rows(end - length as usize..end)
    };
    lengths.iter().map(next).collect()
}

pub(crate) fn vector<'t, T: Element>(tensor: &'t Tensor, what: &str) -> Result<&'t [T]> {
    ensure!(tensor.rank() == 1, InvalidArgument, "{what} must be a vector, but has shape {}", tensor.shape());
    tensor.as_slice()
}

/// The value of an integer input that must not be negative.
pub(crate) fn count_of(tensor: &Tensor, what: &str) -> Result<usize> {
    let count = int_of(tensor, what)?;
    usize::try_from(count).map_err(|_| error!(InvalidArgument, "{what} cannot be {count}"))
}

/// The one shape that `declared` and all `shapes` agree on.
pub(crate) fn common_shape<'t>(
    declared: &PartialShape,
    shapes: impl Iterator<Item = &'t [usize]>,
) -> Result<Option<Shape>> {
    let mut common: Option<&[usize]> = None;
    for shape in shapes {
        let first = *common.get_or_insert(shape);
        ensure!(first == shape, InvalidArgument, "the items' shapes differ: {first:?} and {shape:?}");
    }
    let Some(common) = common else { return Ok(declared.to_shape()) };
    ensure!(declared.admits(common), InvalidArgument, "the items have shape {common:?}, not {declared}");
    Ok(Some(common.into()))
}

/// `count` pieces of shape `each`, along a new first dimension.
pub(crate) fn stacked<'t>(
    dtype: DType,
    count: usize,
    each: &Shape,
    piece: impl Fn(usize) -> Option<&'t Tensor>,
) -> Result<Tensor> {
    joined(dtype, count, each, &mut (0..count).map(|index| (1, piece(index))))
}

/// Pieces end to end, each given with its number of rows. In all they have `count` rows of shape `each`.
pub(super) fn joined(
    dtype: DType,
    count: usize,
    each: &Shape,
    pieces: &mut dyn Iterator<Item = (usize, Option<&Tensor>)>,
) -> Result<Tensor> {
    let mut shape = each.clone();
    shape.insert(0, count);
    let mut whole = Tensor::for_overwrite(dtype, shape)?;
    if whole.is_empty() {
        return Ok(whole);
    }
    let width = whole.len() / count;
    dispatch_cells!(dtype, T => {
        let mut rest = whole.cells_mut::<T>()?;
        for (rows, piece) in pieces {
            let (target, later) = rest.split_at_mut(rows * width);
            match piece {
                Some(piece) => target.clone_from_slice(piece.cells()?),
                None => target.fill(T::default()),
            }
            rest = later;
        }
    });
    Ok(whole)
}

/// The shape of each row of `pieces`, none of which may be a scalar.
pub(crate) fn common_row_shape<'t>(
    declared: &PartialShape,
    pieces: impl Iterator<Item = &'t Tensor> + Clone,
) -> Result<Option<Shape>> {
    ensure!(pieces.clone().all(|piece| piece.rank() > 0), InvalidArgument, "scalars cannot be concatenated");
    common_shape(declared, pieces.map(|piece| &piece.shape()[1..]))
}

/// Pieces end to end, of which `lengths` has the numbers of rows.
pub(crate) fn concatenated<'t>(
    dtype: DType,
    lengths: &[i64],
    each: &Shape,
    piece: impl Fn(usize) -> Option<&'t Tensor>,
) -> Result<Tensor> {
    let total = lengths.iter().try_fold(0_usize, |total, &length| total.checked_add(length.try_into().ok()?));
    let Some(total) = total else { bail!(InvalidArgument, "the items' lengths are negative or too great") };
    joined(dtype, total, each, &mut lengths.iter().enumerate().map(|(index, &rows)| (rows as usize, piece(index))))
}
