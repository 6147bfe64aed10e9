//! Layers that scale their input to a mean of 0 and a variance of 1, and then by `gamma` and `beta`.

use tensorweir_core::{DType, Graph, Output, Tensor};
use tensorweir_ops::nn::{self, Moments};
use tensorweir_ops::state::{Initializer, Variable, Variables};
use tensorweir_ops::{array, basic, math};

use super::{Call, Layer, with_width};
use crate::strategy::{Aggregation, ReduceOp, Replica, SyncOnRead};

const EPSILON: f64 = 1e-3;

fn scale_and_offset(graph: &Graph, width: usize) -> [Variable<'_>; 2] {
    [("gamma", Initializer::ones()), ("beta", Initializer::zeros())]
        .map(|(name, initializer)| graph.get_variable::<f32>(name, [width], initializer))
}

/// Normalizes each channel, the last axis, over a batch in training, and by moving averages of those batches otherwise.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BatchNorm {
    momentum: f64,
    epsilon: f64,
    is_synchronized: bool,
}

impl Default for BatchNorm {
    fn default() -> BatchNorm {
        BatchNorm { momentum: 0.99, epsilon: EPSILON, is_synchronized: false }
    }
}

impl BatchNorm {
    /// One in which each replica normalizes its own part of the batch.
    pub fn new() -> BatchNorm {
        BatchNorm::default()
    }

    /// Sets the share of the moving averages that each step keeps. The default is 0.99.
    pub fn momentum(self, momentum: f64) -> BatchNorm {
        BatchNorm { momentum, ..self }
    }

    /// Sets what is added to the variance. The default is 0.001.
    pub fn epsilon(self, epsilon: f64) -> BatchNorm {
        BatchNorm { epsilon, ..self }
    }

    /// Normalizes over the batches of all replicas, so that results do not depend on how many there are.
    pub fn synchronized(self) -> BatchNorm {
        BatchNorm { is_synchronized: true, ..self }
    }
}

impl Layer for BatchNorm {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        let graph = cx.graph();
        with_width(x, 2..=usize::MAX, |width| {
            let [gamma, beta] = scale_and_offset(graph, width);
            let averages = [("moving_mean", 0f32), ("moving_variance", 1.0)]
                .map(|(name, first)| SyncOnRead::get(graph, name, Tensor::full([width], first), Aggregation::Mean));
            if !cx.is_training() {
                let moments = Moments::new(averages[0].read(), averages[1].read());
                return nn::batch_normalization(x, moments, gamma, beta, self.epsilon);
            }
            let total =
                |own| if self.is_synchronized { Replica::current(graph).all_reduce(ReduceOp::Sum, own) } else { own };
            let axes = Vec::from_iter(0..x.shape().rank().unwrap_or(0) as i32 - 1);
            let count = total(math::cast(array::size(x), DType::F32) / width);
            // A replica may have no examples, and must then neither give NaNs nor move its averages.
            let average = |values| total(math::reduce_sum(values, axes.clone())) / math::maximum(count, 1);
            let mean = average(x);
            let variance = average(math::squared_difference(x, basic::stop_gradient(mean)));
            let rate = math::minimum(count, 1) * (1.0 - self.momentum);
            let update = |(moving, now): (&SyncOnRead<'g>, Output<'g>)| {
                moving.local().assign_sub((moving.local().read() - now) * rate)
            };
            let updates: Vec<_> = averages.iter().zip([mean, variance]).map(update).collect();
            let y = nn::batch_normalization(x, Moments::new(mean, variance), gamma, beta, self.epsilon);
            graph.control_dependencies(updates, || basic::identity(y))
        })
    }
}

/// Normalizes along the last axis.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LayerNorm {
    epsilon: f64,
}

impl Default for LayerNorm {
    fn default() -> LayerNorm {
        LayerNorm { epsilon: EPSILON }
    }
}

impl LayerNorm {
    /// One that adds 0.001 to the variance.
    pub fn new() -> LayerNorm {
        LayerNorm::default()
    }

    /// Sets what is added to the variance.
    pub fn epsilon(self, epsilon: f64) -> LayerNorm {
        LayerNorm { epsilon }
    }
}

impl Layer for LayerNorm {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        with_width(x, 2..=usize::MAX, |width| {
            let [gamma, beta] = scale_and_offset(cx.graph(), width);
            nn::layer_normalization(x, gamma, beta, self.epsilon)
        })
    }
}
