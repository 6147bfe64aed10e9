//! Counting the values in each row.

use super::partition::read_splits;
use crate::math::{BINCOUNT_ATTRS, count_bins, kernel_for};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&BINCOUNT];

static BINCOUNT: Op = Op::new("RaggedBincount")
    .inputs(&["splits: int64", "values: Tidx", "size: Tidx", "weights: T"])
    .outputs(&["output: T"])
    .attrs(BINCOUNT_ATTRS)
    .shape(|_| Ok(vec![PartialShape::of_rank(2)]))
    .kernel(|setup| {
        let is_binary = setup.attr("binary_output")?;
        kernel_for!(setup, T: number => Kernel::single(move |cx| {
            let (splits, count) = (read_splits(cx.input(0))?, cx.input(1).len());
            let fits = splits.len() > 1 && splits.last() == Some(&(count as i64));
            ensure!(fits, InvalidArgument, "the row splits must describe some rows with {count} values in all");
            let row_of = |at| splits.partition_point(|&split| split <= at as i64) - 1;
            count_bins::<T>([1, 2, 3].map(|index| cx.input(index)), Some(splits.len() - 1), row_of, is_binary)
        }))
    })
    .no_gradient();
