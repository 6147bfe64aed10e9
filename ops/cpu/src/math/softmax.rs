//! Softmax and its logarithm, along rows.

use super::{Function, scalar};
use crate::number::Number;
use crate::reduce::{Sum, fold_accurately};
use crate::simd::{Level, at_level};
use crate::{Workers, for_each_chunk};

/// Rows are taken about this many elements at a time, so that short ones share one loop of exponentials.
const BLOCK: usize = 2048;

/// Writes the softmax of each row of `columns` logits. A row with NaN or +∞, or with only -∞, becomes NaN.
pub fn softmax(workers: &dyn Workers, logits: &[f32], columns: usize, output: &mut [f32]) {
    for_each_block(workers, logits, columns, output, &|logits, output| {
        at_level!(L => {
            shifted_exponentials::<L>(logits, columns, output);
            for row in output.chunks_exact_mut(columns) {
                let scale = 1.0 / fold_accurately::<_, Sum>(row);
                row.iter_mut().for_each(|value| *value *= scale);
            }
        })
    });
}

/// Writes the logarithm of the softmax of each row of `columns` logits, without underflow.
pub fn log_softmax(workers: &dyn Workers, logits: &[f32], columns: usize, output: &mut [f32]) {
    for_each_block(workers, logits, columns, output, &|logits, output| {
        at_level!(L => {
            shifted_exponentials::<L>(logits, columns, output);
            for (row, logits) in output.chunks_exact_mut(columns).zip(logits.chunks_exact(columns)) {
                let (largest, log_sum) = (largest(logits), scalar::log::<L>(fold_accurately::<_, Sum>(row)));
                row.iter_mut().zip(logits).for_each(|(value, logit)| *value = (logit - largest) - log_sum);
            }
        })
    });
}

fn for_each_block(
    workers: &dyn Workers,
    logits: &[f32],
    columns: usize,
    output: &mut [f32],
    run: &(impl Fn(&[f32], &mut [f32]) + Sync),
) {
    assert_eq!(logits.len(), output.len(), "logits and output differ in length");
    if logits.is_empty() {
        return;
    }
    assert!(logits.len().is_multiple_of(columns), "the logits do not divide into rows of {columns}");
    let block = BLOCK.next_multiple_of(columns);
    for_each_chunk(workers, logits.len() / columns, 6 * columns + 60, output, |rows, output| {
        let logits = &logits[rows.start * columns..rows.end * columns];
        logits.chunks(block).zip(output.chunks_mut(block)).for_each(|(logits, output)| run(logits, output));
    });
}

/// Compares floats as integers, whose maximum vectorises. A NaN may be missed, but it spreads through the sum anyway.
#[inline(always)]
fn largest(row: &[f32]) -> f32 {
    let flip_negative = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let ordered = row.iter().fold(i32::LOWEST, |largest, value| largest.max(flip_negative(value.to_bits() as i32)));
    f32::from_bits(flip_negative(ordered) as u32)
}

#[inline(always)]
fn shifted_exponentials<L: Level>(logits: &[f32], columns: usize, output: &mut [f32]) {
    for (row, logits) in output.chunks_exact_mut(columns).zip(logits.chunks_exact(columns)) {
        let largest = largest(logits);
        row.iter_mut().zip(logits).for_each(|(value, logit)| *value = logit - largest);
    }
    Function::Exp.run_in_place::<L>(output);
}
