//! The demo's graph: two convolutions with pooling, then two dense layers.

use tensorweir::Result;
use tensorweir::nn::Padding;
use tensorweir::prelude::*;
use tensorweir::train::{SyncReplicas, SyncReplicasHook};

pub const LEARNING_RATE: f64 = 0.003;

pub struct Model<'g> {
    pub images: Output<'g>,
    pub labels: Output<'g>,
    pub logits: Output<'g>,
    pub loss: Output<'g>,
    /// How many of the batch are classified correctly.
    pub correct: Output<'g>,
    pub train: Operation<'g>,
    pub step: Variable<'g>,
    pub scalars: Output<'g>,
    pub histograms: Output<'g>,
    pub sync: Option<SyncReplicasHook>,
}

impl<'g> Model<'g> {
    /// The learning rate falls to zero over `total_steps`. For synchronous training, `replica` is this worker's
    /// number and the count of workers.
    pub fn build(
        g: &'g Graph,
        [height, width]: [usize; 2],
        classes: usize,
        total_steps: u64,
        replica: Option<(usize, usize)>,
    ) -> Result<Model<'g>> {
        g.set_seed(1);
        let images = g.placeholder::<f32>("images", [-1, height as i64, width as i64, 1]);
        let labels = g.placeholder::<i64>("labels", [-1]);
        let features = convolution("conv2", convolution("conv1", images, 1, 32), 32, 64);
        let flat = height / 4 * (width / 4) * 64;
        let hidden = nn::relu(dense("hidden", ops::reshape(features, [-1, flat as i64]), flat, 128));
        let logits = dense("output", hidden, 128, classes).named("logits");
        let loss = g.name_scope("loss", || ops::mean(nn::sparse_softmax_cross_entropy(logits, labels)));
        let correct =
            g.name_scope("correct", || ops::sum(ops::cast(ops::equal(ops::argmax(logits, 1), labels), DType::I64)));

        let step = train::global_step(g);
        let rate = train::schedule::cosine_decay(step.read(), LEARNING_RATE, 0.0, total_steps);
        let adam = train::Adam::new(rate);
        let (train, sync) = match replica {
            None => (train::count_step(adam.minimize(loss)?), None),
            Some((replica, total)) => {
                let optimizer = SyncReplicas::new(adam, replica, total);
                (optimizer.minimize(loss)?, Some(optimizer.hook()?))
            }
        };

        let scalars = summary::merge(g, &[summary::scalar("loss", loss), summary::scalar("learning_rate", rate)]);
        let weights =
            g.trainable_variables().into_iter().map(|weights| summary::histogram(&weights.name(), weights.read()));
        let histograms = summary::merge(g, &weights.collect::<Vec<_>>());
        Ok(Model { images, labels, logits, loss, correct, train, step, scalars, histograms, sync })
    }
}

fn convolution<'g>(name: &str, x: Output<'g>, inputs: usize, filters: usize) -> Output<'g> {
    let g = x.graph();
    g.variable_scope(name, || {
        let kernel = g.get_variable::<f32>("kernel", [3, 3, inputs, filters], Initializer::he_uniform());
        let bias = g.get_variable::<f32>("bias", [filters], Initializer::zeros());
        // Pooling first gives the same result as pooling last, with a quarter of the elements to add and rectify.
        nn::relu(nn::bias_add(nn::max_pool(nn::conv2d(x, kernel, 1, Padding::Same), 2, 2, Padding::Valid), bias))
    })
}

fn dense<'g>(name: &str, x: Output<'g>, inputs: usize, units: usize) -> Output<'g> {
    let g = x.graph();
    g.variable_scope(name, || {
        let kernel = g.get_variable::<f32>("kernel", [inputs, units], Initializer::glorot_uniform());
        nn::bias_add(ops::matmul(x, kernel), g.get_variable::<f32>("bias", [units], Initializer::zeros()))
    })
}
