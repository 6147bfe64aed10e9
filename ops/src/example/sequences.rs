//! Parsing the feature lists of a `SequenceExample`, which have a feature for each step.

use tensorweir_core::formats::example::wire;

use super::columns::{Column, Columns, Layout};
use super::keys::KeySource;
use super::lists::{Batch, List, Lists, malformed_list, splits};
use crate::support::prelude::*;

/// Where an op says which dense feature lists may be missing.
pub(super) enum MayBeMissing {
    FlagsInInput(usize),
    KeysInInput(usize),
    Keys(Vec<Bytes>),
}

impl MayBeMissing {
    fn allows(&self, cx: &KernelContext<'_>, index: usize, key: &Bytes) -> Result<bool> {
        Ok(match self {
            MayBeMissing::FlagsInInput(input) => {
                let flag = cx.input(*input).as_slice::<bool>()?.get(index);
                *flag.ok_or_else(|| error!(InvalidArgument, "feature_list_dense_missing_assumed_empty is too short"))?
            }
            MayBeMissing::KeysInInput(input) => cx.input(*input).as_slice::<Bytes>()?.contains(key),
            MayBeMissing::Keys(keys) => keys.contains(key),
        })
    }
}

pub(super) struct SequenceParser {
    pub columns: Columns,
    pub keys: KeySource,
    pub may_be_missing: MayBeMissing,
}

impl SequenceParser {
    pub fn parse(&self, cx: &mut KernelContext<'_>, batch: &Batch<'_>) -> Result<()> {
        let (keys, rows) = (self.keys.keys(cx)?, batch.records.len());
        let mut found = vec![None; keys.names.len() * rows];
        for (row, record) in batch.records.iter().enumerate() {
            let walked = wire::for_each_entry(record, wire::FEATURE_LISTS, |key, feature_list| {
                if let Some(position) = keys.position(key) {
                    found[position * rows + row] = Some(feature_list);
                }
            });
            walked.ok_or_else(|| batch.malformed(row))?;
        }
        for (position, (column, key)) in self.columns.all.iter().zip(&keys.names).enumerate() {
            let is_optional = match &column.layout {
                Layout::Fixed(block) => self.may_be_missing.allows(cx, block.index, key)?,
                _ => true,
            };
            let (mut steps, mut counts) = (Vec::new(), Vec::with_capacity(rows));
            for (row, record) in batch.records.iter().enumerate() {
                let count = match found[position * rows + row] {
                    Some(feature_list) => push_steps(record, feature_list, column, &mut steps),
                    None if is_optional => Ok(0),
                    None => Err(error!(InvalidArgument, "the feature list is missing, and not allowed to be")),
                };
                counts.push(count.map_err(|error| batch.blame(row, key, error))?);
            }
            for (part, tensor) in results(cx, batch, column, &steps, &counts)?.into_iter().enumerate() {
                // The oldest op has no outputs for lengths.
                if column.output(part) < cx.output_count() {
                    cx.output(column.output(part), tensor);
                }
            }
        }
        Ok(())
    }
}

/// Returns the number of steps.
fn push_steps<'a>(
    record: &'a Bytes,
    feature_list: &'a [u8],
    column: &Column,
    steps: &mut Vec<List<'a>>,
) -> Result<usize> {
    let start = steps.len();
    let walked = wire::for_each_item(feature_list, |bytes| {
        steps.push(List { bytes, ..List::default() });
        Some(())
    });
    walked.ok_or_else(malformed_list)?;
    for (index, step) in steps[start..].iter_mut().enumerate() {
        let opened = step.open(record, column.dtype).and_then(|()| match &column.layout {
            Layout::Fixed(block) => block.check_length(step.len),
            _ => Ok(()),
        });
        opened.map_err(|error| error.context(format_args!("step {index}")))?;
    }
    Ok(steps.len() - start)
}

/// The outputs of one feature list, from the steps of all examples and the number that each has.
fn results(
    cx: &KernelContext<'_>,
    batch: &Batch<'_>,
    column: &Column,
    steps: &[List<'_>],
    counts: &[usize],
) -> Result<Vec<Tensor>> {
    let (lists, most, workers) =
        (Lists { table: steps, step: 1 }, counts.iter().copied().max().unwrap_or(0), workers(cx));
    Ok(match &column.layout {
        Layout::Sparse => {
            let places = counts.iter().enumerate().flat_map(|(row, &count)| (0..count).map(move |step| [row, step]));
            lists.sparse(&workers, column.dtype, batch, [counts.len(), most], places)?.into()
        }
        Layout::Fixed(block) | Layout::Padded(block) => {
            let mut dense = Tensor::try_zeros(column.dtype, batch.shape_with(Some(most), &block.shape))?;
            let (values, width) = (lists.joined(&workers, column.dtype)?, (most * block.len).max(1));
            dispatch!([f32, i64, Bytes], column.dtype, T => {
                let mut values = values.as_slice::<T>()?;
                for (row, count) in dense.as_mut_slice::<T>()?.chunks_exact_mut(width).zip(counts) {
                    let given = values.split_off(..count * block.len).unwrap_or_default();
                    row[..given.len()].clone_from_slice(given);
                }
            });
            vec![dense, Tensor::from(counts).reshape(batch.shape)?]
        }
        Layout::Ragged(split_type) => vec![
            lists.joined(&workers, column.dtype)?,
            splits(counts.iter().copied(), *split_type)?,
            splits(lists.lengths(), *split_type)?,
        ],
    })
}
