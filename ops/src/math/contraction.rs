//! Products of tensors with labelled axes in XLA, as matrix products and einsums need.

use crate::support::prelude::*;

/// A value with a different label on each axis.
pub(super) struct Factor<'b, L> {
    pub value: hlo::Value<'b>,
    pub labels: Vec<L>,
}

impl<'b, L: Copy + PartialEq> Factor<'b, L> {
    /// The axes that have these labels.
    pub fn axes(&self, labels: &[L]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    /// The product, summed over the shared labels that are not `kept`. A kept axis of size one broadcasts.
    pub fn times(self, other: Factor<'b, L>, kept: &[L]) -> Factor<'b, L> {
        let a = self.without_broadcasts(&other);
        let b = other.without_broadcasts(&a);
        let shared = a.labels.iter().filter(|label| b.labels.contains(label));
        let (batch, depth): (Vec<L>, Vec<L>) = shared.partition(|label| kept.contains(label));
        let value = a.value.dot(b.value, [&a.axes(&batch), &b.axes(&batch)], [&a.axes(&depth), &b.axes(&depth)]);
        let free = a.labels.iter().chain(&b.labels).filter(|label| !batch.contains(label) && !depth.contains(label));
        Factor { value, labels: batch.iter().chain(free).copied().collect() }
    }

    /// The value with its axes in this order.
    pub fn arranged(&self, order: &[L]) -> hlo::Value<'b> {
        self.value.transpose(&self.axes(order))
    }

    /// An axis that only one factor has needs no copies of the other.
    fn without_broadcasts(&self, other: &Factor<'b, L>) -> Factor<'b, L> {
        let (shape, other_shape) = (self.value.shape(), other.value.shape());
        let stays =
            |&(label, size): &(L, usize)| size != 1 || other.axes(&[label]).iter().all(|&axis| other_shape[axis] == 1);
        let (labels, sizes): (Vec<_>, Vec<_>) =
            self.labels.iter().copied().zip(shape.iter().copied()).filter(stays).unzip();
        Factor { value: self.value.reshape(sizes), labels }
    }
}
