//! Losses. Each takes a batch of predictions and its labels, and gives one number for each example.
//!
//! The cross entropies take logits, so a network should not end in a softmax or a sigmoid. Axes between the first and
//! the classes are averaged over. Any function of this form can serve as a loss.

use tensorweir_core::{DType, Output};
use tensorweir_ops::{array, math, nn};

#[track_caller]
fn per_example(losses: Output<'_>) -> Output<'_> {
    match losses.shape().rank() {
        Some(1) => losses,
        Some(rank) => math::reduce_mean(losses, Vec::from_iter(1..rank as i32)),
        None => math::reduce_mean(losses, math::range(losses.graph(), 1, array::rank(losses), 1)),
    }
}

/// `labels` in the type and shape of `like`, so that a vector and a column are not broadcast against each other.
#[track_caller]
pub(crate) fn aligned<'g>(labels: Output<'g>, like: Output<'g>) -> Output<'g> {
    array::ensure_shape(array::reshape(math::cast(labels, like.dtype()), array::shape(like)), like.shape())
}

/// `labels` as `int32`, in the shape of `logits` without the classes.
#[track_caller]
pub(crate) fn class_ids<'g>(labels: Output<'g>, logits: Output<'g>) -> Output<'g> {
    array::reshape(math::cast(labels, DType::I32), array::strided_slice(array::shape(logits), ..-1))
}

/// The cross entropy between the softmax of `logits` and the class that each label numbers.
#[track_caller]
pub fn sparse_categorical_crossentropy<'g>(logits: Output<'g>, labels: Output<'g>) -> Output<'g> {
    per_example(nn::sparse_softmax_cross_entropy(logits, class_ids(labels, logits)))
}

/// The cross entropy between the softmax of `logits` and the probabilities in `labels`.
#[track_caller]
pub fn categorical_crossentropy<'g>(logits: Output<'g>, labels: Output<'g>) -> Output<'g> {
    per_example(nn::softmax_cross_entropy(logits, aligned(labels, logits)))
}

/// The cross entropy between the sigmoid of each logit and its label, which is between 0 and 1.
#[track_caller]
pub fn binary_crossentropy<'g>(logits: Output<'g>, labels: Output<'g>) -> Output<'g> {
    per_example(nn::sigmoid_cross_entropy(logits, aligned(labels, logits)))
}

/// The mean of the squared differences.
#[track_caller]
pub fn mean_squared_error<'g>(predictions: Output<'g>, labels: Output<'g>) -> Output<'g> {
    per_example(math::squared_difference(predictions, aligned(labels, predictions)))
}

/// The mean of the sizes of the differences.
#[track_caller]
pub fn mean_absolute_error<'g>(predictions: Output<'g>, labels: Output<'g>) -> Output<'g> {
    per_example(math::abs(predictions - aligned(labels, predictions)))
}

/// Half the square of differences up to 1, which goes on as a straight line beyond.
#[track_caller]
pub fn huber<'g>(predictions: Output<'g>, labels: Output<'g>) -> Output<'g> {
    let size = math::abs(predictions - aligned(labels, predictions));
    let near = math::minimum(size, 1);
    per_example(near * (size - near * 0.5))
}
