//! Stages that look at several elements at once, and sparse and ragged elements.

use tensorweir::prelude::*;
use tensorweir::ragged::{self, RaggedTensor, RaggedTensorValue};
use tensorweir::random::RandomOptions;
use tensorweir::sparse::{self, SparseTensorValue};
use tensorweir::{Code, Result};

use crate::{elements, numbers, resumable};

#[test]
fn datasets_are_counted_reduced_and_scanned() -> Result<()> {
    let g = tensorweir::graph();
    let (five, zero) = (Dataset::range(&g, 0..5), g.constant(0_i64));
    let counts = [five.batch(2), five.repeat_forever(), five.filter(|n| ops::greater(n, 1))].map(|d| d.cardinality());
    let (counts, digits) = Session::new(&g)?.run(&[], (counts, five.reduce(zero, |sum, n| sum * 10 + n)))?;
    assert_eq!((counts, digits), ([3_i64, -1, -2].map(Tensor::from), 1234_i64.into()));
    assert_eq!(resumable(&five.scan(zero, |sum, n| (sum + n, sum)))?, [0_i64, 0, 1, 3, 6].map(Tensor::from));
    Ok(())
}

#[test]
fn batches_slide_and_go_by_length() -> Result<()> {
    let g = tensorweir::graph();
    assert_eq!(
        resumable(&Dataset::range(&g, 0..6).sliding_batches(3, 2))?,
        [[0_i64, 1, 2], [2, 3, 4]].map(Tensor::from)
    );
    let rows = Dataset::from_tensor_slices(&g, g.constant([3, 1, 2, 1, 2])).map(|n| ops::range(&g, 1, n + 1, 1));
    let expected = [[[1, 2, 3], [1, 2, 0]].into(), [[1], [1]].into(), Tensor::from([[1, 2]])];
    assert_eq!(resumable(&rows.bucket_by_length(&[2], &[3, 2], ops::size))?, expected);
    Ok(())
}

#[test]
fn sampling_follows_the_weights_and_loses_nothing() -> Result<()> {
    let g = tensorweir::graph();
    let weighted = [(Dataset::range(&g, 0..100), 9.0), (Dataset::range(&g, 100..200), 1.0)];
    let mixed = Dataset::sample_from(&weighted, RandomOptions::default().seed(1));
    let mut drawn = numbers(&mixed)?;
    assert!((2..25).contains(&drawn[..100].iter().filter(|&&n| n >= 100).count()));
    drawn.sort_unstable();
    assert_eq!(drawn, Vec::from_iter(0..200));
    resumable(&mixed.take(9)).map(drop)
}

#[test]
fn sparse_rows_are_batched_anew() -> Result<()> {
    let g = tensorweir::graph();
    let rows = ragged::to_sparse(RaggedTensor::new(g.constant([1, 2, 3]), [0, 2, 2, 3]));
    let rows = Dataset::from_tensor_slices(&g, rows).map(|row| row.with_values(row.values * 2));
    let batches = rows.batch(2).unbatch().skip(1).batch(2);
    let fetched = Session::new(&g)?.run(&[], &batches)?.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(fetched, [SparseTensorValue::new([[1_i64, 0]], [6], [2_i64, 2])]);
    assert_eq!(resumable(&batches.cache().map(sparse::to_dense))?, [[[0, 0], [6, 0]].into()]);
    Ok(())
}

#[test]
fn ragged_rows_are_batched_anew_and_a_single_one_is_refused() -> Result<()> {
    let g = tensorweir::graph();
    let rows = Dataset::from_tensor_slices(&g, RaggedTensor::new(g.constant([1, 2, 3]), [0, 2, 2, 3]));
    let batches = rows.batch(2).map(|batch| batch.with_values(batch.values * 2));
    let fetched = Session::new(&g)?.run(&[], &batches)?.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(fetched, [RaggedTensorValue::new([2, 4], [0_i64, 2, 2]), RaggedTensorValue::new([6], [0_i64, 1])]);
    let error = elements(&rows.map(|row| row.values)).unwrap_err();
    assert!(error.code() == Code::InvalidArgument && error.message().contains("batch the rows first"), "{error}");
    Ok(())
}
