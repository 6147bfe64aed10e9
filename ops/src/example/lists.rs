//! Lists of values where they lie in their records, and the tensors made of them.

use std::sync::atomic::{AtomicBool, Ordering};

use tensorweir_core::Error;
use tensorweir_core::formats::example::wire::{self, Value};
use tensorweir_cpu::{Workers, for_each_chunk};

use crate::strings::shown;
use crate::support::prelude::*;

/// The cost of visiting one list, in the units of [`for_each_chunk`].
pub(super) const LIST_COST: usize = 128;
const VALUE_COST: usize = 8;
/// How many lists a thread copies at a time.
const LISTS_PER_PIECE: usize = 16;

/// The serialised examples of one run, and their optional names.
pub(super) struct Batch<'a> {
    pub records: &'a [Bytes],
    /// Empty for a single example.
    pub shape: &'a Shape,
    names: &'a [Bytes],
}

impl<'a> Batch<'a> {
    /// `records` is a scalar or a vector.
    pub fn new(records: &'a Tensor, names: Option<&'a Tensor>) -> Result<Batch<'a>> {
        let (shape, names) = (records.shape(), names.map_or(Ok(&[][..]), Tensor::as_slice)?);
        let fits = names.is_empty() || names.len() == records.len();
        ensure!(fits, InvalidArgument, "{} names are given for {} examples", names.len(), records.len());
        Ok(Batch { records: records.as_slice()?, shape, names })
    }

    /// The batch's shape with more dimensions.
    #[inline]
    pub fn shape_with(&self, count: Option<usize>, block: &Shape) -> Shape {
        self.shape.iter().copied().chain(count).chain(block.iter().copied()).collect()
    }

    fn describe(&self, row: usize) -> String {
        let name = self.names.get(row).filter(|name| !name.is_empty());
        format!("example {row}{}", name.map_or(String::new(), |name| format!(" ({})", shown(name))))
    }

    #[cold]
    pub fn blame(&self, row: usize, key: &[u8], error: Error) -> Error {
        error.context(format_args!("feature {} of {}", shown(key), self.describe(row)))
    }

    #[cold]
    pub fn malformed(&self, row: usize) -> Error {
        let record = &self.records[row];
        let (example, start) = (self.describe(row), record[..record.len().min(24)].escape_ascii());
        error!(InvalidArgument, "{example} is not a serialised Example: its {} bytes start \"{start}\"", record.len())
    }
}

/// One feature of one example, or one step of a feature list.
#[derive(Clone, Copy, Default)]
pub(super) struct List<'a> {
    /// The record that the list lies in, unless the feature is missing.
    pub record: Option<&'a Bytes>,
    /// At first the whole `Feature`. Once opened, the list in it.
    pub bytes: &'a [u8],
    pub len: usize,
}

impl<'a> List<'a> {
    /// Checks and counts the values. A `Feature` of no type counts as missing.
    #[inline]
    pub fn open(&mut self, record: &'a Bytes, wanted: DType) -> Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        let (dtype, bytes) = wire::list_of(self.bytes).ok_or_else(malformed_list)?;
        ensure!(dtype == wanted, InvalidArgument, "it holds {dtype} values, but {wanted} is asked for");
        *self = List { record: Some(record), bytes, len: wire::count(dtype, bytes).ok_or_else(malformed_list)? };
        Ok(())
    }
}

#[cold]
pub(super) fn malformed_list() -> Error {
    error!(InvalidArgument, "a list of values is malformed")
}

/// Every `step`th list of a table.
#[derive(Clone, Copy)]
pub(super) struct Lists<'t, 'a> {
    pub table: &'t [List<'a>],
    pub step: usize,
}

