//! Histograms with the buckets of TensorFlow's `HistogramSummary`.

use std::iter;
use std::sync::LazyLock;

use half::{bf16, f16};

use crate::proto::HistogramProto;
use crate::{DType, Result, Tensor, dispatch, ensure};

/// Dropping this many low bits of an `f64` leaves a cell at most 6.25% wide, which holds at most one limit.
const CELL_SHIFT: u32 = 48;

struct Buckets {
    /// Zero, and on either side of it steps of 10% from 1e-12 to 1e20, then the largest `f64`.
    limits: Vec<f64>,
    /// For each cell, the bucket of its lowest value. This replaces a binary search per value.
    first_in_cell: Vec<u16>,
}

static BUCKETS: LazyLock<Buckets> = LazyLock::new(|| {
    let steps = iter::successors(Some(1e-12), |limit| Some(limit * 1.1)).take_while(|&limit| limit < 1e20);
    let positive: Vec<f64> = steps.chain([f64::MAX]).collect();
    let limits: Vec<f64> = positive.iter().rev().map(|limit| -limit).chain([0.0]).chain(positive.clone()).collect();
    let first_bucket = |cell: u64| {
        let [near, far] = [0, (1 << CELL_SHIFT) - 1].map(|low_bits| f64::from_bits(cell << CELL_SHIFT | low_bits));
        limits.partition_point(|&limit| limit <= near.min(far)).min(limits.len() - 1) as u16
    };
    Buckets { first_in_cell: (0..=u64::MAX >> CELL_SHIFT).map(first_bucket).collect(), limits }
});

impl Buckets {
    #[inline]
    fn index_of(&self, value: f64) -> usize {
        let first = usize::from(self.first_in_cell[(value.to_bits() >> CELL_SHIFT) as usize]);
        (first + usize::from(value >= self.limits[first])).min(self.limits.len() - 1)
    }
}

/// The histogram of `values`, with each run of empty buckets joined into one.
///
/// # Errors
/// `InvalidArgument` if a value is NaN or infinite.
pub fn from_values(values: impl IntoIterator<Item = f64>) -> Result<HistogramProto> {
    let buckets = &*BUCKETS;
    let mut counts = vec![0_u64; buckets.limits.len()];
    let (mut min, mut max, mut sum, mut sum_squares) = (f64::MAX, f64::MIN, 0.0, 0.0);
    for value in values {
        ensure!(value.is_finite(), InvalidArgument, "a histogram cannot hold {value}");
        counts[buckets.index_of(value)] += 1;
        min = if value < min { value } else { min };
        max = if value > max { value } else { max };
        sum += value;
        sum_squares += value * value;
    }
    let continues_a_gap = |index: usize| counts[index] == 0 && counts.get(index + 1) == Some(&0);
    let kept = (0..counts.len()).filter(|&index| !continues_a_gap(index));
    let (bucket_limit, bucket) = kept.map(|index| (buckets.limits[index], counts[index] as f64)).unzip();
    Ok(HistogramProto { min, max, num: counts.iter().sum::<u64>() as f64, sum, sum_squares, bucket_limit, bucket })
}

/// Like [`from_values`], for the elements of a tensor of any numeric type.
pub fn from_tensor(tensor: &Tensor) -> Result<HistogramProto> {
    match tensor.dtype() {
        DType::F64 => from_values(tensor.as_slice()?.iter().copied()),
        dtype if dtype.is_float() => {
            dispatch!([f16, bf16, f32], dtype, T => from_values(tensor.as_slice::<T>()?.iter().map(|&x| f64::from(x))))
        }
        dtype => dispatch!(integer, dtype, T => from_values(tensor.as_slice::<T>()?.iter().map(|&n| n as f64))),
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::Code;

    #[test]
    fn the_lookup_agrees_with_a_search() {
        let (limits, mut rng) = (&BUCKETS.limits, crate::formats::samples::rng());
        let edges = limits.iter().flat_map(|&limit| [limit.next_down(), limit, limit.next_up()]);
        let random = iter::repeat_with(|| f64::from_bits(rng.random())).take(50_000);
        for value in edges.chain(random).chain([-0.0]).filter(|value| value.is_finite()) {
            let searched = limits.partition_point(|&limit| limit <= value).min(limits.len() - 1);
            assert_eq!(BUCKETS.index_of(value), searched, "{value:e}");
        }
    }

    #[test]
    fn empty_buckets_are_joined() {
        let histogram = from_tensor(&Tensor::from([0, 1, 1, -2])).unwrap();
        assert_eq!([histogram.min, histogram.max, histogram.num], [-2.0, 1.0, 4.0]);
        assert_eq!([histogram.sum, histogram.sum_squares], [0.0, 6.0]);
        assert_eq!(histogram.bucket, [0.0, 1.0, 0.0, 1.0, 0.0, 2.0, 0.0]);
        assert_eq!(histogram.bucket_limit[2..4], [0.0, 1e-12]);
        let empty = from_values([]).unwrap();
        assert_eq!((empty.bucket_limit, empty.bucket), (vec![f64::MAX], vec![0.0]));
    }

    #[test]
    fn values_must_be_finite() {
        for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(from_values([1.0, value]).unwrap_err().code(), Code::InvalidArgument);
        }
    }
}
