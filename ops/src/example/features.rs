//! Parsing the features of an `Example`, or the context of a `SequenceExample`.

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use tensorweir_core::formats::example::wire;
use tensorweir_cpu::for_each_chunk;

use super::columns::{Block, Column, Columns, Layout};
use super::keys::{KeySource, Keys};
use super::lists::{Batch, LIST_COST, List, Lists, splits};
use crate::strings::shown;
use crate::support::prelude::*;

pub(super) struct FeatureParser {
    pub columns: Columns,
    pub keys: KeySource,
    /// The input with the default of the first dense feature.
    pub first_default: usize,
}

impl FeatureParser {
    pub fn parse(&self, cx: &mut KernelContext<'_>, batch: &Batch<'_>) -> Result<()> {
        let (keys, count, rows) = (self.keys.keys(cx)?, self.columns.all.len(), batch.records.len());
        self.check_defaults(cx, &keys)?;
        let mut table: SmallVec<[List<'_>; 8]> = smallvec![List::default(); rows * count];
        self.find_all(cx, batch, &keys, &mut table)?;
        let workers = workers(cx);
        for (position, column) in self.columns.all.iter().enumerate() {
            let lists = Lists { table: table.get(position..).unwrap_or_default(), step: count };
            match &column.layout {
                Layout::Fixed(block) => {
                    let shape = batch.shape_with(None, &block.shape);
                    cx.output(column.output(0), lists.stacked(&workers, shape, block.len, self.default(cx, block))?);
                }
                Layout::Padded(block) => {
                    let width = lists.lengths().max().unwrap_or(0);
                    let shape = batch.shape_with(Some(width / block.len.max(1)), &block.shape);
                    cx.output(column.output(0), lists.stacked(&workers, shape, width, self.default(cx, block))?);
                }
                Layout::Sparse => {
                    let parts = lists.sparse(&workers, column.dtype, batch, [rows], (0..rows).map(|row| [row]))?;
                    parts.into_iter().enumerate().for_each(|(part, tensor)| cx.output(column.output(part), tensor));
                }
                Layout::Ragged(split_type) => {
                    cx.output(column.output(0), lists.joined(&workers, column.dtype)?);
                    cx.output(column.output(1), splits(lists.lengths(), *split_type)?);
                }
            }
        }
        Ok(())
    }

    fn default<'c>(&self, cx: &'c KernelContext<'_>, block: &Block) -> &'c Tensor {
        cx.input(self.first_default + block.index)
    }

    fn check_defaults(&self, cx: &KernelContext<'_>, keys: &Keys) -> Result<()> {
        for (column, key) in self.columns.all.iter().zip(&keys.names) {
            let (Layout::Fixed(block) | Layout::Padded(block)) = &column.layout else { continue };
            let (default, wanted) = (self.default(cx, block), &block.shape);
            let given = default.shape();
            if matches!(column.layout, Layout::Padded(_)) {
                let is_one = default.len() == 1;
                ensure!(
                    is_one,
                    InvalidArgument,
                    "the padding of feature {} must be one value, not {given}",
                    shown(key)
                );
            } else {
                let fits = default.is_empty() || given == wanted;
                ensure!(fits, InvalidArgument, "the default of feature {} has shape {given}, not {wanted}", shown(key));
            }
        }
        Ok(())
    }

    /// Fills a row of `table` for each example. The error is that of the first bad example.
    fn find_all<'a>(
        &self,
        cx: &KernelContext<'_>,
        batch: &Batch<'a>,
        keys: &Keys,
        table: &mut [List<'a>],
    ) -> Result<()> {
        let (count, first_failure) = (self.columns.all.len(), Mutex::new((usize::MAX, Ok(()))));
        if batch.records.len() == 1 {
            return self.find(cx, batch, keys, 0, table);
        }
        // Long strings and packed floats are skipped, not read.
        let cost = count * LIST_COST + batch.records.first().map_or(0, |record| record.len().min(4096));
        for_each_chunk(&workers(cx), batch.records.len(), cost, table, |rows, table| {
            let start = rows.start;
            let found = rows
                .into_iter()
                .try_for_each(|row| self.find(cx, batch, keys, row, &mut table[(row - start) * count..][..count]));
            let mut first = first_failure.lock();
            if found.is_err() && start < first.0 {
                *first = (start, found);
            }
        });
        first_failure.into_inner().1
    }

    #[inline]
    fn find<'a>(
        &self,
        cx: &KernelContext<'_>,
        batch: &Batch<'a>,
        keys: &Keys,
        row: usize,
        lists: &mut [List<'a>],
    ) -> Result<()> {
        let (record, columns) = (&batch.records[row], &self.columns.all);
        let walked = wire::for_each_entry(record, wire::FEATURES, |key, feature| {
            // The last entry counts. As in TensorFlow, one of no type does only if it is sparse or ragged in a batch.
            let may_be_unset = |position: usize| {
                batch.shape.rank() == 1 && matches!(columns[position].layout, Layout::Sparse | Layout::Ragged(_))
            };
            if let Some(position) = keys.position(key).filter(|&position| !feature.is_empty() || may_be_unset(position))
            {
                lists[position].bytes = feature;
            }
        });
        walked.ok_or_else(|| batch.malformed(row))?;
        for ((list, column), key) in lists.iter_mut().zip(columns).zip(&keys.names) {
            let opened = list.open(record, column.dtype).and_then(|()| self.check_length(cx, column, list));
            opened.map_err(|error| batch.blame(row, key, error))?;
        }
        Ok(())
    }

    #[inline]
    fn check_length(&self, cx: &KernelContext<'_>, column: &Column, list: &List<'_>) -> Result<()> {
        let len = list.len;
        match &column.layout {
            Layout::Fixed(block) if list.record.is_none() => {
                ensure!(!self.default(cx, block).is_empty(), InvalidArgument, "it is missing, and has no default");
            }
            Layout::Fixed(block) => block.check_length(len)?,
            Layout::Padded(Block { shape, len: each, .. }) => {
                ensure!(
                    len.is_multiple_of(*each),
                    InvalidArgument,
                    "its {len} values do not fill rows of shape {shape}"
                );
            }
            Layout::Sparse | Layout::Ragged(_) => {}
        }
        Ok(())
    }
}