impl<'t, 'a> Lists<'t, 'a> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'t List<'a>> + Clone {
        self.table.iter().step_by(self.step)
    }

    pub fn lengths(self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.iter().map(|list| list.len)
    }

    /// All values, one list after another.
    pub fn joined(self, workers: &dyn Workers, dtype: DType) -> Result<Tensor> {
        let mut values = Tensor::for_overwrite(dtype, [self.lengths().sum::<usize>()])?;
        dispatch!([f32, i64, Bytes], dtype, T => self.copy::<T>(workers, values.as_mut_slice()?, None, &[]))?;
        Ok(values)
    }

    /// A row of `width` values for each list. The rest of a row is `filler`: one value for all cells, or one for each.
    /// Without any it is zeros.
    #[inline]
    pub fn stacked(self, workers: &dyn Workers, shape: Shape, width: usize, filler: &Tensor) -> Result<Tensor> {
        let mut values = Tensor::for_overwrite(filler.dtype(), shape)?;
        dispatch!([f32, i64, Bytes], filler.dtype(), T => {
            self.copy::<T>(workers, values.as_mut_slice()?, Some(width), filler.as_slice()?)
        })?;
        Ok(values)
    }

    fn copy<T: Value>(
        self,
        workers: &dyn Workers,
        mut values: &mut [T],
        width: Option<usize>,
        filler: &[T],
    ) -> Result<()> {
        let (piece_len, value_count) = (LISTS_PER_PIECE * self.step, values.len());
        if self.table.len() <= piece_len {
            return self.copy_here(values, width, filler).ok_or_else(malformed_list);
        }
        let cut = |table| {
            let piece = Lists { table, step: self.step };
            let len = piece.lengths().map(|len| width.unwrap_or(len)).sum::<usize>();
            (piece, values.split_off_mut(..len).unwrap_or_default())
        };
        let (mut pieces, failed): (Vec<_>, _) =
            (self.table.chunks(piece_len).map(cut).collect(), AtomicBool::new(false));
        let cost = LISTS_PER_PIECE * LIST_COST + value_count / pieces.len() * VALUE_COST;
        for_each_chunk(workers, pieces.len(), cost, &mut pieces[..], |_, pieces| {
            if pieces.iter_mut().any(|(piece, values)| piece.copy_here(values, width, filler).is_none()) {
                failed.store(true, Ordering::Relaxed);
            }
        });
        if failed.into_inner() { Err(malformed_list()) } else { Ok(()) }
    }

    #[inline]
    fn copy_here<T: Value>(self, mut values: &mut [T], width: Option<usize>, filler: &[T]) -> Option<()> {
        for list in self.iter() {
            let (head, rest) = values.split_off_mut(..width.unwrap_or(list.len))?.split_at_mut(list.len);
            if let Some(record) = list.record {
                T::read(record, list.bytes, head)?;
            }
            match filler {
                _ if rest.is_empty() => {}
                [] => rest.fill(T::default()),
                [one] => rest.fill(one.clone()),
                whole => rest.clone_from_slice(whole),
            }
        }
        Some(())
    }

    /// The indices, values and shape of a sparse tensor with a row for each list. `rows` has the leading sizes, and
    /// `places` each list's coordinates among them. A single example lacks the first of both.
    pub fn sparse<const N: usize>(
        self,
        workers: &dyn Workers,
        dtype: DType,
        batch: &Batch<'_>,
        rows: [usize; N],
        places: impl Iterator<Item = [usize; N]>,
    ) -> Result<[Tensor; 3]> {
        let (values, skipped) = (self.joined(workers, dtype)?, 1 - batch.shape.rank());
        let sizes = rows[skipped..].iter().copied().chain([self.lengths().max().unwrap_or(0)]);
        let rank = N + 1 - skipped;
        let indices = Tensor::build([values.len(), rank], |cells: &mut [i64]| {
            let mut indices = cells.chunks_exact_mut(rank);
            for (place, len) in places.zip(self.lengths()) {
                for (position, index) in (0..len).zip(&mut indices) {
                    index.iter_mut().zip(&place[skipped..]).for_each(|(to, &from)| *to = from as i64);
                    index[rank - 1] = position as i64;
                }
            }
        })?;
        let shape = Tensor::build([rank], |cells: &mut [i64]| {
            cells.iter_mut().zip(sizes).for_each(|(cell, size)| *cell = size as i64);
        })?;
        Ok([indices, values, shape])
    }
}

/// The row splits of rows with these lengths.
pub(super) fn splits(lengths: impl ExactSizeIterator<Item = usize>, dtype: DType) -> Result<Tensor> {
    let splits = Tensor::build([lengths.len() + 1], |cells: &mut [i64]| {
        cells[0] = 0;
        lengths.enumerate().for_each(|(row, len)| cells[row + 1] = cells[row] + len as i64);
    })?;
    splits.convert(dtype)
}
