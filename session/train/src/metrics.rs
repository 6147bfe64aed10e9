//! Figures that add up over batches and replicas.
//!
//! Each replica keeps `float32` totals of its own, which are summed when a result is read. Make a [`Mean`] or a
//! [`Tally`] in the scope of the strategy whose steps update it.

use std::fmt;
use std::rc::Rc;

use tensorweir_core::{DType, Graph, Operation, Output, Tensor};
use tensorweir_ops::{array, math};

use crate::losses::{aligned, class_ids};
use crate::strategy::{Aggregation, SyncOnRead};

/// A figure that follows from sums over the examples.
pub trait Metric {
    /// Its name in logs.
    fn name(&self) -> &str;

    /// How many sums it keeps.
    fn total_count(&self) -> usize;

    /// What a batch adds to those, as a `float32` vector.
    fn totals<'g>(&self, predictions: Output<'g>, labels: Output<'g>) -> Output<'g>;

    /// The figure, as a `float32` scalar.
    fn result<'g>(&self, totals: Output<'g>) -> Output<'g>;
}

fn sum_and_count(values: Output<'_>) -> Output<'_> {
    array::stack(&[math::sum(math::cast(values, DType::F32)), math::cast(array::size(values), DType::F32)], 0)
}

fn sum_over_count(totals: Output<'_>) -> Output<'_> {
    math::div_no_nan(array::gather(totals, 0), array::gather(totals, 1))
}

#[track_caller]
fn zero_totals<'g>(graph: &'g Graph, name: &str, count: usize) -> SyncOnRead<'g> {
    SyncOnRead::new_local(graph, &format!("{name}_totals"), Tensor::zeros::<f32>([count]), Aggregation::Sum)
}

/// The mean of all the values that it has been given, or 0.
#[derive(Clone, Debug)]
pub struct Mean<'g>(SyncOnRead<'g>);

impl<'g> Mean<'g> {
    /// One that has seen nothing once its variables are initialized.
    #[track_caller]
    pub fn new(graph: &'g Graph, name: &str) -> Mean<'g> {
        Mean(zero_totals(graph, name, 2))
    }

    /// A node that counts each element of `values`.
    #[track_caller]
    pub fn update(&self, values: Output<'g>) -> Operation<'g> {
        self.0.local().assign_add(sum_and_count(values))
    }

    /// The mean over all replicas.
    #[track_caller]
    pub fn result(&self) -> Output<'g> {
        sum_over_count(self.0.read())
    }

    /// A node that forgets what has been counted.
    #[track_caller]
    pub fn reset(&self) -> Operation<'g> {
        self.0.assign([0f32; 2])
    }
}

/// The running totals of a [`Metric`], for a training loop of your own.
#[derive(Clone)]
pub struct Tally<'g> {
    metric: Rc<dyn Metric + 'g>,
    totals: SyncOnRead<'g>,
}

impl<'g> Tally<'g> {
    /// One that has seen nothing once its variables are initialized.
    #[track_caller]
    pub fn new(graph: &'g Graph, metric: impl Metric + 'g) -> Tally<'g> {
        Tally::shared(graph, Rc::new(metric))
    }

    #[track_caller]
    pub(crate) fn shared(graph: &'g Graph, metric: Rc<dyn Metric + 'g>) -> Tally<'g> {
        Tally { totals: zero_totals(graph, metric.name(), metric.total_count()), metric }
    }

    /// The metric's name.
    pub fn name(&self) -> &str {
        self.metric.name()
    }

    /// A node that counts a batch.
    #[track_caller]
    pub fn update(&self, predictions: Output<'g>, labels: Output<'g>) -> Operation<'g> {
        self.totals.local().assign_add(predictions.graph().as_caller(|| self.metric.totals(predictions, labels)))
    }

    /// The figure over all replicas.
    #[track_caller]
    pub fn result(&self) -> Output<'g> {
        self.metric.result(self.totals.read())
    }

    /// A node that forgets what has been counted.
    #[track_caller]
    pub fn reset(&self) -> Operation<'g> {
        self.totals.assign(Tensor::zeros::<f32>([self.metric.total_count()]))
    }
}

impl fmt::Debug for Tally<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tally").field(&self.name()).finish()
    }
}

/// `accuracy`: how often the largest prediction is that of the class which the label numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct SparseCategoricalAccuracy;

impl Metric for SparseCategoricalAccuracy {
    fn name(&self) -> &str {
        "accuracy"
    }

    fn total_count(&self) -> usize {
        2
    }

    fn totals<'g>(&self, predictions: Output<'g>, labels: Output<'g>) -> Output<'g> {
        sum_and_count(math::equal(
            math::cast(math::argmax(predictions, -1), DType::I32),
            class_ids(labels, predictions),
        ))
    }

    fn result<'g>(&self, totals: Output<'g>) -> Output<'g> {
        sum_over_count(totals)
    }
}

/// `auc`: the area under the ROC curve of a yes-or-no prediction. As in Keras, the curve joins its points at evenly spaced
/// thresholds, and any label but 0 means yes.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Auc {
    thresholds: usize,
    takes_logits: bool,
}

impl Auc {
    /// One for predictions between 0 and 1, with 200 thresholds.
    pub fn of_probabilities() -> Auc {
        Auc { thresholds: 200, takes_logits: false }
    }

    /// One that takes the sigmoid of each prediction first.
    pub fn of_logits() -> Auc {
        Auc { takes_logits: true, ..Auc::of_probabilities() }
    }

    /// Sets the number of thresholds, of which there are at least 2.
    pub fn thresholds(self, thresholds: usize) -> Auc {
        Auc { thresholds: thresholds.max(2), ..self }
    }
}

/// The totals count the noes between each two thresholds, and then the yeses.
impl Metric for Auc {
    fn name(&self) -> &str {
        "auc"
    }

    fn total_count(&self) -> usize {
        2 * (self.thresholds - 1)
    }

    fn totals<'g>(&self, predictions: Output<'g>, labels: Output<'g>) -> Output<'g> {
        let (scores, bins) = (math::cast(array::reshape(predictions, [-1]), DType::F32), self.thresholds - 1);
        let chances = if self.takes_logits { math::sigmoid(scores) } else { scores };
        let bin = math::clip_by_value(math::cast(math::ceil(chances * bins), DType::I32) - 1, 0, bins - 1);
        let is_yes = math::cast(math::not_equal(aligned(labels, scores), 0), DType::I32);
        math::unsorted_segment_sum(array::ones_like(scores), is_yes * bins + bin, 2 * bins as i32)
    }

    fn result<'g>(&self, totals: Output<'g>) -> Output<'g> {
        let [noes, yeses] = [0, 1].map(|row| array::gather(array::reshape(totals, [2, -1]), row));
        // A yes outranks the noes in lower bins, and half of those in its own.
        let outranked = math::sum(yeses * (math::cumsum(noes, 0) - noes * 0.5));
        math::div_no_nan(outranked, math::sum(yeses) * math::sum(noes))
    }
}
